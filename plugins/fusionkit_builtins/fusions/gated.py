from collections.abc import Mapping
from types import MappingProxyType

import torch
from pydantic import Field
from torch import Tensor, nn

from fusionkit import Fused, Fusion


class Gated(Fusion):
    """A gated multimodal unit (Arevalo et al. 2017): each output is a weighted mean of the inputs' tanh(W x + b).

    The weights are a softmax, over the inputs that the patient has, of a linear map of all inputs. `attention` gives
    each input's mean weight.
    """

    name = "gated"
    outputs = MappingProxyType({"attention": "each"})

    class Options(Fusion.Options):
        width: int = Field(50, ge=1, description="Outputs")

    def __init__(self, options: Options, widths: Mapping[str, int]) -> None:
        super().__init__(options, widths)
        self.width = options.width
        self.maps = nn.ModuleList(nn.Linear(width, options.width) for width in widths.values())
        self.gate = nn.Linear(sum(widths.values()), len(widths) * options.width)

    def forward(self, features: Mapping[str, Tensor], present: Mapping[str, Tensor]) -> Fused:
        inputs, has = list(features.values()), torch.stack(list(present.values()), dim=1)[:, :, None]
        hidden = torch.stack([layer(values).tanh() for layer, values in zip(self.maps, inputs, strict=True)], dim=1)
        gates = torch.where(has, self.gate(torch.cat(inputs, dim=1)).view_as(hidden), -1e4).softmax(1)
        attention = dict(zip(features, gates.mean(2, keepdim=True).unbind(1), strict=True))
        return Fused((gates * hidden).sum(1), {"attention": attention})
