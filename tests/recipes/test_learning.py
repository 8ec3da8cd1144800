"""Recipes learn what was planted, in the right direction, and survive awkward cohorts."""

import numpy as np
import pandas as pd
import pytest

import fusionkit
from helpers import mean_c, quick_run, simulated_cohort

ONE_SPLIT = {"evaluate": {"holdout": 0.3, "repeats": 1, "inner_folds": 2}}
QUICK = {"train": {"epochs": 40, "learning_rate": 0.05}} | ONE_SPLIT
COX_HEAD = {"model": {"risk": {"head": "cox", "inputs": "modalities"}}}


def strong(arrays):
    return 3 * arrays["expression"][:, 0]


def test_hfbsurv_finds_an_interaction_between_modalities_that_a_linear_model_misses():
    def product(arrays):
        return 2 * arrays["cna"][:, 0] * arrays["pathology"][:, 0]

    cohort = simulated_cohort(700, {"cna": 4, "pathology": 4}, product)
    linear = {"name": "linear", "model": {"risk": {"fit": "cox", "inputs": "modalities"}}}
    run = quick_run("hfbsurv", linear, data=cohort, set=ONE_SPLIT)
    assert mean_c(run, "hfbsurv") > 0.7
    assert mean_c(run, "linear") < 0.56


@pytest.mark.parametrize(
    "risk",
    [
        {"head": "cox"},
        {"head": "hazard"},
        *({"fit": name} for name in ("cox", "rsf", "block_forest", "multiple_kernel")),
    ],
    ids=str,
)
@pytest.mark.parametrize("method", [None, "mean", "vote", "fitted"])
def test_a_harmful_feature_gives_a_higher_risk_and_a_lower_curve(risk, method):
    cohort = simulated_cohort(200, {"expression": 2}, strong)
    model = {"risk": risk | {"inputs": "modalities"}}
    model |= {"late": {"fuse": "decision", "inputs": "risk", "with": {"method": method}}} if method else {}
    run = quick_run({"model": model} | QUICK, data=cohort)
    assert mean_c(run) > 0.8
    table = fusionkit.predict(run.out / "models" / "model", data=cohort, times=[1, 5, 10]).table.sort_values("risk")
    curves = table.filter(like="survival_").to_numpy()
    assert 0 <= curves.min() < 0.5 < curves.max() <= 1
    assert np.diff(curves, axis=0).max() <= 0 and np.diff(curves, axis=1).max() <= 0


@pytest.mark.parametrize(("patients", "events", "batch_size"), [(100, 5, 8), (65, 40, 64)])
def test_batches_without_events_and_of_awkward_size_train(patients, events, batch_size):
    cohort = simulated_cohort(patients)
    cohort["outcome"]["file"]["event"] = (np.arange(patients) < events) * 1
    run = quick_run(COX_HEAD | {"train": {"epochs": 3, "batch_size": batch_size}}, data=cohort)
    assert np.isfinite(run.predictions["risk"]).all()
    assert np.isfinite(fusionkit.predict(run.out / "models" / "model", data=cohort).table["risk"]).all()


def test_the_baseline_drops_and_names_constant_and_copied_columns():
    cohort = simulated_cohort()
    clinical = cohort["outcome"]["file"]
    clinical["constant"], clinical["copy"], clinical["rare"] = 1, clinical["age"], np.arange(150) == 7
    plain = quick_run("clinical", data=cohort)
    cohort["clinical"]["columns"] += ["constant", "copy", "rare"]
    run = quick_run("clinical", data=cohort)
    fold = run.predictions.set_index("patient_id").loc["P00007", "fold"]
    assert all(name in str(run.summary["models"]["clinical"]["notes"][fold]) for name in ("constant", "copy", "rare"))
    pd.testing.assert_frame_equal(*(each.predictions.query(f"fold == {fold}") for each in (plain, run)), atol=1e-5)


def test_auxiliary_heads_learn_their_targets_from_the_patients_who_have_them():
    cohort = simulated_cohort(300)
    genes = cohort["modalities"]["expression"]
    other = pd.DataFrame(
        {"response": np.where(genes["expression1"] > 0, "yes", "no"), "size": 5 * genes["expression2"]}
    )
    cohort["targets"] = {name: {"file": other[::2], "column": name} for name in other}
    model = {
        "response": {"head": "classify", "inputs": "modalities", "target": "response", "weight": 0.5},
        "size": {"head": "regress", "inputs": "modalities", "target": "size"},
    }
    run = quick_run({"model": model | COX_HEAD["model"]} | QUICK, data=cohort)
    targets = run.summary["models"]["model"]["targets"]
    assert min(targets["response"]["auc"]["mean"], targets["size"]["r2"]["mean"]) > 0.9
    assert mean_c(run) > 0.7
    assert set(pd.read_csv(run.out / "predictions_response.csv")["predicted"]) == {"yes", "no"}


def test_a_stacked_model_learns_from_cross_fitted_risks():
    """A forest fits noise well, so weights fitted to its own training risks would favour it."""
    model = {
        "noise": {"fit": "rsf", "inputs": "pathology", "with": {"leaf_size": 2, "trees": 100}},
        "signal": {"graph": {"risk": {"head": "cox", "inputs": "expression"}}, "train": QUICK["train"]},
        "risk": {"fuse": "decision", "inputs": ["noise", "signal"], "with": {"method": "fitted", "shrinkage": 1}},
    }
    run = quick_run({"model": model} | ONE_SPLIT, data=simulated_cohort(300, signal=strong))
    weights = run.summary["models"]["model"]["notes"][0]["risk"]["weights"]
    assert weights["noise"] < 0.1 * weights["signal"]


def test_parameters_and_flops_follow_from_the_papers_sizes():
    counted = fusionkit.check("hfbsurv", data=simulated_cohort(widths=dict.fromkeys("abc", 80))).models["hfbsurv"]
    weights = 3 * (80 * 80 + 80 * 50 + 2 * 50 * 400 + 70 + 70 * 400) + 90 * 256 + 256 * 64 + 64
    assert counted["parameters"] == weights + 3 * (80 + 50 + 1) + 256 + 64
    assert counted["flops_per_patient"] == pytest.approx(2 * weights, rel=0.02)
    assert counted["fits"] == 161


@pytest.mark.parametrize("recipe", ["auto", "hfbsurv-plus"])
def test_the_recommended_recipes_need_neither_clinical_columns_nor_a_second_modality(recipe):
    cohort = simulated_cohort(200, {"expression": 5}, strong)
    assert (
        mean_c(quick_run(recipe, data={key: cohort[key] for key in ("outcome", "modalities")}, set=ONE_SPLIT), recipe)
        > 0.8
    )


def with_size(cohort, size):
    return cohort | {"targets": {"size": {"file": size.to_frame("size"), "column": "size"}}}


def test_a_layer_reads_a_heads_prediction_in_training_too():
    model = {"size": {"head": "regress", "inputs": "expression", "target": "size", "weight": 10}}
    model |= {"risk": {"head": "cox", "inputs": ["size", "pathology"]}}
    cohort = simulated_cohort(300)
    cohort = with_size(cohort, 30 * cohort["modalities"]["expression"]["expression0"])
    assert mean_c(quick_run({"model": model} | QUICK, data=cohort, set={"train.epochs": 150})) > 0.74


def test_a_patient_without_a_heads_inputs_gets_the_mean_prediction():
    cohort = simulated_cohort(200, absent=0.2)
    size = 60 + cohort["modalities"]["pathology"]["pathology1"].reindex(cohort["outcome"]["file"].index).fillna(0)
    model = {"size": {"head": "regress", "inputs": "pathology", "target": "size"}}
    run = quick_run({"model": model} | QUICK, data=with_size(cohort, size))
    assert run.summary["models"]["model"]["targets"]["size"]["r2"]["mean"] > 0.9


def test_early_stopping_with_no_held_out_event_is_refused():
    cohort = simulated_cohort(100)
    cohort["outcome"]["file"]["event"] = (np.arange(100) < 5) * 1
    with pytest.raises(fusionkit.InputError, match="held out for `patience` have no event"):
        quick_run(COX_HEAD | {"train": {"patience": 3, "validation": 0.1}}, data=cohort)


def test_the_summary_counts_the_parameters_of_the_chosen_settings():
    hidden = {"encode": "mlp", "inputs": "expression", "with": {"widths": {"choice": [[1], [8]]}}}
    cohort = simulated_cohort(300, {"expression": 2}, lambda arrays: 2 * arrays["expression"][:, 0] ** 2 - 2)
    run = quick_run({"model": {"hidden": hidden, "risk": {"head": "cox", "inputs": "hidden"}}} | QUICK, data=cohort)
    assert run.summary["models"]["model"]["parameters"] == 2 * 8 + 8 + 8
