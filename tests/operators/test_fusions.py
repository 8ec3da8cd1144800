"""Each fusion beside a literal transcription of its equations, one patient at a time."""

from functools import reduce
from itertools import combinations, combinations_with_replacement

import numpy as np
import pytest
import torch
from scipy.special import expit, softmax
from scipy.stats import zscore

from fusionkit import InputError, Registry
from fusionkit_builtins.fusions.products import sum_products
from helpers import outcomes

NAMES = ["a", "b", "c"]
# Every pattern of presence but the empty one.
PRESENT = {name: torch.tensor([bool(row >> bit & 1) for row in range(1, 8)]) for bit, name in enumerate(NAMES)}


def build(name, widths=(5, 5, 5), **options):
    torch.manual_seed(0)
    operator = Registry.installed().find("fusion", name)
    layer = operator(operator.Options(**options), dict(zip(NAMES, widths, strict=True)))
    features = {m: torch.randn(7, width).double() * PRESENT[m][:, None] for m, width in zip(NAMES, widths, strict=True)}
    return layer.double().eval().requires_grad_(False), features


def patients(features):
    """Each patient's vectors, and the positions of those that they have."""
    for row in range(7):
        yield [features[m][row].numpy() for m in NAMES], [index for index, m in enumerate(NAMES) if PRESENT[m][row]]


def linear(layer, vector):
    return layer.weight.numpy() @ vector + (0 if layer.bias is None else layer.bias.numpy())


def sum_pool(vector, window):
    return np.array([sum(vector[start : start + window]) for start in range(0, len(vector), window)])


def assert_rows(found, expected, atol=1e-10):
    np.testing.assert_allclose(found, np.array(list(expected)), atol=atol)


@pytest.mark.parametrize("options", [{}, {"attention": False}, {"tied": True}, {"normalise": True}], ids=str)
def test_mafb(options):
    layer, features = build("mafb", width=3, rank=4, **options)
    fused = layer(features, PRESENT)
    for row, (f, has) in enumerate(patients(features)):
        low = 0
        for m in has:
            u, v = layer.first[m], (layer.first if options.get("tied") else layer.second)[m]
            z = sum_pool(linear(u, f[m]) * linear(v, f[m]), 4)
            if options.get("normalise"):
                z = np.sign(z) * np.sqrt(np.abs(z) / np.abs(z).sum())
            g = np.concatenate([f[m], z])
            a = expit(linear(layer.scorers[m], g)) if options.get("attention", True) else 1
            low = low + a * g
            assert_rows(fused.extras["each"][NAMES[m]][row], g, 1e-3 if options.get("normalise") else 1e-10)
            np.testing.assert_allclose(fused.extras["attention"][NAMES[m]][row], a, atol=1e-4)
        assert_rows(fused.value[row], low, 1e-3 if options.get("normalise") else 1e-10)


@pytest.mark.parametrize("attention", [True, False])
def test_cafb(attention):
    layer, features = build("cafb", width=3, rank=4, attention=attention)
    weights = {m: torch.rand(7, 1).double() for m in NAMES}

    def high(g, has, a):
        pairs, u = list(combinations(has, 2)), layer.projections
        if not pairs:
            return np.zeros(3)
        c = [sum_pool(linear(u[m], a[m] * g[m]) * linear(u[n], a[n] * g[n]), 4) for m, n in pairs]
        scores = [(a[m] + a[n]) / (softmax(a[m] * g[m]) @ softmax(a[n] * g[n]) + 0.5) for m, n in pairs]
        return (softmax(scores) if attention else np.ones(len(pairs))) @ np.array(c)

    expected = (high(*each, [weights[m][row].item() for m in NAMES]) for row, each in enumerate(patients(features)))
    assert_rows(layer(features, PRESENT, weights).value, expected)


def test_concat_and_add():
    layer, features = build("concat", (2, 3, 4))
    assert_rows(layer(features), (np.concatenate(x) for x, _ in patients(features)))
    layer, features = build("add")
    assert_rows(layer(features), (x[0] + x[1] + x[2] for x, _ in patients(features)))


def test_kronecker():
    layer, features = build("kronecker", (2, 3, 4))
    expected = (reduce(np.kron, [np.append(vector, 1) for vector in x]) for x, _ in patients(features))
    assert_rows(layer(features, PRESENT), expected)


def test_gated_kronecker():
    layer, features = build("kronecker", (2, 3, 4), gated=True)

    def factor(x, has, m):
        gate = expit(linear(layer.gates[m], np.concatenate([x[n] for n in range(3) if n != m])))
        return np.append(np.maximum(linear(layer.maps[m], x[m]), 0) * gate * (m in has), 1)

    expected = (reduce(np.kron, [factor(*each, m) for m in range(3)]) for each in patients(features))
    assert_rows(layer(features, PRESENT), expected)


def test_a_kronecker_product_that_will_not_fit_is_refused_or_narrowed():
    with pytest.raises(InputError, match="1,030,301 columns"):
        build("kronecker", (100, 100, 100))
    assert build("kronecker", (100, 100, 100), size=1000)[0].width == 1000


def test_kronecker_pairs():
    layer, features = build("kronecker_pairs", (2, 3, 4), width=3)

    def fused(x, has):
        pairs = zip(combinations_with_replacement(range(3), 2), layer.maps, strict=True)
        parts = [np.maximum(linear(w, np.kron(x[m], x[n])), 0) * (m in has and n in has) for (m, n), w in pairs]
        return np.concatenate([*x, *parts])

    assert_rows(layer(features, PRESENT), (fused(*each) for each in patients(features)))


def test_low_rank_is_a_linear_map_of_the_kronecker_product():
    layer, features = build("low_rank", (2, 3, 4), width=3, rank=2)
    factors = [np.column_stack([factor.weight, factor.bias]).reshape(3, 2, -1) for factor in layer.factors]
    tensor = np.einsum("jra,jrb,jrc->jabc", *factors).reshape(3, -1) / 2
    expected = (tensor @ reduce(np.kron, [np.append(vector, 1) for vector in x]) for x, _ in patients(features))
    assert_rows(layer(features), expected)


def test_gated():
    layer, features = build("gated", (2, 3, 4), width=3)

    def fused(x, has):
        gates = softmax(linear(layer.gate, np.concatenate(x)).reshape(3, 3)[has], axis=0)
        return sum(gate * np.tanh(linear(layer.maps[m], x[m])) for gate, m in zip(gates, has, strict=True))

    assert_rows(layer(features, PRESENT).value, (fused(*each) for each in patients(features)))


def test_token_attention_matches_torchs_attention():
    layer, features = build("token_attention", (2, 3, 4), width=6, heads=2)
    attend = torch.nn.MultiheadAttention(6, 2).double()
    attend.in_proj_weight, attend.in_proj_bias = layer.query_key_value.weight, layer.query_key_value.bias
    attend.out_proj = layer.output

    def fused(x, has):
        tokens = torch.tensor(np.array([linear(layer.embeddings[m], x[m]) for m in has]))
        return (tokens + attend(tokens, tokens, tokens)[0]).mean(0).numpy()

    assert_rows(layer(features, PRESENT).value, (fused(*each) for each in patients(features)), 1e-6)


def decide(risks, known, **options):
    layer = build("decision", (1, 1, 1), **options)[0].float()
    features = {m: torch.tensor(risk[:, None], dtype=torch.float32) for m, risk in zip(NAMES, risks, strict=True)}
    present = {m: ~values[:, 0].isnan() for m, values in features.items()}
    features = {m: values.nan_to_num() for m, values in features.items()}
    layer.settle(features, present, known)
    return layer(features, present)[:, 0].numpy()


def test_decision_averages_or_votes_over_the_risks_that_a_patient_has():
    risks = np.random.default_rng(0).normal(size=(3, 41)) * [[1], [5], [0.1]]
    risks[1, :10] = np.nan
    known, scores = outcomes(risks[0]), np.ma.masked_invalid(zscore(risks, 1, nan_policy="omit"))
    assert_rows(decide(risks, known, weights={"a": 2}), np.ma.average(scores, 0, [2, 1, 1]), 1e-5)
    votes = np.sign(risks - np.nanmedian(risks, 1, keepdims=True))
    assert_rows(decide(risks, known, method="vote"), np.nanmean(votes, 0), 2e-3)


def test_fitted_decision_finds_the_cox_weights_and_never_a_negative_one():
    risks = np.random.default_rng(0).normal(size=(3, 4000))
    known = outcomes(np.array([1, 0.5, -0.1]) @ risks)
    decide(risks, known, method="fitted", shrinkage=1)
    assert known.notes["weights"] == pytest.approx({"a": 1, "b": 0.5, "c": 0}, abs=0.06)


def test_bfloat16_products_and_their_gradients_match_float32():
    torch.manual_seed(0)
    factors, weights = torch.randn(2, 3, 4, 37).bfloat16().requires_grad_(), torch.randn(37, 3).bfloat16()
    found, expected = sum_products(*factors), torch.einsum("wrp,wrp->pw", *factors.float())
    torch.testing.assert_close(found, expected.bfloat16())
    torch.testing.assert_close(*(torch.autograd.grad((each * weights).sum(), factors) for each in (found, expected)))
