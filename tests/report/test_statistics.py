"""The report's statistics against lifelines."""

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter, KaplanMeierFitter
from lifelines.statistics import multivariate_logrank_test

from fusionkit.survival import PartialLikelihood, UndefinedMetric, fit_cox
from fusionkit.survival.bands import at_risk, survival_band
from fusionkit.survival.hazard_ratios import hazard_ratios
from fusionkit.survival.logrank import log_rank, out_of_fold_p
from helpers import outcomes


@pytest.fixture(params=[False, True], ids=["distinct times", "ties"])
def sample(request):
    random = np.random.default_rng(0)
    design = np.column_stack([random.normal(60, 10, 200), random.integers(0, 2, 200), random.integers(0, 4, 200)])
    known = outcomes((design - design.mean(0)) @ [0.04, 0.5, 0.3], ties=request.param)
    return known.time, known.event, design


@pytest.mark.parametrize("column", [1, 2])
def test_log_rank_matches_lifelines(sample, column):
    time, event, design = sample
    expected = multivariate_logrank_test(time, design[:, column], event)
    found = log_rank(time, event, design[:, column])
    assert found == pytest.approx((expected.test_statistic, expected.degrees_of_freedom, expected.p_value), rel=1e-9)


def test_a_group_gone_before_the_first_event_adds_no_degree_of_freedom(sample):
    time, event, design = sample
    wider = log_rank(np.append(time, 0), np.append(event, False), np.append(design[:, 1], 7))
    assert wider == pytest.approx(log_rank(time, event, design[:, 1]))


@pytest.mark.parametrize(("event", "group"), [([1, 1, 0], [0, 0, 0]), ([0, 0, 0], [0, 1, 1]), ([0, 1, 1], [0, 1, 1])])
def test_log_rank_is_undefined_without_a_comparison(event, group):
    with pytest.raises(UndefinedMetric):
        log_rank(np.array([1.0, 2, 3]), np.array(event), np.array(group))


def test_the_band_and_the_numbers_at_risk_match_lifelines(sample):
    time, event, _ = sample
    fitted, band = KaplanMeierFitter().fit(time, event), survival_band(time, event)
    times = fitted.timeline
    expected = np.column_stack([fitted.survival_function_, fitted.confidence_interval_])
    np.testing.assert_allclose(np.column_stack([curve(times) for curve in band]), expected, atol=1e-12)
    np.testing.assert_array_equal(at_risk(time, times), fitted.event_table["at_risk"])


@pytest.mark.parametrize("columns", [[0], [1], [0, 1, 2]])
def test_hazard_ratios_match_lifelines(sample, columns):
    time, event, design = sample
    table = pd.DataFrame(design[:, columns]).add_prefix("x").assign(time=time, event=event)
    expected = CoxPHFitter().fit(table, "time", "event", fit_options={"precision": 1e-12, "r_precision": 1e-14}).summary
    wanted = ["exp(coef)", "exp(coef) lower 95%", "exp(coef) upper 95%", "p"]
    np.testing.assert_allclose(hazard_ratios(time, event, design[:, columns]), expected[wanted], rtol=1e-4)


def test_a_ratio_that_the_data_leave_open_is_not_given(sample):
    time, event, design = sample
    spared = ~event & (np.arange(len(time)) < 30)
    wider = np.column_stack([design, 2 * design[:, 1], np.full(len(time), 0.1), spared])
    found = hazard_ratios(time, event, wider)
    assert [ratio is None for ratio in found] == [False, True, False, True, True, True]
    assert found[0] == pytest.approx(hazard_ratios(time[~spared], event[~spared], design[~spared])[0], rel=1e-3)


def test_on_noise_only_the_corrected_p_value_keeps_its_level():
    random, p_values = np.random.default_rng(0), []
    for seed in range(200):
        known, design, risk = outcomes(np.zeros(200), seed), random.normal(size=(200, 5)), np.zeros(200)
        for train, test in known.folds(5):
            weights = fit_cox(design[train], PartialLikelihood(known.time[train], known.event[train]))[0]
            fitted = design[train] @ weights
            risk[test] = (design[test] @ weights - fitted.mean()) / fitted.std()
        p_values.append(hazard_ratios(known.time, known.event, risk[:, None])[0].p)
    assert np.mean(np.less(p_values, 0.05)) == pytest.approx(0.2, abs=0.06)
    assert np.mean([out_of_fold_p(p) < 0.05 for p in p_values]) == pytest.approx(0.05, abs=0.03)


def test_hazard_ratios_need_more_events_than_terms(sample):
    time, _, design = sample
    with pytest.raises(UndefinedMetric, match="too few events"):
        hazard_ratios(time, np.arange(len(time)) < 3, design)
