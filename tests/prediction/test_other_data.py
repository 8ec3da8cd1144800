"""Saved models of bags, of read counts, and of targets other than survival."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import fusionkit
from fusionkit import InputError
from helpers import quick_run, simulated_cohort

TRAIN = {"epochs": 30, "learning_rate": 0.03}


def trained(nodes, cohort, **keys):
    return quick_run({"model": nodes, "evaluate": {"folds": 2}, **keys}, data=cohort).out / "models" / "model"


def with_tiles(patients, seed):
    cohort, random = simulated_cohort(patients, {"expression": 3, "tiles": 3}, seed=seed), np.random.default_rng(seed)
    means = cohort["modalities"]["tiles"]
    tiles = means.loc[means.index.repeat(random.integers(3, 9, patients))]
    cohort["modalities"]["tiles"] = {"file": tiles + random.normal(0, 0.5, tiles.shape), "bag": True}
    return cohort


@pytest.mark.parametrize("pool", [{"encode": "attention_pool"}, {"transform": "morphology"}], ids=["tiles", "nuclei"])
def test_bags(pool):
    nodes = {"pooled": pool | {"inputs": "tiles"}, "risk": {"head": "cox", "inputs": ["pooled", "expression"]}}
    model, cohort = trained(nodes, with_tiles(120, 0), train=TRAIN | {"l2": 20}), with_tiles(200, 1)
    whole, expression, tiles = fusionkit.predict(model, cohort), *cohort["modalities"].values()
    assert whole.scores["c_index"] > 0.65 and whole.notices == []

    def risks(tiles, rows=slice(None)):
        modalities = {"expression": expression[rows], "tiles": {"file": tiles, "bag": True}}
        return fusionkit.predict(model, {"modalities": modalities}).table["risk"]

    np.testing.assert_allclose(risks(tiles["file"].iloc[::-1, ::-1]), whole.table["risk"], atol=1e-5)
    np.testing.assert_allclose(risks(tiles["file"].loc["P00000"], slice(1)), whole.table["risk"][:1], atol=1e-5)
    without = fusionkit.predict(model, {"modalities": {"expression": expression}}).table["risk"]
    np.testing.assert_allclose(risks(tiles["file"].loc["P00000"])[1:], without[1:], atol=1e-5)
    with pytest.raises(InputError, match="'tiles' is on another scale"):
        risks(100 * tiles["file"] + 500)


def with_counts(patients, seed, depth=1):
    cohort = simulated_cohort(patients, {"expression": 30}, lambda arrays: 1.5 * arrays["expression"][:, 0], seed)
    cohort["modalities"]["expression"] = (depth * 2 ** (cohort["modalities"]["expression"] + 9)).round()
    return cohort


def test_a_model_that_normalises_counts_takes_any_depth_but_no_logs():
    nodes = {
        "normalised": {"transform": "normalize_counts", "inputs": "modalities"},
        "risk": {"fit": "cox", "inputs": "normalised", "with": {"ridge": 10}},
    }
    model, cohort = trained(nodes, with_counts(150, 0)), with_counts(50, 1)
    deeper = fusionkit.predict(model, with_counts(50, 1, depth=50)).table["risk"]
    np.testing.assert_allclose(deeper, fusionkit.predict(model, cohort).table["risk"], atol=0.02)
    cohort["modalities"]["expression"] = np.log2(cohort["modalities"]["expression"])
    with pytest.raises(InputError, match="'expression' is on another scale"):
        fusionkit.predict(model, cohort)


def with_response(patients, seed):
    cohort = simulated_cohort(patients, seed=seed)
    marker = cohort["modalities"]["expression"]["expression1"]
    noise = np.random.default_rng([seed, 2]).normal(0, 0.5, patients)
    table = pd.DataFrame({"response": np.where(marker + noise > 0, "partial", "none"), "size": 10 + 2 * marker})
    return cohort | {"targets": {name: {"file": table, "column": name} for name in table}}


def test_a_model_of_other_targets():
    nodes = {
        "size": {"head": "regress", "inputs": "expression", "target": "size"},
        "response": {"head": "classify", "inputs": "expression", "target": "response"},
    }
    model, cohort = trained(nodes, with_response(150, 0), train=TRAIN), with_response(60, 1)
    prediction, truth = fusionkit.predict(model, cohort), cohort["targets"]["size"]["file"].reset_index()
    table = prediction.table
    assert "risk" not in table and (table["response_predicted"] == truth["response"]).mean() > 0.7
    assert np.abs(table["size_predicted"] - truth["size"]).mean() < 0.7
    auc = roc_auc_score(truth["response"] == "partial", table["response_probability_partial"])
    assert prediction.scores["targets"]["response"]["auc"] == pytest.approx(auc)
    with pytest.raises(InputError, match="does not predict survival"):
        fusionkit.predict(model, cohort, times=[12])
