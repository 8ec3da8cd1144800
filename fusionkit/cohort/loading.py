"""From a cohort file, or its keys with DataFrames, to a `Cohort`."""

import re
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from fusionkit.cohort.cohort import Cohort
from fusionkit.cohort.modalities import choose_columns, read_block
from fusionkit.cohort.outcome import outcome_columns, read_outcome
from fusionkit.cohort.patients import Roster, one_row_each
from fusionkit.cohort.spec import CLINICAL, COHORT_FILE, CohortSpec, ColumnSpec, ModalitySpec, NewCohortSpec
from fusionkit.cohort.tables import Table, TableSource
from fusionkit.cohort.values import distinct_words, read_values
from fusionkit.documents import Document, read_document
from fusionkit.errors import InputError, Problems, listing
from fusionkit.plugin.blocks import Block
from fusionkit.plugin.registry import Registry
from fusionkit.plugin.training import DIAGNOSIS, SURVIVAL, Training
from fusionkit.recipe.schema import KEYWORDS, NAME

Data = str | PathLike[str] | Mapping[str, Any] | Cohort
# Below this many patients, a feature may equal the outcome by chance.
_FEWEST_TO_CALL_A_COPY = 30


def load_cohort(data: Data, registry: Registry, folder: Path = Path(), *, need_outcomes: bool = True) -> Cohort:
    """`data` is a cohort file, its folder, or its keys as a dict; relative paths in `data` start at `folder`."""
    if isinstance(data, Cohort):
        return data
    if isinstance(data, Mapping):
        document, name = Document("cohort", dict(data)), "cohort"
    else:
        path = folder / Path(data).expanduser()
        path = path / COHORT_FILE if path.is_dir() else path
        document, folder = read_document(path), path.parent
        name = folder.resolve().name if path.name == COHORT_FILE else path.stem
    problems = Problems()
    problems.found += document.problems
    with problems.gathering():
        spec = document.validate(CohortSpec if need_outcomes else NewCohortSpec, document.data)
        _check_names(spec, document)
    problems.raise_any()
    return _Loader(spec, TableSource(folder, registry)).load(spec.name or name, need_outcomes)


def _check_names(spec: CohortSpec, document: Document) -> None:
    taken = {"modalities": {*KEYWORDS, *[CLINICAL] * bool(spec.clinical)}, "targets": {SURVIVAL, DIAGNOSIS}}
    for section, reserved in taken.items():
        for name in getattr(spec, section):
            if name in reserved or not re.fullmatch(NAME, name):
                rule = f"use letters, digits, _, + and -, and none of: {listing(sorted(reserved))}"
                raise InputError(document.problem((section, name), f"cannot be a name; {rule}"))


class _Loader:
    def __init__(self, spec: CohortSpec, source: TableSource) -> None:
        self.spec = spec
        self.source = source
        self.inputs: dict[str, ModalitySpec] = {
            **spec.modalities,
            **({CLINICAL: spec.clinical} if spec.clinical else {}),
        }
        self.targets = {**spec.targets, **({DIAGNOSIS: spec.diagnosis} if spec.diagnosis else {})}
        self.notices: list[str] = []
        self.labels: dict[str, tuple[str, ...]] = {}
        self.strangers: set[str] = set()

    def load(self, name: str, need_outcomes: bool) -> Cohort:
        spec, problems = self.spec, Problems()
        self.roster, time, event = self._outcome()
        blocks, targets, groups = {}, {}, None
        for role in self.inputs:
            with problems.gathering():
                blocks[role] = self._block(role, time, event)
        for role, target in self.targets.items():
            with problems.gathering():
                targets[role] = self._target(role, target)
        with problems.gathering():
            groups = self._groups(spec.group) if spec.group else None
        problems.raise_any()
        modalities = (*spec.modalities, *[CLINICAL] * bool(spec.clinical and spec.clinical.modality))
        cohort = Cohort(
            name,
            blocks,
            modalities,
            Training(self.roster.ids, time, event == 1, targets, groups),
            has_outcomes=spec.outcome is not None,
            unit=spec.outcome.unit if spec.outcome else None,
            labels=self.labels,
            target_inputs={role: self._holders(target, blocks) for role, target in self.targets.items()},
            excluded={"not in the outcome table": sorted(self.strangers)} if self.strangers else {},
            notices=tuple(self.notices),
        )
        reasons = self._outcome_exclusions(time, event) if need_outcomes else {}
        reasons["has none of the modalities"] = ~np.logical_or.reduce([blocks[name].present for name in modalities])
        cohort = cohort.without(reasons)
        if need_outcomes and not cohort.outcomes.event.any():
            table = self.source.table(spec.outcome, "the outcome")
            raise InputError(f"{table.name}: none of the {len(cohort)} usable patients has an event to learn from")
        return cohort

    def _outcome(self) -> tuple[Roster, np.ndarray, np.ndarray]:
        if self.spec.outcome:
            return read_outcome(self.source.table(self.spec.outcome, "the outcome"), self.spec.outcome)
        # With no outcome table to name the patients, each table adds those that the earlier ones lack.
        roster = Roster([])
        for role, spec in self.inputs.items():
            ids = self.source.table(spec, role).ids
            roster = Roster([*roster.ids, *ids[(roster.positions(ids) < 0) & (ids != "")]])
        return roster, np.full(len(roster), np.nan), np.full(len(roster), np.nan)

    def _outcome_exclusions(self, time: np.ndarray, event: np.ndarray) -> dict[str, np.ndarray]:
        spec = self.spec.outcome
        table = self.source.table(spec, "the outcome")
        reasons = {
            f"no value in column '{column}' of {Path(table.name).name}": np.isnan(values)
            for column, values in zip(outcome_columns(table, spec), (time, event), strict=True)
        }
        if spec.min_follow_up is not None:
            reasons[f"follow-up under {spec.min_follow_up:g}"] = time < spec.min_follow_up
        return reasons

    def _block(self, role: str, time: np.ndarray, event: np.ndarray) -> Block:
        spec, outcome = self.inputs[role], self.spec.outcome
        table = self.roster.orient(self.source.table(spec, role))
        self.strangers.update(table.ids[(self.roster.positions(table.ids) < 0) & (table.ids != "")])
        file = self.source.identity(spec)
        outcomes = outcome_columns(table, outcome) if outcome and self.source.identity(outcome) == file else ()
        targets = [table.column(t.column) for t in self.spec.targets.values() if self.source.identity(t) == file]
        table = choose_columns(table, spec, outcomes, targets)
        block, notices = read_block(table, spec, self.roster, spec.kind or role)
        self.notices += notices
        _refuse_outcome_copies(block, table, time, event)
        return block

    def _matched(self, role: str, spec: ColumnSpec) -> tuple[Table, np.ndarray]:
        table = self.roster.orient(self.source.table(spec, role)).keep([spec.column])
        owner = self.roster.positions(table.ids)
        return table.take(np.flatnonzero(owner >= 0)), owner[owner >= 0]

    def _per_patient(self, table: Table, owner: np.ndarray, values: np.ndarray) -> np.ndarray:
        rows = one_row_each(table, owner, values)
        column = np.full(len(self.roster), np.nan)
        column[owner[rows]] = values[rows]
        return column

    def _target(self, role: str, spec: ColumnSpec) -> np.ndarray:
        table, owner = self._matched(role, spec)
        values = read_values(table, ordinal=role == DIAGNOSIS)
        self.notices += values.notices
        for name, levels in values.levels.items():
            if role == DIAGNOSIS:
                raise InputError(
                    f"{table.name}, column '{name}': write stages as numbers or I to IV: {listing(levels)}"
                )
            self.labels[role] = levels
        return self._per_patient(table, owner, values.numbers[:, 0])

    def _groups(self, spec: ColumnSpec) -> np.ndarray:
        table, owner = self._matched("group", spec)
        codes, words = distinct_words(table.cells.to_numpy(object)[:, 0])
        numbers = np.where(words[codes] == "", np.nan, np.unique(words[codes], return_inverse=True)[1])
        groups = self._per_patient(table, owner, numbers)
        if np.isnan(groups).any():
            lacking = listing(self.roster.ids[np.isnan(groups)])
            raise InputError(f"{table.name}, column '{spec.column}': every patient needs a group; none for {lacking}")
        return groups

    def _holders(self, target: ColumnSpec, blocks: Mapping[str, Block]) -> tuple[str, ...]:
        file, column = self.source.identity(target), target.column.casefold()
        same_file = (role for role, spec in self.inputs.items() if self.source.identity(spec) == file)
        return tuple(role for role in same_file if column in map(str.casefold, blocks[role].features))


def _refuse_outcome_copies(block: Block, table: Table, time: np.ndarray, event: np.ndarray) -> None:
    rows = np.flatnonzero(block.present & ~np.isnan(time + event))
    if block.is_bag or len(rows) < _FEWEST_TO_CALL_A_COPY:
        return
    # Too few of either status, and a rare mutation could match the events by chance.
    varied = min(event[rows].sum(), (1 - event[rows]).sum()) >= 5
    for what, known in [("time", time), *[("status", event), ("status", 1 - event)] * int(varied)]:
        known = known.astype(np.float32)
        suspects = np.flatnonzero(block.values[rows[0]] == known[rows[0]])
        for column in suspects[(block.values[np.ix_(rows, suspects)] == known[rows, None]).all(0)]:
            raise InputError(
                f"{table.name}, column '{block.features[column]}': is a copy of the outcome's {what}, so it cannot "
                "be an input. Remove it, or list the columns to use under `columns`"
            )
