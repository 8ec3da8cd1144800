"""What a model remembers of each input's training values, and the made-up patients drawn from that."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fusionkit.graph.intake import Intake
from fusionkit.graph.model import Model
from fusionkit.plugin.blocks import Block

SHARES = np.array([0, 0.05, 0.25, 0.5, 0.75, 0.95, 1])
# How often a made-up patient gets each quantile: the share of values that lie nearest to it.
_CHANCES = np.diff([0, *(SHARES[1:] + SHARES[:-1]) / 2, 1])
_COLUMNS_AT_ONCE = 256
_MADE_UP_BAG = 8


@dataclass(frozen=True, eq=False)
class Profile:
    """One input after intake. `quantiles` is (SHARES, features), and `observed` each feature's share of known values.

    `labels` lists what each categorical column held. `absent` counts the training patients without the input.
    """

    kind: str
    is_bag: bool
    absent: int
    labels: Mapping[str, list[str]]
    quantiles: np.ndarray
    observed: np.ndarray

    @classmethod
    def of(cls, read: Block, taken_in: Block) -> "Profile":
        values = taken_in.only_present().values
        labels = {name: list(levels) for name, levels in read.levels.items()}
        return cls(read.kind, read.is_bag, int((~read.present).sum()), labels, *describe_columns(values))

    @property
    def median(self) -> np.ndarray:
        return self.quantiles[len(SHARES) // 2]


def describe_columns(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's quantiles, which are values that it holds, and its share of known values."""
    quantiles, known = np.empty((len(SHARES), values.shape[1]), np.float32), np.empty(values.shape[1], np.float32)
    for start in range(0, values.shape[1], _COLUMNS_AT_ONCE):
        part = slice(start, start + _COLUMNS_AT_ONCE)
        columns = np.sort(np.ascontiguousarray(values[:, part].T))
        known[part] = np.count_nonzero(columns == columns, axis=1)
        ranks = np.rint(np.outer((known[part] - 1).clip(0), SHARES)).astype(int)
        quantiles[:, part] = np.take_along_axis(columns, ranks, axis=1).T
    return quantiles, known / len(values)


class Inputs:
    """A model's inputs by name, and the model as a function of them."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.steps = {step.node: step for step in model.plan.steps if step.operator is Intake}

    def columns(self, name: str) -> tuple[str, ...]:
        """The columns of the training table."""
        return tuple(self._fitted(name)["state"]["features"])

    def features(self, name: str) -> tuple[str, ...]:
        """The same after intake, which turns labels into indicators."""
        return tuple(self._fitted(name)["features"] or self.columns(name))

    def take_in(self, name: str, block: Block) -> Block:
        step = self.steps[name]
        return self.model.evaluate({step.reads[0]: block}, step.writes)[step.writes[0]]

    def predict(self, blocks: Mapping[str, Block]) -> dict[str, np.ndarray]:
        return self.model.predict({step.writes[0]: blocks[name] for name, step in self.steps.items()})

    def fills_gaps(self, name: str) -> bool:
        """Whether the recipe itself deals with missing values in this input."""
        gappy = set(self.steps[name].writes)
        for step in self.model.plan.steps:
            if gappy.intersection(step.reads):
                if step.operator.missing == "refuse":
                    return False
                gappy.update(step.writes if step.operator.missing == "keep" else ())
        return True

    def made_up(self, profiles: Mapping[str, Profile], patients: int) -> dict[str, Block]:
        """Patients whose features are drawn, each by itself, from the training quantiles."""
        # Unlike a Generator, RandomState gives the same numbers in every release of numpy.
        random, blocks = np.random.RandomState(0), {}
        for name, profile in profiles.items():
            rows = patients * (_MADE_UP_BAG if profile.is_bag else 1)
            drawn = random.choice(len(SHARES), (rows, profile.quantiles.shape[1]), p=_CHANCES)
            values = np.take_along_axis(profile.quantiles, drawn, axis=0)
            offsets = np.arange(0, rows + 1, _MADE_UP_BAG) if profile.is_bag else None
            blocks[name] = Block(values, self.features(name), np.ones(patients, bool), profile.kind, offsets)
        return blocks

    def _fitted(self, name: str) -> dict:
        return self.model.fitted[self.steps[name].id]
