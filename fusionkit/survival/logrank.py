"""The log-rank test."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, chdtri

from fusionkit.survival.bands import at_risk, events_at
from fusionkit.survival.concordance import UndefinedMetric


class LogRank(NamedTuple):
    statistic: float
    degrees: int
    p: float


def out_of_fold_p(p: float, degrees: int = 1) -> float:
    """Corrects a usual test of risks pooled over splits, which takes patients to be independent.

    Two patients in different splits each help to train the other's model, so their pair enters the test's score twice.
    That doubles its variance when there is nothing to learn.
    """
    return float(chdtrc(degrees, chdtri(degrees, p) / 2))


def log_rank(time: np.ndarray, event: np.ndarray, group: np.ndarray) -> LogRank:
    """Tests whether two or more groups have the same survival, with the hypergeometric variance for tied events.

    A group that has nobody at risk at any event adds no degree of freedom.
    """
    event = np.asarray(event, bool)
    members = [group == label for label in np.unique(group)]
    if len(members) < 2:
        raise UndefinedMetric("there is only one group")
    times = np.unique(time[event])
    followed = np.array([at_risk(time[rows], times) for rows in members], float)
    total, events = followed.sum(0), events_at(time, event, times)
    share = followed / total
    excess = np.array([event[rows].sum() for rows in members]) - share @ events
    weight = events * (total - events) / np.maximum(total - 1, 1)
    covariance = np.diag(share @ weight) - (share * weight) @ share.T
    variances, axes = np.linalg.eigh(covariance)
    informative = variances > 1e-11 * max(weight.sum(), 1)
    if not informative.any():
        raise UndefinedMetric("no event happened while two groups were being followed")
    statistic = float(((excess @ axes)[informative] ** 2 / variances[informative]).sum())
    return LogRank(statistic, int(informative.sum()), float(chdtrc(informative.sum(), statistic)))
