"""Metrics up to a horizon that weigh patients by the inverse chance of being followed, as scikit-survival's do.

`followed` is the `censoring_curve` of the training patients.
"""

import numpy as np

from fusionkit.survival.concordance import UndefinedMetric, comparable_pairs, share_right
from fusionkit.survival.curves import StepCurve


def uno_c(time: np.ndarray, event: np.ndarray, risk: np.ndarray, followed: StepCurve, horizon: float) -> float:
    """Uno's C over the events before the horizon."""
    lower, later = comparable_pairs(time, event, risk)
    early = time[event] < horizon
    weight = _weights(followed, time[event][early]) ** 2
    return share_right(weight @ lower[early], weight @ later[early], "no comparable pair before the horizon")


def time_dependent_auc(time: np.ndarray, event: np.ndarray, risk: np.ndarray, followed: StepCurve, at: float) -> float:
    """How well risks separate the events up to a time from the patients followed beyond it."""
    cases, controls = event & (time <= at), np.sort(risk[time > at])
    lower = (np.searchsorted(controls, risk[cases], "left") + np.searchsorted(controls, risk[cases], "right")) / 2
    weight = _weights(followed, time[cases])
    return share_right(weight @ lower, weight.sum() * len(controls), "no event before the horizon, or nobody after it")


def integrated_brier(
    time: np.ndarray, event: np.ndarray, survival: np.ndarray, followed: StepCurve, times: np.ndarray
) -> float:
    """The Brier score of `survival`, (patients, times), averaged over the span of `times` by the trapezoid rule."""
    if not (time > times[-1]).any():
        raise UndefinedMetric("nobody was followed beyond the horizon")
    cases = event & (time <= times[-1])
    died = _weights(followed, time[cases]) @ (survival[cases] ** 2 * (time[cases, None] <= times))
    lived = ((1 - survival) ** 2 * (time[:, None] > times)).sum(0) * _weights(followed, times)
    return float(np.trapezoid((died + lived) / len(time), times) / (times[-1] - times[0]))


def _weights(followed: StepCurve, times: np.ndarray) -> np.ndarray:
    chance = followed(times)
    if (chance <= 0).any():
        raise UndefinedMetric("no training patient was followed as far as the horizon")
    return 1 / chance
