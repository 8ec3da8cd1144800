"""Cox's partial likelihood with its derivatives, and Newton's method on it."""

from typing import Literal

import numpy as np

Ties = Literal["efron", "breslow"]
_NEWTON_STEPS = 100
_SMALLEST_STEP = 2**-30


class PartialLikelihood:
    """The negative log partial likelihood, summed over events, as a function of the patients' log risks.

    An event's risk set holds everyone with an equal or later time. Efron's rule removes from it, for the l-th of d
    tied events, l/d of those events' own weight; Breslow's removes nothing.
    """

    def __init__(self, time: np.ndarray, event: np.ndarray, ties: Ties = "efron") -> None:
        self.event = np.asarray(event, bool).ravel()
        self._order = np.argsort(-np.ravel(time), kind="stable")
        self._restore = np.argsort(self._order)
        falling = -np.ravel(time)[self._order]
        self._died = self.event[self._order]
        self._start = np.searchsorted(falling, falling, "left")
        self._stop = np.searchsorted(falling, falling, "right")
        deaths = _running(self._died)
        tied = np.maximum(deaths[self._stop] - deaths[self._start], 1)
        self._removed = self._died * (deaths[:-1] - deaths[self._start]) / tied * (ties == "efron")

    def loss(self, risk: np.ndarray) -> float:
        weight = self._weights(risk)
        shifted = np.ravel(risk) - np.max(risk)
        return float(np.log(self._set_sums(weight)[self._died]).sum() - shifted[self.event].sum())

    def expected(self, risk: np.ndarray) -> np.ndarray:
        """Each patient's expected number of events. Less the observed number, it is the gradient."""
        weight = self._weights(risk)
        return (weight * self._over_sets(self._died / self._set_sums(weight)))[self._restore]

    def gradient(self, risk: np.ndarray) -> np.ndarray:
        return self.expected(risk) - self.event

    def curvature(self, risk: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """The Hessian times `directions`, (patients, k), in O(patients * k)."""
        weight = self._weights(risk)
        sums = self._set_sums(weight)
        weighted = weight * directions[self._order].T
        means = self._set_sums(weighted) / sums
        product = weighted * self._over_sets(self._died / sums) - weight * self._over_sets(means * self._died / sums)
        return product.T[self._restore]

    def _weights(self, risk: np.ndarray) -> np.ndarray:
        # The floor keeps every risk set's sum above zero.
        return np.exp(np.maximum(np.ravel(risk)[self._order].astype(float) - np.max(risk), -300))

    def _set_sums(self, values: np.ndarray) -> np.ndarray:
        """Sums over each patient's risk set."""
        everyone, dying = _running(values), _running(values * self._died)
        return everyone[..., self._stop] - self._removed * (dying[..., self._stop] - dying[..., self._start])

    def _over_sets(self, values: np.ndarray) -> np.ndarray:
        """The transpose of `_set_sums`: sums over the risk sets that hold each patient."""
        everyone = _running(values[..., ::-1])[..., ::-1]
        removed = _running((values * self._removed)[..., ::-1])[..., ::-1]
        return everyone[..., self._start] - self._died * (removed[..., self._start] - removed[..., self._stop])


def _running(values: np.ndarray) -> np.ndarray:
    sums = np.zeros((*values.shape[:-1], values.shape[-1] + 1))
    np.cumsum(values, axis=-1, out=sums[..., 1:])
    return sums


def fit_cox(
    design: np.ndarray, likelihood: PartialLikelihood, ridge: float | np.ndarray = 1e-6
) -> tuple[np.ndarray, np.ndarray]:
    """Minimises the loss plus ridge / 2 times the squared coefficients. Returns them and the information matrix."""
    design = np.asarray(design, float)
    design = design - design.mean(0)
    penalty = np.broadcast_to(ridge, design.shape[1])

    def objective(coefficients: np.ndarray) -> float:
        return likelihood.loss(design @ coefficients) + 0.5 * penalty @ coefficients**2

    coefficients = np.zeros(design.shape[1])
    value = objective(coefficients)
    for _ in range(_NEWTON_STEPS):
        risk = design @ coefficients
        gradient = design.T @ likelihood.gradient(risk) + penalty * coefficients
        information = design.T @ likelihood.curvature(risk, design) + np.diag(penalty)
        step = np.linalg.solve(information, gradient)
        if gradient @ step < 1e-10:
            return coefficients - step, information
        size = 1.0
        while (tried := objective(coefficients - size * step)) > value and size > _SMALLEST_STEP:
            size /= 2
        if tried >= value:
            break
        coefficients, value = coefficients - size * step, tried
    return coefficients, information
