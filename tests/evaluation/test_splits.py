"""Outer splits, and the numbers that rest on them."""

import numpy as np
import pandas as pd
import pytest
from sksurv.metrics import concordance_index_censored

from fusionkit import InputError
from helpers import mean_c, patient_ids, quick_run, simulated_cohort

LINEAR = {"model": {"risk": {"fit": "cox", "inputs": "modalities"}}}


def own_rows(run):
    return run.predictions.query("model == 'model'")


def test_folds_test_everyone_once_a_repeat_and_balance_events():
    rows = own_rows(quick_run(LINEAR | {"evaluate": {"folds": 4, "repeats": 2}}, data=simulated_cohort(101)))
    assert rows.groupby("repeat")["patient_id"].apply(sorted).tolist() == [patient_ids(101)] * 2
    assert np.ptp(rows.groupby(["repeat", "fold"])["event"].sum()) <= 1
    assert rows.groupby(["repeat", "fold"])["patient_id"].apply(frozenset).nunique() == 8


@pytest.mark.parametrize("evaluate", [{"folds": 3}, {"holdout": 0.3, "repeats": 3}], ids=str)
def test_groups_stay_whole(evaluate):
    cohort = simulated_cohort(120)
    clinical = cohort["outcome"]["file"]
    clinical["site"] = [f"site{number % 12}" for number in range(120)]
    cohort["group"] = {"file": clinical, "column": "site"}
    rows = own_rows(quick_run(LINEAR | {"evaluate": evaluate}, data=cohort)).join(clinical["site"], on="patient_id")
    assert set(rows.groupby(["repeat", "fold", "site"]).size()) == {10}


def test_given_folds_are_used_and_unlisted_patients_counted():
    folds = pd.DataFrame({"patient_id": patient_ids(80), "fold": np.arange(80) % 2})
    run = quick_run(LINEAR, data=simulated_cohort(100), folds=folds[::-1])
    assert own_rows(run).sort_values("patient_id")["fold"].tolist() == folds["fold"].tolist()
    assert run.summary["cohort"]["exclusions"]["not listed in the folds"]["count"] == 20


def test_headline_numbers_follow_from_the_predictions_on_shared_splits():
    run = quick_run(LINEAR | {"evaluate": {"holdout": 0.25, "repeats": 3}}, "multiple-kernel", data=simulated_cohort())
    splits = run.predictions.groupby(["model", "repeat"])
    assert splits["patient_id"].apply(tuple).groupby("repeat").nunique().tolist() == [1, 1, 1]
    found = splits[["time", "event", "risk"]].apply(
        lambda rows: concordance_index_censored(rows["event"] == 1, rows["time"], rows["risk"])[0]
    )
    assert found.groupby("model").mean().to_dict() == pytest.approx({m: mean_c(run, m) for m in run.summary["models"]})


def test_row_order_changes_nothing():
    cohort = simulated_cohort(absent=0.2)
    shuffled = cohort | {"modalities": {name: table[::-1] for name, table in cohort["modalities"].items()}}
    shuffled["outcome"] = cohort["outcome"] | {"file": cohort["outcome"]["file"].sample(frac=1, random_state=0)}
    first, second = (quick_run("auto", data=data, out=out) for out, data in {"a": cohort, "b": shuffled}.items())
    pd.testing.assert_frame_equal(first.predictions, second.predictions, check_exact=True)


def test_a_cohort_with_no_events_is_refused():
    cohort = simulated_cohort()
    cohort["outcome"]["file"]["event"] = 0
    with pytest.raises(InputError, match="event"):
        quick_run(LINEAR, data=cohort)


@pytest.mark.parametrize("method", ["grid", "random", "optuna"])
def test_each_split_chooses_its_best_inner_score(method):
    ridge = {"choice": [1e5, 10]} if method == "grid" else {"loguniform": [1e-2, 1e3]}
    recipe = {"model": {"risk": LINEAR["model"]["risk"] | {"with": {"ridge": ridge}}}, "evaluate": {"folds": 2}}
    run = quick_run(recipe | {"search": {"method": method, "trials": 4}}, data=simulated_cohort())
    trials = run.trials.query("model == 'model' and fold != 'all'")
    assert len(trials) == (4 if method == "grid" else 8)
    best = trials.loc[trials.groupby("fold")["inner_score"].idxmax()]
    assert best["chosen"].all() and trials["chosen"].sum() == 2
    chosen = [settings["model.risk.with.ridge"] for settings in run.summary["models"]["model"]["settings"]]
    assert chosen == pytest.approx(best["model.risk.with.ridge"].tolist())
