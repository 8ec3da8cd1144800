"""Solving DGM2FS's whole grid on a working set of features."""

from dataclasses import dataclass

import torch
from torch import Tensor

from fusionkit_builtins.solvers.multitask_descent import descend
from fusionkit_builtins.solvers.multitask_objective import Relation, Settings, Tasks, relation

_ROUGH = 1e-2
_FIRST_FEATURES = 128


@dataclass(frozen=True)
class Solution:
    """`weights` covers only `features`; all others are zero. `history` holds every setting's objective by round."""

    features: Tensor
    weights: Tensor
    converged: Tensor
    history: list[Tensor]


def solve(
    tasks: Tasks, settings: Settings, tolerance: float = 1e-3, rounds: int = 5000, m_step: Relation = relation
) -> Solution:
    """Minimises every setting's objective, until no weight misses its optimality condition by `tolerance` times the
    largest emptying beta, or for at most `rounds` rounds.

    Only features that some setting wants take part: the others are checked, and let in, each time those have settled.
    """
    scale = max(float(tasks.first_slopes.max()), 1e-6)
    wanted = (tasks.first_slopes / settings.beta.amin(0)[:, tasks.owner]).amax(0)
    features = wanted.argsort(descending=True, stable=True)[: min(_FIRST_FEATURES, max(1, int((wanted > 1).sum())))]
    features = features.sort().values
    weights = tasks.targets.new_zeros(len(settings.alpha), len(tasks.targets), len(features) + 1)
    weights[..., -1:] = tasks.intercepts
    history: list[Tensor] = []
    # While features are still coming in, a rough solution shows well enough which.
    now = max(tolerance, _ROUGH)
    while True:
        working = tasks.only(features)
        weights, converged = descend(working, settings, weights, now * scale, rounds, m_step, history)
        excess = tasks.excess(working, settings, weights).index_fill_(0, features, 0)
        missed = int((excess > now * scale).sum())
        finished = not missed and now == tolerance
        if finished or len(history) > rounds:
            return Solution(features, weights, converged & finished, history)
        if missed:
            entering = excess.argsort(descending=True, stable=True)[: min(missed, max(_FIRST_FEATURES, len(features)))]
            features, weights = _exchange(features, weights, entering)
        else:
            now = tolerance


def _exchange(features: Tensor, weights: Tensor, entering: Tensor) -> tuple[Tensor, Tensor]:
    """Lets features in, at zero, and drops those that no setting uses."""
    used = (weights[..., :-1] != 0).flatten(0, 1).any(0)
    features, order = torch.cat([features[used], entering]).sort()
    padded = torch.nn.functional.pad(weights[..., :-1][..., used], (0, len(entering)))
    return features, torch.cat([padded[..., order], weights[..., -1:]], -1)
