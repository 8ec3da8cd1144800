from collections.abc import Mapping

import torch
from torch import Tensor

from fusionkit import Fusion
from fusionkit_builtins.fusions.widths import common_width


class Add(Fusion):
    """The sum of inputs of one width."""

    name = "add"

    def __init__(self, options: Fusion.Options, widths: Mapping[str, int]) -> None:
        super().__init__(options, widths)
        self.width = common_width(widths)

    def forward(self, features: Mapping[str, Tensor]) -> Tensor:
        return torch.stack(list(features.values())).sum(0)
