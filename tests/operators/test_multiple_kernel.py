"""Multiple-kernel Cox beside the ridge regression that it is a dual form of."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.util import Surv

from fusionkit import Block
from fusionkit.survival import PartialLikelihood
from fusionkit_builtins.estimators.multiple_kernel import MultipleKernelCox
from fusionkit_builtins.solvers.gaussian_prior import GaussianPriorCox
from helpers import outcomes

RANDOM = np.random.default_rng(0)
TABLES = [(RANDOM.normal(size=(100, width)) * (0.4 / width) ** 0.5).astype(np.float32) for width in (4, 16)]
KNOWN = outcomes(4 * TABLES[0][:, 0], ties=True)


def solved(rows=slice(None), rank=1000, spread=0.0):
    likelihood = PartialLikelihood(KNOWN.time[rows], KNOWN.event[rows])
    model = GaussianPriorCox([table[rows] for table in TABLES], likelihood, 0.5, rank, seed=0)
    model.fit(spread)
    return model


@pytest.mark.parametrize("rank", [1000, 25], ids=["full", "low rank"])
def test_the_mode_is_a_ridge_cox_model_with_a_column_for_each_patients_frailty(rank):
    design = np.hstack([*TABLES, np.eye(100) * 0.5**0.5])
    peer = CoxPHSurvivalAnalysis(alpha=1, ties="efron").fit(design, Surv.from_arrays(KNOWN.event, KNOWN.time))
    model = solved(rank=rank)
    assert (model.basis is None) == (rank == 1000)
    np.testing.assert_allclose(model.residuals @ np.hstack(TABLES), peer.coef_[:20], atol=1e-3)


def test_the_low_rank_form_adapts_the_same_weights():
    full, low = solved(spread=1), solved(rank=25, spread=1)
    assert full.weights[0] > 1 > full.weights[1]
    np.testing.assert_allclose(low.weights, full.weights, rtol=0.02)
    np.testing.assert_allclose(low.leave_one_out(), full.leave_one_out(), atol=0.02)


def test_leave_one_out_risks_are_close_to_real_refits():
    design, whole = np.hstack(TABLES), solved()
    others = [np.arange(100) != patient for patient in range(30)]
    real = [design[patient] @ (solved(rows).residuals @ design[rows]) for patient, rows in enumerate(others)]
    in_sample = design[:30] @ (whole.residuals @ design)
    assert np.std(whole.leave_one_out()[:30] - real) < 0.25 * np.std(in_sample - real)


def test_repeating_a_modalitys_columns_gives_it_no_more_weight():
    def risk(copies):
        blocks = {"a": Block.table(TABLES[0]), "b": Block.table(np.tile(TABLES[1], copies))}
        return MultipleKernelCox().predict(blocks, MultipleKernelCox().fit(blocks, KNOWN))

    np.testing.assert_allclose(risk(50), risk(500), atol=0.01)


def test_an_absent_modality_adds_nothing():
    blocks = {"a": Block.table(TABLES[0] + 3), "b": Block.table(TABLES[1] + 3)}
    model, state = MultipleKernelCox(), MultipleKernelCox().fit(blocks, KNOWN)
    absent = replace(blocks["b"], values=0 * TABLES[1], present=np.zeros(100, bool))
    np.testing.assert_allclose(model.predict(blocks | {"b": absent}, state), model.predict({"a": blocks["a"]}, state))


@pytest.mark.parametrize("rank", [1000, 25], ids=["full", "low rank"])
def test_the_guide_is_a_ridge_regression_with_exact_leave_one_out_predictions(rank):
    table, target = TABLES[1].astype(float), TABLES[0][:, 0] + TABLES[1][:, 0]
    peer = Ridge(2 * (table**2).sum(1).mean(), fit_intercept=False)
    by_patient, predicted = solved(rank=rank).regress([1], target, ridge=2)
    np.testing.assert_allclose(by_patient @ table, peer.fit(table, target).coef_, atol=1e-4)
    np.testing.assert_allclose(predicted, cross_val_predict(peer, table, target, cv=LeaveOneOut()), atol=1e-4)


def test_a_noisy_stage_guides_a_wide_modality_to_the_cause_that_they_share():
    random = np.random.default_rng(0)
    causes = random.normal(size=(1300, 40))
    genes, stage = causes @ random.normal(size=(40, 200)), causes[:, :1] + random.normal(size=(1300, 1))
    blocks = {"genes": Block.table(genes), "clinical": Block.table(stage, kind="clinical")}
    training = outcomes(causes[:300, 0], censoring=6)

    def correlation(guided):
        model = MultipleKernelCox(MultipleKernelCox.Options(guided=guided))
        state = model.fit({name: block.take(np.arange(300)) for name, block in blocks.items()}, training)
        return np.corrcoef(model.predict(blocks, state)[300:], causes[300:, 0])[0, 1]

    assert correlation(True) > correlation(False) + 0.05
