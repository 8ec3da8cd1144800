"""DGM2FS's objective, for a whole batch of settings at once."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import torch
from torch import Tensor

# The ridge inside M's square root, which keeps M invertible when a task has no weights.
RIDGE = 1e-4
_FEATURES_AT_ONCE = 1024
# Memory stays the same however large the grid or the cohort.
_PREDICTIONS_AT_ONCE = 2**19
Relation = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Batch:
    """Tensors with one row a setting."""

    def take(self, rows: Tensor | slice) -> Self:
        return replace(self, **{field.name: getattr(self, field.name)[rows] for field in fields(self)})


@dataclass(frozen=True)
class Settings(Batch):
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
        value, half = torch.empty_like(alpha), torch.empty_like(weights)
        for rows in self._pieces(len(weights)):
            errors, _, pulls = self.pulls(weights[rows], alpha[rows])
            parts = [pulls[index] @ self.columns[span].T for index, span in self.spans.items()]
            half[rows] = torch.cat([*parts, errors.sum(-1, keepdim=True)], -1)
            # Both terms are quadratic forms, so the gradient gives their value too.
            value[rows] = dot(half[rows], weights[rows]) - errors.flatten(1) @ self.targets.flatten()
        return value, half.mul_(2)

    def excess(self, working: "Tasks", settings: Settings, weights: Tensor) -> Tensor:
        """For each feature whose weight is zero, the most by which its gradient exceeds its beta in any setting.
        `weights` are those of the `working` features.
        """
        worst = self.targets.new_zeros(len(self.columns))
        for rows in self._pieces(len(weights)):
            _, common, pulls = working.pulls(weights[rows], settings.alpha[rows])
            found = [
                (pulls.get(index, common) @ part.double().T)
                .abs_()
                .sub_(settings.beta[rows, :, index, None] / 2)
                .amax((0, 1))
                for index, span in self.spans.items()
                for part in self.columns[span].split(_FEATURES_AT_ONCE)
            ]
            worst = torch.maximum(worst, 2 * torch.cat(found))
        return worst

    def _pieces(self, settings: int) -> Iterator[slice]:
        size = max(1, _PREDICTIONS_AT_ONCE // self.targets.numel())
        return (slice(start, start + size) for start in range(0, settings, size))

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


def objective(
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
        value += dot(half, weights) + RIDGE * (inverse[:, 0, 0] + inverse[:, 1, 1])
        gradient.add_(half, alpha=2)
    return value + dot(beta, weights.abs()), gradient


def relation(weights: Tensor) -> Tensor:
    """The M step for two tasks: (W'W + ridge)^(1/2) over its trace, by the closed form of a 2 x 2 square root."""
    features, identity = weights[..., :-1], torch.eye(2, dtype=weights.dtype, device=weights.device)
    gram = features @ features.mT + RIDGE * identity
    root = gram + _determinant(gram).sqrt() * identity
    return root / (root[:, :1, :1] + root[:, 1:, 1:])


def _determinant(matrices: Tensor) -> Tensor:
    return matrices[:, :1, :1] * matrices[:, 1:, 1:] - matrices[:, :1, 1:] ** 2


def dot(first: Tensor, second: Tensor) -> Tensor:
    return torch.linalg.vecdot(first.flatten(1), second.flatten(1))
