"""Accelerated proximal descent on DGM2FS's objective, with a step length for each setting.

For fixed W the best M has a closed form, and the objective with that M put in is convex and, bar the L1 term, smooth.
So each round takes one step in W, and then renews M and the censored patients' weights. A step that would raise a
setting's objective is not taken: its momentum is dropped or its length halved.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from fusionkit_builtins.solvers.multitask_objective import Batch, Relation, Settings, Tasks, dot, objective


@dataclass(frozen=True)
class _Descent(Batch):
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


def descend(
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
    value, gradient = objective(tasks, start, settings.alpha, beta, settings.gamma, m_step)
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


def _step(tasks: Tasks, now: _Descent, m_step: Relation) -> _Descent:
    length = now.length[:, None, None]
    tried, threshold = torch.addcmul(now.ahead, now.gradient_ahead, length, value=-1), now.beta * length
    tried -= tried.clamp(-threshold, threshold)
    value, gradient = objective(tasks, tried, now.alpha, now.beta, now.gamma, m_step)
    falls = value <= now.value
    move = tried - now.ahead
    fitting = dot(move, move) / dot(move, gradient - now.gradient_ahead).abs().clamp_min(1e-300)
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
