from collections.abc import Mapping
from functools import reduce
from types import MappingProxyType

import torch
from pydantic import Field
from torch import Tensor, nn

from fusionkit import Fused, Fusion
from fusionkit_builtins.fusions.bilinear import BilinearOptions, Projection, pool
from fusionkit_builtins.fusions.widths import common_width


class Mafb(Fusion):
    """HFBSurv's low level: bilinear interactions within each modality, summed with attention (Li et al. 2022).

    For each input f: z = SumPool(U'f * V'f, rank), g = [f, z] and a = sigmoid(w g + b). The result is the sum of a g
    over the inputs that the patient has. `each` gives the g, and `attention` the a. Every input has its own U, V, w
    and b, as in the paper's equations.
    """

    name = "mafb"
    outputs = MappingProxyType({"each": "each", "attention": "each"})

    class Options(BilinearOptions):
        attention: bool = Field(True, description="If false, every a is 1")
        tied: bool = Field(False, description="Use U for V too, as the authors' program does")

    def __init__(self, options: Options, widths: Mapping[str, int]) -> None:
        super().__init__(options, widths)
        features = common_width(widths)
        self.width = features + options.width
        self.first = nn.ModuleList(Projection(features, options) for _ in widths)
        self.second = nn.ModuleList(Projection(features, options) for _ in widths if not options.tied)
        self.scorers = nn.ModuleList(nn.Linear(self.width, 1) for _ in widths if options.attention)

    def forward(self, features: Mapping[str, Tensor], present: Mapping[str, Tensor]) -> Fused:
        each, attention = {}, {}
        for index, (name, values) in enumerate(features.items()):
            first = self.first[index](values)
            second = self.second[index](values) if self.second else first
            each[name] = torch.cat([values, pool(first, second, self.options, self.training)], dim=1)
            has = present[name][:, None].to(first.dtype)
            attention[name] = has * self.scorers[index](each[name]).sigmoid() if self.scorers else has
        total = reduce(torch.add, (attention[name] * each[name] for name in features))
        return Fused(total, {"each": each, "attention": attention})
