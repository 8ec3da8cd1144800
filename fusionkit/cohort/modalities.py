"""A table as a block over the cohort's patients."""

from collections.abc import Collection

import numpy as np

from fusionkit.cohort.patients import Roster, one_row_each
from fusionkit.cohort.spec import ModalitySpec
from fusionkit.cohort.tables import Table
from fusionkit.cohort.values import Values, read_values
from fusionkit.errors import InputError
from fusionkit.plugin.blocks import Block


def choose_columns(table: Table, spec: ModalitySpec, outcomes: Collection[str], targets: Collection[str]) -> Table:
    """The table's input columns. `outcomes` and `targets` are the columns of this same table that are predicted."""
    if spec.columns is not None:
        table = table.keep(spec.columns)
    elif outcomes:
        raise InputError(
            f"{table.name}: also holds the outcome, and its other columns may give that away. List the inputs under "
            "`columns`, choosing only what is known at diagnosis"
        )
    elif targets:
        table = table.keep([name for name in table.cells.columns if name not in targets])
    for name in set(outcomes).intersection(table.cells.columns):
        raise InputError(f"{table.name}, column '{name}': is the outcome, so it cannot be an input")
    if table.cells.shape[1] == 0:
        raise InputError(f"{table.name}: has no columns beside the IDs")
    return table


def read_block(table: Table, spec: ModalitySpec, roster: Roster, kind: str) -> tuple[Block, list[str]]:
    """The block, and notices about how its cells were read."""
    owner = roster.positions(table.ids)
    if (owner < 0).any():
        table, owner = table.take(np.flatnonzero(owner >= 0)), owner[owner >= 0]
    values = read_values(table, spec.categorical)
    with np.errstate(over="ignore"):
        numbers = values.numbers.astype(np.float32, order="C")
    if (infinite := np.isinf(numbers)).any():
        numbers[infinite] = np.nan
        row, column = np.argwhere(infinite)[0]
        place = table.where(row, table.cells.columns[column])
        values.notices.append(f"{place}: infinite, so read as missing ({infinite.sum()} such values in the file)")
    rows = np.flatnonzero(~np.isnan(numbers).all(1))
    if not len(rows):
        raise InputError(f"{table.name}: has no value for any patient of the cohort")
    if len(rows) < len(owner):
        table, owner, numbers = table.take(rows), owner[rows], numbers[rows]
    numbers, offsets = _by_patient(table, spec, owner, numbers, values)
    features = tuple(name or "unnamed" for name in table.cells.columns)
    present = np.bincount(owner, minlength=len(roster)) > 0
    return Block(numbers, features, np.ones(present.sum(), bool), kind, offsets, values.levels).spread(
        present
    ), values.notices


def _by_patient(
    table: Table, spec: ModalitySpec, owner: np.ndarray, numbers: np.ndarray, values: Values
) -> tuple[np.ndarray, np.ndarray | None]:
    if not spec.bag and spec.repeated == "error":
        advice = ", or add `repeated: mean` to average them, or `bag: true` if each row is a tile or nucleus"
        return numbers[one_row_each(table, owner, numbers, advice)], None
    # Sorted by content too, so that sums do not depend on the order in the file.
    order = np.lexsort((np.nansum(numbers, axis=1), numbers[:, 0], owner))
    numbers, starts = numbers[order], np.unique(owner[order], return_index=True)[1]
    if spec.bag:
        return numbers, np.append(starts, len(numbers))
    if values.levels:
        raise InputError(f"{table.name}, column '{next(iter(values.levels))}': labels cannot be averaged")
    with np.errstate(invalid="ignore"):
        means = np.add.reduceat(np.nan_to_num(numbers), starts) / np.add.reduceat(~np.isnan(numbers), starts, dtype=int)
    return means.astype(np.float32), None
