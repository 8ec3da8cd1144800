"""Measures of how well risks order patients, in O(n log n). Equal risks count as half right."""

import numpy as np
from numba import njit


class UndefinedMetric(ValueError):
    """The data cannot give this metric. The message says why."""


def harrell_c(time: np.ndarray, event: np.ndarray, risk: np.ndarray) -> float:
    """Harrell's C. A patient censored at an event's time outlived it; two events at one time are not compared."""
    lower, later = comparable_pairs(time, event, risk)
    return share_right(lower.sum(), later.sum(), "no patient was followed beyond another's event")


def pooled_auc(time: np.ndarray, event: np.ndarray, risk: np.ndarray) -> float:
    """HFBSurv's AUC: over all distinct event times t, the share of pairs with an event before t and a patient followed
    beyond t in which the first has the higher risk.
    """
    event = np.asarray(event, bool)
    event_times = np.unique(time[event])
    # A pair counts once for each event time strictly between its own two: before[later] - through[earlier].
    before = np.searchsorted(event_times, time, "left").astype(float)
    through = np.searchsorted(event_times, time, "right")
    order, ranks = _ranks(time), _ranks(risk)
    right, pairs = np.subtract(
        weigh_later(order, ranks, before), through * np.array(weigh_later(order, ranks, np.ones(len(time))))
    )[:, event].sum(1)
    return share_right(right, pairs, "no event time lies between an event and a later follow-up")


def comparable_pairs(time: np.ndarray, event: np.ndarray, risk: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each event: how many of those who outlived it have a lower risk, and how many outlived it."""
    event = np.asarray(event, bool)
    lower, later = weigh_later(2 * _ranks(time) + ~event, _ranks(risk), np.ones(len(time)))
    return lower[event], later[event]


def share_right(right: float, pairs: float, reason: str) -> float:
    if pairs <= 0:
        raise UndefinedMetric(reason)
    return float(right / pairs)


def _ranks(values: np.ndarray) -> np.ndarray:
    if not np.isfinite(values).all():
        raise ValueError("times and risks must be finite")
    return np.unique(np.ravel(values), return_inverse=True)[1]


@njit(cache=True, nogil=True)
def weigh_later(order: np.ndarray, rank: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each patient, among those with a greater `order`: the weight of those with a lower `rank` (equal ranks
    count half), and the weight of all. Ranks are small integers from 0.
    """
    lower, later = np.zeros(len(order)), np.zeros(len(order))
    count = rank.max() + 1 if len(rank) else 0
    fenwick, at_rank = np.zeros(count + 1), np.zeros(count)
    rows = np.argsort(order)[::-1]
    added, total = 0, 0.0
    for row in rows:
        while order[rows[added]] > order[row]:
            other = rows[added]
            slot = rank[other] + 1
            while slot <= count:
                fenwick[slot] += weight[other]
                slot += slot & -slot
            at_rank[rank[other]] += weight[other]
            total += weight[other]
            added += 1
        slot = rank[row]
        lower[row], later[row] = 0.5 * at_rank[slot], total
        while slot > 0:
            lower[row] += fenwick[slot]
            slot -= slot & -slot
    return lower, later
