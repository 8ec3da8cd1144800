"""Cox's model with a Gaussian prior on the patients' log risks, and the weights of the prior's parts."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import lapack

from fusionkit.survival import PartialLikelihood
from fusionkit_builtins.low_rank import leading_basis

_WEIGHT_UPDATES = 2
_MOST_STEPS = 500


class GaussianPriorCox:
    """Log risks are a smooth part, with covariance sum_m weight_m F_m F_m', plus an independent frailty.

    At the posterior mode they equal that covariance times `residuals`, the patients' martingale residuals. Kernels
    are held in a `basis` over patients: all of them (None), or for a large cohort the `rank` leading directions.
    """

    def __init__(
        self, tables: Sequence[np.ndarray], likelihood: PartialLikelihood, frailty: float, rank: int, seed: int
    ) -> None:
        patients = len(tables[0])
        self.likelihood = likelihood
        self.frailty = frailty
        self.basis = leading_basis(tables, rank, seed).astype(float) if patients > 2 * rank else None
        self.kernels: list[np.ndarray] = []
        self.weights: np.ndarray = np.ones(0)
        self.residuals = np.zeros(patients)
        self.risk = np.zeros(patients)
        for table in tables:
            self.add(table)

    def add(self, table: np.ndarray) -> None:
        reduced = table if self.basis is None else self.basis.T.astype(np.float32) @ table
        self.kernels.append(reduced @ reduced.T)
        self.weights = np.append(self.weights, 1)

    def regress(self, parts: Sequence[int], target: np.ndarray, ridge: float) -> tuple[np.ndarray, np.ndarray]:
        """Ridge regression on those parts' tables, with a penalty of `ridge` times the mean squared row.

        Returns the weight of each patient's row in the coefficients, and the leave-one-out predictions.
        """
        kernel = np.sum([self.kernels[part] for part in parts], axis=0)
        penalty = ridge * float(np.trace(kernel)) / len(target) or 1.0
        hat = np.eye(len(kernel)) - _inverse_of_one_plus(kernel / np.float32(penalty))
        rows = hat if self.basis is None else self.basis @ hat
        leverage = np.diag(hat) if self.basis is None else (rows * self.basis).sum(1)
        errors = target - rows @ self._into_basis(target)
        return errors / penalty, target - errors / (1 - leverage)

    def fit(self, spread: float) -> None:
        """Log weights have a normal prior of SD `spread`, and climb Laplace's approximation to their posterior."""
        self._combine()
        self._descend(1e-2)
        for _ in range(_WEIGHT_UPDATES if spread else 0):
            self._linearise()
            self._descend(1e-3)
            self._reweigh(spread)
            self._combine()
            self._descend(1e-2)
        self._linearise()
        self._descend(1e-8)

    def leave_one_out(self) -> np.ndarray:
        """Each patient's smooth part as it would be without their own outcome, by Laplace's approximation."""
        kernel = self.kernel.astype(np.float32)
        rows = kernel if self.basis is None else self.basis.astype(np.float32) @ kernel
        prior = np.diag(kernel) if self.basis is None else (rows * self.basis).sum(1)
        variance = (prior - (rows @ self.inverse * rows).sum(1)).clip(0)
        smooth = self.risk - self.frailty * self.residuals
        return smooth - self.residuals * variance / np.maximum(1 - self.precision * variance, 1e-3)

    def _combine(self) -> None:
        weighted = (np.float32(weight) * kernel for weight, kernel in zip(self.weights, self.kernels, strict=True))
        self.kernel = sum(weighted, np.zeros(self.kernels[0].shape))
        if not self.residuals.any():
            self._linearise()
        self.risk = self._covariance_times(self.residuals)

    def _linearise(self) -> None:
        """Takes the loss's Hessian as diagonal. `inverse` is (kernel + 1 / precision)^-1 in the basis."""
        expected = self.likelihood.expected(self.risk)
        self.damping = 1 / (1 + self.frailty * expected)
        self.precision = expected * self.damping
        kernel = self.kernel.astype(np.float32)
        if self.basis is None:
            root = np.sqrt(self.precision, dtype=np.float32)
            self.inverse = root[:, None] * _inverse_of_one_plus(root[:, None] * kernel * root) * root
        else:
            information = self.basis.T * self.precision @ self.basis
            root = np.linalg.cholesky(information + 1e-9 * np.eye(len(kernel))).astype(np.float32)
            self.inverse = root @ _inverse_of_one_plus(root.T @ kernel @ root) @ root.T

    def _descend(self, tolerance: float) -> None:
        """Conjugate gradients, preconditioned by the last linearisation, with a Newton step along each direction."""
        direction, last_slope, last_move = np.zeros(len(self.risk)), np.inf, np.zeros(len(self.risk))
        for _ in range(_MOST_STEPS):
            ascent = -self.likelihood.gradient(self.risk) - self.residuals
            step = self._precondition(ascent)
            move = self._covariance_times(step)
            slope = ascent @ move
            if abs(slope) < tolerance:
                return
            direction = step + max(0.0, (slope - ascent @ last_move) / last_slope) * direction
            last_slope, last_move = slope, move
            self._line_search(direction, ascent)

    def _line_search(self, direction: np.ndarray, ascent: np.ndarray) -> None:
        move = self._covariance_times(direction)
        size = ascent @ move / (move @ (self.likelihood.curvature(self.risk, move[:, None])[:, 0] + direction))

        def objective(size: float) -> float:
            risk = self.risk + size * move
            return self.likelihood.loss(risk) + 0.5 * (self.residuals + size * direction) @ risk

        start = objective(0)
        while objective(size) > start + 1e-9 and abs(size) > 1e-6:
            size /= 2
        self.residuals, self.risk = self.residuals + size * direction, self.risk + size * move

    def _precondition(self, ascent: np.ndarray) -> np.ndarray:
        """(1 + Hessian times covariance)^-1 ascent."""
        damped = self.damping * ascent
        smooth = self.kernel @ self._into_basis(damped)
        if self.basis is None:
            return damped - self.inverse @ smooth.astype(np.float32)
        return damped - self.precision * (self.basis @ (smooth - self.kernel @ (self.inverse @ smooth)))

    def _reweigh(self, spread: float) -> None:
        """One scoring step. A part gains weight if it fits more than its degrees of freedom would by chance."""
        residuals = self._into_basis(self.residuals).astype(np.float32)
        fitted = self.weights * [residuals @ kernel @ residuals for kernel in self.kernels]
        freedom = self.weights * [np.vdot(self.inverse, kernel) for kernel in self.kernels]
        # A part's degrees of freedom are each only partly used, so they inform its weight less than whole ones would.
        information = 0.5 * np.minimum(freedom, np.maximum(1, freedom / 3)) + 1 / spread**2
        step = (0.5 * (fitted - freedom) - np.log(self.weights) / spread**2) / information
        self.weights = self.weights * np.exp(step.clip(-1.5, 1.5))

    def _covariance_times(self, vector: np.ndarray) -> np.ndarray:
        smooth = self.kernel @ self._into_basis(vector)
        return (smooth if self.basis is None else self.basis @ smooth) + self.frailty * vector

    def _into_basis(self, vector: np.ndarray) -> np.ndarray:
        return vector if self.basis is None else vector @ self.basis


def _inverse_of_one_plus(matrix: np.ndarray) -> np.ndarray:
    matrix[np.diag_indices_from(matrix)] += 1
    factor, failed = lapack.spotrf(matrix.T, lower=True, overwrite_a=True)
    if failed:
        raise FloatingPointError("the prior's variance is too large to fit; lower it")
    lower = lapack.spotri(factor, lower=True, overwrite_c=True)[0]
    return lower + np.tril(lower, -1).T
