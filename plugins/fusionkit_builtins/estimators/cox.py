from collections.abc import Mapping
from typing import Literal

import numpy as np
from pydantic import Field

from fusionkit import Block, Estimator, InputError, State, Training, join_blocks
from fusionkit.survival import PartialLikelihood, fit_cox
from fusionkit_builtins.columns import fit_scale, z_scores

MAX_FEATURES = 5000
# A column is a copy of those before it if they explain all but this share of its variance.
_COPY = 1e-8


class CoxModel(Estimator):
    """Cox's proportional hazards model on all inputs side by side, fitted by Newton's method.

    Columns that are constant in training, or that earlier columns determine, are dropped and named in the summary.
    The ridge acts on standardised columns and the summed loss; the default only keeps coefficients finite when a rare
    category has no events. At most 5,000 features.
    """

    name = "cox"

    class Options(Estimator.Options):
        ridge: float = Field(0.01, gt=0, description="Times half the squared coefficients")
        ties: Literal["efron", "breslow"] = Field("efron", description="The rule for events at the same time")

    options: Options

    def fit(self, blocks: Mapping[str, Block], training: Training) -> State:
        joined = join_blocks(blocks)
        if joined.width > MAX_FEATURES:
            raise InputError(f"{joined.width:,} features exceed the limit of {MAX_FEATURES:,}; select some first")
        values, known = joined.values[joined.present], training.take(np.flatnonzero(joined.present))
        scale = fit_scale(values)
        design = z_scores(values, **scale).astype(float)
        # With more columns than patients every later one is determined, and the ridge must decide instead.
        kept = _independent(design) if design.shape[1] < len(design) else scale["factor"] > 0
        if not kept.all():
            training.note(dropped=[feature for feature, keep in zip(joined.features, kept, strict=True) if not keep])
        coefficients = np.zeros(joined.width)
        likelihood = PartialLikelihood(known.time, known.event, self.options.ties)
        coefficients[kept] = fit_cox(design[:, kept], likelihood, self.options.ridge)[0] * scale["factor"][kept]
        return {"mean": scale["mean"], "coefficients": coefficients}

    def predict(self, blocks: Mapping[str, Block], state: State) -> np.ndarray:
        return np.einsum("pf,f->p", join_blocks(blocks).values - state["mean"], state["coefficients"])


def _independent(design: np.ndarray) -> np.ndarray:
    """Which standardised columns add something to those before them."""
    remaining = design.T @ design / len(design)
    kept = np.zeros(len(remaining), bool)
    for column in range(len(remaining)):
        if remaining[column, column] > _COPY:
            kept[column] = True
            rest = remaining[column, column:].copy()
            remaining[column:, column:] -= np.outer(rest, rest / rest[0])
    return kept
