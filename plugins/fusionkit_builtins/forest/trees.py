"""Growing one survival tree on binned features. Patients are numbered in order of time.

A tree is a (nodes, 3) array of the feature, the highest bin that goes left, and the left child, whose sibling follows
it. A leaf has the feature -1.
"""

import numpy as np
from numba import njit

BINS = 16
FEATURE, CUT, CHILD = range(3)
# One integer holds a patient's score in its high bits and a count of one in its low bits, so one addition serves both.
_COUNT_BITS = 22
_SCORE_UNIT = 2.0**16
MAX_PATIENTS = (1 << _COUNT_BITS) - 1
# Histograms filled in one pass over a node's patients.
_ABREAST = 4


@njit(cache=True, nogil=True)
def grow_tree(
    bins: np.ndarray,
    time: np.ndarray,
    event: np.ndarray,
    later_events: np.ndarray,
    rows: np.ndarray,
    groups: np.ndarray,
    weights: np.ndarray,
    group_chance: float,
    leaf_size: int,
    tree: np.ndarray,
    mortality: np.ndarray,
    statistic: np.ndarray,
) -> None:
    """Fills the last three arguments, from the ascending `rows`. `bins` is (features, patients).

    Each row of `groups` is a first feature, an end and a number of candidates. A node draws on each group with
    `group_chance`, and multiplies its statistics by its weight. `later_events` counts, for each patient, the cohort's
    distinct event times from theirs on.
    """
    features = np.arange(len(bins)).astype(np.int32)
    spans = np.zeros((len(tree), 2), np.int64)
    spans[0, 1], nodes = len(rows), 1
    packed, spare = np.empty(len(rows), np.int64), np.empty_like(rows)
    for node in range(len(tree)):
        if node == nodes:
            break
        members = rows[spans[node, 0] : spans[node, 1]]
        mortality[node], variance = _log_rank_scores(members, time, event, later_events, packed)
        if len(members) < 2 * leaf_size or variance < 1e-9:
            continue
        best, feature, cut = 0.0, -1, 0
        for group in _draw_groups(len(groups), group_chance):
            candidates = _draw(features[groups[group, 0] : groups[group, 1]], groups[group, 2])
            found = _best_split(bins, candidates, members, packed, leaf_size)
            if weights[group] * found[0] > best:
                best, feature, cut = weights[group] * found[0], found[1], found[2]
        if feature >= 0:
            middle = spans[node, 0] + _partition(members, bins[feature], cut, spare)
            tree[node, FEATURE], tree[node, CUT], tree[node, CHILD] = feature, cut, nodes
            statistic[node] = best / (variance * _SCORE_UNIT**2)
            spans[nodes, 0], spans[nodes, 1] = spans[node, 0], middle
            spans[nodes + 1, 0], spans[nodes + 1, 1] = middle, spans[node, 1]
            nodes += 2


@njit(cache=True, nogil=True)
def find_leaf(tree: np.ndarray, bins: np.ndarray, patient: int, swapped: int, stand_in: int) -> int:
    """The patient's leaf, if their feature `swapped` had the value of `stand_in`."""
    node = 0
    while tree[node, FEATURE] >= 0:
        feature = tree[node, FEATURE]
        row = stand_in if feature == swapped else patient
        node = tree[node, CHILD] + (bins[feature, row] > tree[node, CUT])
    return node


@njit(cache=True, nogil=True)
def _log_rank_scores(
    members: np.ndarray, time: np.ndarray, event: np.ndarray, later_events: np.ndarray, packed: np.ndarray
) -> tuple[float, float]:
    """Packs each member's event minus the node's Nelson-Aalen hazard at their time.

    Returns the hazard summed over the cohort's event times, and the scores' variance divided by their number.
    """
    count, start = len(members), 0
    hazard, mortality, squares = 0.0, 0.0, 0.0
    while start < count:
        stop, deaths = start, 0
        while stop < count and time[members[stop]] == time[members[start]]:
            stop, deaths = stop + 1, deaths + event[members[stop]]
        jump = deaths / (count - start)
        hazard, mortality = hazard + jump, mortality + jump * later_events[members[start]]
        for index in range(start, stop):
            score = event[members[index]] - hazard
            squares += score * score
            packed[index] = (np.int64(np.rint(score * _SCORE_UNIT)) << _COUNT_BITS) + 1
        start = stop
    return mortality, squares / max(count * (count - 1), 1)


@njit(cache=True, nogil=True, error_model="numpy")
def _best_split(
    bins: np.ndarray, candidates: np.ndarray, members: np.ndarray, packed: np.ndarray, leaf_size: int
) -> tuple[float, int, int]:
    """The largest (sum of scores on the left)^2 / (left count * right count), with its feature and cut."""
    count, last = len(members), len(candidates) - 1
    histograms = np.zeros((BINS, len(candidates) + _ABREAST), np.int64)
    flat, stride = histograms.ravel(), np.uint64(histograms.shape[1])
    for first in range(0, len(candidates), _ABREAST):
        a, b = bins[candidates[first]], bins[candidates[min(first + 1, last)]]
        c, d = bins[candidates[min(first + 2, last)]], bins[candidates[min(first + 3, last)]]
        at = np.uint64(first)
        for index in range(count):
            row, value = members[index], packed[index]
            flat[a[row] * stride + at] += value
            flat[b[row] * stride + at + np.uint64(1)] += value
            flat[c[row] * stride + at + np.uint64(2)] += value
            flat[d[row] * stride + at + np.uint64(3)] += value
    left = np.zeros(len(candidates), np.int64)
    best, best_cut = np.zeros(len(candidates)), np.zeros(len(candidates), np.int64)
    for cut in range(BINS - 1):
        in_bin = histograms[cut]
        for index in range(len(candidates)):
            left[index] += in_bin[index]
            size, total = left[index] & MAX_PATIENTS, float(left[index] >> _COUNT_BITS)
            value = total * total / float(size * (count - size))
            better = (size >= leaf_size) & (count - size >= leaf_size) & (value > best[index])
            best_cut[index] = cut if better else best_cut[index]
            best[index] = value if better else best[index]
    winner = np.argmax(best)
    return best[winner], int(candidates[winner]), best_cut[winner]


@njit(cache=True, nogil=True)
def _draw(pool: np.ndarray, count: int) -> np.ndarray:
    """A sample without replacement, moved to the front of the pool."""
    for index in range(count):
        other = index + int(np.random.random() * (len(pool) - index))
        pool[index], pool[other] = pool[other], pool[index]
    return pool[:count]


@njit(cache=True, nogil=True)
def _draw_groups(count: int, chance: float) -> np.ndarray:
    while True:
        drawn = np.flatnonzero(np.random.random(count) < chance)
        if len(drawn):
            return drawn


@njit(cache=True, nogil=True)
def _partition(members: np.ndarray, bins: np.ndarray, cut: int, spare: np.ndarray) -> int:
    """Moves those who go left to the front, keeping both sides in order of time, and counts them."""
    left = right = 0
    for row in members:
        members[left] = spare[right] = row
        goes_left = bins[row] <= cut
        left, right = left + goes_left, right + 1 - goes_left
    for index in range(right):
        members[left + index] = spare[index]
    return left
