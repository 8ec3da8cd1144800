import numpy as np
import pytest
from scipy.stats import gmean

from fusionkit import Block, InputError
from fusionkit_builtins.transforms.log import Log
from fusionkit_builtins.transforms.normalize_counts import NormalizeCounts
from helpers import outcomes


def counts(patients=30, genes=200):
    random = np.random.default_rng(0)
    return 1.0 + random.poisson(np.outer(random.uniform(0.3, 3, patients), random.lognormal(5, 1, genes)))


def normalized(train, test, **options):
    step = NormalizeCounts(NormalizeCounts.Options(**options))
    return step.apply(Block.table(test), step.fit(Block.table(train), outcomes(np.zeros(len(train)))))


@pytest.mark.parametrize("method", ["median_ratio", "upper_quartile", "cpm"])
def test_follows_the_published_formulas_with_a_training_reference(method):
    train, test = np.split(counts(), [20])
    depth = {
        "median_ratio": np.exp(np.median(np.log(test / gmean(train)), axis=1)),
        "upper_quartile": np.percentile(test, 75, axis=1) / 1000,
        "cpm": test.sum(1) / 1e6,
    }[method][:, None]
    np.testing.assert_allclose(normalized(train, test, method=method).values, np.log2(test / depth + 1), rtol=1e-5)
    np.testing.assert_allclose(normalized(train, 7 * test, method=method, log=False).values, test / depth, rtol=1e-5)


def test_rare_genes_go_gaps_stay_and_slightly_negative_values_are_zero():
    values = counts()
    values[2:, 0], values[0, 1], values[1, 1] = 0, np.nan, -0.4
    result = normalized(values, values)
    assert result.features[0] == "x1"
    assert np.isnan(result.values).sum() == 1
    assert result.values[1, 0] == 0


@pytest.mark.parametrize("change", [np.log2, lambda values: (values - values.mean(0)) / values.std(0)])
def test_logs_and_z_scores_are_never_logged_again(change):
    values = change(counts())
    with pytest.raises(InputError, match="look like logs"):
        normalized(values, values)
    with pytest.raises(InputError, match="look like logs"):
        normalized(counts(), values, if_logged="keep")
    np.testing.assert_array_equal(normalized(values, values, if_logged="keep").values, np.float32(values))


def test_an_empty_library_is_refused():
    with pytest.raises(InputError, match="no reads"):
        normalized(counts(), np.zeros((1, 200)))


def test_log():
    np.testing.assert_array_equal(Log().apply(Block.table([[0, 7, np.nan]]), {}).values, [[0, 3, np.nan]])
    with pytest.raises(InputError, match="'x1' holds -2"):
        Log().apply(Block.table([[0, -2]]), {})
