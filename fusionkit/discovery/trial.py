"""Trying one input against the outcome, exactly as a run would load it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fusionkit.cohort.cohort import Cohort
from fusionkit.cohort.joining import Loader
from fusionkit.cohort.spec import CohortSpec
from fusionkit.cohort.tables import TableSource
from fusionkit.discovery.linking import NARROW
from fusionkit.errors import InputError
from fusionkit.plugin.blocks import Block

_ROLE = "input"
# No single measurement ranks survival this well, given this many events.
_INCREDIBLE_C = 0.93
_FEWEST_EVENTS = 15


class Suspect(InputError):
    """An input that can be read, but should not be used unasked."""


@dataclass
class Trial:
    source: TableSource
    outcome: dict[str, Any]

    def load(self, keys: dict[str, Any]) -> tuple[Cohort, Block]:
        """Raises `InputError` for an input that cannot be read, or that looks like the outcome under another name."""
        spec = CohortSpec.model_validate({"outcome": self.outcome, "modalities": {_ROLE: keys}})
        cohort = Loader(spec, self.source, True, {}).load("")
        block = cohort.blocks[_ROLE]
        if not block.is_bag and block.width <= NARROW:
            for name, values in zip(block.features, block.values.T, strict=True):
                if (c := _concordance(cohort, values)) > _INCREDIBLE_C:
                    raise Suspect(f"column '{name}' alone has a C of {c:.2f}, so it probably holds the outcome")
        return cohort, block


def _concordance(cohort: Cohort, values: np.ndarray) -> float:
    from fusionkit.survival import UndefinedMetric, harrell_c

    known = ~np.isnan(values)
    if cohort.outcomes.event[known].sum() < _FEWEST_EVENTS:
        return 0.5
    try:
        return 0.5 + abs(harrell_c(cohort.outcomes.time[known], cohort.outcomes.event[known], values[known]) - 0.5)
    except UndefinedMetric:
        return 0.5
