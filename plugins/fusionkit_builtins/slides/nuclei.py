"""DGM2FS's seven measurements of each nucleus, in microns."""

import numpy as np
import pandas as pd
from numba import njit
from scipy.spatial import Delaunay, QhullError

MEASUREMENTS = ["area", "major", "minor", "ratio", "distMean", "distMax", "distMin"]


def measure_nuclei(labels: np.ndarray, mpp: float) -> pd.DataFrame:
    """A row for each label, with its centre `x`, `y`. A nucleus cut by the image's edge counts only as a neighbour."""
    sums = _moment_sums(labels)[1:]
    y, x, yy, xx, xy = sums[:, 1:].T / sums[:, 0]
    yy, xx, xy = yy - y * y, xx - x * x, xy - x * y
    # The axes of the ellipse with the same second moments. A pixel's own are 1/12.
    middle, spread = (xx + yy) / 2 + 1 / 12, np.hypot((xx - yy) / 2, xy)
    major, minor = 4 * mpp * np.sqrt([middle + spread, middle - spread])
    centres = (np.column_stack([x, y]) + 0.5) * mpp
    columns = [*centres.T, sums[:, 0] * mpp**2, major, minor, major / minor, *_neighbour_distances(centres)]
    table = pd.DataFrame(np.column_stack(columns), pd.RangeIndex(1, len(sums) + 1), ["x", "y", *MEASUREMENTS])
    return table.drop(on_edge(labels)).rename_axis("label")


def on_edge(labels: np.ndarray) -> np.ndarray:
    return np.setdiff1d(np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]]), [0])


def _neighbour_distances(centres: np.ndarray) -> np.ndarray:
    """(3, nuclei): the mean, longest and shortest Delaunay edge; NaN where the centres form no triangle."""
    distances = np.full((3, len(centres)), np.nan)
    try:
        starts, neighbours = Delaunay(centres).vertex_neighbor_vertices
    except (QhullError, ValueError):
        return distances
    counts = np.diff(starts)
    lengths = np.linalg.norm(np.repeat(centres, counts, axis=0) - centres[neighbours], axis=1)
    for row, reduction in zip(distances, (np.add, np.maximum, np.minimum), strict=True):
        row[counts > 0] = reduction.reduceat(lengths, starts[:-1][counts > 0])
    distances[0] /= counts.clip(1)
    return distances


@njit(cache=True, nogil=True)
def _moment_sums(labels: np.ndarray) -> np.ndarray:
    sums = np.zeros((labels.max() + 1, 6))
    for y in range(labels.shape[0]):
        for x in range(labels.shape[1]):
            if labels[y, x]:
                for moment, value in enumerate((1, y, x, y * y, x * x, x * y)):
                    sums[labels[y, x], moment] += value
    return sums
