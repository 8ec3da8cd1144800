"""DGM2FS's optimisation problem, solved for a whole batch of settings at once.

For fixed W the best M has a closed form, and the objective with that M put in is convex and, bar the L1 term, smooth.
So each round takes one accelerated proximal step in W, and then renews M and the censored patients' weights. A step
that would raise a setting's objective is not taken: its momentum is dropped or its length halved.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import torch
from torch import Tensor

# The ridge inside M's square root, which keeps M invertible when a task has no weights.
RIDGE = 1e-4
_ROUGH = 1e-2
_FIRST_FEATURES = 128
_FEATURES_AT_ONCE = 1024


@dataclass(frozen=True)
class _Batch:
    """Tensors with one row a setting."""

    def take(self, rows: Tensor | slice) -> Self:
        return replace(self, **{field.name: getattr(self, field.name)[rows] for field in fields(self)})


@dataclass(frozen=True)
class Settings(_Batch):
    """`alpha` and `gamma` are (settings,); `beta` is (settings, tasks, inputs)."""

    alpha: Tensor
    beta: Tensor
    gamma: Tensor


@dataclass(frozen=True)
class Tasks:
    """The data of one fit. The first task is survival, and the second, if there is one, diagnosis.

    A patient's squared error counts `over` times if the prediction exceeds the target and `under` times if not; these
    two and `targets` are (tasks, patients). `columns` is (features, patients), in the order of their `owner` inputs.
    `inputs_had` counts each patient's inputs. Weights are (settings, tasks, features + 1), the intercept last.
    """

    columns: Tensor
    owner: Tensor
    inputs_had: Tensor
    targets: Tensor
    over: Tensor
    under: Tensor

    def only(self, features: Tensor | slice) -> "Tasks":
        return replace(self, columns=self.columns[features].double(), owner=self.owner[features])

    @cached_property
    def spans(self) -> dict[int, slice]:
        inputs, counts = self.owner.unique_consecutive(return_counts=True)
        edges = pairwise([0, *counts.cumsum(0).tolist()])
        return {index: slice(*ends) for index, ends in zip(inputs.tolist(), edges, strict=True)}

    def fits(self, weights: Tensor) -> dict[int, Tensor]:
        """Each input's part of the predictions, (settings, tasks, patients)."""
        rows, shape = weights.flatten(0, 1), (*weights.shape[:2], -1)
        return {index: (rows[:, span] @ self.columns[span]).view(shape) for index, span in self.spans.items()}

    def errors(self, predictions: Tensor) -> Tensor:
        """Each prediction's error, times its weight in the loss."""
        errors = predictions - self.targets
        return errors.clamp_min(0).mul_(self.over - self.under).addcmul_(errors, self.under)

    def pulls(self, weights: Tensor, alpha: Tensor) -> tuple[Tensor, Tensor, dict[int, Tensor]]:
        """The weighted errors, and half the smooth terms' derivative by an input's fit: its own entry, or else the
        second value, which holds for an input whose fit is zero.
        """
        fits = self.fits(weights)
        first, *others = fits.values()
        total = sum(others, first)
        errors = self.errors(total + weights[..., -1:])
        # Over the pairs of a patient's m inputs, the sum of (u_j - u_k)^2 is m sum(u^2) - sum(u)^2.
        share = alpha[:, None, None] / len(self.inputs_had)
        common = torch.addcmul(errors, total, share, value=-1)
        own = share * self.inputs_had
        return errors, common, {index: torch.addcmul(common, fit, own) for index, fit in fits.items()}

    def loss(self, weights: Tensor, alpha: Tensor) -> tuple[Tensor, Tensor]:
        """The squared errors plus the disagreement between inputs, and the gradient."""
        errors, _, pulls = self.pulls(weights, alpha)
        parts = [pulls[index] @ self.columns[span].T for index, span in self.spans.items()]
        half = torch.cat([*parts, errors.sum(-1, keepdim=True)], -1)
        # Both terms are quadratic forms, so the gradient gives their value too.
        return _dot(half, weights) - errors.flatten(1) @ self.targets.flatten(), half.mul_(2)

    @cached_property
    def intercepts(self) -> Tensor:
        """The best prediction of each task without features. Newton's method ends exactly, as the loss is piecewise
        quadratic.
        """
        level = torch.zeros_like(self.targets[:, :1])
        for _ in range(50):
            slope = torch.where(level > self.targets, self.over, self.under).sum(1, keepdim=True)
            level, last = level - self.errors(level).sum(1, keepdim=True) / slope.clamp_min(1e-12), level
            if torch.allclose(level, last, rtol=0, atol=1e-12):
                break
        return level

    @cached_property
    def first_slopes(self) -> Tensor:
        """(tasks, features): the size of the gradient where all weights are zero."""
        errors = self.errors(self.intercepts)
        return 2 * torch.cat([errors @ part.double().T for part in self.columns.split(_FEATURES_AT_ONCE)], 1).abs()

    def emptying_beta(self, inputs: int) -> Tensor:
        """(tasks, inputs): the smallest betas that select nothing."""
        largest = self.targets.new_full((len(self.targets), inputs), 1e-9)
        return largest.scatter_reduce(1, self.owner.expand_as(self.first_slopes), self.first_slopes, "amax")


def relation(weights: Tensor) -> Tensor:
    """The M step for two tasks: (W'W + ridge)^(1/2) over its trace, by the closed form of a 2 x 2 square root."""
    features, identity = weights[..., :-1], torch.eye(2, dtype=weights.dtype, device=weights.device)
    gram = features @ features.mT + RIDGE * identity
    root = gram + _determinant(gram).sqrt() * identity
    return root / (root[:, :1, :1] + root[:, 1:, 1:])


def _determinant(matrices: Tensor) -> Tensor:
    return matrices[:, :1, :1] * matrices[:, 1:, 1:] - matrices[:, :1, 1:] ** 2


def _dot(first: Tensor, second: Tensor) -> Tensor:
    return torch.linalg.vecdot(first.flatten(1), second.flatten(1))


Relation = Callable[[Tensor], Tensor]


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
        weights, converged = _descend(working, settings, weights, now * scale, rounds, m_step, history)
        excess = _excess(tasks, working, settings, weights).index_fill_(0, features, 0)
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


def _excess(tasks: Tasks, working: Tasks, settings: Settings, weights: Tensor) -> Tensor:
    """For each feature, the most by which its gradient exceeds its beta in any setting. It holds for zero weights."""
    _, common, pulls = working.pulls(weights, settings.alpha)
    found = []
    for index, span in tasks.spans.items():
        for part in tasks.columns[span].split(_FEATURES_AT_ONCE):
            half = (pulls.get(index, common) @ part.double().T).abs_()
            found.append(2 * half.sub_(settings.beta[..., index, None] / 2).flatten(0, 1).amax(0))
    return torch.cat(found)


@dataclass(frozen=True)
class _Descent(_Batch):
    """The settings that are still moving. `ahead` is the point that momentum leads to, with its estimated gradient."""

    setting: Tensor
    alpha: Tensor
    gamma: Tensor
    beta: Tensor
    weights: Tensor
    gradient: Tensor
    value: Tensor
    ahead: Tensor
    gradient_ahead: Tensor
    length: Tensor
    streak: Tensor


def _descend(
    tasks: Tasks,
    settings: Settings,
    start: Tensor,
    allowed: float,
    rounds: int,
    m_step: Relation,
    history: list[Tensor],
) -> tuple[Tensor, Tensor]:
    """The weights, and which settings converged."""
    beta = torch.nn.functional.pad(settings.beta[..., tasks.owner], (0, 1))
    value, gradient = _objective(tasks, start, settings.alpha, beta, settings.gamma, m_step)
    numbers, ones = torch.arange(len(start), device=start.device), torch.ones_like(value)
    moving = _Descent(
        numbers, settings.alpha, settings.gamma, beta, start, gradient, value, start, gradient, ones / 32, ones * 0
    )
    weights, converged = start.clone(), torch.zeros_like(value, dtype=torch.bool)
    history.append(value)
    while True:
        done = _violation(moving) <= allowed
        weights[moving.setting], converged[moving.setting] = moving.weights, done
        if done.all() or len(history) > rounds:
            return weights, converged
        moving = moving.take(~done) if done.any() else moving
        for _ in range(5):
            moving = _step(tasks, moving, m_step)
            history.append(history[-1].index_copy(0, moving.setting, moving.value))


def _objective(
    tasks: Tasks, weights: Tensor, alpha: Tensor, beta: Tensor, gamma: Tensor, m_step: Relation
) -> tuple[Tensor, Tensor]:
    """Its value, and the gradient of all but the L1 term."""
    value, gradient = tasks.loss(weights, alpha)
    if weights.shape[1] == 2:
        m = m_step(weights)
        adjugate = torch.stack([m[:, 1, 1], -m[:, 0, 1], -m[:, 1, 0], m[:, 0, 0]], 1).view_as(m)
        inverse = gamma[:, None, None] * adjugate / _determinant(m)
        half = inverse @ weights
        half[..., -1] = 0
        value += _dot(half, weights) + RIDGE * (inverse[:, 0, 0] + inverse[:, 1, 1])
        gradient.add_(half, alpha=2)
    return value + _dot(beta, weights.abs()), gradient


def _step(tasks: Tasks, now: _Descent, m_step: Relation) -> _Descent:
    length = now.length[:, None, None]
    tried, threshold = torch.addcmul(now.ahead, now.gradient_ahead, length, value=-1), now.beta * length
    tried -= tried.clamp(-threshold, threshold)
    value, gradient = _objective(tasks, tried, now.alpha, now.beta, now.gamma, m_step)
    falls = value <= now.value
    move = tried - now.ahead
    fitting = _dot(move, move) / _dot(move, gradient - now.gradient_ahead).abs().clamp_min(1e-300)
    streak = (now.streak + 1) * falls
    # A failed step with no momentum to blame was too long.
    longest = now.length * torch.where(falls, 1.2, torch.where(now.streak > 1, 1.0, 0.5))
    refused = (~falls).nonzero()[:, 0]
    tried[refused], gradient[refused] = now.weights[refused], now.gradient[refused]
    reach = (1 + (streak - 1).clamp_min(0) / (streak + 2))[:, None, None]
    return replace(
        now,
        weights=tried,
        gradient=gradient,
        value=torch.minimum(value, now.value),
        ahead=torch.lerp(now.weights, tried, reach),
        gradient_ahead=torch.lerp(now.gradient, gradient, reach),
        length=torch.minimum(longest, fitting.clamp_min(now.length / 4)),
        streak=streak,
    )


def _violation(now: _Descent) -> Tensor:
    """How far each setting's worst weight is from its optimality condition."""
    slope = torch.addcmul(now.gradient, now.beta, now.weights.sign()).abs_()
    return slope.sub_(now.beta * (now.weights == 0)).flatten(1).amax(1)
