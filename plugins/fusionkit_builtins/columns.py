"""Statistics of each column of a wide table, skipping missing values."""

from collections.abc import Iterator

import numpy as np
from numba import njit

# Few enough columns that their transposed copy stays in the processor's cache.
_CHUNK = 128


def column_chunks(values: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """Runs of columns, each as a fresh (columns, patients) array."""
    for start in range(0, values.shape[1], _CHUNK):
        chunk = slice(start, start + _CHUNK)
        yield chunk, values[:, chunk].T.copy()


def quantiles(values: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """(columns, shares): the observed value nearest to each quantile; NaN for an empty column."""
    found = np.empty((values.shape[1], len(shares)), np.float32)
    for chunk, columns in column_chunks(values):
        found[chunk] = row_quantiles(columns, shares)
    return found


def row_quantiles(rows: np.ndarray, shares: np.ndarray, ordered: bool = False) -> np.ndarray:
    rows = rows if ordered else np.sort(rows, axis=1)
    last = np.full((len(rows), 1), rows.shape[1] - 1)
    if np.isnan(rows[:, -1]).any():
        last -= np.isnan(rows).sum(1, keepdims=True)
    return np.take_along_axis(rows, np.rint(last.clip(0) * shares).astype(int), axis=1)


@njit(cache=True, nogil=True)
def mean_and_sd(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Both are zero for an empty column, and the SD is exactly zero for a constant one."""
    width = values.shape[1]
    count, mean, squares = np.zeros(width), np.zeros(width), np.zeros(width)
    for row in values:
        for column in range(width):
            known = row[column] == row[column]
            count[column] += known
            mean[column] += row[column] if known else 0
    count = np.maximum(count, 1)
    mean /= count
    for row in values:
        for column in range(width):
            squares[column] += (row[column] - mean[column]) ** 2 if row[column] == row[column] else 0
    return mean, np.sqrt(squares / count)


def fit_scale(values: np.ndarray) -> dict[str, np.ndarray]:
    """The `mean` and `factor` that turn columns into z-scores. A constant column gets the factor zero."""
    mean, sd = mean_and_sd(values)
    return {"mean": mean, "factor": np.divide(1, sd, out=np.zeros_like(sd), where=sd > 0)}


@njit(cache=True, nogil=True)
def z_scores(values: np.ndarray, mean: np.ndarray, factor: np.ndarray) -> np.ndarray:
    """A missing value becomes zero, the mean."""
    scores = np.empty(values.shape, np.float32)
    for row in range(values.shape[0]):
        for column in range(values.shape[1]):
            value = values[row, column]
            scores[row, column] = (value - mean[column]) * factor[column] if value == value else 0
    return scores
