"""A fitted model as a folder of JSON and safetensors. Opening one runs no code from the folder."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.numpy

from fusionkit import __version__
from fusionkit.errors import InputError, located
from fusionkit.graph.intake import Intake
from fusionkit.graph.model import Model
from fusionkit.graph.plan import Plan, Stage
from fusionkit.plugin.registry import Registry
from fusionkit.plugin.wiring import Step
from fusionkit.recipe.schema import Train
from fusionkit.storage import join_arrays, split_arrays, write_whole
from fusionkit.survival import RiskCurves, StepCurve

FORMAT = 1
DESCRIPTION = "model.json"
ARRAYS = "arrays.safetensors"


@dataclass(frozen=True, eq=False)
class SavedModel:
    """`facts` is plain data about the training cohort: unit, horizon, labels, risk cut-off, scale of each feature."""

    model: Model
    curves: RiskCurves | None
    facts: Mapping[str, Any]

    def save(self, folder: Path) -> None:
        plan, curves = self.model.plan, self.curves
        tree, arrays = split_arrays(
            {
                "format": FORMAT,
                "fusionkit": __version__,
                "stores_patients": self.model.stores_patients,
                "predictions": dict(plan.predictions),
                "stages": [_describe(stage) for stage in plan.stages],
                "curves": curves
                and {"slope": curves.slope, "times": curves.hazard.times, "hazard": curves.hazard.values},
                "facts": dict(self.facts),
                "fitted": {stage.id: self.model.fitted[stage.id] for stage in plan.stages},
            }
        )
        folder.mkdir(parents=True, exist_ok=True)
        write_whole(folder / ARRAYS, safetensors.numpy.save(arrays))
        write_whole(folder / DESCRIPTION, json.dumps(tree))

    @classmethod
    def load(cls, folder: Path, registry: Registry) -> "SavedModel":
        if not (folder / DESCRIPTION).is_file():
            inside = [str(path.parent) for path in folder.glob(f"**/{DESCRIPTION}")][:3] if folder.is_dir() else []
            advice = f" Did you mean {' or '.join(inside)}?" if inside else ""
            raise InputError(f"{folder}: is not a saved model: it has no {DESCRIPTION}.{advice}")
        try:
            with located(str(folder)):
                return cls._read(folder, registry)
        except InputError:
            raise
        except (
            ValueError,
            KeyError,
            TypeError,
            AttributeError,
            OSError,
            RecursionError,
            safetensors.SafetensorError,
        ) as error:
            raise InputError(f"{folder}: the saved model is damaged: {type(error).__name__}: {error}") from None

    @classmethod
    def _read(cls, folder: Path, registry: Registry) -> "SavedModel":
        tree = json.loads((folder / DESCRIPTION).read_bytes())
        if tree["format"] != FORMAT:
            raise InputError(f"has format {tree['format']}, from fusionkit {tree['fusionkit']}; upgrade to open it")
        tree = join_arrays(tree, safetensors.numpy.load_file(folder / ARRAYS))
        plan = Plan(tuple(_stage(entry, registry) for entry in tree["stages"]), tree["predictions"])
        stored = tree["curves"]
        curves = stored and RiskCurves(stored["slope"], StepCurve(stored["times"], stored["hazard"], 0.0))
        return cls(Model(plan, tree["fitted"]), curves, tree["facts"])


def _describe(stage: Stage) -> dict[str, Any]:
    steps = [
        {
            "id": step.id,
            "node": step.node,
            "kind": "intake" if step.operator is Intake else step.kind,
            "operator": step.operator.name,
            "options": step.options.model_dump(mode="json", by_alias=True),
            "inputs": step.inputs,
            "outputs": step.outputs,
            "target": step.target,
        }
        for step in stage.steps
    ]
    return {"id": stage.id, "steps": steps, "train": stage.train and stage.train.model_dump()}


def _stage(entry: dict[str, Any], registry: Registry) -> Stage:
    steps = []
    for step in entry["steps"]:
        kind, name = step["kind"], step["operator"]
        if kind != "intake" and name not in registry.operators[kind]:
            raise InputError(f"needs the {kind} '{name}'; install its plugin, or name its file with --plugin")
        operator = Intake if kind == "intake" else registry.find(kind, name)
        options = operator.Options.model_validate(step["options"])
        wiring = step["inputs"], step["outputs"], step["target"]
        steps.append(Step(step["id"], step["node"], operator, options, *wiring, place=f"'{step['node']}'"))
    return Stage(entry["id"], tuple(steps), entry["train"] and Train.model_validate(entry["train"]))
