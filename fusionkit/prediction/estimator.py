"""A recipe as a scikit-survival estimator."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_consistent_length, check_is_fitted
from sksurv.base import SurvivalAnalysisMixin
from sksurv.functions import StepFunction
from sksurv.util import check_y_survival

from fusionkit.cohort.cohort import Cohort
from fusionkit.cohort.loading import load_cohort
from fusionkit.errors import InputError, RunError, listing
from fusionkit.graph.model import Model
from fusionkit.plugin.registry import Registry
from fusionkit.prediction.final import complete_model
from fusionkit.prediction.frames import (
    Tables,
    cohort_keys,
    numbered,
    predict_tables,
    prefixed_tables,
    refuse_empty_rows,
    with_clinical_apart,
)
from fusionkit.recipe.merging import Overrides
from fusionkit.recipe.recipe import RecipeSource, load_recipes
from fusionkit.trials.jobs import Bench, run_jobs, single_threaded
from fusionkit.trials.schedule import Schedule
from fusionkit.trials.search import make_searcher
from fusionkit.trials.study import Study

ONLY_MODALITY = "features"


class RecipeEstimator(SurvivalAnalysisMixin, BaseEstimator):
    """Fits a recipe in this process. Its search, and the survival curves, use inner folds of the rows given to `fit`.

    X has a row a patient. `modalities` maps each input's name to its columns, as names or positions. Without it,
    columns called `modality:feature`, or a two-level header, say the same; any other table is one input, `features`.
    A patient whose values of one input are all missing lacks that input. `diagnosis` names the column of stages, for
    operators that need one. y is a structured array of events and times, as everywhere in scikit-survival.

    After `fit`, `best_params_` holds the settings that the search chose, and `model_.save(folder)` writes a model
    for `fusionkit predict`.
    """

    def __init__(
        self,
        recipe: RecipeSource = "hfbsurv",
        *,
        modalities: Mapping[str, Sequence[str | int]] | None = None,
        diagnosis: str | None = None,
        set: Overrides = (),
        seed: int = 0,
        registry: Registry | None = None,
    ) -> None:
        self.recipe = recipe
        self.modalities = modalities
        self.diagnosis = diagnosis
        self.set = set
        self.seed = seed
        self.registry = registry

    def fit(self, X: Any, y: np.ndarray) -> Self:
        check_consistent_length(X, y)
        frame = numbered(X)
        (recipe,) = load_recipes([self.recipe], self.registry or Registry.installed(), self.set)
        # Curves fitted to the training patients' own risks would be far too sure of themselves.
        recipe.document.data["evaluate"] = recipe.settings.evaluate.model_dump() | {"calibrate": True}
        self.n_features_in_, self._columns = frame.shape[1], list(frame.columns)
        study = Study(self._cohort(frame, y, recipe.registry), {recipe.name: recipe}, [], self.seed)
        if not all(study.plan(recipe.name, probe).predicts_survival for probe in recipe.probes()):
            raise InputError(f"{recipe.document.name}: does not predict survival")
        schedule = _search_and_fit(study, recipe.name)
        refit, cohort = schedule.refits[None], study.cohort
        if refit.error or refit.fitted is None:
            failure = InputError if refit.is_input_error or not refit.error else RunError
            raise failure(refit.error or f"{recipe.document.name}: has an operator whose state cannot be kept")
        model = Model(study.plan(recipe.name, refit.job.candidate), refit.fitted)
        held_out = np.arange(len(cohort)), np.asarray(schedule.chosen[None].held_out) * refit.spread
        horizon = recipe.settings.evaluate.horizon or float(np.quantile(cohort.outcomes.time, 0.8)) or 1.0
        self.model_ = complete_model(model, cohort, horizon, held_out)
        self.best_params_, self.unique_times_ = refit.job.candidate, np.unique(cohort.outcomes.time)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """One risk a row. Higher risk, earlier event."""
        check_is_fitted(self, "model_")
        frame = numbered(X)
        if not isinstance(X, pd.DataFrame) and frame.shape[1] == self.n_features_in_:
            frame = frame.set_axis(self._columns, axis=1).infer_objects()
        if lacking := pd.Index(self._columns).difference(frame.columns).tolist():
            raise InputError(f"X lacks columns that `fit` had: {listing(lacking)}")
        prediction = predict_tables(self.model_, self._tables(frame[list(dict.fromkeys(self._columns))]), Registry())
        refuse_empty_rows(prediction.excluded)
        return prediction.table["risk"].to_numpy(float)

    def predict_survival_function(self, X: Any, return_array: bool = False) -> np.ndarray:
        """A `StepFunction` a row or, with `return_array`, their values at `unique_times_`."""
        risk = self.predict(X)
        assert self.model_.curves
        survival = self.model_.curves.survival(risk, self.unique_times_)
        return survival if return_array else np.array([StepFunction(self.unique_times_, row) for row in survival])

    def _cohort(self, frame: pd.DataFrame, y: np.ndarray, registry: Registry) -> Cohort:
        event, time = check_y_survival(y)
        tables = self._tables(frame)
        keys = with_clinical_apart(cohort_keys(tables, {}))
        keys["outcome"] = {"file": pd.DataFrame({"time": time, "event": event * 1}, frame.index)}
        if self.diagnosis is not None:
            keys["diagnosis"] = {"file": frame, "column": self.diagnosis}
        cohort = load_cohort(keys, registry)
        refuse_empty_rows(cohort.excluded)
        return cohort

    def _tables(self, frame: pd.DataFrame) -> Tables:
        if self.modalities is None:
            return prefixed_tables(frame) if all(":" in name for name in frame.columns) else {ONLY_MODALITY: frame}
        tables = {}
        for name, columns in self.modalities.items():
            names = [column if isinstance(column, str) else frame.columns[column] for column in columns]
            if unknown := [column for column in names if column not in frame]:
                raise InputError(f"modality '{name}': X has no column {listing(unknown)}")
            tables[name] = frame[names]
        return tables


def _search_and_fit(study: Study, name: str) -> Schedule:
    """With no splits, the one search is that of the fit on all patients."""
    schedule = Schedule(study, name)
    schedule.searchers = {None: make_searcher(study.recipes[name], study.seed, None)}
    jobs = schedule.start()
    with TemporaryDirectory() as cache, single_threaded():
        while jobs:
            jobs += schedule.accept(*run_jobs(study, [jobs.pop(0)], Bench(Path(cache))))
    return schedule
