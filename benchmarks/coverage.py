"""How often the verdict's 95% interval holds the true difference between two models, on simulated cohorts."""

from typing import Any

import numpy as np

from benchmarks import simulated
from fusionkit import Training
from fusionkit.cohort.cohort import Cohort
from fusionkit.evaluation.splits import overlap_of, random_splits
from fusionkit.evaluation.verdict import Overlap, paired_difference
from fusionkit.recipe.schema import Evaluate
from fusionkit.survival import PartialLikelihood, fit_cox, harrell_c

PATIENTS = 300
# A clinical model has the first three features, and its rival all twelve.
EFFECTS = np.array([0.5, 0.4, 0.3, *[0.15] * 6, 0, 0, 0])
SCHEMES = [{"folds": 5}, {"folds": 5, "repeats": 5}, {"holdout": 0.2, "repeats": 10}]


def coverage(scheme: dict[str, Any], cohorts: int) -> dict[str, float]:
    """The truth is the mean difference of the fitted models' C on 3,000 new patients, over all cohorts and splits."""
    new, truths, intervals = _draw(3000, 0), [], {"corrected": [], "plain": []}
    for seed in range(1, cohorts + 1):
        values, known = _draw(PATIENTS, seed)
        splits = random_splits(Cohort("simulated", {}, (), known), Evaluate(**scheme), seed)
        fits = [_fit(values[split.train], known.take(split.train)) for split in splits]
        scores = [_scores(fit, values[s.test], known.take(s.test)) for fit, s in zip(fits, splits, strict=True)]
        truths.append(np.subtract(*_scores(fits[0], *new)))
        for name, overlap in {"corrected": overlap_of(splits), "plain": Overlap(0, PATIENTS)}.items():
            intervals[name].append(paired_difference(*zip(*scores, strict=True), overlap))
    truth = np.mean(truths)
    return {name: float(np.mean([i["low"] <= truth <= i["high"] for i in each])) for name, each in intervals.items()}


def _draw(patients: int, seed: int) -> tuple[np.ndarray, Training]:
    values = np.random.default_rng(seed).normal(size=(patients, len(EFFECTS)))
    return values, simulated.outcomes(values @ EFFECTS, seed)


def _fit(values: np.ndarray, known: Training) -> list[np.ndarray]:
    likelihood = PartialLikelihood(known.time, known.event)
    return [fit_cox(values[:, :width], likelihood, ridge=1.0)[0] for width in (len(EFFECTS), 3)]


def _scores(fit: list[np.ndarray], values: np.ndarray, known: Training) -> list[float]:
    return [harrell_c(known.time, known.event, values[:, : len(weights)] @ weights) for weights in fit]


if __name__ == "__main__":
    for each in SCHEMES:
        print(each, coverage(each, cohorts=1000))
