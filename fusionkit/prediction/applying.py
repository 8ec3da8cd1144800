"""A saved model applied to a cohort: a row for each patient, and scores where outcomes are known."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fusionkit.cohort.cohort import Cohort
from fusionkit.cohort.loading import Data, load_cohort
from fusionkit.errors import InputError, listing
from fusionkit.evaluation.scores import Scores, survival_scores, target_scores
from fusionkit.plugin.registry import Registry
from fusionkit.plugin.training import SURVIVAL
from fusionkit.prediction.matching import Match
from fusionkit.prediction.saved_model import SavedModel
from fusionkit.prediction.units import conversion
from fusionkit.results.scoring import target_columns

_USUAL_YEARS = (1, 3, 5)
# The metrics that are the same in any unit of time.
_RANK_METRICS = ("c_index", "auc")
# Where a unit is not stated, follow-up this many times longer or shorter than in training is taken for another unit.
_OTHER_UNIT = 6


@dataclass(frozen=True, eq=False)
class Prediction:
    """`table` has a row a patient, and `excluded` lists by reason the patients who have none.

    `scores` is empty without outcomes. Otherwise it has the `patients` and `events` scored, `horizon`, `unit`, each
    metric of a run (None where the reason is under `undefined`), and the metrics of other `targets`.
    """

    table: pd.DataFrame
    scores: dict[str, Any]
    excluded: dict[str, list[str]]
    notices: list[str]

    def __repr__(self) -> str:
        lines = [f"Predicted for {len(self.table):,} patient{'s' * (len(self.table) > 1)}"]
        lines += [f"  left out {len(ids):,}: {reason} ({listing(ids, 3)})" for reason, ids in self.excluded.items()]
        if "c_index" in self.scores:
            counts = "patients {patients:,}, events {events:,}, horizon {horizon:g}".format(**self.scores)
            lines += [
                f"Scores on the known outcomes: {counts} {self.scores['unit'] or ''}".strip(),
                *_score_lines(self.scores),
            ]
        for target, scores in self.scores.get("targets", {}).items():
            lines += [f"Scores for {target}", *_score_lines(scores)]
        return "\n".join(lines)


def read_cohort(saved: SavedModel, data: Data, registry: Registry) -> Cohort:
    """Reads new patients, whose outcomes may be unknown, in the way that the model's training tables were read."""
    trained = {name: (saved.inputs.columns(name), profile.labels) for name, profile in saved.profiles.items()}
    return load_cohort(data, registry, need_outcomes=False, trained=trained)


def apply_model(
    saved: SavedModel, cohort: Cohort, times: Sequence[float] | None = None, force: bool = False
) -> Prediction:
    """`times` are in the training cohort's unit. With `force`, data that would be refused only cause a notice."""
    at = _times(saved, times)
    match = Match(saved, cohort, force)
    predicted, columns = saved.inputs.predict(match.blocks), {"patient_id": match.cohort.patients}
    if saved.curves:
        risk = predicted[SURVIVAL][:, 0]
        columns |= {"risk": risk, "risk_group": np.where(risk > saved.facts.median_risk, "high", "low")}
        columns |= zip((f"survival_{time:.10g}" for time in at), saved.curves.survival(risk, at).T, strict=True)
    for target in (target for target in predicted if target != SURVIVAL):
        named = target_columns(predicted[target], saved.model.classes(target), saved.facts.labels.get(target))
        columns |= {f"{target}_{name}": values for name, values in named.items()}
    notices = [*cohort.notices, *match.notices]
    scores = _scores(saved, match.cohort, predicted)
    if scores and any(cohort.hashes.get(name) == known for name, known in saved.facts.input_hashes.items()):
        notices.append("These are the model's own training patients, so the scores are too good")
    return Prediction(pd.DataFrame(columns), scores, dict(match.cohort.excluded), notices)


def _times(saved: SavedModel, times: Sequence[float] | None) -> np.ndarray:
    if saved.curves is None:
        if times:
            raise InputError("the model does not predict survival, so it takes no times")
        return np.zeros(0)
    last, unit = saved.curves.hazard.times[-1], saved.facts.unit
    if times is None:
        year = conversion("years", unit)
        usual: list[float] = [round(years * year) for years in _USUAL_YEARS if year and round(years * year) <= last]
        return np.array(usual or [min(saved.facts.horizon, last)], float)
    for time in times:
        if not 0 <= time <= last:
            span = f"0 to {last:g} {unit or ''}".strip()
            raise InputError(f"cannot give survival at {time:g}: the training patients were followed from {span}")
    return np.array(list(dict.fromkeys(times)), float)


def _scores(saved: SavedModel, cohort: Cohort, predicted: dict[str, np.ndarray]) -> dict[str, Any]:
    scores: dict[str, Any] = {}
    if saved.curves and len(rows := np.flatnonzero(~np.isnan(cohort.outcomes.time))):
        scores = _survival_scores(saved, cohort, rows, predicted[SURVIVAL][rows, 0].astype(float))
    targets = {
        target: _plain(target_scores(_truth(saved, cohort, target), values, saved.model.classes(target)))
        for target, values in predicted.items()
        if target in cohort.outcomes.targets
    }
    return scores | {"targets": targets} if scores or targets else {}


def _survival_scores(saved: SavedModel, cohort: Cohort, rows: np.ndarray, risk: np.ndarray) -> dict[str, Any]:
    assert saved.curves
    facts, known = saved.facts, cohort.outcomes.take(rows)
    factor = conversion(cohort.unit, facts.unit)
    known = replace(known, time=known.time * (factor or 1))
    # The chance of being censored is this cohort's own, not the training cohort's.
    scores = survival_scores(known, known, risk, saved.curves, facts.horizon)
    length = np.median(known.time) / (np.median(saved.curves.hazard.times) or 1)
    if factor is None and ((cohort.unit and facts.unit) or not 1 / _OTHER_UNIT < length < _OTHER_UNIT):
        reason = "times seem to be in another unit than in training; give both cohorts' outcomes a `unit`"
        scores = {name: score if name in _RANK_METRICS else reason for name, score in scores.items()}
    counts = {"patients": len(known), "events": int(known.event.sum())}
    return counts | {"horizon": facts.horizon, "unit": facts.unit} | _plain(scores)


def _truth(saved: SavedModel, cohort: Cohort, target: str) -> np.ndarray:
    """A target's values in the training cohort's codes. A label that training had not gets a code of no class."""
    values, then = cohort.outcomes.targets[target], saved.facts.labels.get(target, ())
    if bool(then) != (target in cohort.labels):
        raise InputError(f"{cohort.name}: target '{target}' held {'labels' if then else 'numbers'} in training")
    if not then:
        return values
    codes = np.array([then.index(label) if label in then else -1 for label in cohort.labels[target]])
    return np.where(np.isnan(values), np.nan, codes[np.nan_to_num(values).astype(int)])


def _plain(scores: Scores) -> dict[str, Any]:
    undefined = {name: score for name, score in scores.items() if isinstance(score, str)}
    return {name: None if name in undefined else float(score) for name, score in scores.items()} | {
        "undefined": undefined
    }


def _score_lines(scores: dict[str, Any]) -> list[str]:
    values = {name: f"{value:.3f}" for name, value in scores.items() if isinstance(value, float) and name != "horizon"}
    values |= {name: f"undefined: {reason}" for name, reason in scores["undefined"].items()}
    return [f"  {name:24}{value}" for name, value in values.items()]
