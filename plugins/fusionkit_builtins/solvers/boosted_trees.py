"""Newton boosting of shallow trees on binned features.

A tree of depth d is complete: node i has the children 2i + 1 and 2i + 2, and the last 2^d nodes are leaves. A node that
does not split has the cut `BINS - 1`, which sends everyone left.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from fusionkit_builtins.forest.trees import BINS
from fusionkit_builtins.solvers.risk_sets import RiskSets, cox_loss


class Growth(NamedTuple):
    depth: int
    leaf_size: int
    ridge: float
    learning_rate: float


@njit(cache=True, nogil=True)
def add_tree(
    bins: np.ndarray, candidates: np.ndarray, sets: RiskSets, sample: np.ndarray, risk: np.ndarray, growth: Growth
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Grows a tree on the patients in the `sample` mask, and adds it to everyone's `risk`.

    Returns each inner node's feature and highest bin on the left, and each leaf's value.
    """
    expected, rows = np.empty(len(risk)), np.flatnonzero(sample)
    cox_loss(sets, sample, risk, expected)
    inner = 2**growth.depth - 1
    features, cuts, node = np.zeros(inner, np.int32), np.full(inner, BINS - 1, np.int32), np.zeros(len(risk), np.int64)
    for parent in range(inner):
        members = rows[node[rows] == parent]
        if len(members) >= 2 * growth.leaf_size:
            features[parent], cuts[parent] = _best_split(
                bins, candidates, members, sets.event[members] - expected[members], expected[members], growth
            )
        for patient in range(len(risk)):
            if node[patient] == parent:
                node[patient] = 2 * parent + 1 + (bins[features[parent], patient] > cuts[parent])
    residuals, weights = np.zeros(inner + 1), np.zeros(inner + 1)
    for row in rows:
        residuals[node[row] - inner] += sets.event[row] - expected[row]
        weights[node[row] - inner] += expected[row]
    values = growth.learning_rate * residuals / (weights + growth.ridge)
    for patient in range(len(risk)):
        risk[patient] += values[node[patient] - inner]
    return features, cuts, values


@njit(cache=True, nogil=True, error_model="numpy")
def _best_split(
    bins: np.ndarray, candidates: np.ndarray, rows: np.ndarray, residual: np.ndarray, weight: np.ndarray, growth: Growth
) -> tuple[int, int]:
    all_residual, all_weight = residual.sum(), weight.sum()
    best, best_feature, best_cut = all_residual**2 / (all_weight + growth.ridge), 0, BINS - 1
    sums = np.empty((BINS, 3))
    for feature in candidates:
        column = bins[feature]
        sums[:] = 0
        for place in range(len(rows)):
            level = column[np.uint64(rows[place])]
            sums[level, 0] += residual[place]
            sums[level, 1] += weight[place]
            sums[level, 2] += 1
        left_residual, left_weight, left = 0.0, 0.0, 0.0
        for cut in range(BINS - 1):
            left_residual += sums[cut, 0]
            left_weight += sums[cut, 1]
            left += sums[cut, 2]
            if growth.leaf_size <= left <= len(rows) - growth.leaf_size:
                gain = left_residual**2 / (left_weight + growth.ridge)
                gain += (all_residual - left_residual) ** 2 / (all_weight - left_weight + growth.ridge)
                if gain > best:
                    best, best_feature, best_cut = gain, feature, cut
    return best_feature, best_cut


@njit(cache=True, nogil=True)
def sum_trees(values: np.ndarray, features: np.ndarray, thresholds: np.ndarray, leaves: np.ndarray) -> np.ndarray:
    """The risk of each row of `values`. The other arguments have one row a tree."""
    risk, inner = np.zeros(len(values)), features.shape[1]
    for patient in range(len(values)):
        for tree in range(len(features)):
            node = 0
            while node < inner:
                node = 2 * node + 1 + (values[patient, features[tree, node]] > thresholds[tree, node])
            risk[patient] += leaves[tree, node - inner]
    return risk
