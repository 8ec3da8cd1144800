"""A cohort's tables joined by patient, with an account of everyone who is left out."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from fusionkit.cohort.cohort import Cohort
from fusionkit.cohort.giveaways import refuse_outcome_copies
from fusionkit.cohort.modalities import Trained, choose_columns, read_block, side_by_side
from fusionkit.cohort.outcome import Outcome, outcome_columns, read_outcome
from fusionkit.cohort.patients import Roster, one_row_each
from fusionkit.cohort.samples import describe, preferred_samples, wanted_tissue
from fusionkit.cohort.spec import CLINICAL, CohortSpec, ColumnSpec, ModalitySpec, TableSpec
from fusionkit.cohort.table import Table
from fusionkit.cohort.tables import TableSource
from fusionkit.cohort.values import read_values
from fusionkit.cohort.words import column_words
from fusionkit.errors import InputError, Problems, listing
from fusionkit.plugin.blocks import Block
from fusionkit.plugin.training import DIAGNOSIS, Training

_NO_MODALITY = "has none of the modalities"
# Two tables of this many patients with none in common spell their IDs differently.
_FEWEST_TO_EXPECT_OVERLAP = 10


@dataclass
class _Part:
    """One table of an input."""

    role: str
    spec: ModalitySpec
    table: Table


class Loader:
    """Finds the patients first, and then reads only their cells: an outcome table may cover far more than the rest."""

    def __init__(self, spec: CohortSpec, source: TableSource, need_outcomes: bool, trained: Mapping[str, Trained]):
        self.spec, self.source, self.need_outcomes, self.trained = spec, source, need_outcomes, trained
        self.inputs: list[tuple[str, ModalitySpec]] = list(spec.modalities.items())
        self.inputs += [(CLINICAL, part) for part in ([spec.clinical, *spec.clinical.also] if spec.clinical else [])]
        counts_clinical = bool(spec.clinical and (spec.clinical.modality or not spec.modalities))
        self.modalities = (*spec.modalities, *[CLINICAL] * counts_clinical)
        self.targets = {**spec.targets, **({DIAGNOSIS: spec.diagnosis} if spec.diagnosis else {})}
        self.notices: list[str] = []
        self.labels: dict[str, tuple[str, ...]] = {}
        self.excluded: dict[str, list[str]] = {}
        self.outcome: Outcome | None = None
        # Everyone who is named; `place` is each one's position among those who are kept, or -1.
        self.roster, self.place = Roster([]), np.zeros(0, int)

    def load(self, name: str) -> Cohort:
        spec, problems = self.spec, Problems()
        parts = self._find_patients()
        kept = self._choose_patients(parts)
        self.place, self.patients = np.where(kept, np.cumsum(kept) - 1, -1), self.roster.ids[kept]
        time, event = (values[kept] for values in self._outcomes())
        pieces: dict[str, list[Block]] = {}
        targets, groups = {}, None
        for part in parts:
            with problems.gathering():
                pieces.setdefault(part.role, []).append(self._block(part, time, event))
        for role, target in self.targets.items():
            with problems.gathering():
                targets[role] = self._target(role, target)
        with problems.gathering():
            groups = self._groups(spec.group) if spec.group and self.need_outcomes else None
        problems.raise_any()
        kinds = {role: part.kind or role for role, part in reversed(self.inputs)}
        blocks = {role: replace(side_by_side(pieces[role]), kind=kinds[role]) for role in pieces}
        cohort = Cohort(
            name,
            blocks,
            self.modalities,
            Training(self.patients, time, event == 1, targets, groups),
            has_outcomes=spec.outcome is not None,
            unit=spec.outcome.unit if spec.outcome else None,
            labels=self.labels,
            target_inputs={role: self._holders(target, blocks) for role, target in self.targets.items()},
            excluded=self.excluded,
            notices=tuple(dict.fromkeys(self.notices)),
        ).without({_NO_MODALITY: ~np.logical_or.reduce([blocks[role].present for role in self.modalities])})
        if not len(cohort):
            raise self._nobody(cohort.excluded)
        if self.outcome and self.need_outcomes and not cohort.outcomes.event.any():
            table = self.outcome.table
            raise InputError(f"{table.name}: none of the {len(cohort)} usable patients has an event to learn from")
        return cohort

    def _find_patients(self) -> list[_Part]:
        if self.spec.outcome:
            self.outcome = read_outcome(self._table(self.spec.outcome, "the outcome"), self.spec.outcome)
            self.roster = self.outcome.roster
            for reason, ids in self.outcome.table.left_out.items():
                self._exclude(reason, self._strangers(ids, self.outcome.table))
        problems, parts = Problems(), {}
        # The clinical table goes first: its patients tell which way round the others are.
        for index, (role, spec) in sorted(enumerate(self.inputs), key=lambda item: item[1][0] != CLINICAL):
            with problems.gathering():
                parts[index] = self._part(role, spec)
        problems.raise_any()
        return [parts[index] for index in sorted(parts)]

    def _part(self, role: str, spec: ModalitySpec) -> _Part:
        table = self._table(spec, role)
        strict = self.need_outcomes or min(len(self.roster), *table.cells.shape) >= _FEWEST_TO_EXPECT_OVERLAP
        features = spec.columns or self.trained.get(role, Trained()).features
        table = self.roster.orient(table, features, strict=strict)
        rows, notices = wanted_tissue(table, spec.tissue)
        self.notices += notices if role in self.modalities else []
        if nameless := int((table.ids == "").sum()):
            self.notices.append(f"{table.name}: left out {nameless} rows or columns that have no ID")
        table = table.take(rows)
        strangers = self._strangers(table.ids, table)
        if self.need_outcomes:
            self._exclude("not in the outcome table", strangers)
        else:
            self.roster = Roster([*self.roster.ids, *strangers.difference(*self.excluded.values())])
        return _Part(role, spec, table)

    def _table(self, spec: TableSpec, role: str) -> Table:
        table = self.source.table(spec, role, may_be_empty=not self.need_outcomes)
        self.notices += [f"{table.name}: {notice}" for notice in table.reader.notices]
        if self.outcome and self.outcome.table.samples:
            table = replace(table, samples={**self.outcome.table.samples, **table.samples})
        return table

    def _strangers(self, ids: np.ndarray, table: Table) -> set[str]:
        unknown = set(ids[self.roster.positions(ids, table.samples) < 0]) - {""}
        return {describe(identifier, table.samples).patient for identifier in unknown}

    def _exclude(self, reason: str, patients: Iterable[str]) -> None:
        """Each patient is counted once, under the first reason."""
        if new := set(patients).difference(*self.excluded.values()):
            self.excluded[reason] = sorted([*self.excluded.get(reason, []), *new])

    def _choose_patients(self, parts: list[_Part]) -> np.ndarray:
        kept = np.zeros(len(self.roster), bool)
        for table in (part.table for part in parts if part.role in self.modalities):
            owner = self.roster.positions(table.ids, table.samples)
            kept[owner[owner >= 0]] = True
        self._exclude(_NO_MODALITY, self.roster.ids[~kept])
        if self.outcome:
            self.outcome.check(kept[self.roster.positions(self.outcome.roster.ids)])
        for reason, mask in self.outcome.unusable().items() if self.outcome and self.need_outcomes else ():
            self._exclude(reason, self.roster.ids[mask])
            kept &= ~mask
        if not kept.any():
            raise self._nobody(self.excluded)
        return kept

    def _nobody(self, excluded: Mapping[str, list[str]]) -> InputError:
        reasons = "; ".join(f"{len(ids):,}: {reason}" for reason, ids in excluded.items()) or "the tables are empty"
        return InputError(f"no patient of the cohort is usable ({reasons})")

    def _outcomes(self) -> np.ndarray:
        """Times and events over the roster. A patient with only one of them has no known time."""
        values = np.full((2, len(self.roster)), np.nan)
        if known := self.outcome:
            short = known.time < (known.spec.min_follow_up or 0)
            time = np.where(np.isnan(known.event) | short, np.nan, known.time)
            values[:, self.roster.positions(known.roster.ids)] = time, known.event
        return values

    def _kept_rows(self, table: Table) -> tuple[Table, np.ndarray]:
        """The rows of the patients who are kept, and each one's position among those."""
        owner = np.append(self.place, -1)[self.roster.positions(table.ids, table.samples)]
        return table.take(np.flatnonzero(owner >= 0)), owner[owner >= 0]

    def _block(self, part: _Part, time: np.ndarray, event: np.ndarray) -> Block:
        spec, table, outcome = part.spec, part.table, self.spec.outcome
        file = self.source.identity(spec)
        outcomes = outcome_columns(table, outcome) if outcome and self.source.identity(outcome) == file else ()
        beside = [*self.spec.targets.values(), *filter(None, [self.spec.group])]
        targets = [table.column(other.column) for other in beside if self.source.identity(other) == file]
        table, owner = self._kept_rows(choose_columns(table, spec, outcomes, targets))
        block, notices = read_block(table, spec, owner, len(time), self.trained.get(part.role, Trained()))
        self.notices += notices
        if self.need_outcomes:
            if not block.present.any():
                raise InputError(f"{table.name}: has no value for any patient of the cohort")
            refuse_outcome_copies(block, table.name, time, event)
        return block

    def _column(self, role: str, spec: ColumnSpec) -> tuple[Table, np.ndarray]:
        table = self.roster.orient(self._table(spec, role), [spec.column], strict=self.need_outcomes)
        return self._kept_rows(table.keep([spec.column]))

    def _per_patient(self, table: Table, owner: np.ndarray, values: np.ndarray) -> np.ndarray:
        rows = np.flatnonzero(~np.isnan(values))
        rows = rows[preferred_samples(table.take(rows), owner[rows], values[rows], one=True)[0]]
        rows = rows[one_row_each(table.take(rows), owner[rows], values[rows])]
        column = np.full(len(self.patients), np.nan)
        column[owner[rows]] = values[rows]
        return column

    def _target(self, role: str, spec: ColumnSpec) -> np.ndarray:
        table, owner = self._column(role, spec)
        values = read_values(table, ordinal=role == DIAGNOSIS)
        self.notices += values.notices
        for name, levels in values.levels.items():
            if role == DIAGNOSIS:
                raise InputError(
                    f"{table.name}, column '{name}': write stages as numbers or I to IV: {listing(levels)}"
                )
            self.labels[role] = levels
        numbers = values.numbers[:, 0].astype(float)
        for row in np.flatnonzero(np.isinf(numbers))[:1]:
            raise InputError(f"{table.where(row, spec.column)}: is infinite")
        return self._per_patient(table, owner, numbers)

    def _groups(self, spec: ColumnSpec) -> np.ndarray:
        table, owner = self._column("group", spec)
        words = column_words(table.cells.iloc[:, 0])
        groups = self._per_patient(
            table, owner, np.where(words == "", np.nan, np.unique(words, return_inverse=True)[1])
        )
        if np.isnan(groups).any():
            lacking = listing(self.patients[np.isnan(groups)])
            raise InputError(f"{table.name}, column '{spec.column}': every patient needs a group; none for {lacking}")
        return groups

    def _holders(self, target: ColumnSpec, blocks: Mapping[str, Block]) -> tuple[str, ...]:
        file, column = self.source.identity(target), self.source.table(target, "", may_be_empty=True)
        same_file = dict.fromkeys(role for role, spec in self.inputs if self.source.identity(spec) == file)
        name = self.roster.orient(column, [target.column], strict=False).column(target.column)
        return tuple(role for role in same_file if name in blocks[role].features)
