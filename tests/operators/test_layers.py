"""Encoders and heads beside their definitions."""

import numpy as np
import pytest
import torch
from scipy.special import expit, softmax

from fusionkit import Bag
from fusionkit_builtins.dropout import Dropout
from fusionkit_builtins.encoders.attention_pool import AttentionPool
from fusionkit_builtins.encoders.mlp import Mlp
from fusionkit_builtins.heads.classify import ClassifyHead
from fusionkit_builtins.heads.hazard import HazardHead
from fusionkit_builtins.heads.regress import RegressHead
from helpers import outcomes


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


@pytest.mark.parametrize("form", ["plain", "residual", "self_normalising"])
def test_mlp(form):
    layer, values = Mlp(Mlp.Options(widths=[4, 4], form=form, dropout=0.5), 3).eval(), torch.randn(5, 3)
    activation = torch.selu if form == "self_normalising" else torch.tanh
    (w1, b1), (w2, b2) = (each[0].parameters() for each in layer.layers)
    hidden = activation(values @ w1.T + b1) + (values @ layer.shortcuts[0].weight.T if form == "residual" else 0)
    torch.testing.assert_close(layer(values), activation(hidden @ w2.T + b2) + (form == "residual") * hidden)


def test_a_deep_self_normalising_network_keeps_unit_variance():
    values = Mlp(Mlp.Options(widths=[200] * 20, form="self_normalising", dropout=0.1), 200)(torch.randn(500, 200))
    assert (values.mean().item(), values.std().item()) == pytest.approx((0, 1), abs=0.1)


def test_dropout_drops_its_share_independently_and_keeps_the_mean():
    values = Dropout(0.3)(torch.ones(50_000, 4)).numpy()
    assert (values == 0).mean(0) == pytest.approx([0.3] * 4, abs=0.01)
    assert values.mean() == pytest.approx(1, abs=0.01)
    np.testing.assert_allclose(np.corrcoef(values.T), np.eye(4), atol=0.02)


def test_attention_pool():
    layer, tiles = AttentionPool(AttentionPool.Options(width=4, attention_width=2), 3), torch.randn(6, 3)
    owner = torch.tensor([0, 0, 0, 2, 3, 3])
    pooled = layer(Bag(tiles, owner, 4))
    for patient in (0, 2, 3):
        h = np.maximum(layer.embed[0](tiles[owner == patient]).numpy(), 0)
        v, u = np.split(h @ layer.gates.weight.numpy().T + layer.gates.bias.numpy(), 2, axis=1)
        weights = softmax((np.tanh(v) * expit(u)) @ layer.score.weight.numpy()[0])
        np.testing.assert_allclose(pooled[patient], weights @ h, atol=1e-6)
    assert not pooled[1].any()


def test_the_hazard_head_is_the_discrete_likelihood():
    known, head, raw = outcomes(np.zeros(40), ties=True), HazardHead(HazardHead.Options(bins=3), 2), torch.randn(40, 3)
    target, usable = {"time": torch.tensor(known.time), "event": torch.tensor(known.event)}, torch.arange(40) % 5 > 0
    head.prepare(target)
    ends = np.quantile(known.time[known.event], [1 / 3, 2 / 3, 1])
    expected = 0
    for time, event, hazards in zip(known.time[usable], known.event[usable], expit(raw[usable].numpy()), strict=True):
        for start, end, hazard in zip([0, *ends], ends, hazards, strict=False):
            if event and start < time <= end:
                expected -= np.log(hazard)
            elif time > end or (not event and time >= (start + end) / 2):
                expected -= np.log(1 - hazard)
    assert head.loss(raw, target, usable).item() == pytest.approx(expected, rel=1e-5)
    survival = np.cumprod(1 - expit(raw.numpy()), axis=1)
    np.testing.assert_allclose(head.predict(raw)[:, 0], np.log(-np.log(survival).mean(1)), atol=1e-5)


def test_classification_and_regression_losses():
    raw, usable, labels = torch.randn(9, 3), torch.arange(9) > 1, torch.arange(9) % 3
    found = ClassifyHead(ClassifyHead.Options(), 2, 3).loss(raw, {"value": labels}, usable)
    torch.testing.assert_close(found, torch.nn.functional.cross_entropy(raw[usable], labels[usable], reduction="sum"))
    head, values = RegressHead(RegressHead.Options(), 2), 100 + 7 * torch.randn(9)
    head.prepare({"value": values})
    errors = (head.predict(raw)[:, 0] - values)[usable] / values.std(correction=0)
    torch.testing.assert_close(head.loss(raw, {"value": values}, usable), 0.5 * (errors**2).sum())
