"""Validation of a run's models on cohorts that took no part in it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from fusionkit.cohort.cohort import Cohort
from fusionkit.cohort.loading import Data, load_cohort
from fusionkit.errors import InputError, listing
from fusionkit.plugin.registry import Registry
from fusionkit.prediction.applying import apply_model, read_cohort
from fusionkit.prediction.saved_model import SavedModel
from fusionkit.trials.study import BASELINE, Study


@dataclass(frozen=True, eq=False)
class External:
    name: str
    data: Data
    cohort: Cohort
    registry: Registry

    def suits(self, study: Study, model: str) -> bool:
        return bool(study.plan(model).blocks_read(self.cohort.blocks))

    def validate(self, saved: SavedModel) -> tuple[dict[str, Any], pd.DataFrame]:
        """The scores, and the patients' rows from which they can be recomputed."""
        prediction, known = apply_model(saved, read_cohort(saved, self.data, self.registry)), self.cohort.outcomes
        excluded = {reason: len(ids) for reason, ids in prediction.excluded.items()}
        outcomes = pd.DataFrame({"patient_id": known.patients, "time": known.time, "event": known.event * 1})
        scores = prediction.scores | {"excluded": excluded, "notices": prediction.notices}
        return scores, outcomes.merge(prediction.table[["patient_id", "risk"]])


def load_externals(sources: Data | Sequence[Data], study: Study) -> Iterator[External]:
    """Refuses, before any fitting, a cohort that could not validate the study's models."""
    registry, names = study.recipes[study.models[0]].registry, set()
    trained = {patient.casefold() for patient in study.cohort.patients}
    listed: Sequence[Data] = [sources] if isinstance(sources, str) or not isinstance(sources, Sequence) else sources
    for number, data in enumerate(listed, 1):
        cohort = load_cohort(data, registry)
        external = External(f"{cohort.name} {number}" if cohort.name in names else cohort.name, data, cohort, registry)
        names.add(external.name)
        if both := [patient for patient in cohort.patients if patient.casefold() in trained]:
            raise InputError(
                f"--external {cohort.name}: {len(both):,} of its patients are training patients too: {listing(both)}. "
                "Remove them or, if they are other people, give them other IDs"
            )
        for model in study.models:
            if not (study.plan(model).saveable and study.plan(model).predicts_survival):
                raise InputError(f"--external needs survival models that can be saved, which {model} is not")
            if model != BASELINE and not external.suits(study, model):
                raise InputError(
                    f"--external {cohort.name}: has {listing(list(cohort.blocks))}, none of which {model} reads; "
                    "name its modalities as the training cohort's are named"
                )
        yield external
