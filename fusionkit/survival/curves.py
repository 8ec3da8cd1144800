"""Survival curves: Kaplan-Meier, and a proportional-hazards curve for any risk score."""

from dataclasses import dataclass

import numpy as np

from fusionkit.survival.likelihood import PartialLikelihood, fit_cox


@dataclass(frozen=True, eq=False)
class StepCurve:
    """A right-continuous step function, worth `start` before the first of its `times`."""

    times: np.ndarray
    values: np.ndarray
    start: float = 1.0

    def __call__(self, at: np.ndarray | float) -> np.ndarray:
        return np.append(self.start, self.values)[np.searchsorted(self.times, at, "right")]


def kaplan_meier(time: np.ndarray, event: np.ndarray) -> StepCurve:
    times, events, _, at_risk = _life_table(time, event)
    return StepCurve(times, np.cumprod(1 - events / at_risk))


def censoring_curve(time: np.ndarray, event: np.ndarray) -> StepCurve:
    """The chance of still being followed. An event comes before a censoring at the same time."""
    times, events, censored, at_risk = _life_table(time, event)
    return StepCurve(times, np.cumprod(1 - censored / np.maximum(at_risk - events, 1)))


@dataclass(frozen=True, eq=False)
class RiskCurves:
    """S(t) = exp(-H(t) exp(slope * risk)), with Breslow's baseline hazard H."""

    slope: float
    hazard: StepCurve

    @classmethod
    def fit(cls, time: np.ndarray, event: np.ndarray, risk: np.ndarray) -> "RiskCurves":
        """The slope comes from a Cox model of the risk. It is never negative, so a higher risk never lives longer."""
        spread = float(np.std(risk))
        # A weak prior keeps the slope finite when the risk orders the events perfectly.
        coefficient = fit_cox(risk[:, None] / spread, PartialLikelihood(time, event), ridge=0.1)[0][0] if spread else 0
        slope = max(float(coefficient), 0.0) / (spread or 1.0)
        times, events, _, at_risk = _life_table(time, event, _relative_hazard(slope * risk))
        return cls(slope, StepCurve(times, np.cumsum(events / at_risk), 0.0))

    def survival(self, risk: np.ndarray, times: np.ndarray) -> np.ndarray:
        """(patients, times)."""
        return np.exp(-np.outer(_relative_hazard(self.slope * np.asarray(risk, float)), self.hazard(times)))


def _relative_hazard(log_hazard: np.ndarray) -> np.ndarray:
    return np.exp(np.clip(log_hazard, -300, 300, dtype=float))


def _life_table(time: np.ndarray, event: np.ndarray, weight: np.ndarray | None = None) -> tuple[np.ndarray, ...]:
    """The distinct times, with the events, the censorings and the (weighted) number at risk at each."""
    times, index = np.unique(time, return_inverse=True)
    events = np.bincount(index, np.asarray(event, float), len(times))
    return times, events, np.bincount(index) - events, np.cumsum(np.bincount(index, weight)[::-1])[::-1]
