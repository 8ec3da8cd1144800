"""The directions, over patients, in which wide tables vary most."""

from collections.abc import Sequence

import numpy as np


def leading_basis(tables: Sequence[np.ndarray], rank: int, seed: int, passes: int = 1) -> np.ndarray:
    """Orthonormal (patients, rank) columns, by randomised subspace iteration on the tables side by side."""
    patients = len(tables[0])
    rank = min(rank, patients, sum(table.shape[1] for table in tables))
    basis = np.random.default_rng(seed).standard_normal((patients, rank), np.float32)
    for _ in range(passes):
        basis = np.linalg.qr(np.sum([table @ (table.T @ basis) for table in tables], axis=0))[0]
    return basis
