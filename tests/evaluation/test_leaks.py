"""Nothing about a test patient reaches a fit."""

from copy import deepcopy

import numpy as np
import pandas as pd
import pytest

from fusionkit import Registry, Transform
from fusionkit_builtins.heads.cox import CoxHead
from helpers import mean_c, patient_ids, quick_run, simulated_cohort

FOLDS = pd.DataFrame({"patient_id": patient_ids(90), "fold": np.arange(90) % 3})
TESTED = FOLDS["patient_id"][FOLDS["fold"] == 0].tolist()
SMALL = {"model.selected.with": {"top": 4, "trees": 20}, "train.epochs": 4, "evaluate.inner_folds": 2}
RECIPES = {
    "hfbsurv": SMALL | {"model.risk.head": "hazard", "train.patience": 2},
    "hfbsurv-plus": {"train.epochs": 4, "train.ensemble": 1},
    "auto": {"model.forest.with.trees": 20},
    "stacking": {},
    "dgm2fs": {"evaluate.inner_folds": 2},
}


def gappy_cohort():
    cohort = simulated_cohort(90, absent=0.15)
    table = cohort["modalities"]["expression"]
    cohort["modalities"]["expression"] = table.mask(np.random.default_rng(0).random(table.shape) < 0.03)
    return cohort


def first_fold(table):
    return table[table["fold"].astype(str) == "0"].reset_index(drop=True)


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_test_patients_risk_ignores_all_else_about_the_test_fold(recipe):
    cohort = gappy_cohort()
    changed, others = deepcopy(cohort), TESTED[5:]
    clinical = changed["outcome"]["file"]
    clinical.loc[TESTED, "time"] *= 100
    clinical.loc[TESTED, "event"] = 1 - clinical.loc[TESTED, "event"]
    clinical.loc[others, ["age", "stage"]] = 90, 4
    # The stage that guides selection is an outcome too, so it changes for every test patient.
    stages = clinical[["stage"]].copy()
    stages.loc[TESTED, "stage"] = 1
    changed["diagnosis"]["file"] = stages
    for table in changed["modalities"].values():
        table.loc[table.index.intersection(others)] += 50
    before, after = (
        quick_run(recipe, data=data, folds=FOLDS, set=RECIPES[recipe], out=out)
        for out, data in {"before": cohort, "after": changed}.items()
    )
    risks = [first_fold(run.predictions).set_index(["patient_id", "model"])["risk"] for run in (before, after)]
    pd.testing.assert_series_equal(risks[0][TESTED[:5]], risks[1][TESTED[:5]], check_exact=True)
    assert not np.allclose(risks[0][others], risks[1][others])
    pd.testing.assert_frame_equal(first_fold(before.selected), first_fold(after.selected))
    trials = [first_fold(run.trials).drop(columns="seconds") for run in (before, after)]
    pd.testing.assert_frame_equal(*trials)


def test_five_thousand_noise_features_give_chance():
    model = {
        "selected": {"select": "rsf", "inputs": "modalities", "with": {"top": 20, "trees": 100}},
        "risk": {"fit": "cox", "inputs": "selected"},
    }
    cohorts = [simulated_cohort(200, {"noise": 5000}, lambda _: np.zeros(200), seed) for seed in range(4)]
    found = [mean_c(quick_run({"model": model}, data=cohort)) for cohort in cohorts]
    assert np.mean(found) == pytest.approx(0.5, abs=0.04)


FITTED, SCORED = [], []


class SpyTransform(Transform):
    name = "spy"

    def fit(self, block, training):
        FITTED.append(set(training.patients))
        return {}

    def apply(self, block, state):
        return block


class SpyHead(CoxHead):
    name = "spy_head"

    def loss(self, raw, target, usable):
        SCORED.append((self.training, set(target["time"].tolist())))
        return super().loss(raw, target, usable)


def test_tuning_and_stopping_use_training_patients_only():
    registry, cohort = Registry.installed(), simulated_cohort(90, {"a": 4})
    registry.register(SpyTransform, SpyHead)
    recipe = {
        "model": {"seen": {"transform": "spy", "inputs": "modalities"}, "risk": {"head": "spy_head", "inputs": "seen"}},
        "train": {"epochs": 2, "patience": 1, "learning_rate": {"choice": [1e-3, 1e-2]}},
        "evaluate": {"holdout": 0.3, "inner_folds": 3},
    }
    tested = set(quick_run(recipe, data=cohort, registry=registry).predictions["patient_id"])
    # Three inner folds and the split's refit never see a test patient; the saved model is fitted on everyone.
    assert {(len(patients), len(patients & tested)) for patients in FITTED} == {(42, 0), (63, 0), (90, 27)}
    test_times = set(cohort["outcome"]["file"].loc[list(tested), "time"])
    saved_model = [(training, times) for training, times in SCORED if len(times) in (72, 18)]
    stopping = [times for training, times in SCORED if not training and (training, times) not in saved_model]
    assert len(stopping) == 2 * 7
    assert not any(times & test_times for training, times in SCORED if (training, times) not in saved_model)
