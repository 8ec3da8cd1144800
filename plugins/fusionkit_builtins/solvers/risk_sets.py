"""The partial likelihood of `fusionkit.survival`, compiled, for models that are fitted on all inner folds at once."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numba import njit

from fusionkit import Block, Training
from fusionkit_builtins.solvers.design import with_any
from fusionkit_builtins.solvers.validation import usable_folds


class RiskSets(NamedTuple):
    """Patients from the latest time to the earliest. Those from `edges[g]` up to `edges[g + 1]` share a time."""

    event: np.ndarray
    edges: np.ndarray
    efron: bool


@dataclass(frozen=True)
class Fits:
    """One model on all training patients, and one more for each inner fold.

    `used` is (fits, patients), and like every array of patients here it is in `order`. A fit gives a risk to every
    patient, but learns only from those that it uses, so the fits can share one table.
    """

    order: np.ndarray
    sets: RiskSets
    used: np.ndarray

    @classmethod
    def of(cls, blocks: Mapping[str, Block], training: Training, folds: int = 0, ties: str = "efron") -> "Fits":
        """No fit uses a patient who has none of the blocks."""
        order = np.argsort(-training.time, kind="stable")
        edges = np.append(np.unique(-training.time[order], return_index=True)[1], len(order))
        subsets = [order, *(fitting for fitting, _ in (usable_folds(training, folds) if folds else ()))]
        used = np.array([np.isin(order, rows) for rows in subsets]) & with_any(blocks)[order]
        return cls(order, RiskSets(training.event[order].astype(bool), edges, ties == "efron"), used)

    def held_out_loss(self, risks: np.ndarray) -> float:
        """What each fold's held-out patients add to its loss, summed (Verweij and van Houwelingen 1993)."""
        return _held_out_loss(self.sets, self.used, risks)

    def held_out_risk(self, risks: np.ndarray) -> np.ndarray | None:
        """Each patient's risk from the fit that left them out, in the original order. None unless all have one."""
        if self.used.all(0).any():
            return None
        return (risks * (self.used[0] & ~self.used)).sum(0)[np.argsort(self.order)]


@njit(cache=True, nogil=True, error_model="numpy")
def cox_loss(sets: RiskSets, used: np.ndarray, risk: np.ndarray, expected: np.ndarray) -> float:
    """The negative log partial likelihood of the `used` patients. Fills in their `expected` numbers of events."""
    event, edges = sets.event, sets.edges
    hazard, removed = np.zeros(len(edges) - 1), np.zeros(len(edges) - 1)
    top = -np.inf
    for patient in range(len(risk)):
        top = max(top, risk[patient]) if used[patient] else top
    loss, at_risk = 0.0, 0.0
    for group in range(len(hazard)):
        deaths, dying = 0, 0.0
        for patient in range(edges[group], edges[group + 1]):
            # The floor keeps every risk set's sum above zero.
            shifted = max(risk[patient] - top, -300.0)
            expected[patient] = np.exp(shifted) if used[patient] else 0.0
            at_risk += expected[patient]
            if used[patient] and event[patient]:
                deaths, dying, loss = deaths + 1, dying + expected[patient], loss - (risk[patient] - top)
        for death in range(deaths):
            share = sets.efron * death / deaths
            total = at_risk - share * dying
            loss += np.log(total)
            hazard[group] += 1 / total
            removed[group] += share / total
    cumulative = 0.0
    for group in range(len(hazard) - 1, -1, -1):
        cumulative += hazard[group]
        for patient in range(edges[group], edges[group + 1]):
            expected[patient] *= cumulative - event[patient] * removed[group]
    return loss


@njit(cache=True, nogil=True)
def _held_out_loss(sets: RiskSets, used: np.ndarray, risks: np.ndarray) -> float:
    total, scratch = 0.0, np.empty(used.shape[1])
    for fit in range(1, len(used)):
        total += cox_loss(sets, used[0], risks[fit], scratch) - cox_loss(sets, used[fit], risks[fit], scratch)
    return total
