import numpy as np
from numba import njit
from scipy.special import ndtr, ndtri

from fusionkit import Block, State, Training, Transform
from fusionkit_builtins.columns import column_chunks, row_quantiles

# Evenly spaced on the normal scale, with both extremes.
_SHARES = np.concatenate([[0], ndtr(np.linspace(-2.6, 2.6, 31)), [1]])


class NormalScores(Transform):
    """Maps each feature to the normal quantile of its rank among the training patients.

    Outliers, skew and units then stop mattering, so raw counts and logs give much the same result. Ties share their
    middle rank. The map is stored at 33 quantiles, is linear between them and flat beyond. A missing value becomes 0.
    """

    name = "normal_scores"
    takes = "either"
    missing = "fill"

    def fit(self, block: Block, training: Training) -> State:
        knots, ranks = np.empty((2, block.width, len(_SHARES)), np.float32)
        for chunk, columns in column_chunks(block.values):
            columns.sort(axis=1)
            knots[chunk] = row_quantiles(columns, _SHARES, ordered=True)
            _middle_ranks(columns, knots[chunk], ranks[chunk])
        return {"knots": knots, "scores": ndtri(ranks)}

    def apply(self, block: Block, state: State) -> Block:
        if not state["knots"].shape == state["scores"].shape == (block.width, len(_SHARES)):
            raise ValueError("the stored quantiles do not match the features")
        scores = np.empty(block.values.shape, np.float32)
        for chunk, columns in column_chunks(block.values):
            _interpolate(columns, state["knots"][chunk], state["scores"][chunk])
            scores[:, chunk] = columns.T
        return block.with_values(scores)


@njit(cache=True, nogil=True)
def _middle_ranks(ordered: np.ndarray, knots: np.ndarray, ranks: np.ndarray) -> None:
    for feature, values in enumerate(ordered):
        known, below, through = np.searchsorted(values, np.inf, side="right"), 0, 0
        for index, knot in enumerate(knots[feature]):
            while below < known and values[below] < knot:
                below += 1
            through = max(through, below)
            while through < known and values[through] <= knot:
                through += 1
            ranks[feature, index] = (below + through) / (2 * known) if known else 0.5


@njit(cache=True, nogil=True, error_model="numpy")
def _interpolate(columns: np.ndarray, knots: np.ndarray, scores: np.ndarray) -> None:
    """In place, as a sum of ramps: with no search and no branch, many patients go at once."""
    total, zero = np.empty(columns.shape[1], np.float32), np.float32(0)
    for feature, values in enumerate(columns):
        total[:] = scores[feature, 0]
        for index in range(knots.shape[1] - 1):
            low, span = knots[feature, index], knots[feature, index + 1] - knots[feature, index]
            if span > 1e-30:
                slope = (scores[feature, index + 1] - scores[feature, index]) / span
                for patient in range(len(values)):
                    total[patient] += min(max(values[patient] - low, zero), span) * slope
        for patient in range(len(values)):
            values[patient] = total[patient] if values[patient] == values[patient] else zero
