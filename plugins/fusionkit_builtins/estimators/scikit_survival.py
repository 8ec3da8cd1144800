from collections.abc import Mapping
from importlib import import_module
from typing import Any, Self

import numpy as np
from pydantic import Field, JsonValue, model_validator

from fusionkit import Block, Estimator, InputError, State, Training
from fusionkit_builtins.columns import fit_scale, z_scores
from fusionkit_builtins.solvers.design import with_any

# A recipe picks from this table and gives plain values, so it can name no code of its own choosing.
_PACKAGES = {
    "CoxPHSurvivalAnalysis": "linear_model",
    "CoxnetSurvivalAnalysis": "linear_model",
    "IPCRidge": "linear_model",
    "ComponentwiseGradientBoostingSurvivalAnalysis": "ensemble",
    "ExtraSurvivalTrees": "ensemble",
    "GradientBoostingSurvivalAnalysis": "ensemble",
    "RandomSurvivalForest": "ensemble",
    "ExtraSurvivalTree": "tree",
    "SurvivalTree": "tree",
    "FastKernelSurvivalSVM": "svm",
    "FastSurvivalSVM": "svm",
    "HingeLossSurvivalSVM": "svm",
    "MinlipSurvivalAnalysis": "svm",
    "NaiveSurvivalSVM": "svm",
}
# These predict a number of events, where the others predict something like a log hazard or a time.
_COUNTING = ("ExtraSurvivalTrees", "RandomSurvivalForest", "ExtraSurvivalTree", "SurvivalTree")


class ScikitSurvival(Estimator):
    """Any of scikit-survival's estimators, bar those made of other estimators, on all inputs side by side.

    For example `with: {estimator: FastSurvivalSVM, settings: {alpha: 0.1}}`. The model is evaluated but cannot be
    saved, since that would take pickle. Features are standardised and constant ones dropped; an absent input counts as
    its training mean. A predicted time is negated, and a tree's or forest's predicted events are logged, to give a
    risk. The run's seed and threads are passed on unless `settings` has them.
    """

    name = "sksurv"
    saveable = False

    class Options(Estimator.Options):
        estimator: str = Field("RandomSurvivalForest", description=f"One of {', '.join(_PACKAGES)}")
        settings: dict[str, JsonValue] = Field({}, description="Arguments of the class, as plain values")

        @model_validator(mode="after")
        def _known(self) -> Self:
            if self.estimator not in _PACKAGES:
                raise ValueError(f"'{self.estimator}' is not a scikit-survival estimator: {', '.join(_PACKAGES)}")
            if self.settings:
                model = _model(self.estimator)
                if unknown := self.settings.keys() - (known := model.get_params()):
                    raise ValueError(f"{self.estimator} has no setting '{min(unknown)}'; it has {', '.join(known)}")
                # What each estimator's own `fit` begins with.
                model.set_params(**self.settings)._validate_params()
            return self

    options: Options

    def fit(self, blocks: Mapping[str, Block], training: Training) -> State:
        from sksurv.util import Surv

        model = _model(self.options.estimator)
        given = {"random_state": training.seed % 2**32, "n_jobs": training.threads}
        model.set_params(**{key: given[key] for key in given.keys() & model.get_params()} | self.options.settings)
        scales = {name: fit_scale(block.only_present().values) for name, block in blocks.items()}
        rows = with_any(blocks)
        try:
            model.fit(_table(blocks, scales)[rows], Surv.from_arrays(training.event[rows], training.time[rows]))
        except (ValueError, ArithmeticError) as error:
            raise InputError(f"{self.options.estimator} refused its settings or the data: {error}") from error
        return {"model": model, "scales": scales}

    def predict(self, blocks: Mapping[str, Block], state: State) -> np.ndarray:
        predicted = state["model"].predict(_table(blocks, state["scales"]))
        if self.options.estimator in _COUNTING:
            return np.log1p(predicted)
        # scikit-survival's own `score` reads this attribute to tell times from risks.
        return predicted if getattr(state["model"], "_predict_risk_score", True) else -predicted

    def stores_patients(self, state: State) -> bool:
        return True


def _model(name: str) -> Any:
    return getattr(import_module(f"sksurv.{_PACKAGES[name]}"), name)()


def _table(blocks: Mapping[str, Block], scales: State) -> np.ndarray:
    parts = [
        (z_scores(blocks[name].values, **scale) * blocks[name].present[:, None])[:, scale["factor"] > 0]
        for name, scale in scales.items()
    ]
    return np.hstack(parts, dtype=float)
