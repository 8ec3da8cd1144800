"""Hazard ratios from a Cox model, with Wald intervals and tests."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from fusionkit.survival.bands import Z_95
from fusionkit.survival.concordance import UndefinedMetric
from fusionkit.survival.likelihood import PartialLikelihood, fit_cox

# Only makes the information invertible. What it alone holds in place has a standard error in the thousands.
_RIDGE = 1e-7
_LARGEST_ERROR = 50
_LARGEST_LOG_RATIO = 300


class HazardRatio(NamedTuple):
    ratio: float
    low: float
    high: float
    p: float


def hazard_ratios(time: np.ndarray, event: np.ndarray, design: np.ndarray) -> list[HazardRatio | None]:
    """One for a unit of each column of `design`, adjusted for the others, with Efron's ties and a 95% interval.

    None stands for a column whose ratio the data leave open: it is constant, other columns determine it, or it
    separates the events perfectly, as a category without events does.
    """
    design, events = np.asarray(design, float), int(np.sum(event))
    if events <= design.shape[1]:
        raise UndefinedMetric(f"too few events ({events}) to estimate {design.shape[1]} hazard ratios")
    varies = np.ptp(design, axis=0) > 0
    sd = np.where(varies, design.std(0), 1)
    coefficients, information = fit_cox(design * varies / sd, PartialLikelihood(time, event), _RIDGE)
    errors = np.sqrt(np.abs(np.diag(np.linalg.inv(information))))
    ratios: list[HazardRatio | None] = []
    for coefficient, error, unit in zip(coefficients, errors, sd, strict=True):
        logs = (coefficient + np.array([0, -Z_95, Z_95]) * error) / unit
        if error < _LARGEST_ERROR and np.abs(logs).max() < _LARGEST_LOG_RATIO:
            ratio, low, high = np.exp(logs).tolist()
            ratios.append(HazardRatio(ratio, low, high, float(2 * ndtr(-abs(coefficient / error)))))
        else:
            ratios.append(None)
    return ratios
