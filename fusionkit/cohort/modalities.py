"""A table as a block over the cohort's patients."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fusionkit.cohort.giveaways import names_an_outcome
from fusionkit.cohort.patients import one_row_each
from fusionkit.cohort.samples import preferred_samples
from fusionkit.cohort.spec import ModalitySpec
from fusionkit.cohort.table import ID_COLUMN, Table
from fusionkit.cohort.values import Values, read_values
from fusionkit.cohort.words import loose_name
from fusionkit.errors import InputError, listing
from fusionkit.plugin.blocks import Block

# Which tile a row is, which says nothing about the tissue.
_TILE_ADDRESS = re.compile(
    r"(slide|tile|patch|image|wsi|nucleus)(_?(id|name|index|number))?|((tile|patch|coords?)_)?[xy]|file_?name"
)


class Trained(NamedTuple):
    """How a model saw a block in training: all its columns, and those that held labels."""

    features: Sequence[str] = ()
    labelled: Collection[str] = ()


def several_rows(table: Table, spec: ModalitySpec) -> str:
    """What several rows for one patient are: an "error", values whose "mean" is taken, or a "bag"."""
    default = "mean" if spec.bag is False and table.reader.several == "bag" else table.reader.several
    return "bag" if spec.bag else spec.repeated or default


def choose_columns(table: Table, spec: ModalitySpec, outcomes: Collection[str], targets: Collection[str]) -> Table:
    """The table's input columns. `outcomes` and `targets` are the columns of this same table that are predicted."""
    dropped = {table.column(name) for name in spec.drop}
    if spec.columns is not None:
        table = table.keep(spec.columns).drop(dropped)
    elif outcomes and not dropped:
        raise InputError(
            f"{table.name}: also holds the outcome, and its other columns may give that away. List the inputs under "
            "`columns`, choosing only what is known at diagnosis"
        )
    else:
        table = table.drop({*dropped, *targets, *outcomes})
        names = {name: loose_name(name) for name in table.cells.columns}
        if suspects := [name for name, loose in names.items() if names_an_outcome(loose)]:
            raise InputError(
                f"{table.name}: has columns that may give the outcome away ({listing(suspects)}). List them under "
                "`drop`, or list the inputs under `columns`, choosing only what is known at diagnosis"
            )
        if several_rows(table, spec) != "error":
            table = table.drop([name for name, loose in names.items() if _TILE_ADDRESS.fullmatch(loose)])
        table = table.drop([name for name in table.cells.columns[:10] if ID_COLUMN.fullmatch(names[name])])
    for name in set(outcomes).intersection(table.cells.columns):
        raise InputError(f"{table.name}, column '{name}': is the outcome, so it cannot be an input")
    if table.cells.shape[1] == 0:
        raise InputError(f"{table.name}: has no columns beside the IDs")
    return table


def read_block(
    table: Table, spec: ModalitySpec, owner: np.ndarray, count: int, trained: Trained
) -> tuple[Block, list[str]]:
    """The block over `count` patients, among whom `owner` places each row; and notices about how it was read."""
    labelled = [*spec.categorical, *(name for name in trained.labelled if name in table.cells.columns)]
    values = read_values(table, labelled, numeric=set(trained.features))
    with np.errstate(over="ignore"):
        numbers = values.numbers.astype(np.float32, order="C", copy=False)
    if np.isinf(numbers).any():
        numbers = np.where(infinite := np.isinf(numbers), np.float32(np.nan), numbers)
        row, column = np.argwhere(infinite)[0]
        place = table.where(row, table.cells.columns[column])
        values.notices.append(f"{place}: infinite, so read as missing ({infinite.sum()} such values in the file)")
    features, several = tuple(name or "unnamed" for name in table.cells.columns), several_rows(table, spec)
    # The cells are read, so from here on the table only names the rows.
    table = replace(table, cells=table.cells.iloc[:, :0])
    table, owner, numbers = _take(np.flatnonzero(~np.isnan(numbers).all(1)), table, owner, numbers)
    rows, notices = preferred_samples(table, owner, numbers, one=several == "error")
    table, owner, numbers = _take(rows, table, owner, numbers)
    numbers, offsets = _by_patient(table, several, owner, numbers, values)
    if table.reader.sparse and (unlisted := sorted(set(trained.features) - set(features))):
        numbers, features = np.pad(numbers, [(0, 0), (0, len(unlisted))]), (*features, *unlisted)
    present = np.bincount(owner, minlength=count) > 0
    block = Block(numbers, features, np.ones(present.sum(), bool), "", offsets, values.levels)
    return block.spread(present), values.notices + notices


def side_by_side(blocks: Sequence[Block]) -> Block:
    """Tables of one role as one. A patient whom only some of them have gets missing values in the others."""
    if len(blocks) == 1:
        return blocks[0]
    features = [name for block in blocks for name in block.features]
    if len(set(features)) < len(features) or any(block.is_bag for block in blocks):
        raise InputError("clinical: the tables under `also` must have one row a patient and no column in common")
    present = np.logical_or.reduce([block.present for block in blocks])
    values = np.hstack([np.where((present & ~block.present)[:, None], np.nan, block.values) for block in blocks])
    levels = {name: labels for block in blocks for name, labels in block.levels.items()}
    return Block(values, tuple(features), present, levels=levels)


def _take(
    rows: np.ndarray, table: Table, owner: np.ndarray, numbers: np.ndarray
) -> tuple[Table, np.ndarray, np.ndarray]:
    return (table, owner, numbers) if len(rows) == len(owner) else (table.take(rows), owner[rows], numbers[rows])


def _by_patient(
    table: Table, several: str, owner: np.ndarray, numbers: np.ndarray, values: Values
) -> tuple[np.ndarray, np.ndarray | None]:
    if several == "error":
        advice = ", or add `repeated: mean` to average them, or `bag: true` if each row is a tile or nucleus"
        return numbers[one_row_each(table, owner, numbers, advice)], None
    # Sorted by content too, so that sums do not depend on the order in the file.
    by_content = np.argsort(numbers.view(np.dtype((np.void, 4 * numbers.shape[1])))[:, 0])
    order = by_content[np.argsort(owner[by_content], kind="stable")]
    numbers, starts = numbers[order], np.unique(owner[order], return_index=True)[1]
    if several == "bag":
        return numbers, np.append(starts, len(numbers))
    if values.levels:
        column = next(iter(values.levels))
        raise InputError(f"{table.name}, column '{column}': labels cannot be averaged; list it under `drop`")
    means = np.empty((len(starts), numbers.shape[1]), np.float32)
    for mean, rows in zip(means, np.split(numbers, starts[1:]), strict=False):
        with np.errstate(invalid="ignore"):
            mean[:] = np.nansum(rows, 0, float) / (~np.isnan(rows)).sum(0)
    return means, None
