"""Matching the patient IDs of one table to those of the cohort."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from fusionkit.cohort.samples import describe
from fusionkit.cohort.table import FEATURE_COLUMN, Table, original_names
from fusionkit.cohort.words import id_texts, loose_id, loose_name
from fusionkit.errors import InputError, listing
from fusionkit.plugin.reader import Reader

Samples = Mapping[str, Reader.Sample]


def patients_of(table: Table) -> np.ndarray:
    """Each row's patient."""
    codes, ids = pd.factorize(table.ids)
    return np.array([describe(identifier, table.samples).patient for identifier in ids], object)[codes]


class Roster:
    """A cohort's patients, sorted by ID so that the order of rows in a file never matters."""

    def __init__(self, ids: Iterable[str]) -> None:
        self.ids = np.array(sorted(set(ids) - {""}), object)
        self._exact = {identifier: index for index, identifier in enumerate(self.ids)}
        keys = [loose_id(identifier) for identifier in self.ids]
        uses = Counter(keys)
        self._loose = {key: index for index, key in enumerate(keys) if uses[key] == 1}

    def __len__(self) -> int:
        return len(self.ids)

    def positions(self, ids: Iterable[str], samples: Samples | None = None) -> np.ndarray:
        """The position in the roster of each ID's patient, or -1."""
        codes, distinct = pd.factorize(np.array(list(ids), object))
        return np.array([self._position(identifier, samples or {}) for identifier in distinct], int)[codes]

    def _position(self, identifier: str, samples: Samples) -> int:
        for name in dict.fromkeys([describe(identifier, samples).patient, identifier]):
            position = self._exact[name] if name in self._exact else self._loose.get(loose_id(name), -1)
            if position >= 0:
                return position
        return -1

    def orient(self, table: Table, features: Collection[str] = (), *, strict: bool = True) -> Table:
        """The table with patients in rows. The side that holds the known `features`, or else the roster's IDs, decides.

        Unless `strict`, the table's patients may all be new.
        """
        corner = table.id_column
        if corner and not corner.isdecimal() and self.positions([corner], table.samples)[0] >= 0:
            raise InputError(
                f"{table.name}: starts with patient {corner}. Its first row should name the columns, and its first "
                "column the rows; if another column does, name it with `id`"
            )
        if not table.oriented:
            table = table.transposed() if self._in_columns(table, set(features)) else replace(table, oriented=True)
        if strict and len(table.ids) and (self.positions(table.ids, table.samples) < 0).all():
            holder = self.holder(table)
            advice = f"Add `id: {holder}`" if holder else "Name their column with `id`, or a table of `samples`"
            raise InputError(
                f"{table.name}: none of its IDs ({listing(dict.fromkeys(table.ids), 3)}) is a patient of the cohort "
                f"({listing(self.ids, 3)}). {advice}"
            )
        return table

    def holder(self, table: Table) -> str | None:
        """The column of text that names most of the roster's patients, if one names any."""
        texts = [name for name, dtype in table.cells.dtypes.iloc[:300].items() if dtype.kind == "O"]
        found = {name: self._evidence(id_texts(table.cells[name].iloc[:2000].astype(str)), {}) for name in texts}
        return max((name for name in found if found[name]), key=found.__getitem__, default=None)

    def _evidence(self, ids: Iterable[str], samples: Samples) -> float:
        """The patients found, times the share of IDs that are patients: numbered features can match by chance."""
        positions = self.positions(set(ids), samples)
        return len(set(positions) - {-1}) * float((positions >= 0).mean()) if len(positions) else 0.0

    def _in_columns(self, table: Table, features: set[str]) -> bool:
        across, down = len(features.intersection(table.cells.columns)), len(features.intersection(table.ids))
        if max(across, down) > 2 * min(across, down):
            return down > across
        in_rows = self._evidence(table.ids, table.samples)
        if in_rows > min(table.cells.shape[1], len(self)) / 2 and not any(map(str.isdecimal, table.ids[:9])):
            return False
        header = original_names(table.cells.columns)
        in_header = self._evidence(header, table.samples)
        if in_rows < in_header < 2 * in_rows:
            raise InputError(
                f"{table.name}: both its rows and its columns are named like patients; "
                "add `patients_in: rows` or `patients_in: columns`"
            )
        if in_rows or in_header:
            return in_header > in_rows
        has_samples = any(describe(name, table.samples) != Reader.Sample(name) for name in header[:20])
        corner = loose_name(table.id_column)
        return has_samples or (corner != "name" and bool(FEATURE_COLUMN.fullmatch(corner)))


def one_row_each(table: Table, owner: np.ndarray, values: np.ndarray, advice: str = "") -> np.ndarray:
    """The first row of each patient, in roster order. Rows that repeat a patient must repeat the values too."""
    _, first, inverse = np.unique(owner, return_index=True, return_inverse=True)
    repeats = np.flatnonzero(first[inverse] != np.arange(len(owner)))
    differing = [row for row in repeats if not np.array_equal(values[row], values[first[inverse[row]]], equal_nan=True)]
    if differing:
        row = differing[0]
        lines = "" if table.lines is None else f", lines {table.lines[first[inverse[row]]]} and {table.lines[row]}"
        names = listing(dict.fromkeys(patients_of(table)[differing]))
        raise InputError(f"{table.name}{lines}: several rows with different values for {names}. Keep one each{advice}")
    return first
