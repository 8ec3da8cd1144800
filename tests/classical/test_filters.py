"""The selectors that need no solver."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from classical.patients import cox_terms, simulate
from lifelines.statistics import logrank_test

from fusionkit import Block, InputError
from fusionkit_builtins.selectors.diagnosis import DiagnosisColumn
from fusionkit_builtins.selectors.univariate import Univariate
from fusionkit_builtins.selectors.variance import Variance
from helpers import quick_run, simulated_cohort


@pytest.fixture
def gappy():
    """More columns than are scored at once, with gaps; the last two are constant and empty."""
    blocks, training = simulate(50, (140,), ties=True)
    values = np.where(np.random.default_rng(1).random((50, 140)) < 0.1, np.nan, blocks["a"].values)
    values[:, -2:] = 0.1, np.nan
    return Block.table(values), training


def test_univariate_is_the_score_test_with_efrons_ties(gappy):
    block, training = gappy
    frame = pd.DataFrame(block.values[:, :-2], dtype=float)
    x = frame.fillna(frame.mean()).to_numpy()
    _, gradient, hessian = cox_terms(training.time, training.event, np.zeros(50))
    expected = (gradient @ x) ** 2 / np.diag(x.T @ hessian @ x)
    np.testing.assert_allclose(Univariate().score(block, training), [*expected, np.nan, np.nan], atol=1e-4)


def test_univariate_is_the_log_rank_test_for_two_groups():
    blocks, training = simulate()
    high = blocks["a"].values[:, 0] > blocks["a"].values[:, 0].mean()
    expected = logrank_test(training.time[high], training.time[~high], training.event[high], training.event[~high])
    assert Univariate().score(Block.table(high[:, None]), training)[0] == pytest.approx(expected.test_statistic, 1e-5)


def test_variance_skips_gaps_and_constants(gappy):
    block, training = gappy
    expected = np.nanvar(block.values[:, :-2].astype(float), axis=0)
    np.testing.assert_allclose(Variance().score(block, training), [*expected, np.nan, np.nan])


def test_the_diagnosis_column_is_found_by_its_values():
    training = simulate(absent=0.2)[1]
    stage = training.targets["diagnosis"]
    block = Block.table(np.column_stack([stage + 1, stage, np.full(120, np.nan)]))
    np.testing.assert_equal(DiagnosisColumn().score(block, training), [np.nan, 1, np.nan])
    with pytest.raises(InputError, match="list it among the cohort's clinical columns"):
        DiagnosisColumn().score(block.columns(np.array([0, 2])), training)
    with pytest.raises(InputError, match="the cohort has no diagnosis"):
        DiagnosisColumn().score(block, replace(training, targets={}))


def test_dlasso_cox_takes_stage_and_no_other_clinical_column():
    cohort = simulated_cohort()
    clinical = cohort["outcome"]["file"]
    stage = 4 - pd.qcut(clinical["time"], 4, labels=False)
    clinical["stage"] = stage.map({1: "Stage I", 2: "Stage IIB", 3: "III", 4: "Stage IV"}).mask(np.arange(150) % 9 == 0)
    selected = pd.read_csv(quick_run("dlasso-cox", data=cohort).out / "selected.csv").query("node == 'selected'")
    assert selected.query("modality == 'clinical'")["feature"].tolist() == ["stage"] * 5
