"""The metrics of one test set. Each is a number, or the reason why there is none."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from fusionkit import survival
from fusionkit.evaluation.splits import Split
from fusionkit.plugin.training import SURVIVAL, Training
from fusionkit.survival import RiskCurves, UndefinedMetric

Scores = dict[str, float | str]
_CURVE_POINTS = 51


def choose_horizon(outcomes: Training, splits: Sequence[Split]) -> float:
    """The time that a fifth of the patients outlast, or less if some split has nobody beyond it; to two digits."""
    longest = min(outcomes.time[rows].max() for split in splits for rows in (split.train, split.test))
    limit = min(float(np.quantile(outcomes.time, 0.8)), 0.999 * float(longest))
    if limit <= 0:
        return float(outcomes.time.max()) or 1.0
    step = 10.0 ** (np.floor(np.log10(limit)) - 1)
    return float(f"{limit // step * step:.2g}")


def curve_times(horizon: float) -> np.ndarray:
    return np.linspace(0, horizon, _CURVE_POINTS)


def survival_scores(train: Training, test: Training, risk: np.ndarray, curves: RiskCurves, horizon: float) -> Scores:
    time, event, times = test.time, test.event, curve_times(horizon)
    followed, predicted = survival.censoring_curve(train.time, train.event), curves.survival(risk, times)

    def observed_over_expected() -> float:
        if time.max() <= horizon or predicted[:, -1].min() == 1:
            raise UndefinedMetric("nobody was followed beyond the horizon, or no event was expected before it")
        return float((1 - survival.kaplan_meier(time, event)(horizon)) / (1 - predicted[:, -1].mean()))

    def calibration_slope() -> float:
        if event.sum() < 2 or not curves.slope or not np.ptp(risk):
            raise UndefinedMetric("fewer than two events, or the same curve for everyone")
        return float(survival.fit_cox(curves.slope * risk[:, None], survival.PartialLikelihood(time, event))[0][0])

    return _attempt(
        c_index=lambda: survival.harrell_c(time, event, risk),
        auc=lambda: survival.pooled_auc(time, event, risk),
        uno_c=lambda: survival.uno_c(time, event, risk, followed, horizon),
        horizon_auc=lambda: survival.time_dependent_auc(time, event, risk, followed, horizon),
        integrated_brier=lambda: survival.integrated_brier(time, event, predicted, followed, times),
        observed_over_expected=observed_over_expected,
        calibration_slope=calibration_slope,
    )


def target_scores(truth: np.ndarray, predicted: np.ndarray, classes: Sequence[float] | None) -> Scores:
    """For a classification (`classes` names the columns of `predicted`) or a regression. The first guides a search."""
    known = ~np.isnan(truth)
    truth, predicted = truth[known], predicted[known].astype(float)
    if not len(truth):
        return dict.fromkeys(("r2", "rmse", "mae") if classes is None else ("auc", "accuracy", "log_loss"), "no labels")
    if classes is None:
        errors = predicted[:, 0] - truth
        r2 = 1 - float(np.mean(errors**2) / truth.var()) if np.ptp(truth) else "all true values are equal"
        return {"r2": r2, "rmse": float(np.sqrt(np.mean(errors**2))), "mae": float(np.abs(errors).mean())}
    is_class = truth[:, None] == np.array(classes)
    # A class against the rest is a survival problem in which its members die first.
    aucs = [
        survival.harrell_c(~members, members, chance)
        for members, chance in zip(is_class.T, predicted.T, strict=True)
        if 0 < members.sum() < len(truth)
    ]
    given = (predicted * is_class).sum(1)
    return {
        "auc": float(np.mean(aucs)) if aucs else "only one class is present",
        "accuracy": float(is_class[np.arange(len(truth)), predicted.argmax(1)].mean()),
        "log_loss": float(-np.log(given).mean()) if given.all() else "a true class was given no probability",
    }


def search_score(target: str, held: Training, predicted: np.ndarray, classes: Sequence[float] | None) -> float | str:
    """What a search maximises: Harrell's C, AUC or R squared."""
    if target == SURVIVAL:
        return _attempt(c=lambda: survival.harrell_c(held.time, held.event, predicted[:, 0]))["c"]
    return next(iter(target_scores(held.targets[target], predicted, classes).values()))


def summarise(per_split: Mapping[str, float | str], complete: bool = True) -> dict[str, Any]:
    """Mean and SD over the splits in which a metric is defined. A model that failed in some split has no mean."""
    defined = [value for value in per_split.values() if not isinstance(value, str)]
    return {
        "mean": float(np.mean(defined)) if defined and complete else None,
        "sd": float(np.std(defined, ddof=1)) if len(defined) > 1 and complete else None,
        "splits": len(defined),
        "per_split": [None if isinstance(value, str) else value for value in per_split.values()],
        "undefined": {split: value for split, value in per_split.items() if isinstance(value, str)},
    }


def _attempt(**metrics: Callable[[], float]) -> Scores:
    scores: Scores = {}
    for name, metric in metrics.items():
        try:
            scores[name] = metric()
        except UndefinedMetric as reason:
            scores[name] = str(reason)
    return scores
