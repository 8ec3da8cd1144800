import numpy as np
from numba import njit
from pydantic import Field

from fusionkit import Block, State, Training, Transform
from fusionkit_builtins.columns import fit_scale, z_scores

_PATIENTS_AT_ONCE = 512


class Impute(Transform):
    """Fills each missing value from the nearest training patients who have it, weighted by inverse distance.

    The distance is the root mean squared difference of z-scores over the features that both patients have. The model
    stores the training patients' rows only if some of their values were missing; otherwise, and when no neighbour has
    the feature, a missing value becomes the training mean.
    """

    name = "impute"
    missing = "fill"

    class Options(Transform.Options):
        neighbours: int = Field(10, ge=0, description="0 always fills in the mean, and stores no patient")

    options: Options

    def fit(self, block: Block, training: Training) -> State:
        keeps_rows = self.options.neighbours and np.isnan(block.values.sum())
        return {"scale": fit_scale(block.values), "donors": block.values if keeps_rows else None}

    def apply(self, block: Block, state: State) -> Block:
        incomplete = np.flatnonzero(np.isnan(block.values.sum(1)))
        if not len(incomplete):
            return block
        values, scale, donors = block.values.copy(), state["scale"], state["donors"]
        for rows in np.array_split(incomplete, -(-len(incomplete) // _PATIENTS_AT_ONCE)):
            gappy = values[rows]
            if donors is not None:
                _fill(gappy, donors, _distances(gappy, donors, scale), self.options.neighbours)
            values[rows] = np.where(np.isnan(gappy), scale["mean"], gappy)
        return block.with_values(values)

    def stores_patients(self, state: State) -> bool:
        return state["donors"] is not None


def _distances(first: np.ndarray, second: np.ndarray, scale: State) -> np.ndarray:
    """(first, second); infinite for a pair with no feature in common."""
    squares, shared = np.zeros((2, len(first), len(second)))
    # In double precision, or rounding would reorder near neighbours; in pieces, to spare memory.
    for start in range(0, first.shape[1], 2048):
        part = slice(start, start + 2048)
        mean, factor = scale["mean"][part], scale["factor"][part]
        a, b = (z_scores(rows[:, part].copy(), mean, factor).astype(float) for rows in (first, second))
        has_a, has_b = (1.0 - np.isnan(rows[:, part]) for rows in (first, second))
        squares += a**2 @ has_b.T + has_a @ (b**2).T - 2 * a @ b.T
        shared += has_a @ has_b.T
    return np.sqrt(np.divide(squares.clip(0), shared, out=np.full_like(shared, np.inf), where=shared > 0))


@njit(cache=True, nogil=True)
def _fill(rows: np.ndarray, donors: np.ndarray, distances: np.ndarray, neighbours: int) -> None:
    for index, row in enumerate(rows):
        nearest = np.argsort(distances[index], kind="mergesort")
        for column in np.flatnonzero(np.isnan(row)):
            used, total, weights = 0, 0.0, 0.0
            for donor in nearest:
                if used == neighbours:
                    break
                if not np.isnan(donors[donor, column]):
                    weight = 1 / max(distances[index, donor], 1e-6)
                    used, total, weights = used + 1, total + weight * donors[donor, column], weights + weight
            if weights > 0:
                row[column] = total / weights
