"""The outer splits, which every model of a run shares."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from fusionkit.cohort.cohort import Cohort
from fusionkit.cohort.patients import Roster, one_row_each
from fusionkit.cohort.spec import TableSpec
from fusionkit.cohort.tables import TableSource
from fusionkit.cohort.words import column_words
from fusionkit.errors import InputError, listing
from fusionkit.evaluation.verdict import Overlap
from fusionkit.plugin.registry import Registry
from fusionkit.recipe.schema import Evaluate
from fusionkit.storage import derive_seed

Folds: TypeAlias = str | PathLike[str] | pd.DataFrame
DEFAULT_FOLDS = 5
_FEWEST_TRAINING_EVENTS = 2


@dataclass(frozen=True, eq=False)
class Split:
    repeat: int
    fold: int | str
    train: np.ndarray
    test: np.ndarray

    def __str__(self) -> str:
        return f"repeat {self.repeat}, fold {self.fold}"


def random_splits(cohort: Cohort, evaluate: Evaluate, seed: int) -> list[Split]:
    """Stratified by event, and keeping the cohort's groups whole."""
    count, splits = evaluate.folds or DEFAULT_FOLDS, []
    for repeat in range(evaluate.repeats):
        outcomes = replace(cohort.outcomes, seed=derive_seed(seed, "outer", repeat))
        pairs = [outcomes.holdout(evaluate.holdout)] if evaluate.holdout else outcomes.folds(count)
        if not evaluate.holdout and len(pairs) < count:
            what = "patients" if outcomes.groups is None else "groups"
            raise InputError(f"{cohort.name}: has too few {what} for {count} folds")
        splits += [Split(repeat, fold, *pair) for fold, pair in enumerate(pairs)]
    return _checked(cohort, splits)


def given_splits(cohort: Cohort, folds: Folds, registry: Registry) -> tuple[Cohort, list[Split]]:
    """The cohort without the patients that the table does not list, and one split for each of its folds."""
    roster = Roster(cohort.patients)
    table = TableSource(Path(), registry).table(TableSpec.model_validate({"file": folds}), "the folds")
    table = roster.orient(table).keep(["fold"])
    labels = column_words(table.cells.iloc[:, 0])
    owner = roster.positions(table.ids)
    rows = np.flatnonzero((owner >= 0) & (labels != ""))
    rows = rows[one_row_each(table.take(rows), owner[rows], np.unique(labels[rows], return_inverse=True)[1])]
    cohort = cohort.without({"not listed in the folds": ~np.isin(np.arange(len(cohort)), owner[rows])})
    if (owner < 0).any():
        notice = (
            f"{table.name}: {(owner < 0).sum()} listed patients are not in the cohort: {listing(table.ids[owner < 0])}"
        )
        cohort = replace(cohort, notices=(*cohort.notices, notice))
    fold_of = labels[rows]
    names = sorted(set(fold_of), key=lambda name: (len(name), name))
    if len(names) < 2:
        raise InputError(f"{table.name}: needs at least two folds, but has {len(names)}")
    groups = cohort.outcomes.groups
    if groups is not None and len(set(zip(groups, fold_of, strict=True))) > len(set(groups)):
        raise InputError(
            f"{table.name}: splits patients of one `group` between folds; change the folds or drop `group`"
        )
    splits = [
        Split(
            0, int(name) if name.isdecimal() else name, np.flatnonzero(fold_of != name), np.flatnonzero(fold_of == name)
        )
        for name in names
    ]
    return cohort, _checked(cohort, splits)


def overlap_of(splits: Sequence[Split]) -> Overlap:
    part = np.zeros(1 + max(max(split.train.max(), split.test.max()) for split in splits), int)
    for split in splits:
        part[split.test] += part.max() + 1
        part = np.unique(part, return_inverse=True)[1]
    return Overlap(float(np.mean([len(split.test) / len(split.train) for split in splits])), int(part.max()) + 1)


def _checked(cohort: Cohort, splits: list[Split]) -> list[Split]:
    for split in splits:
        events = int(cohort.outcomes.event[split.train].sum())
        if not len(split.test):
            raise InputError(f"{cohort.name}: {split} has no test patients; hold out a larger share")
        if events < _FEWEST_TRAINING_EVENTS:
            raise InputError(f"{cohort.name}: {split} leaves {events} events to train on, which is too few")
    return splits
