import inspect
from dataclasses import replace
from importlib import import_module

import numpy as np
import pytest
from classical.patients import fitted_risk, simulate, table
from sksurv.base import SurvivalAnalysisMixin
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.util import Surv

import fusionkit
from fusionkit import Block, InputError
from fusionkit.survival import harrell_c
from fusionkit_builtins.estimators.scikit_survival import ScikitSurvival
from helpers import mean_c, quick_run, simulated_cohort

ESTIMATORS = [
    (name, {key: value for key, value in found().get_params().items() if key in ("alpha", "max_depth", "tol")})
    for package in ("ensemble", "linear_model", "svm", "tree")
    for name, found in inspect.getmembers(import_module(f"sksurv.{package}"), inspect.isclass)
    if issubclass(found, SurvivalAnalysisMixin)
]
PREDICTING_TIMES = [
    ("FastSurvivalSVM", {"rank_ratio": 0.0, "fit_intercept": True}),
    ("FastKernelSurvivalSVM", {"rank_ratio": 0.5, "fit_intercept": True, "kernel": "linear", "max_iter": 200}),
    ("GradientBoostingSurvivalAnalysis", {"loss": "ipcwls"}),
    ("ComponentwiseGradientBoostingSurvivalAnalysis", {"loss": "squared"}),
]


def recipe(**options):
    return {"name": "model", "model": {"risk": {"fit": "sksurv", "inputs": "modalities", "with": options}}}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("estimator", "settings"), ESTIMATORS + PREDICTING_TIMES)
def test_every_estimator_gives_a_higher_risk_for_an_earlier_event(estimator, settings):
    blocks, training = simulate(60, (3, 2), absent=0.2)
    # Some work on log times, which they want positive.
    training = replace(training, time=training.time + 1)
    risk = fitted_risk(ScikitSurvival, blocks, training, estimator=estimator, settings=settings)
    assert harrell_c(training.time, training.event, risk) > 0.65


def test_it_is_the_estimator_on_standardised_features_less_the_constant_ones():
    blocks, training = simulate(absent=0.2)
    x, y = table(blocks), Surv.from_arrays(training.event, training.time)
    blocks["constant"] = Block.table(np.ones((120, 2)))
    risk = fitted_risk(ScikitSurvival, blocks, training, estimator="CoxPHSurvivalAnalysis", settings={"alpha": 5})
    np.testing.assert_allclose(risk, CoxPHSurvivalAnalysis(alpha=5).fit(x, y).predict(x), atol=1e-5)


@pytest.mark.parametrize("estimator", ["IPCRidge", "FastSurvivalSVM"])
def test_it_is_evaluated_but_not_saved_and_check_says_so(estimator):
    cohort, model = simulated_cohort(), recipe(estimator=estimator)
    cohort["outcome"]["file"]["time"] *= 100
    assert "model can be evaluated but not saved" in fusionkit.check(model, data=cohort).text
    run = quick_run(model, data=cohort)
    assert mean_c(run) > 0.65 and run.summary["models"]["model"]["integrated_brier"]["mean"] < 0.22
    assert not (run.out / "models" / "model").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimator": "pathlib.Path"}, "is not a scikit-survival estimator"),
        ({"estimator": "Stacking"}, "is not a scikit-survival estimator"),
        ({"settings": {"trees": 5}}, "has no setting 'trees'; it has .*n_estimators"),
        ({"settings": {"max_features": print}}, "use numbers, text, lists and dicts"),
        ({"settings": {"n_estimators": "many"}}, "'n_estimators' parameter"),
        ({"estimator": "FastKernelSurvivalSVM", "settings": {"kernel": "math.hypot"}}, "'kernel' parameter"),
    ],
)
def test_check_refuses_all_but_known_estimators_with_plain_valid_settings(options, message):
    with pytest.raises(InputError, match=message):
        fusionkit.check(recipe(**options), data=simulated_cohort())


def test_what_the_estimator_refuses_is_an_input_error():
    with pytest.raises(InputError, match="CoxnetSurvivalAnalysis refused its settings or the data"):
        fitted_risk(ScikitSurvival, *simulate(), estimator="CoxnetSurvivalAnalysis", settings={"penalty_factor": [1]})
