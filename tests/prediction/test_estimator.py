import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.metrics import as_integrated_brier_score_scorer
from sksurv.util import Surv

import fusionkit
from fusionkit import InputError, RecipeEstimator
from helpers import simulated_cohort

COX = {"model": {"risk": {"fit": "cox", "inputs": "modalities"}}}


@pytest.fixture
def data():
    cohort = simulated_cohort(240, {"expression": 4, "pathology": 3})
    clinical = cohort["outcome"]["file"]
    tables = cohort["modalities"] | {"clinical": clinical[["age", "sex", "stage"]]}
    frame = pd.concat([table.add_prefix(f"{name}:") for name, table in tables.items()], axis=1)
    # Rows that are not in the order of their IDs.
    return frame[::-1], Surv.from_arrays(clinical["event"] == 1, clinical["time"])[::-1]


def test_cross_validation_matches_scikit_survival(data):
    frame, y = data
    values, reference = frame.iloc[:, :7].to_numpy(), CoxPHSurvivalAnalysis(ties="efron")
    expected = cross_val_score(reference, values, y, cv=KFold(3))
    np.testing.assert_allclose(cross_val_score(RecipeEstimator(COX), frame, y, cv=KFold(3)), expected, atol=2e-3)
    piped = make_pipeline(StandardScaler(), RecipeEstimator(COX, modalities={"a": range(4), "b": [4, 5, 6]}))
    np.testing.assert_allclose(cross_val_score(piped, values, y, cv=KFold(3)), expected, atol=2e-3)


def test_survival_functions_are_near_the_cox_models_own(data):
    values, y = data[0].iloc[:, :7].to_numpy(), data[1]
    ours, theirs = RecipeEstimator(COX).fit(values, y), CoxPHSurvivalAnalysis().fit(values, y)
    curves = ours.predict_survival_function(values, return_array=True)
    assert np.abs(curves - theirs.predict_survival_function(values, return_array=True)).mean() < 0.03
    assert ours.predict_survival_function(values[:2])[1](ours.unique_times_[9]) == pytest.approx(curves[1, 9])
    scorer = as_integrated_brier_score_scorer(RecipeEstimator(COX), np.linspace(1, 10, 5))
    assert -0.18 < scorer.fit(values, y).score(values, y) < 0


@pytest.mark.parametrize("method", ["grid", "optuna"])
def test_the_recipes_search_is_honoured(data, method):
    choices = {"model.risk.inputs": {"choice": ["clinical", "modalities"]}, "search": {"method": method, "trials": 6}}
    estimator = RecipeEstimator(COX, set=choices).fit(*data)
    assert estimator.best_params_ == {"model.risk.inputs": "modalities"}
    np.testing.assert_allclose(estimator.predict(data[0]), RecipeEstimator(COX).fit(*data).predict(data[0]))


def test_scikit_learn_can_search_over_recipes(data):
    search = GridSearchCV(RecipeEstimator(), {"recipe": ["clinical", COX]}, cv=2).fit(*data)
    assert search.best_params_ == {"recipe": COX} and COX == {"model": {"risk": {"fit": "cox", "inputs": "modalities"}}}


def test_a_shipped_network_with_absent_modalities_pickles_and_saves(data):
    frame, y = data
    frame = frame.copy()
    frame.iloc[:40, 4:7] = np.nan
    small = {"train.epochs": 15, "train.learning_rate": 3e-3, "evaluate.inner_folds": 2}
    estimator = clone(RecipeEstimator("hfbsurv", set=small)).fit(frame, y)
    risk = estimator.predict(frame)
    assert estimator.score(frame, y) > 0.7
    np.testing.assert_allclose(estimator.predict(frame.iloc[[3], ::-1]), risk[[3]], atol=1e-5)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(estimator)).predict(frame), risk)
    estimator.model_.save("model")
    table = fusionkit.predict("model", simulated_cohort(240, {"expression": 4, "pathology": 3})).table
    np.testing.assert_allclose(table["risk"][:200], risk[::-1][:200], atol=1e-5)


def test_the_diagnosis_column_reaches_dgm2fs(data):
    grid = {"model.selected.with": {"alpha": [1], "beta": [0.3], "gamma": [1]}, "evaluate.inner_folds": 2}
    assert RecipeEstimator("dgm2fs", diagnosis="clinical:stage", set=grid).fit(*data).score(*data) > 0.7
    with pytest.raises(InputError, match="diagnosis"):
        RecipeEstimator("dgm2fs", set=grid).fit(*data)


def test_mistakes_are_named(data):
    frame, y = data
    with pytest.raises(NotFittedError):
        RecipeEstimator(COX).predict(frame)
    with pytest.raises(InputError, match="X has no column nothing"):
        RecipeEstimator(COX, modalities={"a": ["nothing"]}).fit(frame, y)
    with pytest.raises(InputError, match="lacks columns that `fit` had: expression:expression0"):
        RecipeEstimator(COX).fit(frame, y).predict(frame.iloc[:, 1:])
    with pytest.raises(InputError, match=r"row 0 \(counting from 0\)"):
        RecipeEstimator(COX).fit(frame.reindex(["nobody", *frame.index[1:]]), y)
