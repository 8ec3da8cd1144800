"""The model that a run saves."""

import numpy as np

from fusionkit.graph.model import Model
from fusionkit.plugin.training import SURVIVAL
from fusionkit.prediction.saved_model import SavedModel
from fusionkit.results.scoring import Evaluation
from fusionkit.survival import RiskCurves


def final_model(evaluation: Evaluation) -> SavedModel | None:
    """The refit on all patients, with curves fitted to the out-of-fold risks."""
    study, refit = evaluation.study, evaluation.schedule.refits[None]
    if refit.fitted is None or evaluation.failures:
        return None
    cohort, curves = study.cohort, None
    facts = {"unit": cohort.unit, "horizon": evaluation.horizon, "labels": dict(cohort.labels)}
    if SURVIVAL in evaluation.targets:
        rows, risk = evaluation.out_of_fold()
        curves = RiskCurves.fit(cohort.outcomes.time[rows], cohort.outcomes.event[rows], risk * refit.spread)
        facts["median_risk"] = float(np.median(risk)) * refit.spread
    return SavedModel(Model(study.plan(evaluation.model, refit.job.candidate), refit.fitted), curves, facts)
