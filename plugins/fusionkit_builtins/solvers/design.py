"""Blocks as the standardised columns that linear models are fitted on."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fusionkit import Block, InputError
from fusionkit_builtins.columns import fit_scale, z_scores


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
        mean, factor = np.empty((2, len(owner)))
        for index, block in enumerate(blocks.values()):
            own, scale = owner == index, fit_scale(block.only_present().values)
            scores = z_scores(block.values, **scale)
            scores[~block.present] = 0
            columns[own], mean[own], factor[own] = scores[order].T, scale["mean"], scale["factor"]
        return cls(columns, list(blocks), owner, present, mean, factor)

    def by_input(self, values: np.ndarray) -> dict[str, np.ndarray]:
        return {name: values[self.owner == index] for index, name in enumerate(self.names)}

    def scores(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        """A selector's answer: the size of each weight, and NaN, which is never kept, for a zero."""
        if not weights.any():
            raise InputError("no feature could be selected: none varies with the training patients' outcomes")
        return self.by_input(np.where(weights != 0, np.abs(weights), np.nan))


def with_any(blocks: Mapping[str, Block]) -> np.ndarray:
    """Which patients have at least one of the blocks."""
    return np.logical_or.reduce([block.present for block in blocks.values()])
