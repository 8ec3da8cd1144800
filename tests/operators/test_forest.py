"""The survival forest, as a selector and as an estimator."""

from dataclasses import replace

import numpy as np
import pytest
from sksurv.ensemble import RandomSurvivalForest
from sksurv.nonparametric import nelson_aalen_estimator
from sksurv.util import Surv

from fusionkit import Block
from fusionkit.survival import harrell_c
from fusionkit_builtins.estimators.forest import BlockForest, SurvivalForest
from fusionkit_builtins.forest.forest import Binned, ForestOptions
from fusionkit_builtins.selectors.rsf import ForestSelector
from helpers import outcomes

VALUES = np.random.default_rng(0).normal(size=(600, 50)).astype(np.float32)
both_importances = pytest.mark.parametrize("importance", ["split", "permutation"])


def scores(log_hazard, threads=1, **options):
    training = replace(outcomes(log_hazard), threads=threads)
    return ForestSelector(ForestSelector.Options(**options)).score(Block.table(VALUES), training)


@both_importances
def test_three_strong_features_among_fifty_come_first(importance):
    assert set(np.argsort(-scores(VALUES[:, [7, 20, 41]] @ [1, -1, 1], importance=importance))[:3]) == {7, 20, 41}


@both_importances
def test_features_that_only_interact_are_found(importance):
    assert set(np.argsort(-scores(2 * VALUES[:, 7] * VALUES[:, 20], importance=importance))[:2]) == {7, 20}


@both_importances
def test_threads_change_nothing(importance):
    one, three = (scores(VALUES[:, 0], threads, trees=30, importance=importance) for threads in (1, 3))
    np.testing.assert_array_equal(one, three)


def test_a_root_splits_where_the_log_rank_score_test_is_largest():
    values = np.random.default_rng(1).integers(4, size=(200, 6)).astype(np.float32)
    data = Binned([values], outcomes(0.4 * values[:, 2], ties=True))
    forest = data.grow(ForestOptions(trees=1, candidates=6), seed=0)
    drawn = forest.in_bag[0]
    values, time, event = values[data.order][drawn], data.time[drawn], data.event[drawn]
    times, hazard = nelson_aalen_estimator(event, time)
    score = event - hazard[np.searchsorted(times, time)]
    statistics = {
        (feature, cut): len(score) * np.corrcoef(score, values[:, feature] <= cut)[0, 1] ** 2
        for feature in range(6)
        for cut in range(3)
    }
    state, best = forest.state(), max(statistics, key=statistics.get)
    assert (state["feature"][0, 0], np.floor(state["threshold"][0, 0])) == best
    assert forest.statistic[0, 0] == pytest.approx(statistics[best], rel=0.02)


def test_the_estimator_ranks_patients_as_scikit_survivals_forest_does():
    values = VALUES[:, :6]
    known = outcomes(values[:, 0] + np.abs(values[:, 1]), ties=True).take(np.arange(400))
    peer = RandomSurvivalForest(100, min_samples_leaf=15, random_state=0)
    expected = peer.fit(values[:400], Surv.from_arrays(known.event, known.time)).predict(values[400:])
    state = SurvivalForest().fit({"a": Block.table(values[:400])}, known)
    found = SurvivalForest().predict({"a": Block.table(values[400:])}, state)
    assert np.corrcoef(np.exp(found), expected)[0, 1] > 0.95


def test_out_of_bag_risks_are_not_optimistic():
    known, blocks = outcomes(np.zeros(600)), {"a": Block.table(VALUES)}
    state = SurvivalForest().fit(blocks, known)
    assert harrell_c(known.time, known.event, SurvivalForest().predict(blocks, state)) > 0.75
    assert harrell_c(known.time, known.event, state["held_out_risk"]) == pytest.approx(0.5, abs=0.05)


def test_the_block_forest_hears_a_narrow_modality_beside_a_wide_one():
    noise = np.random.default_rng(1).normal(size=(300, 3000))
    known, blocks = outcomes(VALUES[:300, 0]), {"narrow": Block.table(VALUES[:300, :2]), "wide": Block.table(noise)}
    plain, block = (
        harrell_c(known.time, known.event, forest(forest.Options(trees=150)).fit(blocks, known)["held_out_risk"])
        for forest in (SurvivalForest, BlockForest)
    )
    assert block > plain + 0.03
