"""Fitting and applying one stage. `fit_step` gets training patients only, and `apply_stage` gets no outcomes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fusionkit.errors import InputError, located
from fusionkit.graph.plan import Stage
from fusionkit.network.fitting import network_outputs
from fusionkit.plugin.blocks import Block
from fusionkit.plugin.operators import State
from fusionkit.plugin.training import Training
from fusionkit.plugin.wiring import FEATURES, MAIN, Step

Blocks = Mapping[str, Block]


def fit_step(step: Step, wires: Blocks, training: Training) -> State:
    operator, blocks = step.operator(step.options), _inputs(step, wires)
    with located(step.place):
        if step.kind == "estimator":
            return {"state": operator.fit(blocks, training)}
        if operator.joint:
            given: Any = blocks
        else:
            ((name, block),) = blocks.items()
            if not block.present.any():
                raise InputError(f"no training patient of one split has '{name}'")
            given, training = block.only_present(), training.take(np.flatnonzero(block.present))
        if step.kind == "selector":
            scores: Any = operator.score(given, training) if operator.joint or given.width else np.zeros(0)
            scores = scores if operator.joint else {name: scores}
            return {"selected": {name: _top(scores[name], block, step.options.top) for name, block in blocks.items()}}
        state = operator.fit(given, training)
        if operator.joint:
            return {"state": state}
        # Kept for cohorts in which nobody has the block, so that the operator never meets an empty one.
        features = operator.apply(given.take(np.arange(1)), state).features
        return {"state": state, "features": None if features == given.features else features}


def apply_stage(stage: Stage, fitted: State, wires: Blocks, wanted: Sequence[str]) -> dict[str, Block]:
    """The stage's outputs, at least the `wanted` ones, for any patients."""
    if stage.train:
        for step in stage.steps:
            _inputs(step, wires)
        outputs = network_outputs(stage.steps, fitted, {wire: wires[wire] for wire in stage.reads}, wanted)
    else:
        step = stage.steps[0]
        blocks = _inputs(step, wires)
        with located(step.place):
            outputs = {step.outputs[MAIN][name]: block for name, block in _apply(step, fitted, blocks).items()}
    if stage.predicts and not all(np.isfinite(block.values).all() for block in outputs.values()):
        cause = "training diverged; try a lower learning_rate" if stage.train else "the fit broke down"
        raise FloatingPointError(f"{stage.steps[-1].place}: predictions are not finite: {cause}")
    for wire, centre in fitted.get("centres", {}).items():
        if wire in outputs:
            outputs[wire] = centred(outputs[wire], centre)
    for wire, mean in fitted.get("fallbacks", {}).items():
        if block := outputs.get(wire):
            # A patient with none of the head's inputs gets the mean training prediction.
            outputs[wire] = block.with_values(np.where(block.present[:, None], block.values, mean))
    return outputs


def centred(risk: Block, centre: float) -> Block:
    """Risks relative to the mean training patient. A patient with none of the inputs gets that mean: zero."""
    return risk.with_values(np.where(risk.present[:, None], risk.values - np.float32(centre), 0))


def _apply(step: Step, fitted: State, blocks: Blocks) -> Blocks:
    if step.kind == "selector":
        return {name: block.columns(fitted["selected"][name]["columns"]) for name, block in blocks.items()}
    operator = step.operator(step.options)
    if step.kind == "estimator":
        present = np.logical_or.reduce([block.present for block in blocks.values()])
        risk = np.asarray(operator.predict(blocks, fitted["state"]), np.float32).reshape(len(present), 1)
        return dict.fromkeys(step.outputs[MAIN], Block(risk, ("risk",), present))
    if operator.joint:
        results = operator.apply(blocks, fitted["state"])
        return {name: results[name].only_present().spread(results[name].present) for name in blocks}
    ((name, block),) = blocks.items()
    if block.present.any():
        result = operator.apply(block.only_present(), fitted["state"])
    else:
        features = tuple(block.features if fitted["features"] is None else fitted["features"])
        offsets = None if operator.pools else block.only_present().offsets
        result = Block(np.zeros((0, len(features)), np.float32), features, np.zeros(0, bool), offsets=offsets)
    return {name: replace(result.spread(block.present), kind=block.kind)}


def _inputs(step: Step, wires: Blocks) -> Blocks:
    blocks = {name: wires[wire] for name, wire in step.inputs[FEATURES].items() if wire in wires}
    for name, block in blocks.items() if step.operator.missing == "refuse" else ():
        if not np.isfinite(block.values).all():
            feature = block.features[int(np.argmin(np.isfinite(block.values).all(0)))]
            raise InputError(
                f"{step.place}: feature '{feature}' of '{name}' has missing or infinite values, which "
                f"'{step.operator.name}' cannot take; fill them in with a transform first"
            )
    return blocks


def _top(scores: Any, block: Block, top: int | None) -> State:
    scores = np.asarray(scores, float).reshape(block.width)
    columns = np.argsort(-scores, kind="stable")[: min(top or block.width, int((~np.isnan(scores)).sum()))]
    return {"columns": columns, "features": [block.features[column] for column in columns], "scores": scores[columns]}
