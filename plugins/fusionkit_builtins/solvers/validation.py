"""Judging many candidates on held-out training patients."""

import numpy as np

from fusionkit import Training
from fusionkit.survival import weigh_later

Folds = list[tuple[np.ndarray, np.ndarray]]


def usable_folds(training: Training, count: int) -> Folds:
    """The inner folds that have events to learn from. A cohort with very few events may have none."""
    return [(fitting, held) for fitting, held in training.folds(count) if training.event[fitting].any()]


def right_pairs(held: Training, risks: np.ndarray) -> np.ndarray:
    """For each row of `risks`, the numerator of Harrell's C. Summed over folds, it ranks candidates as C does."""
    order = 2 * np.unique(held.time, return_inverse=True)[1] + ~held.event
    ranks, ones = (np.searchsorted(np.sort(risk), risk) for risk in risks), np.ones(len(held))
    return np.array([weigh_later(order, rank, ones)[0][held.event].sum() for rank in ranks])
