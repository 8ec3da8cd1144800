"""A random survival forest, shared by the selector and the estimators."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from numba import njit
from pydantic import Field

from fusionkit import InputError, Options, State, Training
from fusionkit.survival import weigh_later
from fusionkit_builtins.forest.binning import bin_features
from fusionkit_builtins.forest.trees import BINS, CHILD, CUT, FEATURE, MAX_PATIENTS, find_leaf, grow_tree


class ForestOptions(Options):
    trees: int = Field(500, ge=1, le=100_000, description="Trees in the forest")
    candidates: int | None = Field(
        None, ge=1, description="Features tried at each node; the root of their number if null"
    )
    leaf_size: int = Field(15, ge=1, description="Fewest patients in a leaf; at most a quarter of a tree's sample")
    subsample: float = Field(0.632, gt=0, lt=1, description="Share of patients drawn for each tree")


class Binned:
    """Tables side by side, binned once for any number of forests, with the patients put in order of time."""

    def __init__(self, tables: Sequence[np.ndarray], training: Training) -> None:
        if len(training) > MAX_PATIENTS:
            raise InputError(f"{len(training):,} patients exceed a forest's limit of {MAX_PATIENTS:,}")
        self.order = np.lexsort((~training.event, training.time))
        self.time, self.event = training.time[self.order].astype(float), training.event[self.order]
        self.threads = training.threads
        self.starts = np.cumsum([0, *(table.shape[1] for table in tables)])
        self.bins = np.empty((self.starts[-1], len(training)), np.uint8)
        self.edges = np.empty((self.starts[-1], BINS - 1), np.float32)
        for table, start in zip(tables, self.starts, strict=False):

            def fill(part: slice, table: np.ndarray = table, start: int = start) -> None:
                own = slice(start + part.start, start + part.stop)
                bin_features(table[:, part], self.order, self.bins[own], self.edges[own])

            self.share_out(fill, table.shape[1])

    def share_out(self, work: Callable[[slice], None], count: int) -> None:
        ends = np.linspace(0, count, min(self.threads, count) + 1).astype(int)
        with ThreadPoolExecutor(self.threads) as pool:
            list(pool.map(work, map(slice, ends[:-1], ends[1:])))

    def grow(self, options: ForestOptions, seed: int, table_weights: np.ndarray | None = None) -> "Forest":
        """With `table_weights`, a block forest. Each tree has its own seed, so threads change nothing."""
        patients = len(self.time)
        drawn = max(1, round(options.subsample * patients))
        leaf_size = max(1, min(options.leaf_size, drawn // 4))
        ends = self.starts[[0, -1]] if table_weights is None else self.starts
        counts = [min(options.candidates or math.ceil(math.sqrt(width)), width) for width in np.diff(ends)]
        rule = np.column_stack([ends[:-1], ends[1:], counts])
        weighing = (np.ones(1), 1.0) if table_weights is None else (table_weights, 0.5)
        event_times = np.unique(self.time[self.event])
        later_events = len(event_times) - np.searchsorted(event_times, self.time)
        random, shape = np.random.default_rng(seed), (options.trees, 2 * (drawn // leaf_size))
        in_bag = random.permuted(np.tile(np.arange(patients) < drawn, (options.trees, 1)), axis=1)
        seeds = random.integers(2**31, size=options.trees)
        trees, mortality, statistic = np.full((*shape, 3), -1, np.int32), np.zeros(shape), np.zeros(shape)

        def grow(part: slice) -> None:
            for index in range(part.start, part.stop):
                _seed(seeds[index])
                data = self.bins, self.time, self.event, later_events, np.flatnonzero(in_bag[index]).astype(np.uint32)
                grow_tree(*data, rule, *weighing, leaf_size, trees[index], mortality[index], statistic[index])

        self.share_out(grow, options.trees)
        return Forest(self, trees, mortality, statistic, in_bag, seeds)


@dataclass(frozen=True, eq=False)
class Forest:
    """`mortality` and `statistic` are (trees, nodes); `in_bag` is (trees, patients in order of time)."""

    data: Binned
    trees: np.ndarray
    mortality: np.ndarray
    statistic: np.ndarray
    in_bag: np.ndarray
    seeds: np.ndarray

    def split_importance(self) -> np.ndarray:
        """Each feature's log-rank chi-squares, summed over its splits, per tree."""
        return self._by_feature(self.statistic)

    def permutation_importance(self) -> np.ndarray:
        """How far a tree's out-of-bag concordance falls, on average, when the feature is permuted."""
        losses, data = np.zeros_like(self.statistic), self.data
        outlived = 2 * np.unique(data.time, return_inverse=True)[1] + ~data.event

        def permute(part: slice) -> None:
            for index in range(part.start, part.stop):
                _seed(self.seeds[index] + 1)
                rows = np.flatnonzero(~self.in_bag[index])
                ranks = np.unique(self.mortality[index], return_inverse=True)[1]
                _permute(self.trees[index], ranks, data.bins, rows, outlived[rows], data.event[rows], losses[index])

        data.share_out(permute, len(self.trees))
        return self._by_feature(losses)

    def out_of_bag_risk(self) -> np.ndarray:
        """In the training patients' own order. One who is in every tree's sample gets the mean."""
        sums = _out_of_bag_sums(self.trees, self.mortality, self.data.bins, self.in_bag)
        counts = (~self.in_bag).sum(0)
        mortality = np.where(counts > 0, sums / np.maximum(counts, 1), self.mortality[:, 0].mean())
        return _risk(mortality, self.mortality)[np.argsort(self.data.order)]

    def state(self) -> State:
        """What `forest_risk` needs: the trees, with cuts on the features' own scales."""
        feature, cut = self.trees[..., FEATURE], self.trees[..., CUT]
        thresholds = np.where(feature >= 0, self.data.edges[feature, cut], 0)
        return {
            "feature": feature,
            "threshold": thresholds,
            "child": self.trees[..., CHILD],
            "mortality": self.mortality,
        }

    def _by_feature(self, by_node: np.ndarray) -> np.ndarray:
        feature = self.trees[..., FEATURE]
        return np.bincount(feature[feature >= 0], by_node[feature >= 0], len(self.data.bins)) / len(self.trees)


def forest_risk(values: np.ndarray, state: State) -> np.ndarray:
    """The log of the mean, over trees, of the leaf's Nelson-Aalen hazard summed over the training event times."""
    sums = _mortality_sums(values, state["feature"], state["threshold"], state["child"], state["mortality"])
    return _risk(sums / len(state["feature"]), state["mortality"])


def _risk(mortality: np.ndarray, by_node: np.ndarray) -> np.ndarray:
    # A hundredth of the roots' mortality keeps the log finite for a patient whose leaves have no events.
    return np.log(mortality + 0.01 * by_node[:, 0].mean() + 1e-12)


@njit(cache=True, nogil=True)
def _seed(seed: int) -> None:
    """Of numba's generator, of which each thread has its own."""
    np.random.seed(seed)


@njit(cache=True, nogil=True)
def _permute(
    tree: np.ndarray,
    ranks: np.ndarray,
    bins: np.ndarray,
    rows: np.ndarray,
    outlived: np.ndarray,
    event: np.ndarray,
    losses: np.ndarray,
) -> None:
    """Writes each used feature's loss of concordance at the first node that splits on it."""
    ones, risk, stand_ins = np.ones(len(rows)), np.empty(len(rows), np.int64), np.random.permutation(rows)
    intact = 0.0
    for node in range(-1, len(tree)):
        feature = tree[node, FEATURE] if node >= 0 else -1
        if node >= 0 and (feature < 0 or feature in tree[:node, FEATURE]):
            continue
        for index in range(len(rows)):
            risk[index] = ranks[find_leaf(tree, bins, rows[index], feature, stand_ins[index])]
        lower, later = weigh_later(outlived, risk, ones)
        concordance = (lower * event).sum() / max((later * event).sum(), 1)
        if node < 0:
            intact = concordance
        else:
            losses[node] = intact - concordance


@njit(cache=True, nogil=True)
def _out_of_bag_sums(trees: np.ndarray, mortality: np.ndarray, bins: np.ndarray, in_bag: np.ndarray) -> np.ndarray:
    sums = np.zeros(bins.shape[1])
    for index in range(len(trees)):
        for patient in np.flatnonzero(~in_bag[index]):
            sums[patient] += mortality[index, find_leaf(trees[index], bins, patient, -1, 0)]
    return sums


@njit(cache=True, nogil=True, boundscheck=True)
def _mortality_sums(
    values: np.ndarray, feature: np.ndarray, threshold: np.ndarray, child: np.ndarray, mortality: np.ndarray
) -> np.ndarray:
    """These trees may come from a file, so every index is checked and every path must lead onwards."""
    sums = np.zeros(len(values))
    for tree in range(len(feature)):
        for patient in range(len(values)):
            node = 0
            while feature[tree, node] >= 0 and child[tree, node] > node:
                node = child[tree, node] + (values[patient, feature[tree, node]] > threshold[tree, node])
            sums[patient] += mortality[tree, node]
    return sums
