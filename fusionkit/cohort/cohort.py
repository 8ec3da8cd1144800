"""A cohort in memory."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from fusionkit.plugin.blocks import Block
from fusionkit.plugin.training import Training
from fusionkit.storage import digest


@dataclass(frozen=True, eq=False)
class Cohort:
    """Blocks and outcomes over the same patients, sorted by ID, with an account of those left out."""

    name: str
    blocks: Mapping[str, Block]
    modalities: tuple[str, ...]
    outcomes: Training
    has_outcomes: bool = True
    unit: str | None = None
    # For each categorical target, the names of its codes.
    labels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # For each target, the blocks that hold its very column.
    target_inputs: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # Patient IDs by the reason for leaving them out.
    excluded: Mapping[str, list[str]] = field(default_factory=dict)
    notices: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.outcomes)

    @property
    def patients(self) -> np.ndarray:
        return self.outcomes.patients

    def without(self, reasons: Mapping[str, np.ndarray]) -> "Cohort":
        """Leaves out the patients in each mask, counting each under the first reason that applies."""
        excluded, kept = dict(self.excluded), np.ones(len(self), bool)
        for reason, mask in reasons.items():
            if (mask & kept).any():
                excluded[reason] = sorted([*excluded.get(reason, []), *self.patients[mask & kept]])
                kept &= ~mask
        if kept.all():
            return self
        rows = np.flatnonzero(kept)
        return replace(self, blocks=self.take(rows), outcomes=self.outcomes.take(rows), excluded=excluded)

    def take(self, rows: np.ndarray) -> dict[str, Block]:
        return {name: block.take(rows) for name, block in self.blocks.items()}

    @cached_property
    def hashes(self) -> dict[str, str]:
        """SHA-256 of each part's content as it was read, so the same for any row order or file format."""
        outcomes = self.outcomes
        hashes = {
            name: digest(block.values, block.features, block.present, block.kind, block.offsets, dict(block.levels))
            for name, block in self.blocks.items()
        }
        known = [list(self.patients), outcomes.time, outcomes.event, dict(outcomes.targets), outcomes.groups]
        return {**hashes, "(outcomes)": digest(known, dict(self.labels), self.unit)}
