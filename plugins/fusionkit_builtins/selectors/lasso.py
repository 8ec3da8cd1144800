from collections.abc import Mapping

import numpy as np
from pydantic import Field

from fusionkit import Block, Selector, Training
from fusionkit_builtins.solvers.penalised import PathOptions, PenalisedCox


class Lasso(Selector):
    """Keeps the features of a lasso Cox model on all inputs together (Tibshirani 1997).

    The model is that of the `elastic_net` estimator, with its choice of penalty and its fallback. A feature's score is
    the size of its standardised coefficient. An input may keep none.
    """

    name = "lasso"
    joint = True

    class Options(Selector.Options, PathOptions):
        top: int | None = Field(None, ge=1, description="Most features to keep from each input; null for no limit")
        l1_ratio: float = Field(1.0, ge=0.01, le=1, description="Below 1, correlated features tend to be kept together")

    options: Options

    def score(self, block: Mapping[str, Block], training: Training) -> dict[str, np.ndarray]:
        problem = PenalisedCox(block, training, self.options)
        choice = problem.fit(self.options.l1_ratio)
        training.note(**choice.notes)
        return problem.design.scores(choice.coefficients)
