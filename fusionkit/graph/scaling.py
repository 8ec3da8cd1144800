"""Z-scores for looking into a fitted model, where a gap or an outlier must not decide what is seen."""

from dataclasses import dataclass

import numpy as np

_LARGEST = 4


@dataclass(frozen=True, eq=False)
class Scale:
    """Missing values, absent patients and constant features score zero, and no score is beyond 4."""

    mean: np.ndarray
    factor: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> "Scale":
        count = np.full(values.shape[1], len(values))
        if not np.isfinite(values.sum()):
            count = np.isfinite(values).sum(0)
        count = np.maximum(count, 1)
        mean = (_filled(values).sum(0, dtype=float) / count).astype(np.float32)
        centred = _filled(values - mean)
        sd = np.sqrt(np.einsum("pf,pf->f", centred, centred) / count).astype(np.float32)
        return cls(mean, np.divide(1, sd, out=np.zeros_like(sd), where=sd > 1e-30))

    def scores(self, values: np.ndarray, present: np.ndarray) -> np.ndarray:
        scores = _filled(values - self.mean)
        scores *= self.factor
        scores[~present] = 0
        return scores.clip(-_LARGEST, _LARGEST, out=scores)


def _filled(values: np.ndarray) -> np.ndarray:
    return values if np.isfinite(values.sum()) else np.where(np.isfinite(values), values, np.float32(0))
