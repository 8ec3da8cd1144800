from collections.abc import Mapping

import torch
from pydantic import Field
from torch import Tensor, nn

from fusionkit import Head


class HazardHead(Head):
    """Discrete-time survival (Gensheimer and Narasimhan 2019): a logistic hazard for each interval of time.

    Intervals end at quantiles of the training patients' event times. A censored patient survives every interval whose
    middle they reach. The risk is the log of the cumulative hazard, averaged over the intervals' ends.
    """

    name = "hazard"

    class Options(Head.Options):
        bins: int = Field(4, ge=1, le=1000, description="Intervals of time")

    ends: Tensor
    base: Tensor

    def __init__(self, options: Options, width: int, classes: int = 0) -> None:
        super().__init__(options, width, classes)
        self.width = 1
        self.linear = nn.Linear(width, options.bins)
        self.register_buffer("ends", torch.arange(1, options.bins + 1, dtype=torch.float64))
        self.register_buffer("base", torch.zeros(options.bins))

    def prepare(self, target: Mapping[str, Tensor]) -> None:
        """Outputs start at the life table's hazards, so that training is spent on what sets patients apart."""
        times = target["time"][target["event"]] if target["event"].any() else target["time"]
        self.ends = times.quantile(torch.linspace(0, 1, len(self.ends) + 1, dtype=times.dtype)[1:])
        died, survived = (flags.sum(0) for flags in self._history(target))
        self.base = torch.log((died + 0.5) / (survived + 0.5))

    def forward(self, values: Tensor) -> Tensor:
        return self.linear(values) + self.base

    def loss(self, raw: Tensor, target: Mapping[str, Tensor], usable: Tensor) -> Tensor:
        died, survived = self._history(target)
        losses = died * nn.functional.softplus(-raw) + survived * nn.functional.softplus(raw)
        return (losses * usable[:, None]).sum()

    def predict(self, raw: Tensor) -> Tensor:
        return nn.functional.softplus(raw).cumsum(1).mean(1, keepdim=True).clamp(min=1e-30).log()

    def _history(self, target: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
        """(patients, intervals): in which each patient died, and which they survived."""
        time, event = target["time"].reshape(-1, 1), target["event"].reshape(-1, 1)
        starts = nn.functional.pad(self.ends[:-1], (1, 0))
        reached = time > nn.functional.pad(self.ends[:-1], (1, 0), value=-1)
        return event & reached & (time <= self.ends), torch.where(
            event, time > self.ends, time >= (starts + self.ends) / 2
        )
