from collections.abc import Mapping

import torch
from torch import Tensor

from fusionkit import Fusion


class Concat(Fusion):
    """The inputs side by side."""

    name = "concat"

    def __init__(self, options: Fusion.Options, widths: Mapping[str, int]) -> None:
        super().__init__(options, widths)
        self.width = sum(widths.values())

    def forward(self, features: Mapping[str, Tensor]) -> Tensor:
        return torch.cat(list(features.values()), dim=1)
