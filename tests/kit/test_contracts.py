"""Every registered operator keeps its contract, and works with every head."""

import numpy as np
import pandas as pd
import pytest

import fusionkit
import fusionkit_builtins
from fusionkit import InputError, Registry
from fusionkit.cohort.loading import load_cohort
from fusionkit.plugin.registry import KINDS
from fusionkit.recipe.schema import VERBS
from fusionkit.testing import check_operator, sample_patients
from helpers import quick_run

REGISTRY = Registry()
REGISTRY.add_plugin(fusionkit_builtins)
# Options that an operator requires, or that spare time.
OPTIONS = {
    "pathways": {"sets": {"low": [f"x{index}" for index in range(6)], "high": [f"x{index}" for index in range(6, 20)]}},
    "dgm2fs": {"alpha": [1], "beta": [0.3], "gamma": [1]},
    "sksurv": {"settings": {"n_estimators": 10}},
    "rsf": {"trees": 30},
    "block_forest": {"trees": 30, "weight_draws": 2, "trees_per_draw": 10},
}


def operators(*kinds):
    found = [operator for kind in kinds for operator in REGISTRY.operators[kind].values()]
    return [pytest.param(operator, id=f"{operator.kind}-{operator.name}") for operator in found]


def makes_a_table_of_anything(operator):
    return operator.takes == "either" and getattr(operator, "pools", operator.kind == "encoder")


BEFORE_A_HEAD = operators("transform", "selector", "encoder", "fusion", "estimator")


@pytest.mark.parametrize("operator", operators(*KINDS))
def test_contract(operator):
    check_operator(operator, OPTIONS.get(operator.name))


@pytest.mark.parametrize("operator", operators(*KINDS))
def test_every_option_is_explained(operator):
    assert [name for name, field in operator.Options.model_fields.items() if not field.description] == []


@pytest.fixture(scope="module")
def cohort():
    blocks, outcomes = sample_patients(60, counts=True)
    bag = sample_patients(60, bags=True, counts=True)[0]["first"]
    clinical = pd.DataFrame({"time": outcomes.time, "event": outcomes.event * 1}, outcomes.patients)
    clinical = clinical.assign(stage=outcomes.targets["diagnosis"], response=np.arange(60) % 2)
    tables = {name: pd.DataFrame(blocks[name].values, outcomes.patients, blocks[name].features) for name in blocks}
    tiles = pd.DataFrame(bag.values, outcomes.patients.repeat(np.diff(bag.offsets)), bag.features)
    keys = {
        "outcome": clinical,
        "diagnosis": {"file": clinical, "column": "stage"},
        "targets": {"response": {"file": clinical, "column": "response"}},
        "modalities": {"a": tables["first"], "b": tables["second"][5:], "tiles": {"file": tiles, "bag": True}},
    }
    return load_cohort(keys, REGISTRY)


def recipe(operator, head, inputs):
    verb = {kind: verb for verb, kind in VERBS.items()}[operator.kind]
    nodes = {}
    if getattr(operator, "combines_risks", False):
        nodes["risks"], inputs = {"fit": "cox", "inputs": inputs, "each": True}, "risks"
    nodes["tried"] = {verb: operator.name, "inputs": inputs, "with": OPTIONS.get(operator.name, {})}
    nodes["end"] = {"head": head.name, "inputs": "tried"} | ({} if head.task == "survival" else {"target": "response"})
    return {"name": head.name, "model": nodes, "train": {"epochs": 2}, "evaluate": {"holdout": 0.3, "inner_folds": 2}}


@pytest.mark.parametrize("operator", BEFORE_A_HEAD)
def test_every_operator_with_every_head(operator, cohort):
    heads, inputs = REGISTRY.operators["head"].values(), "tiles" if operator.takes == "bag" else ["a", "b"]
    run = quick_run(*(recipe(operator, head, inputs) for head in heads), data=cohort, registry=REGISTRY)
    for head in heads:
        table = pd.read_csv(run.out / ("predictions.csv" if head.task == "survival" else "predictions_response.csv"))
        predicted = table[table["model"] == head.name]["risk" if head.task == "survival" else "predicted"]
        assert len(predicted) == run.summary["splits"][0]["test"] and np.isfinite(predicted).all()


@pytest.mark.parametrize("operator", [each for each in BEFORE_A_HEAD if not makes_a_table_of_anything(*each.values)])
def test_what_cannot_reach_a_head_is_refused_before_training(operator, cohort):
    wrong = recipe(operator, REGISTRY.operators["head"]["cox"], "a" if operator.takes == "bag" else "tiles")
    with pytest.raises(InputError, match=r"takes a (table|bag), but"):
        fusionkit.check(wrong, data=cohort, registry=REGISTRY)
