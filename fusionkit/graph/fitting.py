"""Fitting a plan on one set of training patients."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from fusionkit.errors import InputError
from fusionkit.graph.cache import StepCache
from fusionkit.graph.model import Model
from fusionkit.graph.plan import Plan, Stage
from fusionkit.graph.stages import apply_stage, centred, fit_step
from fusionkit.network.fitting import NetworkTask, fit_networks
from fusionkit.plugin.blocks import Block
from fusionkit.plugin.operators import State
from fusionkit.plugin.training import SURVIVAL, Training
from fusionkit.plugin.wiring import FEATURES
from fusionkit.storage import derive_seed, digest


@dataclass(eq=False)
class Fitting:
    """`plan`, to be fitted on `rows` of the `given` blocks, whose outcomes are `training`. Work is done on demand.

    Steps see those rows and no others. Seeds come from the run's seed and the patients' IDs, never from the data, the
    settings or the order of work. `data_key` identifies the given blocks and their outcomes, for the cache.
    """

    plan: Plan
    given: Mapping[str, Block]
    rows: np.ndarray
    training: Training
    data_key: str = ""
    cache: StepCache = field(default_factory=StepCache)
    inner_folds: int = 5
    fitted: dict[str, State] = field(default_factory=dict, init=False)
    _values: dict[str, Block] = field(default_factory=dict, init=False)
    _cross_fitted: dict[str, Block] = field(default_factory=dict, init=False)
    _keys: dict[str, str] = field(default_factory=dict, init=False)

    @cached_property
    def folds(self) -> list[tuple[np.ndarray, np.ndarray]]:
        return self._seeded("folds").folds(self.inner_folds)

    def within(self, rows: np.ndarray, plan: Plan | None = None) -> "Fitting":
        """The same job on some of these training patients."""
        return replace(self, plan=plan or self.plan, rows=self.rows[rows], training=self.training.take(rows))

    def prepared(self) -> "Fitting":
        """The rest of the plan, given what its transforms and selectors make of all these patients."""
        rest = self.plan.behind(self.plan.predictions.values(), self.plan.preparation())
        given = {wire: self.value(wire) for wire in rest.sources}
        key = digest([self._wire_key(wire) for wire in rest.sources], rest.sources)
        return replace(self, plan=rest, given=given, rows=np.arange(len(self.rows)), data_key=key)

    def model(self) -> Model:
        fit_all([self])
        return Model(self.plan, self.fitted)

    def take(self, rows: np.ndarray) -> dict[str, Block]:
        """The given blocks of any patients, to predict from."""
        return {wire: self.given[wire].take(rows) for wire in self.plan.sources}

    def value(self, wire: str) -> Block:
        """The training patients' block on a wire, as later stages learn from it: a risk is cross-fitted."""
        if wire not in self.plan.maker:
            return self.given[wire].take(self.rows)
        stage = self.plan.maker[wire]
        if stage.predicts:
            _cross_fit([self], stage.id)
            return self._cross_fitted[wire]
        self._fit(stage)
        if wire not in self._values:
            self._values |= apply_stage(stage, self.fitted[stage.id], self._inputs(stage), stage.writes)
        return self._values[wire]

    def own_risk(self) -> tuple[np.ndarray, np.ndarray]:
        """The training patients' risks: as fitted, and the least optimistic version that costs no further fits."""
        wire = self.plan.predictions[SURVIVAL]
        stage = self.plan.maker[wire]
        if not stage.predicts:
            return (self.value(wire).values[:, 0],) * 2
        fitted, risk = self.fitted[stage.id], self._values[wire]
        held_out = fitted.get("state", {}).get("held_out_risk")
        return risk.values[:, 0], risk.values[:, 0] if held_out is None else held_out - fitted["centres"][wire]

    def _fit(self, stage: Stage) -> None:
        if stage.id in self.fitted:
            return
        if stage.train:
            _fit_networks([self], stage.id)
            return
        step = stage.steps[0]

        def fit() -> State:
            inputs, training = self._inputs(stage), self._seeded(step.operator.name, list(step.inputs[FEATURES]))
            fitted = fit_step(step, inputs, training) | {"notes": training.notes}
            # A selection is small, and having it spares every step before it.
            made = apply_stage(stage, fitted, inputs, stage.writes) if step.kind == "selector" else {}
            return {"fitted": fitted, "made": [vars(block) for block in made.values()]}

        entry = self.cache.get(self._stage_key(stage), fit)
        for wire, block in zip(stage.writes, entry["made"], strict=False):
            self._values[wire] = Block(**block | {"features": tuple(block["features"])})
        self._finish(stage, entry["fitted"])

    def _finish(self, stage: Stage, fitted: State) -> None:
        """Records a stage's state, with the mean training value of each prediction that it gives."""
        risks = [wire for wire in stage.writes if wire in self.plan.risks] if stage.predicts else []
        others = [
            wire for wire in self.plan.predictions.values() if wire in stage.writes and wire not in self.plan.risks
        ]
        outputs = apply_stage(stage, fitted, self._inputs(stage), risks + others) if risks or others else {}
        means = {wire: block.only_present().values.mean(0, dtype=float) for wire, block in outputs.items()}
        centres = {wire: float(means[wire][0]) for wire in risks}
        self._values |= {wire: centred(outputs[wire], centres[wire]) for wire in risks}
        self.fitted[stage.id] = fitted | {"centres": centres, "fallbacks": {wire: means[wire] for wire in others}}

    def _inputs(self, stage: Stage) -> dict[str, Block]:
        if stage.predicts and not self.training.event.any():
            raise InputError(f"{stage.steps[-1].place}: a training fold has no events; the cohort has too few to split")
        return {wire: self.value(wire) for wire in stage.reads}

    def _release(self) -> None:
        """Frees the wide blocks of early steps, which many fittings held at once could not afford."""
        kept = {
            wire for stage in self.plan.stages if stage.predicts or stage.train for wire in stage.reads + stage.writes
        }
        self._values = {wire: block for wire, block in self._values.items() if wire in kept}

    def _seeded(self, *purpose: object) -> Training:
        return replace(self.training, seed=derive_seed(self._identity, *purpose), notes={})

    @cached_property
    def _identity(self) -> str:
        return digest(self.training.seed, list(self.training.patients))

    def _wire_key(self, wire: str) -> str:
        if wire not in self.plan.maker:
            return digest(self.data_key, self._identity, wire)
        stage = self.plan.maker[wire]
        return digest(self._stage_key(stage), stage.writes.index(wire), self.inner_folds if stage.predicts else 0)

    def _stage_key(self, stage: Stage) -> str:
        if stage.id not in self._keys:
            network = [stage.id, stage.train.model_dump(), [step.reads for step in stage.steps]] if stage.train else []
            steps = [step.signature for step in stage.steps]
            self._keys[stage.id] = digest(steps, network, [self._wire_key(wire) for wire in stage.reads])
        return self._keys[stage.id]


def fit_all(fittings: Sequence[Fitting]) -> None:
    """Fits every stage of every fitting. Networks of the same name are trained in one call, so that they can stack."""
    for fitting in fittings:
        prepared = fitting.plan.preparation()
        for stage in fitting.plan.stages:
            if prepared.issuperset(stage.reads) and not stage.train:
                fitting._fit(stage)
            if stage.train:
                for wire in prepared.intersection(stage.reads):
                    fitting.value(wire)
        fitting._release()
    for stage_id in dict.fromkeys(stage.id for fitting in fittings for stage in fitting.plan.stages):
        having = [fitting for fitting in fittings if any(stage.id == stage_id for stage in fitting.plan.stages)]
        _fit_networks([fitting for fitting in having if _stage(fitting, stage_id).train], stage_id)
        for fitting in having:
            fitting._fit(_stage(fitting, stage_id))
        _cross_fit([fitting for fitting in having if _taken(fitting, stage_id)], stage_id)


def _fit_networks(fittings: Sequence[Fitting], stage_id: str) -> None:
    waiting = [(fitting, _stage(fitting, stage_id)) for fitting in fittings if stage_id not in fitting.fitted]
    tasks = [
        NetworkTask(stage.steps, stage.train, fitting._inputs(stage), fitting._seeded(stage_id))
        for fitting, stage in waiting
        if stage.train
    ]
    for (fitting, stage), task, state in zip(waiting, tasks, fit_networks(tasks), strict=True):
        fitting._finish(stage, state | {"notes": task.training.notes})


def _cross_fit(fittings: Sequence[Fitting], stage_id: str) -> None:
    """Gives each training patient the risks of a copy of the stage, and of all before it, that never saw them."""
    waiting = [(fitting, _taken(fitting, stage_id)) for fitting in fittings]
    waiting = [(fitting, wires) for fitting, wires in waiting if wires[0] not in fitting._cross_fitted]
    copies = [
        [fitting.within(rows, fitting.plan.behind(wires)) for rows, _ in fitting.folds] for fitting, wires in waiting
    ]
    if copies:
        fit_all([copy for own in copies for copy in own])
    for (fitting, wires), own in zip(waiting, copies, strict=True):
        held = [rows for _, rows in fitting.folds]
        parts = [_held_out(copy, fitting.rows[rows], wires) for copy, rows in zip(own, held, strict=True)]
        order = np.argsort(np.concatenate(held))
        for wire in wires:
            values = np.concatenate([part[wire].values for part in parts])[order]
            present = np.concatenate([part[wire].present for part in parts])[order]
            fitting._cross_fitted[wire] = replace(parts[0][wire], values=values, present=present)


def _held_out(copy: Fitting, rows: np.ndarray, wires: list[str]) -> dict[str, Block]:
    return Model(copy.plan, copy.fitted).evaluate(copy.take(rows), wires)


def _stage(fitting: Fitting, stage_id: str) -> Stage:
    return next(stage for stage in fitting.plan.stages if stage.id == stage_id)


def _taken(fitting: Fitting, stage_id: str) -> list[str]:
    """The stage's risks that later stages learn from."""
    stage = _stage(fitting, stage_id)
    read = {wire for other in fitting.plan.stages for wire in other.reads}
    return [wire for wire in stage.writes if wire in read] if stage.predicts else []
