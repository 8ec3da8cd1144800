"""Features as bytes: each is cut at up to 15 of its quantiles."""

from collections.abc import Mapping

import numpy as np
from numba import njit

from fusionkit import Block
from fusionkit_builtins.columns import column_chunks, row_quantiles
from fusionkit_builtins.forest.trees import BINS

_SHARES = np.arange(BINS) / BINS


def with_presence(blocks: Mapping[str, Block]) -> list[np.ndarray]:
    """Each block's table with a last column that says who has it, so that trees can treat absence apart."""
    return [np.column_stack([block.values, block.present]) for block in blocks.values()]


def bin_features(values: np.ndarray, order: np.ndarray, bins: np.ndarray, edges: np.ndarray) -> None:
    """Fills `bins`, (features, patients in `order`), and `edges`: a value above edge k has a bin above k."""
    for chunk, columns in column_chunks(values):
        edges[chunk] = _edges(row_quantiles(columns, _SHARES), columns.max(1, keepdims=True))
        _count_edges_below(columns, edges[chunk], order, bins[chunk])


def _edges(quantiles: np.ndarray, largest: np.ndarray) -> np.ndarray:
    """An edge at the largest value would part nobody, so it moves just under: a rare zero among ones still splits."""
    return np.minimum(quantiles[:, 1:], np.nextafter(largest, -np.inf, dtype=np.float32))


@njit(cache=True, nogil=True)
def _count_edges_below(columns: np.ndarray, edges: np.ndarray, order: np.ndarray, bins: np.ndarray) -> None:
    counts = np.empty(columns.shape[1], np.uint8)
    for feature in range(len(columns)):
        column, own = columns[feature], edges[feature]
        for patient in range(len(column)):
            count = np.int32(0)
            for edge in range(BINS - 1):
                count += np.int32(column[patient] > own[edge])
            counts[patient] = count
        for position in range(len(order)):
            bins[feature, position] = counts[order[position]]
