"""Refits that test a model: without one of its inputs, or on shuffled outcomes."""

from dataclasses import dataclass, replace

import numpy as np

from fusionkit.cohort.cohort import Cohort
from fusionkit.storage import derive_seed

MAX_SHUFFLES = 1000


@dataclass(frozen=True)
class Control:
    """The recipe of `model`, on the run's own splits of a changed cohort."""

    model: str
    without: str | None = None
    shuffle: int | None = None

    @property
    def name(self) -> str:
        """No recipe can have it, since a recipe is named after a file."""
        return f"{self.model}/" + (f"without {self.without}" if self.without else f"shuffle {self.shuffle}")

    def shuffled(self, cohort: Cohort, seed: int) -> Cohort:
        """Outcomes and other targets move between patients together. An input is left out by the plan alone."""
        if self.shuffle is None:
            return cohort
        order = np.random.default_rng(derive_seed(seed, "shuffle", self.shuffle)).permutation(len(cohort))
        outcomes = replace(cohort.outcomes.take(order), patients=cohort.patients, groups=cohort.outcomes.groups)
        return replace(cohort, outcomes=outcomes)
