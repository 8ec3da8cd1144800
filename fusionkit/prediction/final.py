"""The model that a run saves."""

import numpy as np

from fusionkit.cohort.cohort import Cohort
from fusionkit.graph.model import Model
from fusionkit.plugin.training import SURVIVAL
from fusionkit.prediction.profile import Inputs, Profile
from fusionkit.prediction.saved_model import Facts, SavedModel
from fusionkit.results.scoring import Evaluation
from fusionkit.survival import RiskCurves


def final_model(evaluation: Evaluation) -> SavedModel | None:
    """The refit on all patients, with curves fitted to the out-of-fold risks."""
    study, refit = evaluation.study, evaluation.schedule.refits[None]
    if refit.fitted is None or evaluation.failures:
        return None
    model, held_out = Model(study.plan(evaluation.model, refit.job.candidate), refit.fitted), None
    if SURVIVAL in evaluation.targets:
        rows, risk = evaluation.out_of_fold()
        held_out = rows, risk * refit.spread
    return complete_model(model, study.cohort, evaluation.horizon, held_out)


def complete_model(
    model: Model, cohort: Cohort, horizon: float, held_out: tuple[np.ndarray, np.ndarray] | None
) -> SavedModel:
    """Adds what prediction needs to know of the training cohort. `held_out` is rows of it, and their risks."""
    curves, median_risk, inputs = None, None, Inputs(model)
    if held_out:
        rows, risk = held_out
        curves = RiskCurves.fit(cohort.outcomes.time[rows], cohort.outcomes.event[rows], risk)
        median_risk = float(np.median(risk))
    blocks = {name: cohort.blocks[name] for name in inputs.steps}
    profiles = {name: Profile.of(block, inputs.take_in(name, block)) for name, block in blocks.items()}
    facts = Facts(
        unit=cohort.unit,
        horizon=horizon,
        median_risk=median_risk,
        labels=dict(cohort.labels),
        input_hashes={name: cohort.hashes[name] for name in blocks},
    )
    return SavedModel(model, curves, facts, profiles)
