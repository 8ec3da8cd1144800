"""Matching the patient IDs of one table to those of the cohort."""

import re
from collections import Counter
from collections.abc import Iterable

import numpy as np

from fusionkit.cohort.tables import Table
from fusionkit.errors import InputError, listing


def loose_id(identifier: str) -> str:
    """What stays the same when a program changes case, writes dots for dashes or drops leading zeros."""
    key = re.sub(r"[\s._-]+", "-", identifier.casefold())
    return (key.lstrip("0") or "0") if key.isdecimal() else key


class Roster:
    """A cohort's patients, sorted by ID so that the order of rows in a file never matters."""

    def __init__(self, ids: Iterable[str]) -> None:
        self.ids = np.array(sorted(set(ids)), object)
        self._exact = {identifier: index for index, identifier in enumerate(self.ids)}
        keys = [loose_id(identifier) for identifier in self.ids]
        uses = Counter(keys)
        self._loose = {key: index for index, key in enumerate(keys) if uses[key] == 1}

    def __len__(self) -> int:
        return len(self.ids)

    def positions(self, ids: Iterable[str]) -> np.ndarray:
        """Each ID's position in the roster, or -1."""
        found = (self._exact[key] if key in self._exact else self._loose.get(loose_id(key), -1) for key in ids)
        return np.fromiter(found, int)

    def orient(self, table: Table) -> Table:
        """The table with patients in rows. The side that holds more of the roster's IDs decides."""
        in_rows = int((self.positions(table.ids) >= 0).sum())
        if 2 * in_rows > len(table.ids) and not all(map(str.isdecimal, table.ids)):
            return table
        in_header = int((self.positions(table.cells.columns) >= 0).sum())
        if not in_rows and not in_header:
            raise InputError(
                f"{table.name}: none of its IDs ({listing(table.ids, 3)}) is a patient of the cohort "
                f"({listing(self.ids, 3)}). If the IDs are in another column, name it with `id`"
            )
        return table.transposed() if in_header / max(table.cells.shape[1], 1) > in_rows / len(table.ids) else table


def one_row_each(table: Table, owner: np.ndarray, values: np.ndarray, advice: str = "") -> np.ndarray:
    """The first row of each patient, in roster order. Rows that repeat a patient must repeat the values too."""
    _, first, inverse = np.unique(owner, return_index=True, return_inverse=True)
    repeats = np.flatnonzero(first[inverse] != np.arange(len(owner)))
    differing = [row for row in repeats if not np.array_equal(values[row], values[first[inverse[row]]], equal_nan=True)]
    if differing:
        row = differing[0]
        lines = "" if table.lines is None else f", lines {table.lines[first[inverse[row]]]} and {table.lines[row]}"
        names = listing(dict.fromkeys(table.ids[differing]))
        raise InputError(f"{table.name}{lines}: several rows with different values for {names}. Keep one each{advice}")
    return first
