"""Every metric beside scikit-survival, lifelines or its definition, with tied times and tied risks."""

import numpy as np
import pytest
from lifelines import KaplanMeierFitter
from sksurv import metrics
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.util import Surv

from fusionkit import Training, survival
from fusionkit.evaluation.scores import curve_times, summarise, survival_scores, target_scores
from helpers import outcomes


@pytest.fixture(params=[False, True], ids=["distinct", "tied"])
def sample(request):
    risk = np.random.default_rng(1).normal(size=300)
    risk = risk.round(1) if request.param else risk
    known = outcomes(risk, ties=request.param)
    return known.take(np.arange(200)), known.take(np.arange(200, 300)), risk[:200], risk[200:]


def surv(known):
    return Surv.from_arrays(known.event, known.time)


def known(time, event):
    return Training(np.arange(len(time)), np.array(time, float), np.array(event, bool))


def test_harrell_c(sample):
    _, test, _, risk = sample
    expected = metrics.concordance_index_censored(test.event, test.time, risk)[0]
    assert survival.harrell_c(test.time, test.event, risk) == pytest.approx(expected, abs=1e-12)


def test_the_papers_auc_is_its_definition(sample):
    _, test, _, risk = sample
    pairs = [
        (first > second) + 0.5 * (first == second)
        for at in np.unique(test.time[test.event])
        for first in risk[test.event & (test.time < at)]
        for second in risk[test.time > at]
    ]
    assert survival.pooled_auc(test.time, test.event, risk) == pytest.approx(np.mean(pairs), abs=1e-12)


def test_metrics_weighted_for_censoring(sample):
    train, test, own_risk, risk = sample
    test, risk = test.take(inside := np.flatnonzero(test.time < train.time.max())), risk[inside]
    followed, horizon = survival.censoring_curve(train.time, train.event), 9.0
    uno = metrics.concordance_index_ipcw(surv(train), surv(test), risk, tau=horizon)[0]
    assert survival.uno_c(test.time, test.event, risk, followed, horizon) == pytest.approx(uno)
    auc = metrics.cumulative_dynamic_auc(surv(train), surv(test), risk, [horizon])[0][0]
    assert survival.time_dependent_auc(test.time, test.event, risk, followed, horizon) == pytest.approx(auc)
    times = np.linspace(test.time.min(), horizon, 30)
    curves = survival.RiskCurves.fit(train.time, train.event, own_risk).survival(risk, times)
    brier = metrics.integrated_brier_score(surv(train), surv(test), curves, times)
    assert survival.integrated_brier(test.time, test.event, curves, followed, times) == pytest.approx(brier)


def test_kaplan_meier(sample):
    train, times = sample[0], np.linspace(0, 30, 61)
    expected = KaplanMeierFitter().fit(train.time, train.event).predict(times)
    np.testing.assert_allclose(survival.kaplan_meier(train.time, train.event)(times), expected, atol=1e-12)


def test_curves_are_those_of_a_cox_model_of_the_risk(sample):
    train, _, own_risk, risk = sample
    model = CoxPHSurvivalAnalysis(ties="efron").fit(own_risk[:, None], surv(train))
    curves = survival.RiskCurves.fit(train.time, train.event, own_risk).survival(risk, model.unique_times_)
    np.testing.assert_allclose(curves, model.predict_survival_function(risk[:, None], return_array=True), atol=2e-3)


def test_uno_c_when_an_event_ties_with_a_censoring():
    data = known([11, 11, 26, 89, 128, 299, 300], [1, 0, 0, 1, 0, 1, 0])
    risk, followed = (
        np.array([-0.02, 1.2, -0.56, -1.33, -0.81, 1.02, -1.29]),
        survival.censoring_curve(data.time, data.event),
    )
    assert survival.uno_c(data.time, data.event, risk, followed, 299) == pytest.approx(0.374269, abs=1e-6)


def test_a_censoring_curve_that_reaches_zero_needs_a_horizon():
    train, test = known([1, 2, 3, 4], [1, 1, 1, 0]), known([1.5, 2.5, 5, 6], [1, 1, 1, 0])
    arguments = test.time, test.event, np.array([4.0, 3, 2, 1]), survival.censoring_curve(train.time, train.event)
    assert survival.uno_c(*arguments, 3) == 1
    with pytest.raises(survival.UndefinedMetric, match="followed as far as the horizon"):
        survival.uno_c(*arguments, 10)


def test_a_fold_with_no_comparable_pair_is_undefined_and_counted(sample):
    train, _, own_risk, _ = sample
    curves = survival.RiskCurves.fit(train.time, train.event, own_risk)
    found = survival_scores(train, known([1, 2, 3], [0, 0, 1]), np.arange(3.0), curves, 2.5)["c_index"]
    summary = summarise({"first": 0.7, "second": found})
    assert (summary["mean"], summary["splits"]) == (0.7, 1)
    assert "no patient was followed beyond" in summary["undefined"]["second"]


@pytest.mark.parametrize("boldness", [1, 2])
def test_calibration_finds_curves_that_are_too_sure(boldness):
    risk = np.random.default_rng(0).normal(size=8000)
    train, test = outcomes(risk, 1), outcomes(risk / boldness, 2)
    curves = survival.RiskCurves.fit(train.time, train.event, risk)
    scores = survival_scores(train, test, risk, curves, 5)
    assert scores["calibration_slope"] == pytest.approx(1 / boldness, abs=0.06)
    expected = 1 - curves.survival(risk, curve_times(5))[:, -1].mean()
    truth = 1 - np.exp(-0.5 * np.exp(risk / boldness)).mean()
    assert scores["observed_over_expected"] == pytest.approx(truth / expected, abs=0.04)


def test_other_targets_metrics_match_scikit_learn():
    from sklearn import metrics

    random = np.random.default_rng(0)
    labels, chances = random.integers(3, size=90).astype(float), random.dirichlet([1, 1, 1], 90)
    assert target_scores(labels, chances, [0, 1, 2]) == pytest.approx(
        {
            "auc": metrics.roc_auc_score(labels, chances, multi_class="ovr"),
            "accuracy": metrics.accuracy_score(labels, chances.argmax(1)),
            "log_loss": metrics.log_loss(labels, chances),
        }
    )
    guess = chances[:, :1] + labels[:, None]
    assert target_scores(labels, guess, None) == pytest.approx(
        {
            "r2": metrics.r2_score(labels, guess),
            "rmse": metrics.root_mean_squared_error(labels, guess),
            "mae": metrics.mean_absolute_error(labels, guess),
        }
    )
