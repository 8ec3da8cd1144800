"""The one type that travels on every edge of a graph."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np


@dataclass(frozen=True, eq=False)
class Block:
    """One modality, or something made from it, for a list of patients.

    A table has one row of `values` a patient, all zeros for a patient who is not `present`. A bag has any number of
    rows a patient (tiles, nuclei): patient i owns `values[offsets[i]:offsets[i + 1]]`. A missing value is NaN.
    Blocks are shared between steps, so never write to one.
    """

    values: np.ndarray
    features: tuple[str, ...]
    present: np.ndarray
    kind: str = ""
    offsets: np.ndarray | None = None
    # Names for the codes in categorical columns. Operators get indicator columns in their place.
    levels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    @classmethod
    def table(cls, values: np.ndarray, features: Sequence[str] | None = None, kind: str = "") -> "Block":
        """A table in which every patient is present."""
        values = np.asarray(values, np.float32)
        names = tuple(f"x{index}" for index in range(values.shape[1])) if features is None else tuple(features)
        return cls(values, names, np.ones(len(values), bool), kind)

    def __len__(self) -> int:
        return len(self.present)

    @property
    def width(self) -> int:
        return self.values.shape[1]

    @property
    def is_bag(self) -> bool:
        return self.offsets is not None

    def with_values(self, values: np.ndarray, features: Sequence[str] | None = None) -> "Block":
        """The same rows with new values, and new feature names if given."""
        names = self.features if features is None else tuple(features)
        if values.shape != (len(self.values), len(names)):
            raise ValueError(f"expected {len(self.values)} rows of {len(names)} features, got shape {values.shape}")
        return replace(self, values=np.asarray(values, np.float32), features=names)

    def columns(self, indices: np.ndarray) -> "Block":
        return self.with_values(self.values.take(indices, axis=1), [self.features[index] for index in indices])

    def take(self, rows: np.ndarray) -> "Block":
        """The patients at the given positions."""
        if self.offsets is None:
            return replace(self, values=self.values[rows], present=self.present[rows])
        sizes = np.diff(self.offsets)[rows]
        offsets = np.concatenate([[0], np.cumsum(sizes)])
        members = np.repeat(self.offsets[rows] - offsets[:-1], sizes) + np.arange(offsets[-1])
        return replace(self, values=self.values[members], present=self.present[rows], offsets=offsets)

    def only_present(self) -> "Block":
        return self if self.present.all() else self.take(np.flatnonzero(self.present))

    def spread(self, present: np.ndarray) -> "Block":
        """The reverse of `only_present`: these patients in the true places of the mask, absent ones between them."""
        if present.all():
            return self
        if self.offsets is not None:
            return replace(self, present=present, offsets=self.offsets[np.concatenate([[0], np.cumsum(present)])])
        values = np.zeros((len(present), self.width), np.float32)
        values[present] = self.values
        return replace(self, values=values, present=present)


def join_blocks(blocks: Mapping[str, Block]) -> Block:
    """Tables side by side, with features named `block:feature`. A patient is present if present in any."""
    return Block(
        np.hstack([block.values for block in blocks.values()]),
        tuple(f"{name}:{feature}" for name, block in blocks.items() for feature in block.features),
        np.logical_or.reduce([block.present for block in blocks.values()]),
    )
