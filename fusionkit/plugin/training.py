"""What a step may know while it is fitted."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

SURVIVAL = "survival"
DIAGNOSIS = "diagnosis"


@dataclass(frozen=True, eq=False)
class Training:
    """The training patients' outcomes, in the order of their blocks, and the resources of one fit.

    `targets` holds one number a patient for each further outcome, NaN where it is unknown; the cohort's stage is
    `targets["diagnosis"]`. Draw all randomness from `seed`.
    """

    patients: np.ndarray
    time: np.ndarray
    event: np.ndarray
    targets: Mapping[str, np.ndarray] = field(default_factory=dict)
    groups: np.ndarray | None = None
    seed: int = 0
    threads: int = 1
    device: str = "cpu"
    notes: dict[str, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.patients)

    def take(self, rows: np.ndarray) -> "Training":
        return replace(
            self,
            patients=self.patients[rows],
            time=self.time[rows],
            event=self.event[rows],
            targets={name: values[rows] for name, values in self.targets.items()},
            groups=None if self.groups is None else self.groups[rows],
        )

    def note(self, **facts: Any) -> None:
        """Records plain facts about this fit, such as dropped columns, for the run's summary."""
        self.notes.update(facts)

    def folds(self, count: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """Seeded (fitting rows, held-out rows) pairs that balance events and keep each group together."""
        fold_of = self._deal(count)
        held_out = (fold_of == fold for fold in np.unique(fold_of))
        return [(np.flatnonzero(~held), np.flatnonzero(held)) for held in held_out]

    def holdout(self, share: float) -> tuple[np.ndarray, np.ndarray]:
        """One such pair, which holds out about `share` of the patients."""
        random = np.random.default_rng(self.seed)
        held = np.zeros(len(self), bool)
        if self.groups is None:
            for stratum in (np.flatnonzero(self.event), np.flatnonzero(~self.event)):
                held[random.permutation(stratum)[: round(share * len(stratum))]] = True
        else:
            group_of, counts = self._group_counts()
            wanted, taken = share * counts.sum(0), np.zeros(2)
            for group in random.permutation(len(counts)):
                miss = np.abs([taken + counts[group] - wanted, taken - wanted]) / np.maximum(wanted, 1)
                if miss[0].sum() < miss[1].sum():
                    taken += counts[group]
                    held[group_of == group] = True
        return np.flatnonzero(~held), np.flatnonzero(held)

    def _deal(self, count: int) -> np.ndarray:
        random = np.random.default_rng(self.seed)
        if self.groups is None:
            order = np.lexsort((random.random(len(self)), ~self.event))
            return np.argsort(order) % count
        # Large groups go first, each to the fold that has least of what the group brings.
        group_of, counts = self._group_counts()
        shares = counts / np.maximum(counts.sum(0), 1)
        filled = np.zeros((count, 2))
        fold_of_group = np.empty(len(counts), int)
        for group in np.argsort(-shares.sum(1) * random.uniform(0.5, 1, len(counts))):
            fold_of_group[group] = fold = np.argmin(filled @ (shares[group] + 1e-9))
            filled[fold] += shares[group]
        return fold_of_group[group_of]

    def _group_counts(self) -> tuple[np.ndarray, np.ndarray]:
        """Each patient's group number, and each group's counts of events and of censored patients."""
        group_of = np.unique(np.asarray(self.groups), return_inverse=True)[1]
        return group_of, np.column_stack([np.bincount(group_of, self.event), np.bincount(group_of, ~self.event)])
