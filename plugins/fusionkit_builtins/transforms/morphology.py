from itertools import pairwise

import numpy as np
from numba import njit
from pydantic import Field

from fusionkit import Block, State, Training, Transform

_STATISTICS = ("mean", "std", "skewness", "kurtosis", "entropy")
_MOST_STEPS = 1000


class Morphology(Transform):
    """Pools each patient's nuclei into histograms and moments, as DGM2FS does after Cheng et al. 2017.

    Each measurement gives the shares of nuclei in ten bins, `area_bin1` to `area_bin10`, and its mean, SD, skewness,
    kurtosis (3 for a normal law) and the histogram's entropy in bits. The seven of `fusionkit slides` give 105
    features. Bin centres come from k-means on the training patients' nuclei, and a nucleus falls to the nearest.

    Decisions: k-means starts from evenly spaced quantiles, so it needs no seed. Missing values are skipped. A patient
    with no value of a measurement gets its training means, and one whose values are all equal gets no skewness and a
    kurtosis of 3.
    """

    name = "morphology"
    takes = "bag"
    pools = True
    missing = "fill"

    class Options(Transform.Options):
        bins: int = Field(10, ge=2, le=100, description="Bins in each histogram")

    options: Options

    def fit(self, block: Block, training: Training) -> State:
        centres = np.array([_bin_centres(column, self.options.bins) for column in block.values.T])
        pooled = _pool(block, centres)
        return {"centres": centres, "usual": np.nansum(pooled, 0) / (~np.isnan(pooled)).sum(0).clip(1)}

    def apply(self, block: Block, state: State) -> Block:
        suffixes = [*(f"bin{number + 1}" for number in range(self.options.bins)), *_STATISTICS]
        names = [f"{feature}_{suffix}" for feature in block.features for suffix in suffixes]
        pooled = _pool(block, state["centres"])
        return Block.table(np.where(np.isnan(pooled), state["usual"], pooled), names, block.kind)

    def width(self, input_width: int) -> int:
        return input_width * (self.options.bins + len(_STATISTICS))


def _bin_centres(values: np.ndarray, bins: int) -> np.ndarray:
    """Lloyd's algorithm. On sorted values a cluster is a run, so running sums give its mean at no cost."""
    ordered = np.sort(values[~np.isnan(values)]).astype(float)
    if not len(ordered):
        return np.zeros(bins)
    sums = np.concatenate([[0], np.cumsum(ordered)])
    centres = ordered[((np.arange(bins) + 0.5) / bins * len(ordered)).astype(int)]
    for _ in range(_MOST_STEPS):
        ends = np.array([0, *np.searchsorted(ordered, (centres[:-1] + centres[1:]) / 2, "right"), len(ordered)])
        moved = np.sort(np.divide(np.diff(sums[ends]), np.diff(ends), out=centres.copy(), where=np.diff(ends) > 0))
        if np.array_equal(moved, centres):
            break
        centres = moved
    return centres


def _pool(block: Block, centres: np.ndarray) -> np.ndarray:
    assert block.offsets is not None
    edges = (centres[:, :-1] + centres[:, 1:]) / 2
    return np.array([_describe(block.values[start:end], edges).ravel() for start, end in pairwise(block.offsets)])


@njit(cache=True, nogil=True)
def _describe(nuclei: np.ndarray, edges: np.ndarray) -> np.ndarray:
    bins = edges.shape[1] + 1
    described = np.full((len(edges), bins + len(_STATISTICS)), np.nan)
    for column, row in enumerate(described):
        values = nuclei[:, column].astype(np.float64)
        values = values[~np.isnan(values)]
        if not len(values):
            continue
        row[:] = 0
        mean, second, third, fourth = values.mean(), 0.0, 0.0, 0.0
        for value in values:
            row[np.searchsorted(edges[column], value)] += 1
            second += (value - mean) ** 2 / len(values)
            third += (value - mean) ** 3 / len(values)
            fourth += (value - mean) ** 4 / len(values)
        row[:bins] /= len(values)
        shares = row[row > 0]
        row[bins], row[bins + 1] = mean, np.sqrt(second * len(values) / max(len(values) - 1, 1))
        row[bins + 2], row[bins + 3] = (third / second**1.5, fourth / second**2) if second > 0 else (0.0, 3.0)
        row[bins + 4] = -(shares * np.log2(shares)).sum()
    return described
