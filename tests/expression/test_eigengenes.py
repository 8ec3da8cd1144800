import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy.stats import zscore

from fusionkit import Block, InputError, read_gene_sets
from fusionkit_builtins.transforms.eigengenes import Eigengenes
from fusionkit_builtins.transforms.lmqcm import edge_weights, grow_modules, merge_modules
from helpers import SHARED, needs_shared, outcomes

REFERENCE = SHARED / "lmqcm" / "reference"
SETTINGS = {
    "default": {},
    "gamma070": {"gamma": 0.7},
    "spearman_abs": {"correlation": "spearman", "absolute": True},
    "normalized_min5": {"correlation": "spearman", "normalize": True, "gamma": 0.3, "min_size": 5},
}


def fitted(block, **options):
    step, training = Eigengenes(Eigengenes.Options(**options)), outcomes(np.zeros(len(block)))
    return step, step.fit(block, training), training.notes["members"]


def planted(patients=120, sizes=(30, 15), noise=40, seed=0):
    random = np.random.default_rng(seed)
    factors = random.normal(size=(patients, len(sizes)))
    signal = np.hstack([np.repeat(factors, sizes, axis=1), np.zeros((patients, noise))])
    return Block.table(5 + signal + 0.4 * random.normal(size=signal.shape)), factors


@needs_shared
@pytest.mark.parametrize("name", SETTINGS)
def test_gives_the_authors_modules_and_eigengenes(name):
    table = pd.read_csv(REFERENCE / "input_coadread_2000x200.tsv.gz", sep="\t", index_col=0).T
    block = Block.table(table.to_numpy(), table.columns)
    step, state, members = fitted(block, **SETTINGS[name])
    expected = read_gene_sets(REFERENCE / f"{name}_modules.gmt")
    assert list(map(set, members.values())) == list(map(set, expected.values()))
    eigengenes = pd.read_csv(REFERENCE / f"{name}_eigengenes.tsv", sep="\t", index_col=0).T
    np.testing.assert_allclose(step.apply(block, state).values, eigengenes, atol=1e-6)


@pytest.mark.parametrize("patients", [20, 120])
def test_new_patients_are_projected_on_the_training_loadings(patients):
    block, _ = planted(patients + 10)
    train, test = block.take(np.arange(patients)), block.take(np.arange(patients, patients + 10))
    step, state, members = fitted(train)
    genes = [block.features.index(gene) for gene in next(iter(members.values()))]
    seen, new = train.values[:, genes].astype(float), test.values[:, genes]
    _, singular, loadings = np.linalg.svd(zscore(seen), full_matrices=False)
    expected = (new - seen.mean(0)) / seen.std(0) @ loadings[0] / singular[0] * np.sign(loadings[0].sum())
    np.testing.assert_allclose(step.apply(test, state).values[:, 0], expected, atol=1e-5)
    np.testing.assert_allclose(step.apply(test.take(np.array([3])), state).values[0, 0], expected[3], atol=1e-5)


def test_finds_planted_modules_despite_gaps_and_constant_genes():
    block, factors = planted()
    values = np.where(np.random.default_rng(1).random(block.values.shape) < 0.01, np.nan, block.values)
    values[:, -1], values[:, -2] = 3, np.nan
    block = block.with_values(values)
    step, state, members = fitted(block)
    for found, genes in zip(members.values(), [block.features[:30], block.features[30:45]], strict=True):
        assert set(found) <= set(genes)
        assert len(found) > 0.8 * len(genes)
    assert all(name.removeprefix("module_") in genes for name, genes in members.items())
    assert (np.diag(np.corrcoef(step.apply(block, state).values.T, factors.T), 2) > 0.98).all()


def test_uses_only_the_most_variable_genes():
    block, _ = planted()
    block = block.with_values(block.values * np.repeat([1, 3, 1], [30, 15, 40]))
    assert list(map(set, fitted(block, genes=15)[2].values())) == [set(block.features[30:45])]


@pytest.mark.parametrize(("absolute", "normalize"), [(False, False), (True, False), (False, True)])
def test_weights_are_correlations_across_strips(absolute, normalize):
    values = np.random.default_rng(0).normal(size=(30, 700))
    expected = np.corrcoef(values.T) - np.eye(700)
    expected = abs(expected) if absolute or normalize else expected
    expected = expected / np.sqrt(np.outer(expected.sum(0), expected.sum(0))) if normalize else expected
    weights = edge_weights(zscore(values).astype(np.float32), absolute, normalize)
    np.testing.assert_allclose(weights, expected, atol=2e-6)
    assert (weights == weights.T).all()


def test_growth_stops_at_the_stated_density():
    # A pair of weight 0.9 admits a third gene whose mean weight is at least (1 - 1/6) x 0.9 = 0.75.
    def grown(third):
        return grow_modules(np.float32([[0, 0.9, third], [0.9, 0, third], [third, third, 0]]), 0.55, 1.0, 1.0)

    assert (grown(0.751), grown(0.749)) == ([[1, 0, 2]], [[1, 0]])


def test_merging_repeats_until_nothing_overlaps():
    # The second overlaps the first only once the first has absorbed the third.
    modules = [[0, 1, 2, 3, 4], [5, 6, 7, 8], [3, 4, 5, 6], [20, 21, 0]]
    assert list(map(set, merge_modules(modules, 0.4))) == [set(range(9)), {0, 20, 21}]


def test_memory_is_one_single_precision_matrix():
    fitted(planted()[0])
    block, _ = planted(patients=60, noise=5955)
    tracemalloc.start()
    fitted(block)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.3 * 4 * 6000**2


@pytest.mark.parametrize("width", [1, 40])
def test_no_module_is_an_error_that_says_what_to_change(width):
    with pytest.raises(InputError, match=r"found no module of 10 or more.*min_size"):
        fitted(Block.table(np.random.default_rng(0).normal(size=(200, width))))
