"""Survival statistics on arrays, shared by the engine and by plugins. Higher risk means an earlier event."""

from fusionkit.survival.concordance import UndefinedMetric, harrell_c, pooled_auc, weigh_later
from fusionkit.survival.curves import RiskCurves, StepCurve, censoring_curve, kaplan_meier
from fusionkit.survival.likelihood import PartialLikelihood, fit_cox
from fusionkit.survival.weighted import integrated_brier, time_dependent_auc, uno_c

__all__ = [
    "PartialLikelihood",
    "RiskCurves",
    "StepCurve",
    "UndefinedMetric",
    "censoring_curve",
    "fit_cox",
    "harrell_c",
    "integrated_brier",
    "kaplan_meier",
    "pooled_auc",
    "time_dependent_auc",
    "uno_c",
    "weigh_later",
]
