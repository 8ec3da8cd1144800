import warnings

import numpy as np
import pandas as pd
import pytest
from classical.patients import cox_terms, fitted_risk, kept, make, simulate, table, take, without
from lifelines import CoxPHFitter
from sksurv.linear_model import CoxnetSurvivalAnalysis
from sksurv.util import Surv

from fusionkit import Block, InputError
from fusionkit_builtins.estimators.elastic_net import ElasticNet
from fusionkit_builtins.estimators.ipf_lasso import IpfLasso
from fusionkit_builtins.estimators.priority_lasso import PriorityLasso
from fusionkit_builtins.selectors.lasso import Lasso
from fusionkit_builtins.solvers.design import Design
from fusionkit_builtins.solvers.path import CoxPath
from fusionkit_builtins.solvers.risk_sets import Fits, cox_loss
from helpers import outcomes


def coefficients(state, blocks):
    """By input, for standardised features."""
    found = {name: np.zeros(block.width) for name, block in blocks.items()}
    for name, own in state["inputs"].items():
        found[name][own["columns"]] = own["weights"] * blocks[name].only_present().values.std(0)[own["columns"]]
    return found


def coxnet(x, training, penalty, l1_ratio=1, factors=None):
    """One penalty at a time, since Coxnet cuts a path short where it gains little."""
    model = CoxnetSurvivalAnalysis(l1_ratio=l1_ratio, alphas=[penalty], penalty_factor=factors, tol=1e-13)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return model.fit(x, Surv.from_arrays(training.event, training.time)).coef_[:, 0]


def slopes(x, training, risk):
    return x.T @ cox_terms(training.time, training.event, risk)[1] / len(training)


def assert_lasso_optimum(slope, b, penalty):
    assert b.any() and not b.all()
    assert (np.abs(slope) <= 1.006 * penalty).all()
    np.testing.assert_allclose((slope / penalty)[b != 0], -np.sign(b[b != 0]), atol=0.006)


@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_the_compiled_likelihood_is_the_textbooks_on_each_fits_own_patients(ties):
    blocks, training = simulate(60, ties=True)
    fits, risk, expected = Fits.of(blocks, training, 3, ties), np.random.default_rng(0).normal(size=60), np.empty(60)
    assert fits.used.sum(1).tolist() == [60, 40, 40, 40]
    for used in fits.used:
        own = training.take(fits.order[used])
        loss, gradient, _ = cox_terms(own.time, own.event, risk[used], ties)
        assert cox_loss(fits.sets, used, risk, expected) == pytest.approx(loss)
        np.testing.assert_allclose(expected[used] - own.event, gradient, atol=1e-12)
        assert not expected[~used].any()


@pytest.mark.parametrize(("widths", "l1_ratio"), [((10, 5), 1), ((10, 5), 0.3), ((200, 100), 1), ((200, 100), 0.5)])
def test_the_path_matches_coxnet(widths, l1_ratio):
    blocks, training = simulate(80, widths, ties=True, absent=0.2)
    fits, factors = Fits.of(blocks, training, ties="breslow"), np.repeat([1.25, 0.5], widths)
    path = CoxPath(Design.of(blocks, fits.order).columns, fits, l1_ratio, factors, tolerance=1e-4)
    assert not coxnet(table(blocks), training, 1.001 * path.largest, l1_ratio, factors).any()
    for penalty in path.largest * np.geomspace(0.99, 0.15, 8):
        assert path.move_to(penalty)
        expected = coxnet(table(blocks), training, penalty, l1_ratio, factors)
        np.testing.assert_allclose(path.coefficients[0], expected, atol=2e-3)
        assert expected.any()
    assert np.count_nonzero(expected) > 3


def test_unpenalised_inputs_give_lifelines_cox_model():
    blocks, training = simulate(ties=True)
    frame = pd.DataFrame(table(blocks)).assign(time=training.time, event=training.event)
    state = make(ElasticNet, unpenalised=["a", "b", "clinical?"]).fit(blocks, training)
    found = np.concatenate(list(coefficients(state, blocks).values()))
    np.testing.assert_allclose(found, CoxPHFitter().fit(frame, "time", "event").params_, atol=2e-3)


def test_a_given_penalty_is_a_share_of_the_smallest_that_selects_nothing():
    blocks, training = simulate(80, (100, 20), ties=True)
    x, options = table(blocks), {"penalty": 0.3, "l1_ratio": 1}
    b = np.concatenate(list(coefficients(make(ElasticNet, **options).fit(blocks, training), blocks).values()))
    assert_lasso_optimum(slopes(x, training, x @ b), b, 0.3 * np.abs(slopes(x, training, np.zeros(80))).max())
    np.testing.assert_allclose(fitted_risk(ElasticNet, blocks, training, **options), x @ b, atol=1e-4)
    scores = np.concatenate(list(make(Lasso, **options).score(blocks, training).values()))
    np.testing.assert_allclose(scores, np.where(b != 0, np.abs(b), np.nan), rtol=1e-4)


def test_the_chosen_penalty_and_held_out_risks_are_those_of_cross_validating_coxnet():
    blocks, training = simulate(90, (20, 10), ties=True)
    x, shares = table(blocks), np.geomspace(1, 0.05, 30)
    largest = np.abs(x.T @ cox_terms(training.time, training.event, np.zeros(90), "breslow")[1]).max() / 90
    losses, held_out = np.zeros(30), np.zeros((30, 90))
    for fitting, held in training.folds(5):
        for step, share in enumerate(shares):
            risk = x @ coxnet(x[fitting], training.take(fitting), share * largest)
            losses[step] += cox_terms(training.time, training.event, risk, "breslow")[0]
            losses[step] -= cox_terms(training.time[fitting], training.event[fitting], risk[fitting], "breslow")[0]
            held_out[step, held] = risk[held]
    state = make(ElasticNet, l1_ratio=1, smallest=0.05, ties="breslow").fit(blocks, training)
    chosen = shares.tolist().index(training.notes["penalty"])
    assert losses[chosen] < losses.min() + 0.02 < min(losses[0], losses[-1]) - 5
    np.testing.assert_allclose(state["held_out_risk"], held_out[chosen], atol=0.02)


def test_ipf_lasso_spares_the_informative_input_and_solves_its_weighted_lasso():
    random = np.random.default_rng(0)
    signal, noise = random.normal(size=(150, 12)), random.normal(size=(150, 200))
    blocks, training = {"signal": Block.table(signal), "noise": Block.table(noise)}, outcomes(signal[:, :8].sum(1) / 3)
    b = np.concatenate(list(coefficients(IpfLasso().fit(blocks, training), blocks).values()))
    chosen, x = training.notes["factors"], table(blocks)
    assert chosen["signal"] < chosen["noise"]
    factors = np.repeat(list(chosen.values()), [12, 200])
    largest = np.abs(slopes(x, training, np.zeros(150)) / factors).max()
    assert_lasso_optimum(slopes(x, training, x @ b), b, training.notes["penalty"] * largest * factors)


@pytest.mark.parametrize(("order", "turns"), [([], "ba"), (["clinical?", "a"], "ab")])
def test_priority_lasso_fits_each_input_with_the_earlier_ones_as_offset(order, turns):
    blocks, training = simulate(150, (30, 12), ties=True)
    found, offset = coefficients(make(PriorityLasso, order=order).fit(blocks, training), blocks), np.zeros(150)
    assert list(training.notes["inputs"]) == list(turns)
    for name in turns:
        x = table({name: blocks[name]})
        penalty = training.notes["inputs"][name]["penalty"] * np.abs(slopes(x, training, offset)).max()
        offset = offset + x @ found[name]
        assert_lasso_optimum(slopes(x, training, offset), found[name], penalty)


def test_priority_lasso_takes_nothing_from_a_copy_of_an_unpenalised_input():
    blocks, training = simulate(widths=(4,))
    blocks["copy"] = blocks["a"]
    found = coefficients(make(PriorityLasso, order=["a"], unpenalised=["a"]).fit(blocks, training), blocks)
    assert found["a"].all() and np.abs(found["copy"]).max() < 1e-3


def test_penalties_too_small_to_converge_are_skipped_and_listed():
    blocks, training = simulate(60, (1000, 1000))
    risk = fitted_risk(ElasticNet, blocks, training, l1_ratio=1, smallest=1e-9, patience=1000, folds=2)
    skipped = training.notes["skipped_penalties"]
    assert skipped[-1] == pytest.approx(1e-9) and skipped[0] < 0.02 < training.notes["penalty"]
    assert np.isfinite(risk).all() and risk.std() > 0


def test_a_given_penalty_too_small_to_converge_is_refused():
    with pytest.raises(InputError, match="does not converge at a `penalty` of"):
        make(ElasticNet, l1_ratio=1, penalty=1e-9).fit(*simulate(60, (1000, 1000)))


@pytest.mark.parametrize("operator", [ElasticNet, IpfLasso, PriorityLasso])
def test_noise_falls_back_to_a_model_with_a_feature_and_says_so(operator):
    blocks, training = simulate(60, (1000, 1000))[0], outcomes(np.zeros(60), seed=3)
    assert fitted_risk(operator, blocks, training).std() > 0
    assert "no feature helped" in str(training.notes)


def test_the_lasso_selector_falls_back_too_but_refuses_constant_features():
    blocks, training = simulate(60, (1000, 1000))[0], outcomes(np.zeros(60), seed=3)
    assert any(kept(Lasso().score(blocks, training)).values()) and "fallback" in training.notes
    with pytest.raises(InputError, match="no feature could be selected"):
        Lasso().score({"a": Block.table(np.ones((60, 3)))}, training)


def test_a_rare_category_with_no_events_keeps_a_finite_unpenalised_coefficient():
    blocks, training = simulate()
    blocks["rare"] = Block.table(np.isin(np.arange(120), np.flatnonzero(~training.event)[:2])[:, None])
    found = coefficients(make(ElasticNet, unpenalised=["rare"]).fit(blocks, training), blocks)
    assert -3 < found["rare"][0] < 0 < found["a"][0]


def test_unpenalised_inputs_that_do_not_converge_are_reported():
    blocks, training = simulate(400, (2000,))
    make(ElasticNet, unpenalised=["a"], penalty=0.5).fit(blocks, training)
    assert training.notes["converged"] is False


def test_patients_with_no_input_take_no_part():
    blocks, training = simulate()
    absent, rest = np.arange(120) < 30, np.arange(30, 120)
    thinned = {name: without(block, absent) for name, block in blocks.items()}
    expected = fitted_risk(ElasticNet, take(blocks, rest), training.take(rest), penalty=0.2)
    np.testing.assert_allclose(
        fitted_risk(ElasticNet, thinned, training, penalty=0.2), [0] * 30 + [*expected], atol=1e-4
    )


@pytest.mark.parametrize("option", ["order", "unpenalised"])
def test_an_unknown_input_is_named(option):
    with pytest.raises(InputError, match=f"`{option}` names 'clinic', which is not an input; they are a, b"):
        make(PriorityLasso, **{option: ["clinic"]}).fit(*simulate())
