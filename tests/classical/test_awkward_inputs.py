"""Absent modalities and small or degenerate data, in every classical estimator and selector."""

from dataclasses import replace

import numpy as np
import pytest
from classical.patients import fitted_risk, kept, make, simulate, take, without

from fusionkit import Block
from fusionkit.survival import harrell_c
from fusionkit_builtins.estimators.boosting import Boosting
from fusionkit_builtins.estimators.elastic_net import ElasticNet
from fusionkit_builtins.estimators.ipf_lasso import IpfLasso
from fusionkit_builtins.estimators.priority_lasso import PriorityLasso
from fusionkit_builtins.estimators.scikit_survival import ScikitSurvival
from fusionkit_builtins.selectors.dgm2fs import DGM2FS
from fusionkit_builtins.selectors.lasso import Lasso
from fusionkit_builtins.selectors.oscca import OSCCA

OPTIONS = {
    ScikitSurvival: {"estimator": "CoxPHSurvivalAnalysis", "settings": {"alpha": 5}},
    DGM2FS: {"alpha": [0.5], "beta": [0.3, 0.5], "gamma": [1], "tie_betas": True},
}
estimators = pytest.mark.parametrize("operator", [ElasticNet, IpfLasso, PriorityLasso, Boosting, ScikitSurvival])
selectors = pytest.mark.parametrize("operator", [Lasso, DGM2FS, OSCCA])


def made(operator):
    return make(operator, **OPTIONS.get(operator, {}))


def nobody_has_b(blocks, training):
    return blocks | {"b": without(blocks["b"], np.ones(120, bool))}, training


def nobody_has_both(blocks, training):
    half = np.arange(120) < 80
    return {"a": without(blocks["a"], ~half), "b": without(blocks["b"], half)}, training


def some_have_neither(blocks, training):
    return {name: without(block, np.arange(120) % 6 == 0) for name, block in blocks.items()}, training


def b_is_empty(blocks, training):
    return blocks | {"b": blocks["b"].columns(np.arange(0))}, training


def b_is_constant(blocks, training):
    return blocks | {"b": Block.table(np.full((120, 2), 0.1))}, training


def b_repeats_a(blocks, training):
    return blocks | {"b": blocks["a"].columns(np.array([0, 0, 1]))}, training


awkward = pytest.mark.parametrize(
    "change", [nobody_has_b, nobody_has_both, some_have_neither, b_is_empty, b_is_constant, b_repeats_a]
)


@estimators
@awkward
def test_estimators_still_learn(operator, change):
    blocks, training = change(*simulate())
    risk = fitted_risk(operator, blocks, training, **OPTIONS.get(operator, {}))
    assert harrell_c(training.time, training.event, risk) > 0.65


@selectors
@awkward
def test_selectors_still_find_the_cause(operator, change):
    blocks, training = change(*simulate())
    found = kept(made(operator).score(blocks, training))
    assert 0 in found["a"] or (change is b_repeats_a and 0 in found["b"])
    assert found["b"] == [] or blocks["b"].values.std(0).any()


@estimators
def test_incomplete_patients_are_learned_from_and_predicted(operator):
    blocks, known = simulate(900, (10, 10, 10), absent=0.6)
    train, test = np.split(np.arange(900), [300])
    complete = train[(blocks["b"].present & blocks["c"].present)[train]]

    def held_out_c(rows):
        risk = made(operator).predict(take(blocks, test), made(operator).fit(take(blocks, rows), known.take(rows)))
        return harrell_c(known.time[test], known.event[test], risk)

    assert held_out_c(train) > max(0.68, held_out_c(complete))


@pytest.mark.parametrize("operator", [ElasticNet, IpfLasso, PriorityLasso, ScikitSurvival, Lasso, DGM2FS, OSCCA])
def test_the_zeros_of_an_absent_input_are_not_read_as_values(operator):
    blocks, training = simulate(absent=0.4)
    shifted = blocks | {"b": blocks["b"].with_values(blocks["b"].values + 50 * blocks["b"].present[:, None])}

    def result(given):
        if operator.kind == "selector":
            return np.concatenate(list(made(operator).score(given, training).values()))
        return fitted_risk(operator, given, training, **OPTIONS.get(operator, {}))

    np.testing.assert_allclose(result(shifted), result(blocks), atol=5e-3)


@estimators
@pytest.mark.parametrize("events", [1, 2])
def test_estimators_stay_finite_with_hardly_any_events(operator, events):
    blocks, training = simulate(12)
    training = replace(training, event=np.isin(np.arange(12), np.argsort(training.time)[:events]))
    assert np.isfinite(fitted_risk(operator, blocks, training, **OPTIONS.get(operator, {}))).all()


@selectors
@pytest.mark.parametrize("events", [1, 2])
def test_selectors_select_with_hardly_any_events(operator, events):
    blocks, training = simulate(12)
    training = replace(training, event=np.isin(np.arange(12), np.argsort(training.time)[:events]))
    assert any(kept(made(operator).score(blocks, training)).values())
