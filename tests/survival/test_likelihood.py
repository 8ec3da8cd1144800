"""Cox's loss, on arrays and in the head, beside its definition."""

import itertools

import numpy as np
import pytest
import torch
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.util import Surv

from fusionkit.survival import PartialLikelihood, fit_cox
from fusionkit_builtins.heads.cox import CoxHead
from helpers import outcomes

both_rules = pytest.mark.parametrize("ties", ["efron", "breslow"])
RISK = np.random.default_rng(0).normal(size=60)
KNOWN = outcomes(RISK, ties=True)


def literal_loss(risk, time, event, ties):
    total = 0
    for at in np.unique(time[event]):
        dying = event & (time == at)
        for before in range(dying.sum()):
            removed = before / dying.sum() * risk[dying].exp().sum() * (ties == "efron")
            total = total + (risk[time >= at].exp().sum() - removed).log()
        total = total - risk[dying].sum()
    return total


def head_loss(risk, time, event, ties="efron", usable=None):
    usable = torch.ones(len(risk), dtype=torch.bool) if usable is None else torch.tensor(usable)
    target = {"time": torch.tensor(time), "event": torch.tensor(event)}
    return CoxHead(CoxHead.Options(ties=ties), 1).loss(risk, target, usable)


@pytest.mark.parametrize(("ties", "expected"), [("breslow", 2.694548), ("efron", 2.302718)])
def test_known_values_in_any_row_order(ties, expected):
    rows = np.array([[1, 1, 1], [1, 1, 0], [2, 1, 0.5], [3, 0, -1]])
    for order in itertools.permutations(range(4)):
        time, event, risk = rows[list(order)].T
        assert PartialLikelihood(time, event, ties).loss(risk) == pytest.approx(expected, abs=1e-6)
        assert head_loss(torch.tensor(risk), time, event, ties).item() == pytest.approx(expected, abs=1e-6)


@both_rules
def test_the_loss_and_its_derivatives(ties):
    def loss(risk):
        return literal_loss(risk, KNOWN.time, KNOWN.event, ties)

    likelihood, risk = PartialLikelihood(KNOWN.time, KNOWN.event, ties), torch.tensor(RISK)
    assert likelihood.loss(RISK) == pytest.approx(loss(risk).item())
    np.testing.assert_allclose(likelihood.gradient(RISK), torch.autograd.functional.jacobian(loss, risk), atol=1e-10)
    hessian = torch.autograd.functional.hessian(loss, risk)
    np.testing.assert_allclose(likelihood.curvature(RISK, np.eye(60)), hessian, atol=1e-10)


@both_rules
def test_the_head_ignores_unusable_patients(ties):
    usable, risk = np.arange(60) % 3 > 0, torch.tensor(RISK, requires_grad=True)
    ours = head_loss(risk, KNOWN.time, KNOWN.event, ties, usable)
    expected = literal_loss(risk[usable], KNOWN.time[usable], KNOWN.event[usable], ties)
    torch.testing.assert_close(ours, expected)
    torch.testing.assert_close(torch.autograd.grad(ours, risk), torch.autograd.grad(expected, risk))


@pytest.mark.parametrize(("risk_shape", "event_shape"), list(itertools.product([(60,), (60, 1)], repeat=2)))
def test_columns_do_not_broadcast(risk_shape, event_shape):
    expected = literal_loss(torch.tensor(RISK), KNOWN.time, KNOWN.event, "efron").item()
    risk, event = RISK.reshape(risk_shape), KNOWN.event.reshape(event_shape)
    assert head_loss(torch.tensor(risk), KNOWN.time, event).item() == pytest.approx(expected)
    assert PartialLikelihood(KNOWN.time, event).loss(risk) == pytest.approx(expected)


@pytest.mark.parametrize(("scale", "event"), [(1e4, KNOWN.event), (1, np.zeros(60, bool))], ids=["huge", "no events"])
def test_the_head_stays_finite(scale, event):
    risk = torch.tensor(scale * RISK, dtype=torch.float32, requires_grad=True)
    loss = head_loss(risk, KNOWN.time, event)
    assert loss.isfinite() and torch.autograd.grad(loss, risk)[0].isfinite().all()


@both_rules
def test_newtons_method_matches_scikit_survival(ties):
    design = np.column_stack([RISK, np.random.default_rng(1).normal(size=(60, 3))])
    expected = CoxPHSurvivalAnalysis(alpha=0.5, ties=ties).fit(design, Surv.from_arrays(KNOWN.event, KNOWN.time)).coef_
    found = fit_cox(design, PartialLikelihood(KNOWN.time, KNOWN.event, ties), ridge=0.5)[0]
    np.testing.assert_allclose(found, expected, atol=1e-6)
