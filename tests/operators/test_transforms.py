"""Transforms fitted on 120 patients and applied to 30 others, beside scikit-learn and scipy."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm
from sklearn.decomposition import PCA
from sklearn.impute import KNNImputer
from sklearn.preprocessing import StandardScaler

from fusionkit import Block, InputError, Registry
from helpers import outcomes

RANDOM = np.random.default_rng(0)
WHOLE = (RANDOM.normal(size=(150, 8)) @ RANDOM.normal(size=(8, 8)) * np.arange(1, 9) + 5).astype(np.float32)
GAPPY = np.where(RANDOM.random(WHOLE.shape) < 0.1, np.nan, WHOLE)


def transformed(name, values, **options):
    operator = Registry.installed().find("transform", name)
    transform = operator(operator.Options(**options))
    state = transform.fit(Block.table(values[:120]), outcomes(np.zeros(120)))
    return transform.apply(Block.table(values[120:]), state).values


def test_standardize_and_discretize():
    scores = np.nan_to_num(StandardScaler().fit(GAPPY[:120]).transform(GAPPY[120:]))
    np.testing.assert_allclose(transformed("standardize", GAPPY), scores, atol=1e-5)
    np.testing.assert_array_equal(transformed("discretize", GAPPY), np.sign(scores) * (np.abs(scores) > 1))


def test_impute():
    scaler = StandardScaler().fit(GAPPY[:120])
    imputer = KNNImputer(n_neighbors=4, weights="distance").fit(scaler.transform(GAPPY[:120]))
    expected = scaler.inverse_transform(imputer.transform(scaler.transform(GAPPY[120:])))
    np.testing.assert_allclose(transformed("impute", GAPPY, neighbours=4), expected, atol=1e-3)


def test_drop_missing_counts_training_patients_only():
    values = WHOLE.copy()
    values[:13, 0] = values[:12, 1] = values[120:, 2] = np.nan
    np.testing.assert_array_equal(transformed("drop_missing", values), values[120:, 1:])
    with pytest.raises(InputError, match="raise `share`"):
        transformed("drop_missing", values[:, :1])


def test_clip_fences_outliers_and_spares_a_rare_mutation():
    values = np.column_stack([WHOLE[:, 0], np.arange(150) % 60 == 0])
    values[[3, 125], 0] = 37_000
    low, high = np.quantile(values[:120, 0], [0.05, 0.95], method="nearest")
    expected = np.column_stack([values[120:, 0].clip(2 * low - high, 2 * high - low), values[120:, 1]])
    np.testing.assert_allclose(transformed("clip", values), expected, rtol=1e-6)


def test_normal_scores_follow_the_training_ranks_on_any_scale():
    ranks = (WHOLE[:120, None] < WHOLE[120:]).mean(0)
    for values in (WHOLE, np.exp(WHOLE / WHOLE.std(0))):
        np.testing.assert_allclose(norm.cdf(transformed("normal_scores", values)), ranks, atol=0.04)


def test_components():
    expected = PCA(3).fit(WHOLE[:120]).transform(WHOLE[120:]) * np.sqrt(2 / WHOLE[:120].var(0).sum())
    found = transformed("components", WHOLE, count=3, variance=2)
    np.testing.assert_allclose(found * np.sign((found * expected).sum(0)), expected, atol=2e-3)


def test_mean_pool_skips_missing_values():
    tiles = Block.table(np.array([[1, np.nan], [3, np.nan], [5, 7], [np.nan, 9]]))
    bag = replace(tiles, present=np.ones(2, bool), offsets=np.array([0, 2, 4]))
    pooled = Registry.installed().find("transform", "mean_pool")().apply(bag, {})
    np.testing.assert_array_equal(pooled.values, [[2, np.nan], [5, 8]])
