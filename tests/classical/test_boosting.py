from dataclasses import replace

import numpy as np
import pytest
from classical.patients import cox_terms, fitted_risk, make, simulate, take, without

from fusionkit import Block, InputError
from fusionkit.survival import harrell_c
from fusionkit_builtins.estimators.boosting import Boosting
from fusionkit_builtins.estimators.elastic_net import ElasticNet
from helpers import outcomes


def literal_tree(x, residual, expected, rows, depth):
    """What one tree adds for the `rows`, trying every cut, with a ridge of 3 and leaves of 8 or more."""

    def gain(side):
        return residual[side].sum() ** 2 / (expected[side].sum() + 3)

    sides = [(rows & (column <= cut), rows & (column > cut)) for column in x.T for cut in np.unique(column)]
    sides = [pair for pair in sides if min(map(sum, pair)) >= 8 and sum(map(gain, pair)) > gain(rows)]
    if not depth or not sides:
        return rows * residual[rows].sum() / (expected[rows].sum() + 3)
    best = max(sides, key=lambda pair: sum(map(gain, pair)))
    return sum(literal_tree(x, residual, expected, side, depth - 1) for side in best)


@pytest.mark.parametrize("depth", [1, 2, 4])
def test_trees_match_a_literal_transcription(depth):
    x = np.random.default_rng(0).integers(4, size=(90, 5))
    training, risk = outcomes((x[:, 0] > 1) * (x[:, 1] - 1.0), ties=True), np.zeros(90)
    for _ in range(5):
        residual = -cox_terms(training.time, training.event, risk)[1]
        risk += 0.3 * literal_tree(x, residual, training.event - residual, np.ones(90, bool), depth)
    options = {"trees": 5, "patience": None, "learning_rate": 0.3, "ridge": 3, "leaf_size": 8, "patient_share": 1}
    np.testing.assert_allclose(fitted_risk(Boosting, {"a": Block.table(x)}, training, depth=depth, **options), risk)


def test_it_finds_an_interaction_that_a_linear_model_misses():
    x = np.random.default_rng(0).normal(size=(800, 5))
    blocks, known = {"a": Block.table(x)}, outcomes(2 * np.sign(x[:, 0] * x[:, 1]))
    train, test = np.split(np.arange(800), [500])

    def held_out_c(estimator):
        risk = estimator.predict(take(blocks, test), estimator.fit(take(blocks, train), known.take(train)))
        return harrell_c(known.time[test], known.event[test], risk)

    assert held_out_c(make(Boosting, depth=3)) > 0.7 > 0.6 > held_out_c(ElasticNet())


def test_noise_stops_it_early_and_its_held_out_risks_are_honest():
    blocks, informed = simulate(200, (100, 50))
    noise = outcomes(np.zeros(200), seed=5)
    Boosting().fit(blocks, informed), Boosting().fit(blocks, noise)
    assert noise.notes["trees"] < 100 and noise.notes["trees"] < informed.notes["trees"] < 500
    estimator = make(Boosting, trees=30)
    state = estimator.fit(blocks, noise)
    fitted, held_out = (
        harrell_c(noise.time, noise.event, r) for r in (estimator.predict(blocks, state), state["held_out_risk"])
    )
    assert held_out < 0.58 < fitted


def test_absence_itself_can_carry_risk():
    blocks, absent = simulate(200)[0], np.arange(200) < 80
    blocks["b"] = without(Block.table(np.zeros((200, 2))), absent)
    risk = fitted_risk(Boosting, blocks, outcomes(1.5 * absent))
    assert risk[absent].mean() - risk[~absent].mean() > 0.8


def test_the_seed_sets_the_trees():
    blocks, training = simulate()
    first, same, other = (fitted_risk(Boosting, blocks, replace(training, seed=seed), trees=5) for seed in (1, 1, 2))
    assert (first == same).all() and not np.allclose(first, other)


@pytest.mark.parametrize(
    ("part", "damage"),
    [("features", lambda x: x + 1000), ("features", lambda x: -1 - x), ("leaves", lambda x: x[:, 1:])],
)
def test_damaged_trees_are_refused(part, damage):
    blocks, training = simulate()
    state = make(Boosting, trees=3).fit(blocks, training)
    state["trees"][part] = damage(state["trees"][part])
    with pytest.raises(InputError, match="damaged"):
        Boosting().predict(blocks, state)
