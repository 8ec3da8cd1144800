"""A Kaplan-Meier curve with its pointwise 95% band, and the numbers at risk."""

from typing import NamedTuple

import numpy as np

from fusionkit.survival.curves import StepCurve, kaplan_meier

Z_95 = 1.959963984540054


class Band(NamedTuple):
    estimate: StepCurve
    low: StepCurve
    high: StepCurve


def at_risk(time: np.ndarray, times: np.ndarray) -> np.ndarray:
    """How many patients were followed to each of `times` or beyond."""
    return len(time) - np.searchsorted(np.sort(time), times, "left")


def events_at(time: np.ndarray, event: np.ndarray, times: np.ndarray) -> np.ndarray:
    """How many events fell exactly at each of `times`."""
    observed = np.sort(time[np.asarray(event, bool)])
    return np.searchsorted(observed, times, "right") - np.searchsorted(observed, times, "left")


def survival_band(time: np.ndarray, event: np.ndarray) -> Band:
    """Greenwood's variance on the scale of log(-log S). Where the curve is 1 or 0, so is the band."""
    curve = kaplan_meier(time, event)
    followed, events = at_risk(time, curve.times), events_at(time, event, curve.times)
    variance = np.cumsum(events / followed / np.maximum(followed - events, 1))
    inside = (curve.values > 0) & (curve.values < 1)
    power = np.exp(Z_95 * np.sqrt(variance) * inside / -np.log(np.where(inside, curve.values, 0.5)))
    return Band(curve, StepCurve(curve.times, curve.values**power), StepCurve(curve.times, curve.values ** (1 / power)))
