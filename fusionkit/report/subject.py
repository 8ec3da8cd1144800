"""One model of a run, as the report's sections look at it."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fusionkit.cohort.cohort import Cohort
from fusionkit.evaluation.splits import Split
from fusionkit.evaluation.verdict import paired_difference
from fusionkit.graph.plan import Plan
from fusionkit.plugin.training import Training
from fusionkit.report.canvas import BLUE, GREY, colours_for
from fusionkit.results.scoring import Evaluation
from fusionkit.trials.study import BASELINE


@dataclass(eq=False)
class Subject:
    """`summary` is the model's entry in the run's summary."""

    evaluation: Evaluation
    summary: Mapping[str, Any]

    @property
    def name(self) -> str:
        return self.evaluation.model

    @property
    def is_pooled(self) -> bool:
        """Whether the patients' risks come from the models of several splits."""
        return len(self.splits) > 1

    @property
    def is_baseline(self) -> bool:
        return self.name == BASELINE

    @property
    def colour(self) -> str:
        return GREY if self.is_baseline else BLUE

    @property
    def cohort(self) -> Cohort:
        return self.evaluation.study.cohort

    @property
    def modality_colours(self) -> dict[str, str]:
        return colours_for(list(self.cohort.blocks))

    @cached_property
    def plan(self) -> Plan:
        """With the settings of the refit on all patients."""
        return self.evaluation.study.plan(self.name, self.summary["final_settings"] or None)

    @property
    def reads(self) -> list[str]:
        """The modalities that reach the model."""
        return self.plan.blocks_read(self.cohort.blocks)

    @property
    def complete(self) -> bool:
        """Whether every split gave predictions. Figures from the others alone would flatter the model."""
        return len(self.evaluation.tested) == len(self.evaluation.study.splits)

    @property
    def predicts_survival(self) -> bool:
        return "c_index" in self.summary

    @property
    def c_index(self) -> float | None:
        return self.summary.get("c_index", {}).get("mean")

    @cached_property
    def plans(self) -> list[Plan]:
        """With each split's own settings."""
        return [self.evaluation.study.plan(self.name, result.job.candidate) for _, result in self.evaluation.tested]

    @cached_property
    def splits(self) -> list[Split]:
        return [split for split, _ in self.evaluation.tested]

    @cached_property
    def split_names(self) -> list[str]:
        """With the numbers that the run's tables use."""
        repeats = len({split.repeat for split in self.splits})
        if repeats == 1:
            return [f"fold {split.fold}" for split in self.splits]
        return [f"repeat {split.repeat}" if repeats == len(self.splits) else str(split) for split in self.splits]

    @cached_property
    def rows(self) -> np.ndarray:
        """The patients who were tested."""
        return np.unique(np.concatenate([split.test for split in self.splits]))

    @cached_property
    def outcomes(self) -> Training:
        return self.cohort.outcomes.take(self.rows)

    @cached_property
    def risk(self) -> np.ndarray:
        return self.evaluation.out_of_fold()[1]

    def once_each(self, per_split: Sequence[np.ndarray]) -> np.ndarray:
        """From values for each split's test patients, one for each of `rows`: that of their first test set."""
        first = np.unique(np.concatenate([split.test for split in self.splits]), return_index=True)[1]
        return np.concatenate(per_split)[first]

    def found(self, key: str) -> list[Any]:
        """One of the findings, for each split."""
        return [result.findings.get(key) for _, result in self.evaluation.tested]

    def interval(self, per_split: Sequence[float | None], lowest: float = 0) -> dict[str, Any]:
        """A score's mean over the splits, with a difference's corrected interval, cut to what the score can be."""
        found = paired_difference(per_split, [0.0] * len(per_split), self.evaluation.study.overlap)
        return (
            found if found["low"] is None else found | {"low": max(found["low"], lowest), "high": min(found["high"], 1)}
        )

    def nameless(self, message: str) -> str:
        """An operator's message, without any patient's ID."""
        for patient in sorted((id_ for id_ in self._patients() if id_ in message), key=len, reverse=True):
            message = re.sub(rf"(?<!\w){re.escape(patient)}(?!\w)", "[patient]", message)
        return message

    def _patients(self) -> Iterable[str]:
        yield from self.cohort.patients
        for excluded in self.cohort.excluded.values():
            yield from excluded
