"""The elastic-net Cox model along a path of falling penalties."""

import numpy as np

from fusionkit_builtins.solvers.descent import Problem, descend
from fusionkit_builtins.solvers.risk_sets import Fits

# On the summed loss, as in the `cox` estimator: it keeps a free coefficient finite if a rare category has no events.
_FREE_RIDGE = 0.01


class CoxPath:
    """Minimises, for each of the `fits`, with b the coefficients of `columns` and f their `factors`,

        loss(offset + b @ columns) / patients + penalty * sum(f * (l1_ratio * |b| + (1 - l1_ratio) * b^2 / 2))

    `columns` is float32, (features, patients in the fits' order). A new path stands at `largest`, the smallest penalty
    at which the first fit has no penalised feature. `tolerance` bounds each slope's error, as a share of the penalty.
    """

    def __init__(
        self,
        columns: np.ndarray,
        fits: Fits,
        l1_ratio: float = 1.0,
        factors: np.ndarray | None = None,
        offsets: np.ndarray | None = None,
        tolerance: float = 5e-3,
    ) -> None:
        factors = np.ones(len(columns)) if factors is None else factors
        self._columns, self._fits, self._tolerance = columns, fits, tolerance
        self._lasso, self._ridge, self._free = l1_ratio * factors, (1 - l1_ratio) * factors, factors == 0
        self._offsets = np.zeros(fits.used.shape) if offsets is None else offsets
        self._patients = fits.used.sum(1).clip(1)
        self._residuals = np.empty(fits.used.shape, np.float32)
        self.risks = self._offsets.copy()
        self.coefficients = np.zeros((len(fits.used), len(columns)))
        self._earlier = self.coefficients.copy()
        free = np.flatnonzero(self._free)
        settled = [self._descend(fit, free, 0.0, 1e-2 * tolerance) for fit in range(len(fits.used))]
        self.start_converged = settled[0]
        self._inverse = np.divide(1, self._lasso, out=np.zeros(len(columns)), where=~self._free).astype(np.float32)
        self._entry = self._entry_penalties()
        self.largest = self._penalty = float(self._entry[0].max(initial=0))

    def move_to(self, penalty: float) -> bool:
        """Solves at a somewhat smaller penalty than the last. False if some fit did not converge."""
        # The strong rule (Tibshirani et al. 2012) guesses who will enter; the check on all features makes sure.
        working = (self._entry >= max(2 * penalty - self._penalty, 0.8 * penalty)) | self._free
        working |= self.coefficients != 0
        waiting, allowed, self._penalty = np.arange(len(working)), self._tolerance * penalty, penalty
        while len(waiting):
            if not all(self._descend(fit, np.flatnonzero(working[fit]), penalty, allowed) for fit in waiting.tolist()):
                return False
            self._entry = self._entry_penalties()
            missed = (self._entry > penalty + allowed) & ~working
            working |= missed
            waiting = np.flatnonzero(missed.any(1))
        return True

    def _entry_penalties(self) -> np.ndarray:
        """(fits, features): the penalty below which a zero coefficient would move."""
        return np.abs(self._columns @ self._residuals.T).T * self._inverse

    def _descend(self, fit: int, features: np.ndarray, penalty: float, allowed: float) -> bool:
        patients, now = self._patients[fit], self.coefficients[fit, features]
        lasso = patients * penalty * self._lasso[features]
        ridge = patients * penalty * self._ridge[features] + _FREE_RIDGE * self._free[features]
        problem = Problem(
            self._columns, features, lasso, ridge, self._fits.sets, self._fits.used[fit], self._offsets[fit]
        )
        # Paths are nearly straight between neighbouring penalties.
        guess = 2 * now - self._earlier[fit, features]
        found, self.risks[fit], residual, converged = descend(
            problem, now, guess * (guess * now > 0), patients * allowed
        )
        self._earlier[fit, features], self.coefficients[fit, features] = now, found
        self._residuals[fit] = residual / patients
        return converged
