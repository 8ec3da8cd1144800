from collections.abc import Mapping
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from fusionkit import Head


class CoxHead(Head):
    """A linear log hazard ratio, trained on Cox's negative log partial likelihood, summed over events.

    An event's risk set holds the patient and everyone with an equal or later time. Higher risk, earlier event.
    """

    name = "cox"
    smallest_batch = 2

    class Options(Head.Options):
        ties: Literal["efron", "breslow"] = Field("efron", description="The rule for events at the same time")
        bound: float | None = Field(None, gt=0, description="Squash risks to within this of zero; the authors use 3")

    def __init__(self, options: Options, width: int, classes: int = 0) -> None:
        super().__init__(options, width, classes)
        self.width = 1
        # The likelihood cannot see an intercept, unless the bound makes it matter.
        self.linear = nn.Linear(width, 1, bias=options.bound is not None)

    def forward(self, values: Tensor) -> Tensor:
        risk = self.linear(values)
        return risk if self.options.bound is None else self.options.bound * (2 * risk.float().sigmoid() - 1)

    def loss(self, raw: Tensor, target: Mapping[str, Tensor], usable: Tensor) -> Tensor:
        risk, time, event, usable = (each.reshape(len(raw)) for each in (raw, target["time"], target["event"], usable))
        falling, order = torch.sort(-time, stable=True)
        start, stop = torch.searchsorted(falling, falling), torch.searchsorted(falling, falling, right=True)
        died, risk = (event.bool() & usable)[order], torch.where(usable, risk.double(), -1e30)[order]
        risk = risk - risk.detach().max()
        # The floor keeps every risk set's sum above zero.
        risk = risk.detach().clamp(min=-300) + (risk - risk.detach())
        weight = risk.exp()
        sums = _running(weight)[stop]
        if self.options.ties == "efron":
            deaths, dying = _running(died.double()), _running(weight * died)
            removed = died * (deaths[:-1] - deaths[start]) / (deaths[stop] - deaths[start]).clamp(min=1)
            sums = sums - removed * (dying[stop] - dying[start])
        return ((sums.log() - risk) * died).sum().to(raw.dtype)


def _running(values: Tensor) -> Tensor:
    return nn.functional.pad(values.cumsum(0), (1, 0))
