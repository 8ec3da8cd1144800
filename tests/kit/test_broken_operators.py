"""Each clause of the contracts fails for an operator that breaks it."""

from types import MappingProxyType

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

from fusionkit import Encoder, Estimator, Fused, Fusion, Head, Reader, Selector, Transform
from fusionkit.testing import ContractError, check_operator


class Centre(Transform):
    def fit(self, block, training):
        return {"mean": block.values.mean(0)}

    def apply(self, block, state):
        return block.with_values(block.values - state["mean"])


class Variance(Selector):
    def score(self, block, training):
        return block.values.var(0)


class FirstColumn(Estimator):
    def fit(self, blocks, training):
        return {}

    def predict(self, blocks, state):
        return blocks["first"].values[:, 0]


class Linear(Encoder):
    def __init__(self, options, width):
        super().__init__(options, width)
        self.width, self.linear, self.hidden = 3, nn.Linear(width, 3), [nn.Linear(width, 3)]

    def forward(self, values):
        return self.linear(values)


class Sum(Fusion):
    def __init__(self, options, widths):
        super().__init__(options, widths)
        self.width = widths["first"]

    def forward(self, features):
        return sum(features.values())


class Exponential(Head):
    shift = 0.0

    def __init__(self, options, width, classes=0):
        super().__init__(options, width, classes)
        self.width, self.linear = 1, nn.Linear(width, 1)

    def forward(self, values):
        return self.linear(values) + self.shift

    def loss(self, raw, target, usable):
        return ((target["time"] * raw[:, 0].exp() - target["event"] * raw[:, 0]) * usable).sum()


class Tsv(Reader):
    def read(self, path, id_column):
        return pd.read_csv(path, sep="\t", dtype=str)


def variant(base, **changes):
    return type("Variant", (base,), {"name": "variant", "__doc__": "For a test.", **changes})


def centre_in_place(self, block, state):
    block.values[:] -= state["mean"]
    return block


def remember_on_the_class(self, block, training):
    type(self).mean = block.values.mean(0)
    return {}


def mean_of_present(self, features, present):
    return sum(features.values()) / sum(mask.float() for mask in present.values())[:, None]


def loss_per_event(self, raw, target, usable):
    return Exponential.loss(self, raw, target, usable) / (target["event"] & usable).sum()


BROKEN = [
    ("docstring", Centre, {"__doc__": None}),
    (
        "test_patients",
        Centre,
        {"apply": lambda _, block, state: block.with_values(block.values - block.values.mean(0))},
    ),
    ("inputs_unchanged", Centre, {"apply": centre_in_place}),
    ("state", Centre, {"fit": remember_on_the_class, "apply": lambda self, b, _: b.with_values(b.values - self.mean)}),
    ("seed", Centre, {"fit": lambda *_: {"mean": np.random.random()}}),
    ("finite", Centre, {"fit": lambda *_: {"mean": np.nan}}),
    ("width", Centre, {"width": lambda _, width: 2}),
    ("width", Centre, {"takes": "bag", "pools": True}),
    ("missing_values", Centre, {"missing": "fill"}),
    ("save_and_load", Centre, {"fit": lambda *_: {"mean": 0, "model": object()}}),
    ("stores_patients", Centre, {"fit": lambda _, block, training: {"mean": 0, "rows": [2 * block.values.T + 1]}}),
    ("width", Variance, {"score": lambda _, block, training: block.values.var(1)}),
    ("seed", Variance, {"score": lambda _, block, training: np.random.default_rng().random(block.width)}),
    ("direction", FirstColumn, {"predict": lambda _, blocks, state: -blocks["first"].values[:, 0]}),
    ("test_patients", FirstColumn, {"predict": lambda _, b, state: b["first"].values[:, 0].argsort().argsort()}),
    ("width", Linear, {"forward": lambda self, x: self.linear(x)[:, :2]}),
    ("gradients", Linear, {"forward": lambda self, x: self.linear(x.abs().sqrt())}),
    ("gradients", Linear, {"forward": lambda self, x: self.linear(x.detach())}),
    ("test_patients", Linear, {"forward": lambda self, x: self.linear(x - x.mean(0))}),
    ("test_patients", Linear, {"forward": lambda self, x: nn.functional.dropout(self.linear(x))}),
    ("inputs_unchanged", Linear, {"forward": lambda self, x: self.linear(x.mul_(2))}),
    ("save_and_load", Linear, {"forward": lambda self, x: self.hidden[0](x)}),
    ("stacking", Linear, {"forward": lambda self, x: self.linear(x) if x.sum() < 1e9 else None}),
    ("bfloat16", Linear, {"forward": lambda self, x: torch.lerp(x[:, :3], self.linear(x), 0.5)}),
    ("masks", Sum, {"forward": mean_of_present}),
    ("width", Sum, {"outputs": MappingProxyType({"a": "one"}), "forward": lambda _, f: Fused(f["first"], {})}),
    ("direction", Exponential, {"predict": lambda _, raw: -raw}),
    ("unusable_patients", Exponential, {"loss": lambda self, r, t, usable: Exponential.loss(self, r, t, True)}),
    ("no_events", Exponential, {"loss": loss_per_event}),
    ("prepared_state", Exponential, {"prepare": lambda self, target: setattr(self, "shift", 1.0)}),
    ("other_files", Tsv, {"accepts": classmethod(lambda _, path: True)}),
    ("other_files", Tsv, {"accepts": classmethod(lambda _, path: path.read_text(encoding="utf-8")[0] == "#")}),
    ("table", Tsv, {"read": lambda _, path, id_column: pd.read_csv(path, sep="\t")}),
]


@pytest.fixture
def file(tmp_path):
    (tmp_path / "table.tsv").write_text("id\tx\n007\t1\n")
    return tmp_path / "table.tsv"


@pytest.mark.parametrize("base", [Centre, Variance, FirstColumn, Linear, Sum, Exponential, Tsv])
def test_the_sound_operators_pass(base, file):
    check_operator(variant(base), file=file)


@pytest.mark.parametrize(("clause", "base", "changes"), BROKEN, ids=[f"{b.kind}-{clause}" for clause, b, _ in BROKEN])
def test_a_broken_clause_is_named(clause, base, changes, file):
    with pytest.raises(ContractError) as caught:
        check_operator(variant(base, **changes), file=file)
    assert clause in caught.value.breaches


def test_stacking_can_be_waived():
    check_operator(variant(Linear, forward=lambda self, x: self.linear(x) if x.sum() < 1e9 else None), stackable=False)
