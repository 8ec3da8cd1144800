"""Our training loop beside torch's own optimiser."""

from copy import deepcopy

import numpy as np
import pytest
import torch

from fusionkit import Registry
from fusionkit.network.fitting import NetworkTask, _Prepared
from fusionkit.network.training import train_together
from fusionkit.recipe.recipe import load_recipes
from fusionkit.trials.study import prepare_study
from helpers import simulated_cohort

MODEL = {"hidden": {"encode": "mlp", "inputs": "expression"}, "risk": {"head": "cox", "inputs": "hidden"}}


def member_of(**train):
    registry, recipe = Registry.installed(), {"model": MODEL, "train": {"precision": "float32"} | train}
    study = prepare_study(load_recipes([recipe], registry), registry, simulated_cohort(), None, 0)
    stage, blocks = study.plan("model").stages[-1], {"in:expression": study.cohort.blocks["expression"]}
    return _Prepared(NetworkTask(stage.steps, stage.train, blocks, study.cohort.outcomes)).members[0]


def flat(network):
    return torch.nn.utils.parameters_to_vector(network.parameters())


@pytest.mark.parametrize(("l1", "l2", "anchored"), [(0, 0, False), (0.1, 0, False), (0, 5, False), (0, 5, True)])
def test_steps_are_adams_on_the_penalised_loss(l1, l2, anchored):
    member = member_of(epochs=8, learning_rate=1e-3, l1=l1, l2=l2, anchored=anchored)
    peer = deepcopy(member.network).train()
    optimiser, anchor = torch.optim.Adam(peer.parameters(), 1e-3), flat(peer).detach() * anchored
    for _ in range(8):
        optimiser.zero_grad()
        (peer(member.fitting) + l1 * flat(peer).abs().sum() + l2 / 2 * ((flat(peer) - anchor) ** 2).sum()).backward()
        optimiser.step()
    train_together([member])
    torch.testing.assert_close(flat(member.network), flat(peer), atol=2e-5, rtol=0)


def test_early_stopping_keeps_the_weights_of_the_lowest_held_out_loss():
    member = member_of(epochs=300, learning_rate=1e-2, patience=5)
    curve = train_together([member])[0]["held_out_loss"]
    assert len(curve) == np.argmin(curve) + 6 < 300
    assert member.network.eval()(member.stopping).item() == pytest.approx(min(curve), rel=1e-5)
