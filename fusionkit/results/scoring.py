"""One model's finished jobs as tables and scores."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fusionkit.cohort.cohort import Cohort
from fusionkit.evaluation.scores import Scores, curve_times, summarise, survival_scores, target_scores
from fusionkit.evaluation.splits import Split
from fusionkit.plugin.training import SURVIVAL
from fusionkit.survival import RiskCurves
from fusionkit.trials.jobs import Result
from fusionkit.trials.schedule import Schedule
from fusionkit.trials.study import Study

PREDICTION_COLUMNS = ["model", "repeat", "fold", "patient_id", "time", "event", "risk"]
SELECTED_COLUMNS = ["model", "repeat", "fold", "node", "modality", "feature", "score"]


@dataclass(eq=False)
class Evaluation:
    study: Study
    schedule: Schedule
    horizon: float

    @property
    def model(self) -> str:
        return self.schedule.model

    @cached_property
    def cohort(self) -> Cohort:
        return self.study.cohort_of(self.model)

    @property
    def targets(self) -> list[str]:
        return list(self.study.plan(self.model).predictions)

    @cached_property
    def tested(self) -> list[tuple[Split, Result]]:
        """The splits that gave predictions."""
        pairs = ((split, self.schedule.refits[index]) for index, split in enumerate(self.study.splits))
        return [(split, result) for split, result in pairs if result.error is None]

    @property
    def failures(self) -> dict[str, Result]:
        refits = sorted(self.schedule.refits.items(), key=lambda item: (item[0] is None, item[0]))
        return {self._label(index): result for index, result in refits if result.error}

    @cached_property
    def curves(self) -> dict[Split, RiskCurves]:
        """Each split's curves, from its training patients alone: from their inner-fold risks where there are any."""
        curves = {}
        for split, result in self.tested if SURVIVAL in self.targets else ():
            trial, train = self.schedule.chosen.get(result.job.split), self.cohort.outcomes.take(split.train)
            risk = np.asarray(trial.held_out) * result.spread if trial else np.asarray(result.own_risk, float)
            curves[split] = RiskCurves.fit(train.time, train.event, risk)
        return curves

    def out_of_fold(self) -> tuple[np.ndarray, np.ndarray]:
        """The tested patients' rows, and for each the risk from its first test set, in SDs of the training risks."""
        rows = np.concatenate([split.test for split, _ in self.tested])
        risks = np.concatenate([result.predictions[SURVIVAL][:, 0] / result.spread for _, result in self.tested])
        rows, first = np.unique(rows, return_index=True)
        return rows, risks[first].astype(float)

    def tables(self) -> dict[str, list[pd.DataFrame]]:
        """The model's rows of each output file."""
        tables: dict[str, list[pd.DataFrame]] = {"selected.csv": [], "curves.csv": [], "trials.csv": [self._trials()]}
        for split, result in self.tested:
            where = {"model": self.model, "repeat": split.repeat, "fold": split.fold}
            for target in self.targets:
                name = "predictions.csv" if target == SURVIVAL else f"predictions_{target}.csv"
                tables.setdefault(name, []).append(pd.DataFrame(where | self._predictions(target, split, result)))
            rows = [[*where.values(), *row] for row in result.findings["selected"]]
            tables["selected.csv"].append(pd.DataFrame(rows, columns=SELECTED_COLUMNS))
            if curves := self.curves.get(split):
                times = curve_times(self.horizon)
                columns = {"time": times, "baseline_hazard": curves.hazard(times), "slope": curves.slope}
                tables["curves.csv"].append(pd.DataFrame(where | columns))
        return tables

    def summary(self) -> dict[str, Any]:
        final, trials = self.schedule.refits[None].job.candidate, self.schedule.trials.values()
        plan = self.study.plan(self.model, final or None)
        refits = [self.schedule.refits[index] for index in range(len(self.study.splits))]
        summary = self.metrics(SURVIVAL) if SURVIVAL in self.targets else {}
        return summary | {
            "targets": {target: self.metrics(target) for target in self.targets if target != SURVIVAL},
            "failures": {label: result.error for label, result in self.failures.items()},
            "failed_trials": sum(result.error is not None for results in trials for result in results.values()),
            "settings": [result.job.candidate for result in refits],
            "final_settings": final,
            "notes": [result.findings.get("notes", {}) for result in refits],
            "parameters": plan.size.parameters,
            "flops_per_patient": plan.size.flops,
            "fits": self.study.fits(self.model),
            "recipe": self.study.recipes[self.model].document.data,
        }

    def metrics(self, target: str = SURVIVAL) -> dict[str, Any]:
        scores = {split: self._scores(target, split, result) for split, result in self.tested}
        names = next(iter(scores.values()), ["c_index"] if target == SURVIVAL else [])
        return {
            name: summarise(
                {
                    str(split): scores[split][name] if split in scores else "the fit failed"
                    for split in self.study.splits
                },
                complete=len(scores) == len(self.study.splits),
            )
            for name in names
        }

    def _scores(self, target: str, split: Split, result: Result) -> Scores:
        outcomes, predicted = self.cohort.outcomes, result.predictions[target]
        if target != SURVIVAL:
            return target_scores(outcomes.targets[target][split.test], predicted, result.classes[target])
        train, test = outcomes.take(split.train), outcomes.take(split.test)
        return survival_scores(train, test, predicted[:, 0].astype(float), self.curves[split], self.horizon)

    def _predictions(self, target: str, split: Split, result: Result) -> dict[str, Any]:
        cohort, predicted = self.cohort, result.predictions[target]
        test = cohort.outcomes.take(split.test)
        if target == SURVIVAL:
            return {"patient_id": test.patients, "time": test.time, "event": test.event * 1, "risk": predicted[:, 0]}
        labels = cohort.labels.get(target)
        truth = [label_of(value, labels) for value in test.targets[target]] if labels else test.targets[target]
        return {"patient_id": test.patients, "truth": truth} | target_columns(predicted, result.classes[target], labels)

    def _trials(self) -> pd.DataFrame:
        """One row for each trial of the search or, with no search, for each split's one fit."""
        schedule = self.schedule
        results = [schedule.trials[split][n] for split in schedule.splits for n in sorted(schedule.trials[split])]
        rows = []
        for result in results or [schedule.refits[split] for split in schedule.splits[:-1]]:
            job = result.job
            split = None if job.split is None else self.study.splits[job.split]
            rows.append(
                {
                    "model": self.model,
                    "repeat": split.repeat if split else "all",
                    "fold": split.fold if split else "all",
                }
                | {"trial": job.trial or 0, "inner_score": result.score}
                | {"chosen": job.trial is None or schedule.chosen.get(job.split) is result}
                | {"seconds": round(result.seconds, 3), "error": result.error}
                | result.resources
                | {name: str(value) for name, value in job.candidate.items()}
            )
        return pd.DataFrame(rows, dtype=object)

    def _label(self, index: int | None) -> str:
        return "all patients" if index is None else str(self.study.splits[index])


def label_of(value: float, labels: tuple[str, ...] | None) -> str:
    return "" if np.isnan(value) else labels[int(value)] if labels else f"{value:g}"


def target_columns(
    predicted: np.ndarray, classes: list[float] | None, labels: tuple[str, ...] | None
) -> dict[str, Any]:
    """`predicted`, and for a classification each class's probability."""
    if classes is None:
        return {"predicted": predicted[:, 0]}
    names = [label_of(value, labels) for value in classes]
    chances = {f"probability_{name}": column for name, column in zip(names, predicted.T, strict=True)}
    return {"predicted": [names[best] for best in predicted.argmax(1)], **chances}
