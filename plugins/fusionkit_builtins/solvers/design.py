"""Blocks as the standardised columns that linear models are fitted on."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fusionkit import Block, InputError
from fusionkit_builtins.columns import column_chunks, fit_scale


@dataclass(frozen=True)
class Design:
    """Z-scores of all inputs, (features, patients). A patient who lacks an input has its mean, zero."""

    columns: np.ndarray
    names: list[str]
    # Which input each feature belongs to, and which patients have each input: (features,) and (inputs, patients).
    owner: np.ndarray
    present: np.ndarray
    mean: np.ndarray
    factor: np.ndarray

    @classmethod
    def of(cls, blocks: Mapping[str, Block], order: np.ndarray | slice = slice(None)) -> "Design":
        """With the patients in the given order."""
        owner = np.repeat(np.arange(len(blocks)), [block.width for block in blocks.values()])
        present = np.array([block.present[order] for block in blocks.values()])
        columns = np.empty((len(owner), present.shape[1]), np.float32)
        design = cls(columns, list(blocks), owner, present, *np.empty((2, len(owner))))
        tables, means, factors = (design.by_input(part).values() for part in (columns, design.mean, design.factor))
        for block, had, table, mean, factor in zip(blocks.values(), present, tables, means, factors, strict=True):
            scale = fit_scale(block.only_present().values)
            mean[:], factor[:] = scale["mean"], scale["factor"]
            for chunk, values in column_chunks(block.values):
                table[chunk] = (values[:, order] - mean[chunk, None]) * factor[chunk, None]
            table[:, ~had] = 0
        return design

    def by_input(self, values: np.ndarray) -> dict[str, np.ndarray]:
        """Views of each input's part."""
        starts = np.searchsorted(self.owner, np.arange(1, len(self.names)))
        return dict(zip(self.names, np.split(values, starts), strict=True))

    def scores(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        """A selector's answer: the size of each weight, and NaN, which is never kept, for a zero."""
        if not weights.any():
            raise InputError("no feature could be selected: none varies with the training patients' outcomes")
        return self.by_input(np.where(weights != 0, np.abs(weights), np.nan))


def with_any(blocks: Mapping[str, Block]) -> np.ndarray:
    """Which patients have at least one of the blocks."""
    return np.logical_or.reduce([block.present for block in blocks.values()])
