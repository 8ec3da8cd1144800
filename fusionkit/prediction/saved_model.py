"""A fitted model as a folder of JSON and safetensors. Opening one runs no code from the folder."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import safetensors.numpy
from pydantic import BaseModel, Field

from fusionkit import __version__
from fusionkit.documents import read_text
from fusionkit.errors import InputError, located
from fusionkit.graph.compiler import MAX_STEPS
from fusionkit.graph.intake import Intake
from fusionkit.graph.model import Model
from fusionkit.graph.plan import Plan, Stage
from fusionkit.plugin.registry import Registry
from fusionkit.plugin.sources import plugin_of
from fusionkit.plugin.wiring import Step
from fusionkit.prediction import ARRAYS, DESCRIPTION
from fusionkit.prediction.budget import TensorBudget
from fusionkit.prediction.profile import Inputs, Profile
from fusionkit.recipe.schema import Train
from fusionkit.storage import join_arrays, split_arrays, write_whole
from fusionkit.survival import RiskCurves, StepCurve

FORMAT = 1
MAX_DESCRIPTION_BYTES = 64 << 20
MAX_ARRAY_BYTES = 16 << 30
_SELF_TEST_PATIENTS = 8
# Room, in values, for the tensors that a network makes beside its weights.
_WORKING_VALUES = 20_000_000


class Facts(BaseModel, frozen=True, allow_inf_nan=False, defer_build=True):
    """Of the training cohort. `labels` names the classes of each categorical target."""

    unit: str | None
    horizon: float = Field(gt=0)
    median_risk: float | None
    labels: dict[str, tuple[str, ...]]
    input_hashes: dict[str, str]


@dataclass(frozen=True, eq=False)
class SavedModel:
    """`curves` is None for a model that does not predict survival. `profiles` describes each input in training."""

    model: Model
    curves: RiskCurves | None
    facts: Facts
    profiles: Mapping[str, Profile]

    @cached_property
    def inputs(self) -> Inputs:
        return Inputs(self.model)

    def save(self, folder: str | PathLike[str]) -> None:
        folder, plan, curves = Path(folder), self.model.plan, self.curves
        tree, arrays = split_arrays(
            {
                "format": FORMAT,
                "fusionkit": __version__,
                "stores_patients": self.model.stores_patients,
                "predictions": dict(plan.predictions),
                "stages": [_describe(stage) for stage in plan.stages],
                "curves": curves
                and {"slope": curves.slope, "times": curves.hazard.times, "hazard": curves.hazard.values},
                "facts": self.facts.model_dump(),
                "profiles": {name: vars(profile) for name, profile in self.profiles.items()},
                "fitted": {stage.id: _for_prediction(self.model.fitted[stage.id]) for stage in plan.stages},
                "self_test": self._self_test(may_fail=True),
            }
        )
        data = safetensors.numpy.save(arrays)
        folder.mkdir(parents=True, exist_ok=True)
        write_whole(folder / ARRAYS, data)
        write_whole(folder / DESCRIPTION, json.dumps(tree | {"checksum": checksum(tree, data)}))

    @classmethod
    def load(cls, folder: Path, registry: Registry) -> "SavedModel":
        """Refuses a model that is damaged, or that no longer predicts what it did when it was saved."""
        if not (folder / DESCRIPTION).is_file():
            places = [*folder.glob(f"*/{DESCRIPTION}"), *folder.glob(f"models/*/{DESCRIPTION}")]
            inside = " or ".join(sorted(str(path.parent) for path in places)[:3])
            advice = f" Did you mean {inside}?" if inside else ""
            raise InputError(f"{folder}: is not a saved model: it has no {DESCRIPTION}.{advice}")
        text = read_text(folder / DESCRIPTION, MAX_DESCRIPTION_BYTES)
        with located(str(folder)), _as_damage():
            return cls._read(json.loads(text), folder / ARRAYS, registry)

    @classmethod
    def _read(cls, tree: Any, path: Path, registry: Registry) -> "SavedModel":
        if tree["format"] != FORMAT:
            raise InputError(f"has format {tree['format']}, from fusionkit {tree['fusionkit']}; upgrade to open it")
        if sum(len(entry["steps"]) or 1 for entry in tree["stages"]) > MAX_STEPS:
            raise ValueError(f"it has more than the limit of {MAX_STEPS:,} steps")
        plan = Plan(tuple(_stage(entry, registry) for entry in tree["stages"]), tree["predictions"])
        arrays = _read_arrays(path, tree)
        budget = TensorBudget(_WORKING_VALUES + 4 * sum(array.size for array in arrays.values()))
        tree = join_arrays(tree, arrays)
        stored = tree["curves"]
        curves = stored and RiskCurves(stored["slope"], StepCurve(stored["times"], stored["hazard"], 0.0))
        profiles = {name: Profile(**profile) for name, profile in tree["profiles"].items()}
        saved = cls(Model(plan, tree["fitted"]), curves, Facts.model_validate(tree["facts"]), profiles)
        saved._check_parts()
        with budget:
            results = saved._self_test(may_fail=not tree["self_test"])
        for target, expected in tree["self_test"].items():
            # The median, because on another processor rounding may send one patient down another branch of a tree.
            if not np.median(np.abs(results[target] - expected)) <= 1e-3 * (1 + np.abs(expected).mean()):
                raise InputError(
                    f"no longer predicts what it did when fusionkit {tree['fusionkit']} saved it, so the code of one "
                    "of its operators has changed. Use the earlier code, or run the recipe again"
                )
        return saved

    def _self_test(self, may_fail: bool) -> dict[str, np.ndarray]:
        """Predictions for made-up patients. An operator may reject those, and that must not cost a run its model."""
        try:
            return self.inputs.predict(self.inputs.made_up(self.profiles, _SELF_TEST_PATIENTS))
        except Exception as error:
            if may_fail and not isinstance(error, MemoryError):
                return {}
            raise ValueError(f"it cannot predict: {type(error).__name__}: {error}") from error

    def _check_parts(self) -> None:
        """What the self-test does not reach."""
        for name in self.inputs.steps:
            if self.profiles[name].observed.shape != (len(self.inputs.features(name)),):
                raise ValueError(f"the profile of '{name}' does not match its features")
        if self.model.plan.predicts_survival:
            assert self.curves and self.facts.median_risk is not None, "it has no survival curves"
            curve = self.curves.survival(np.zeros(1), self.curves.hazard.times)
            if not (np.diff(curve, prepend=1) <= 0).all():
                raise ValueError("its survival curves rise")


def checksum(tree: Mapping[str, Any], arrays: bytes) -> str:
    hashed = hashlib.sha256(json.dumps({key: value for key, value in tree.items() if key != "checksum"}).encode())
    hashed.update(arrays)
    return hashed.hexdigest()


class _EachOnce(dict[str, np.ndarray]):
    """Hands each array out once, so that a small file cannot describe a large model by naming one many times."""

    def __getitem__(self, key: str) -> np.ndarray:
        return self.pop(key)


def _read_arrays(path: Path, tree: Mapping[str, Any]) -> _EachOnce:
    if not path.is_file() or path.stat().st_size > MAX_ARRAY_BYTES:
        raise ValueError(f"{ARRAYS} is missing, or larger than the limit of {MAX_ARRAY_BYTES >> 30} GiB")
    # Opening checks the header against the file's length, before the rest is read.
    with safetensors.safe_open(path, "numpy"):
        data = path.read_bytes()
    if checksum(tree, data) != tree["checksum"]:
        raise ValueError("its files were changed after it was saved, or belong to different models")
    return _EachOnce(safetensors.numpy.load(data))


@contextmanager
def _as_damage() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = str(error) if type(error) is ValueError else f"{type(error).__name__}: {error}"
        raise InputError(f"the saved model is damaged: {cause:.300}") from None


def _refuse_to_read(name: str, reader: Any) -> NoReturn:
    raise ValueError(f"its options name the file {name}; a saved model holds all that it needs")


def _for_prediction(fitted: Mapping[str, Any]) -> dict[str, Any]:
    """A stage's state without the training patients' own risks."""
    kept = dict(fitted)
    if "state" in kept:
        kept["state"] = {key: value for key, value in kept["state"].items() if key != "held_out_risk"}
    return kept


def _describe(stage: Stage) -> dict[str, Any]:
    steps = [
        {
            "id": step.id,
            "node": step.node,
            "kind": "intake" if step.operator is Intake else step.kind,
            "operator": step.operator.name,
            "plugin": plugin_of(step.operator),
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
            advice = "name that file with --plugin" if step["plugin"].endswith(".py") else "install that plugin"
            raise InputError(f"needs the {kind} '{name}' of {step['plugin']}; {advice}", *registry.notices)
        operator = Intake if kind == "intake" else registry.find(kind, name)
        if not getattr(operator, "saveable", True):
            raise ValueError(f"it names the {kind} '{name}', which is never saved")
        options = operator.Options.model_validate(step["options"], context={"read": _refuse_to_read})
        wiring = step["inputs"], step["outputs"], step["target"]
        steps.append(Step(step["id"], step["node"], operator, options, *wiring, place=f"'{step['node']}'"))
    return Stage(entry["id"], tuple(steps), entry["train"] and Train.model_validate(entry["train"]))
