import numpy as np
import pandas as pd
import pytest

import fusionkit
from fusionkit.survival import harrell_c
from helpers import SHARED, mean_c, needs_shared, quick_run, simulated_cohort

RECIPES = ["dgm2fs", "dgfs", "m2fs", "lasso-select", "dlasso-cox", "oscca"]
RECIPES += ["en-cox", "lasso-cox", "ipf-lasso", "priority-lasso", "boosting"]


def test_every_recipe_learns_despite_absent_modalities_and_is_saved():
    cohort = simulated_cohort(200, {"expression": 10, "pathology": 6, "cna": 4}, absent=0.3)
    cohort["modalities"]["expression"].iloc[::30, 3] = np.nan
    run = quick_run(*RECIPES, data=cohort, set={"evaluate": {"folds": 2}})
    assert {name: mean_c(run, name) for name in RECIPES if mean_c(run, name) < 0.6} == {}
    clinical = cohort["outcome"]["file"]
    for name in RECIPES:
        risk = fusionkit.predict(run.out / "models" / name, data=cohort).table["risk"]
        assert harrell_c(clinical["time"], clinical["event"], risk.to_numpy()) > 0.6


@pytest.mark.parametrize("selector", ["univariate", "variance"])
def test_a_filter_scores_only_the_patients_who_have_the_modality(selector):
    cohort = simulated_cohort(absent=0.4)
    pathology = cohort["modalities"]["pathology"]
    cohort["modalities"]["pathology"] = pathology * [2, *[1] * 7] + [0, *[100] * 7]
    nodes = {
        "best": {"select": selector, "inputs": "pathology", "with": {"top": 1}},
        "risk": {"fit": "cox", "inputs": "best"},
    }
    run = quick_run({"model": nodes}, data=cohort)
    assert pd.read_csv(run.out / "selected.csv")["feature"].tolist() == ["pathology0"] * 5


@pytest.mark.filterwarnings("ignore:Initializing zero-element tensors")
def test_a_network_can_follow_a_selector_that_leaves_an_input_empty():
    cohort = simulated_cohort(signal=lambda arrays: 2 * arrays["expression"][:, 0])
    nodes = {
        "selected": {"select": "lasso", "inputs": "modalities", "with": {"penalty": 0.8}},
        "encoded": {"encode": "mlp", "inputs": "selected", "with": {"widths": [4]}},
        "joint": {"fuse": "concat", "inputs": "encoded"},
        "risk": {"head": "cox", "inputs": "joint"},
    }
    recipe = {"name": "model", "model": nodes, "train": {"epochs": 30, "learning_rate": 0.03}, "evaluate": {"folds": 2}}
    run = quick_run(recipe, data=cohort)
    assert set(pd.read_csv(run.out / "selected.csv")["feature"]) == {"expression0"} and mean_c(run) > 0.75


@needs_shared
def test_dgm2fs_on_kidney_cancer():
    assert mean_c(quick_run("dgm2fs", data=SHARED / "cohorts" / "tcga-kirc-cheng"), "dgm2fs") >= 0.62
