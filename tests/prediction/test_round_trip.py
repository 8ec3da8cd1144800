"""Every shipped recipe's saved model gives, in a new process, what the model in memory gave."""

import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import fusionkit_builtins
from fusionkit import Registry
from fusionkit.prediction.applying import apply_model, read_cohort
from fusionkit.prediction.saved_model import SavedModel
from fusionkit.recipe.recipe import load_recipes
from helpers import quick_run, simulated_cohort, write_cohort

REGISTRY = Registry()
REGISTRY.add_plugin(fusionkit_builtins)
ALONE = "P00003"
SMALL_OPTIONS = {"rsf": {"trees": 10}, "block_forest": {"trees": 10, "trees_per_draw": 3}}
PREDICT_ALL = """
import pathlib, sys
from fusionkit.cli.main import main
for model in pathlib.Path("models").iterdir():
    for cohort in ("scrambled", "alone"):
        main(["predict", str(model), "--data", cohort, "--out", f"{cohort}-{model.name}.csv"])
assert not {"ray", "mlflow", "sksurv"} & set(sys.modules)
"""


def shortened(keys, graph="model"):
    """A recipe or a nested graph, with its structure as it is, but with little training and no search."""
    if graph not in keys:
        small = SMALL_OPTIONS.get(keys.get("select") or keys.get("fit"))
        return keys | {"with": keys.get("with", {}) | small} if small else keys
    short = {"train": keys["train"] | {"epochs": 2, "learning_rate": 0.01}} if keys.get("train") else {}
    return keys | short | {graph: {name: shortened(node, "graph") for name, node in keys[graph].items()}}


def patients(count, seed):
    """Their genes form one co-expressed module, and some of them lack a modality."""
    cohort = simulated_cohort(count, {"expression": 12, "cna": 6, "pathology": 5}, seed=seed, absent=0.1)
    genes = cohort["modalities"]["expression"]
    cohort["modalities"]["expression"] = genes.add(2 * genes["expression0"], axis=0) / 3
    return cohort


def changed(cohort, change):
    tables = {name: change(table) for name, table in cohort["modalities"].items()}
    return {"outcome": {"file": change(cohort["outcome"]["file"])}, "modalities": tables}


@pytest.fixture(scope="module")
def trip(tmp_path_factory):
    """The new process's folder and messages, and what each model predicted before it was saved."""
    home, away, expected = tmp_path_factory.mktemp("home"), tmp_path_factory.mktemp("away"), {}
    new, save = patients(20, seed=5), SavedModel.save

    def predict_then_save(saved, folder):
        expected[folder.name] = apply_model(saved, read_cohort(saved, new, REGISTRY)).table
        save(saved, folder)

    recipes = [
        shortened(recipe.document.data) | {"name": recipe.name, "evaluate": {"holdout": 0.4, "inner_folds": 2}}
        for recipe in load_recipes(list(REGISTRY.recipes), REGISTRY)
    ]
    data = write_cohort(home / "data", patients(100, seed=0))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(SavedModel, "save", predict_then_save)
        quick_run(*recipes, data=data, out=home / "out", registry=REGISTRY)
    shutil.move(home / "out" / "models", away)
    shutil.rmtree(home)
    write_cohort(away / "scrambled", changed(new, lambda table: table.iloc[::-1, ::-1]))
    write_cohort(away / "alone", changed(new, lambda table: table.reindex([ALONE])))
    done = subprocess.run([sys.executable, "-c", PREDICT_ALL], cwd=away, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return away, [line for line in done.stderr.splitlines() if line.startswith("error")], expected


@pytest.mark.parametrize("name", REGISTRY.recipes)
def test_the_same_risks_and_curves_in_any_order_and_alone(trip, name):
    folder, errors, expected = trip
    expected = expected[name].set_index("patient_id")
    assert len(expected) == 20 and expected["risk"].nunique() > 3
    # An untrained network's risks lie close together, so they are compared on the scale of their spread.
    tolerance = 1e-3 * min(np.ptp(expected["risk"]), 1)
    for cohort, wanted in {"scrambled": expected, "alone": expected.loc[[ALONE]]}.items():
        assert (folder / f"{cohort}-{name}.csv").exists(), errors
        table = pd.read_csv(folder / f"{cohort}-{name}.csv", index_col="patient_id")
        pd.testing.assert_frame_equal(table, wanted, check_dtype=False, check_index_type=False, atol=tolerance)
