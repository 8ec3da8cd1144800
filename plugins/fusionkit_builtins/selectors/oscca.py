from collections.abc import Mapping

import numpy as np
from pydantic import Field

from fusionkit import Block, Selector, Training
from fusionkit_builtins.solvers.design import Design

_ROUNDS = 200
_TOLERANCE = 1e-4


class OSCCA(Selector):
    """Ordinal sparse canonical correlation: features on which the inputs agree, in the order of survival.

    This is our reading of Shao et al. (2018), and has not been checked against that paper. Patients fall into `groups`
    at quantiles of the event times; a censored patient belongs to the last if followed that long, and else to none.
    Each input m has weights w_m of unit length on its standardised features. They are renewed in turn, until none
    moves, as the solution of

        maximise a w - beta max|a| |w|_1   where |w| <= 1 and no group's mean projection exceeds an earlier group's

    Here a is each feature's mean correlation with the other inputs' projections, over the patients who have both, plus
    `separation` times its mean in the first group less that in the last. Features are scored by the size of w; an
    input may keep none.
    """

    name = "oscca"
    joint = True

    class Options(Selector.Options):
        top: int | None = Field(20, ge=1, description="Most features to keep from each input; null for no limit")
        beta: float = Field(0.5, ge=0, lt=1, description="The L1 weight, as a share of one that selects nothing")
        groups: int = Field(4, ge=2, le=20, description="Groups of patients, from the shortest lives to the longest")
        separation: float = Field(1.0, gt=0, description="The reward for setting the first and last groups apart")

    options: Options

    def score(self, block: Mapping[str, Block], training: Training) -> dict[str, np.ndarray]:
        design, group = Design.of(block), survival_groups(training, self.options.groups)
        tables = list(design.by_input(design.columns).values())
        gaps = [_gaps(table, np.where(had, group, -1)) for table, had in zip(tables, design.present, strict=True)]
        weights, projections = [np.zeros(len(table)) for table in tables], np.zeros(design.present.shape)
        for _ in range(_ROUNDS):
            before = np.concatenate(weights)
            for index, (table, had) in enumerate(zip(tables, design.present, strict=True)):
                shared = np.maximum((design.present & had).sum(1, keepdims=True), 1)
                others = np.delete(projections / shared, index, axis=0).sum(0) / max(len(tables) - 1, 1)
                pull = table @ others.astype(table.dtype) + self.options.separation * gaps[index].sum(0)
                weights[index] = ordered_direction(pull, self.options.beta * np.abs(pull).max(initial=0), gaps[index])
                projections[index] = _unit(weights[index].astype(table.dtype) @ table) * np.sqrt(had.sum())
            if converged := bool(np.abs(np.concatenate(weights) - before).max() < _TOLERANCE):
                break
        training.note(converged=converged)
        return design.scores(np.concatenate(weights))


def survival_groups(training: Training, count: int) -> np.ndarray:
    """Each patient's group, from 0 for the earliest events; -1 for one censored too early to tell."""
    if not training.event.any():
        return np.full(len(training), -1)
    cuts = np.quantile(training.time[training.event], np.arange(1, count) / count)
    group = np.searchsorted(cuts, training.time, "left")
    return np.where(training.event | (group == count - 1), group, -1)


def ordered_direction(pull: np.ndarray, beta: float, gaps: np.ndarray) -> np.ndarray:
    """The w that maximises pull @ w - beta |w|_1 where |w| <= 1 and gaps @ w >= 0, through the dual problem."""
    from scipy.optimize import minimize

    def shrunk(multipliers: np.ndarray) -> np.ndarray:
        pulled = pull + multipliers @ gaps
        return pulled - pulled.clip(-beta, beta)

    def dual(multipliers: np.ndarray) -> tuple[float, np.ndarray]:
        weights = shrunk(multipliers)
        return weights @ weights / 2, gaps @ weights

    start, exact = np.zeros(len(gaps)), {"ftol": 0, "gtol": 1e-10}
    if (dual(start)[1] < 0).any():
        start = minimize(dual, start, jac=True, method="L-BFGS-B", bounds=[(0, None)] * len(gaps), options=exact).x
    return _unit(shrunk(start))


def _gaps(table: np.ndarray, group: np.ndarray) -> np.ndarray:
    """(groups - 1, features): each group's means less the next group's."""
    members = group == np.unique(group[group >= 0])[:, None]
    shares = (members / members.sum(1, keepdims=True)).astype(table.dtype)
    return -np.diff(shares @ table.T, axis=0).astype(float)


def _unit(vector: np.ndarray) -> np.ndarray:
    """Zero if the vector is no more than rounding error."""
    length = np.linalg.norm(vector)
    return vector / length if length > 1e-6 else 0 * vector
