"""What a fitted model shows of itself, beside its predictions."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fusionkit.graph.attributions import attributions
from fusionkit.graph.clusters import cluster_groups
from fusionkit.graph.fitting import Fitting
from fusionkit.graph.model import Model
from fusionkit.plugin.blocks import Block
from fusionkit.plugin.wiring import MAIN

ATTENTION = "attention"
TASK_CORRELATION = "task_correlation"
_MOST_ATTENTION_COLUMNS = 200


def examine(fitting: Fitting, test: Mapping[str, Block]) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """The predictions for the test patients, and the findings, as plain data and arrays.

    `selected` has rows (node, modality, feature, score), and `notes` and `history` are the operators', by stage.
    `widths` are the wires' as fitted. `attention` has rows (node, input, mean weight), and `clusters` each test
    patient's k-means group. `attributions` is described with its function, or holds only an `error`.
    """
    plan, model = fitting.plan, Model(fitting.plan, fitting.fitted)
    attention, selections = _attention_wires(model), _joint_selections(model)
    made = [wire for step in plan.steps for wire in step.outputs[MAIN].values()]
    values = model.evaluate(test, [*made, *attention])
    predictions = {target: values[wire].values for target, wire in plan.predictions.items()}
    found = _recorded(model) | {
        "widths": {wire: values[wire].width for wire in made},
        ATTENTION: [row for wire, place in attention.items() for row in _mean_weights(*place, values[wire])],
        "clusters": cluster_groups(fitting, values, selections) if selections and plan.predicts_survival else None,
    }
    try:
        found["attributions"] = attributions(fitting, values, predictions[plan.target])
    except Exception as error:  # An operator may refuse a made-up patient, and its real predictions still stand.
        found["attributions"] = {"error": f"{type(error).__name__}: {error}"}
    return predictions, found


def _recorded(model: Model) -> dict[str, Any]:
    selected = []
    for stage in model.plan.stages:
        for name, chosen in model.fitted[stage.id].get("selected", {}).items():
            rows = zip(chosen["features"], chosen["scores"].tolist(), strict=True)
            selected += [[stage.steps[0].node, name, feature, score] for feature, score in rows]
    by_stage = {
        key: {stage: fitted[key] for stage, fitted in model.fitted.items() if fitted.get(key)}
        for key in ("notes", "history")
    }
    return {"selected": selected, **by_stage}


def _attention_wires(model: Model) -> dict[str, tuple[str, str]]:
    """Each one's node, and its input's name, which is empty if one table covers all the inputs."""
    return {
        wire: (step.node, name if step.operator.outputs[ATTENTION] == "each" else "")
        for step in model.plan.steps
        for name, wire in step.outputs.get(ATTENTION, {}).items()
    }


def _mean_weights(node: str, name: str, weights: Block) -> list[list[Any]]:
    if not weights.present.any() or not weights.width:
        return []
    means = weights.only_present().values.mean(0, dtype=float)
    # An input's gate over its many units is told as one number.
    if name or weights.width > _MOST_ATTENTION_COLUMNS:
        return [[node, name or "all columns", float(means.mean())]]
    return [[node, column, mean] for column, mean in zip(weights.features, means.tolist(), strict=True)]


def _joint_selections(model: Model) -> list[str]:
    """The outputs of the last selector that chose from all its modalities at once, or that weighed two tasks."""
    stages = [
        stage
        for stage in model.plan.stages
        if stage.kind == "selector"
        and (stage.steps[0].operator.joint or TASK_CORRELATION in model.fitted[stage.id].get("notes", {}))
    ]
    return [wire for stage in stages if stage.steps[0].node == stages[-1].steps[0].node for wire in stage.writes]
