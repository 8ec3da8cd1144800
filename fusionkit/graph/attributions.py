"""How far each feature, and each whole modality, moves a model's predictions for its test patients.

A feature's `effect` is the mean absolute change in a patient's prediction when their value is swapped for another test
patient's. Its `direction`, from -1 to 1, says how consistently a higher value raises the prediction. Nothing is asked
of the model but predictions, and the outcomes of test patients play no part.

The cost is bounded by a number of predictions that falls as the model widens. A model with more features than that
allows has only a shortlist measured. No choice depends on the clock, so the results are the same on any machine.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fusionkit.graph.fitting import Fitting
from fusionkit.graph.model import Model
from fusionkit.graph.plan import Plan, source_wire
from fusionkit.graph.shortlist import ranked_columns
from fusionkit.plugin.blocks import Block
from fusionkit.plugin.training import SURVIVAL
from fusionkit.plugin.wiring import FEATURES, MAIN
from fusionkit.storage import derive_seed

# Predictions to spend on features: as many as hold this many values, within these bounds.
_VALUES = 1 << 21
_PREDICTIONS = (192, 2400)
_SWAPS = (4, 64)
# Pairs of patients from which a feature's swaps are picked.
_PAIRS = 512
_VALUES_AT_ONCE = 1 << 23
_SHORTLIST_PATIENTS = 2000

Feature = tuple[str, str]
"""A modality and a feature's name. A model may read it on several wires, prepared in different ways."""


def _prepared_inputs(plan: Plan) -> dict[str, str]:
    """The wires on which transforms and selectors hand their work to the rest of the plan, with their modalities."""
    prepared = plan.preparation()
    modality = {wire: wire.removeprefix(source_wire("")) for wire in plan.sources}
    for step in plan.steps:
        if step.writes[0] in prepared:
            modality |= {wire: modality[step.inputs[FEATURES][name]] for name, wire in step.outputs[MAIN].items()}
    handed = (wire for step in plan.steps if step.writes[0] not in prepared for wire in step.reads)
    return {wire: modality[wire] for wire in handed if wire in prepared}


def attributions(fitting: Fitting, test: Mapping[str, Block], predicted: np.ndarray) -> dict[str, Any]:
    """`features` rows (modality, feature, effect, direction) and `modalities` effects, in the prediction's units.

    `test` holds the blocks on every wire, and `predicted` the scored prediction. `offered` counts the features that
    the model reads, and `swaps` is the number of swaps for each.
    """
    random = np.random.default_rng(derive_seed(fitting.training.seed, "attributions"))
    probe = _Probe(Model(fitting.plan, fitting.fitted), _prepared_inputs(fitting.plan), test, predicted, random)
    budget = int(np.clip(_VALUES // probe.width, *_PREDICTIONS))
    offered = sum(len(set().union(*(probe.columns[wire] for wire in wires))) for wires in probe.tables.values())
    swaps = int(np.clip(budget // max(offered, 1), *_SWAPS))
    if offered <= budget // swaps:
        features = [(probe.inputs[wire], name) for wire, columns in probe.columns.items() for name in columns]
    else:
        features = _shortlist(fitting, probe, budget // swaps)
    return {
        "features": probe.swap_features(list(dict.fromkeys(features)), swaps),
        "modalities": probe.swap_modalities(budget // 8),
        "offered": offered,
        "swaps": swaps,
    }


def _shortlist(fitting: Fitting, probe: "_Probe", count: int) -> list[Feature]:
    """The tables take turns to name their next feature, so that every modality is looked at."""
    plan, rows = fitting.plan, np.sort(probe.random.permutation(len(fitting.rows))[:_SHORTLIST_PATIENTS])
    blocks = {wire: fitting.value(wire) for wire in probe.inputs}
    if len(rows) < len(fitting.rows):
        blocks = {wire: block.take(rows) for wire, block in blocks.items()}
    prediction = fitting.own_risk()[0][rows] if plan.target == SURVIVAL else probe.predict(blocks)[:, -1]
    rankings = ranked_columns([blocks[wire] for wire in probe.columns], prediction)
    turns = sorted(
        (turn, probe.inputs[wire], blocks[wire].features[column])
        for wire, ranking in zip(probe.columns, rankings, strict=True)
        for turn, column in enumerate(ranking[:count])
    )
    return list(dict.fromkeys((modality, name) for _, modality, name in turns))[:count]


@dataclass(eq=False)
class _Probe:
    model: Model
    inputs: dict[str, str]
    test: Mapping[str, Block]
    predicted: np.ndarray
    random: np.random.Generator

    @cached_property
    def width(self) -> int:
        """The values that one patient brings."""
        return max(1, sum(self.test[wire].values.size for wire in self.inputs) // len(self.predicted))

    @cached_property
    def columns(self) -> dict[str, dict[str, int]]:
        """Each table's columns by name. A bag has no one value a patient to swap."""
        tables = {wire: self.test[wire] for wire in self.inputs if not self.test[wire].is_bag}
        return {wire: dict(zip(b.features, range(b.width), strict=True)) for wire, b in tables.items() if b.width}

    @cached_property
    def tables(self) -> dict[str, list[str]]:
        return {name: [wire for wire in self.columns if self.inputs[wire] == name] for name in self.pairs}

    @cached_property
    def pairs(self) -> dict[str, np.ndarray]:
        """For each modality that two patients have, (2, pairs): a patient, and another who gives the value."""
        pairs = {}
        for wire, name in self.inputs.items():
            having = np.flatnonzero(self.test[wire].present)
            if len(having) > 1 and name not in pairs:
                first = np.resize(self.random.permutation(len(having)), _PAIRS)
                pairs[name] = having[
                    np.stack([first, first + self.random.integers(1, len(having), _PAIRS)]) % len(having)
                ]
        return pairs

    def predict(self, blocks: Mapping[str, Block]) -> np.ndarray:
        output = self.model.plan.output
        return self.model.evaluate(blocks, [output])[output].values

    def swap_modalities(self, count: int) -> dict[str, float]:
        if len(self.pairs) < 2:
            return {}
        patients, donors = np.hstack([pairs[:, :count] for pairs in self.pairs.values()])
        swapped = np.repeat(list(self.pairs), count)

        def build(part: np.ndarray) -> dict[str, Block]:
            rows = {
                name: np.where(swapped[part] == name, donors[part], patients[part]) for name in self.inputs.values()
            }
            return {wire: self.test[wire].take(rows[name]) for wire, name in self.inputs.items()}

        sizes = _size(self._changes(patients, build)).reshape(len(self.pairs), count)
        return dict(zip(self.pairs, sizes.mean(1).tolist(), strict=True))

    def swap_features(self, features: list[Feature], swaps: int) -> list[list[Any]]:
        features = [feature for feature in features if feature[0] in self.pairs]
        if not features:
            return []
        places = [self._places(*feature) for feature in features]
        picks = [self._pick(modality, where, swaps) for (modality, _), where in zip(features, places, strict=True)]
        patients, donors, signs, shares = (np.hstack(part) for part in zip(*picks, strict=True))
        columns = {wire: np.repeat([where.get(wire, -1) for where in places], swaps) for wire in self.columns}

        def build(part: np.ndarray) -> dict[str, Block]:
            blocks = {wire: self.test[wire].take(patients[part]) for wire in self.inputs}
            for wire, column in columns.items():
                rows = np.flatnonzero(column[part] >= 0)
                at, values = column[part][rows], blocks[wire].values
                values[rows, at] = self.test[wire].values[donors[part][rows], at]
                blocks[wire] = replace(blocks[wire], values=values)
            return blocks

        changes = self._changes(patients, build)
        effects = _size(changes).reshape(-1, swaps).mean(1) * shares
        raised = (changes[:, -1] * signs).reshape(-1, swaps)
        directions = raised.sum(1) / np.maximum(np.abs(raised).sum(1), 1e-30)
        rows = zip(features, effects.tolist(), directions.tolist(), strict=True)
        return [[*feature, effect, direction] for feature, effect, direction in rows]

    def _places(self, modality: str, name: str) -> dict[str, int]:
        return {wire: self.columns[wire][name] for wire in self.tables[modality] if name in self.columns[wire]}

    def _pick(self, modality: str, places: Mapping[str, int], swaps: int) -> tuple[Any, ...]:
        """Pairs that differ in the feature, spread evenly from the closest to the farthest, and the share that differ.

        A few such swaps measure a nearly linear effect as well as hundreds of random ones, and find a rare mutation.
        """
        patients, donors = self.pairs[modality]
        gaps = np.zeros(_PAIRS)
        for wire, column in places.items():
            values = self.test[wire].values[:, column]
            known = np.isfinite(values[donors]) & np.isfinite(values[patients])
            gap = np.subtract(values[donors], values[patients], out=np.zeros(_PAIRS), where=known)
            gaps += gap / (np.abs(gap).mean() or 1) * (-1 if gap @ gaps < 0 else 1)
        differing = np.count_nonzero(gaps)
        from_top = ((np.arange(swaps) + 0.5) / swaps * differing).astype(int)
        chosen = np.argsort(-np.abs(gaps), kind="stable")[from_top]
        return patients[chosen], donors[chosen], np.sign(gaps[chosen]), differing / _PAIRS

    def _changes(self, patients: np.ndarray, build: Callable[[np.ndarray], Mapping[str, Block]]) -> np.ndarray:
        """`build` makes the altered patients at some positions of `patients`; a few at a time, to spare memory."""
        pieces = min(len(patients), -(-len(patients) * self.width // _VALUES_AT_ONCE))
        altered = np.vstack([self.predict(build(part)) for part in np.array_split(np.arange(len(patients)), pieces)])
        changes = altered.astype(float) - self.predicted[patients]
        # The same patient in another batch may differ in the last bits.
        return np.where(np.abs(changes) > 1e-5 * np.abs(self.predicted).mean(), changes, 0)


def _size(changes: np.ndarray) -> np.ndarray:
    """Of a classification, the largest change in a class's probability."""
    return np.abs(changes).max(1)
