from collections.abc import Mapping

import torch
from pydantic import Field
from torch import Tensor, nn

from fusionkit import Fusion


class Strongest(Fusion):
    """Each output is the largest softplus(W x + b) among the inputs that the patient has."""

    name = "strongest"

    class Options(Fusion.Options):
        width: int = Field(50, ge=1, description="Outputs")

    def __init__(self, options: Options, widths: Mapping[str, int]) -> None:
        super().__init__(options, widths)
        self.width = options.width
        self.maps = nn.ModuleList(nn.Linear(width, options.width) for width in widths.values())

    def forward(self, features: Mapping[str, Tensor], present: Mapping[str, Tensor]) -> Tensor:
        mapped = torch.stack([layer(x) for layer, x in zip(self.maps, features.values(), strict=True)])
        # Softplus is positive, so the zeros of an absent input never win.
        return (nn.functional.softplus(mapped) * torch.stack(list(present.values()))[:, :, None]).amax(0)
