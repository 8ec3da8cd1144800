import numpy as np
from scipy import stats
from sklearn.cluster import KMeans

from fusionkit import Block
from fusionkit_builtins.transforms.morphology import Morphology
from helpers import outcomes


def bag(patients):
    values = np.vstack(patients).astype(np.float32)
    names = ("area", "major", "minor", "ratio", "distMean", "distMax", "distMin")[: values.shape[1]]
    return Block(values, names, np.ones(len(patients), bool), "nuclei", np.cumsum([0, *map(len, patients)]))


def test_matches_k_means_and_scipy_with_bins_from_training_patients():
    random = np.random.default_rng(0)
    train = bag([random.gamma(4, 8, (size, 7)) for size in (300, 500, 200)])
    test = bag([random.gamma(4, 12, (size, 7)) for size in (50, 80)])
    pooled = Morphology().apply(test, Morphology().fit(train, outcomes(np.zeros(3))))
    assert pooled.width == Morphology().width(7) == 105
    assert not pooled.is_bag

    seen, new = train.values[:, 4:5].astype(float), test.values[50:, 4].astype(float)
    start = np.sort(seen, axis=0)[50::100]
    nearest = KMeans(10, init=start, n_init=1, tol=0, max_iter=1000).fit(seen).predict(new[:, None])
    shares = np.bincount(nearest, minlength=10) / 80
    expected = {f"distMean_bin{number}": share for number, share in enumerate(shares, 1)} | {
        "distMean_mean": new.mean(),
        "distMean_std": new.std(ddof=1),
        "distMean_skewness": stats.skew(new),
        "distMean_kurtosis": stats.kurtosis(new, fisher=False),
        "distMean_entropy": stats.entropy(shares, base=2),
    }
    found = dict(zip(pooled.features, pooled.values[1], strict=True))
    np.testing.assert_allclose([found[name] for name in expected], list(expected.values()), rtol=1e-5)


def test_gaps_and_single_nuclei_give_finite_features():
    block = bag([[[1, 2], [3, np.nan], [5, 6]], [[4, np.nan]]])
    pooled = Morphology().apply(block, Morphology().fit(block, outcomes(np.zeros(2))))
    found = dict(zip(pooled.features, pooled.values.T.tolist(), strict=True))
    assert np.isfinite(pooled.values).all()
    assert (found["area_std"], found["area_kurtosis"], found["major_mean"]) == ([2, 0], [1.5, 3], [4, 4])
