"""Scores that are weighted sums over groups of z-scored columns, such as gene modules and pathways."""

from collections.abc import Mapping

import numpy as np

from fusionkit import Block, State


def first_component(scores: np.ndarray) -> np.ndarray:
    """Weights that turn centred columns into their first left singular vector, signed to follow most of them."""
    from scipy.linalg import eigh

    scores = scores.astype(float)
    wide = scores.shape[1] > len(scores)
    gram = scores @ scores.T if wide else scores.T @ scores
    (square,), vectors = eigh(gram, subset_by_index=[len(gram) - 1] * 2)
    weights = scores.T @ vectors[:, 0] / square if wide else vectors[:, 0] / np.sqrt(square)
    return -weights if (np.sign(weights).sum() or weights.sum()) < 0 else weights


def pack_groups(columns: Mapping[str, np.ndarray], weights: list[np.ndarray]) -> State:
    """Named groups of columns, with each column's weight, as the parts of a sparse matrix."""
    return {
        "names": list(columns),
        "columns": np.concatenate(list(columns.values())),
        "starts": np.cumsum([0, *map(len, weights)]),
        "weights": np.concatenate(weights).astype(np.float32),
    }


def group_scores(block: Block, scores: np.ndarray, groups: State) -> Block:
    from scipy.sparse import csr_array

    shape = len(groups["names"]), scores.shape[1]
    weights = csr_array((groups["weights"], groups["columns"], groups["starts"]), shape)
    return block.with_values(np.ascontiguousarray((weights @ scores.T).T), groups["names"])


def member_names(block: Block, columns: Mapping[str, np.ndarray]) -> dict[str, list[str]]:
    return {name: [block.features[column] for column in members] for name, members in columns.items()}
