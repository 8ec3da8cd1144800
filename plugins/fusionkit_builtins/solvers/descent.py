"""Coordinate descent on a penalised Cox model at one penalty.

Each round replaces the loss by a quadratic whose Hessian, diag(e) - e e' / sum(e) for the expected events e, bounds the
true one from above where it is taken, and sweeps the features a few times. Anderson extrapolation over the last rounds
makes up for the loose bound and for correlated features. No move that raises the objective is kept.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from fusionkit_builtins.solvers.risk_sets import RiskSets, cox_loss

_SWEEPS = 3
_MEMORY = 6
_ROUNDS = 1000
# Sums may be reordered, so that they vectorise, but NaN keeps its meaning.
_kernel = njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})


class Problem(NamedTuple):
    """The summed loss of offset + b @ columns[features], plus lasso @ |b| + ridge @ b^2 / 2."""

    columns: np.ndarray
    features: np.ndarray
    lasso: np.ndarray
    ridge: np.ndarray
    sets: RiskSets
    used: np.ndarray
    offset: np.ndarray


@_kernel
def descend(problem: Problem, b: np.ndarray, guess: np.ndarray, allowed: float) -> tuple:
    """Starts from the better of `b` and `guess`. Returns the coefficients, the risks, the martingale residuals, and
    whether every coefficient came within `allowed` of its optimality condition.
    """
    value, risk, expected = _evaluate(problem, b)
    tried = _evaluate(problem, guess)
    if tried[0] < value:
        b, (value, risk, expected) = guess, tried
    died = problem.sets.event & problem.used
    ends, moves, remembered = np.empty((_MEMORY, len(b))), np.empty((_MEMORY, len(b))), 0
    for _ in range(_ROUNDS):
        residual = (died - expected).astype(np.float32)
        moving = _unsettled(problem, b, residual, allowed)
        if not len(moving):
            return b, risk, residual, True
        end = _sweep(problem, moving, b, residual, expected.astype(np.float32))
        ends[remembered % _MEMORY], moves[remembered % _MEMORY] = end, end - b
        remembered += 1
        count = min(remembered, _MEMORY)
        trial = _extrapolate(ends[:count], moves[:count], end, problem.lasso) if count > 1 else end
        tried, size = _evaluate(problem, trial), 1.0
        while not tried[0] <= value and size > 1e-4:
            trial, size, remembered = b + size * (end - b), size / 2, 0
            tried = _evaluate(problem, trial)
        if not tried[0] <= value:
            break
        b, (value, risk, expected) = trial, tried
    return b, risk, (died - expected).astype(np.float32), False


@_kernel
def _evaluate(problem: Problem, b: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    risk, expected, penalty = problem.offset.copy(), np.empty(len(problem.offset)), 0.0
    for index in range(len(b)):
        if b[index] != 0:
            column, weight = problem.columns[problem.features[index]], b[index]
            for patient in range(len(risk)):
                risk[patient] += weight * column[patient]
            penalty += problem.lasso[index] * abs(weight) + problem.ridge[index] * weight**2 / 2
    return cox_loss(problem.sets, problem.used, risk, expected) + penalty, risk, expected


@_kernel
def _dot(first: np.ndarray, second: np.ndarray) -> np.float32:
    total = np.float32(0)
    for index in range(len(first)):
        total += first[index] * second[index]
    return total


@_kernel
def _unsettled(problem: Problem, b: np.ndarray, residual: np.ndarray, allowed: float) -> np.ndarray:
    """The coefficients worth sweeping: those that are or should be non-zero. None if all are optimal."""
    moving, count, worst = np.empty(len(b), np.int64), 0, 0.0
    for index in range(len(b)):
        pull = _dot(problem.columns[problem.features[index]], residual) - problem.ridge[index] * b[index]
        lasso = problem.lasso[index]
        miss = abs(pull - np.sign(b[index]) * lasso) if b[index] != 0 else abs(pull) - lasso
        worst = max(worst, miss)
        if b[index] != 0 or miss > 0:
            moving[count] = index
            count += 1
    return moving[: count if worst > allowed else 0]


@_kernel
def _sweep(problem: Problem, moving: np.ndarray, b: np.ndarray, residual: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """New coefficients that lower the quadratic. Overwrites `residual`."""
    b, total = b.copy(), weight.sum()
    means, curvatures = np.empty(len(moving), np.float32), np.empty(len(moving))
    for sweep in range(_SWEEPS):
        for place, index in enumerate(moving):
            column = problem.columns[problem.features[index]]
            if sweep == 0:
                first, second = np.float32(0), np.float32(0)
                for patient in range(len(column)):
                    first += weight[patient] * column[patient]
                    second += weight[patient] * column[patient] * column[patient]
                means[place] = first / total
                curvatures[place] = max(second - first * first / total, 1e-5 * second + 1e-12)
            pull = _dot(column, residual) + curvatures[place] * b[index]
            new = np.sign(pull) * max(abs(pull) - problem.lasso[index], 0) / (curvatures[place] + problem.ridge[index])
            if new != b[index]:
                change, mean = np.float32(new - b[index]), means[place]
                for patient in range(len(column)):
                    residual[patient] -= change * weight[patient] * (column[patient] - mean)
                b[index] = new
    return b


@_kernel
def _extrapolate(ends: np.ndarray, moves: np.ndarray, last: np.ndarray, lasso: np.ndarray) -> np.ndarray:
    """The mix of the rounds' ends whose moves most nearly cancel. A penalised coefficient keeps the sign of `last`."""
    gram = moves @ moves.T
    if not 0 < np.trace(gram) < np.inf:
        return last
    shares = np.linalg.solve(gram / np.trace(gram) + 1e-10 * np.eye(len(gram)), np.ones(len(gram)))
    mixed = shares @ ends / shares.sum()
    return np.where((mixed * last > 0) | (lasso == 0), mixed, 0.0)
