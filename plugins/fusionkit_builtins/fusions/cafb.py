from collections.abc import Mapping
from itertools import combinations
from types import MappingProxyType

import torch
from pydantic import Field
from torch import Tensor, nn

from fusionkit import Fused, Fusion, InputError
from fusionkit_builtins.fusions.bilinear import BilinearOptions, Projection, pool
from fusionkit_builtins.fusions.widths import common_width


class Cafb(Fusion):
    """HFBSurv's high level: bilinear interactions between each pair of modalities, with attention (Li et al. 2022).

    With inputs g and their `weights` a (1 if not given), a pair gives c = SumPool(U_m' a_m g_m * U_n' a_n g_n, rank).
    Its similarity is S = softmax(a_m g_m) . softmax(a_n g_n), and its `attention` is the softmax, over the pairs that
    the patient has, of (a_m + a_n) / (S + 0.5). The result is the weighted sum of the c, or zero with no pair.
    Each modality has one projection, so that their order does not matter.
    """

    name = "cafb"
    outputs = MappingProxyType({"attention": "one"})

    class Options(BilinearOptions):
        attention: bool = Field(True, description="If false, every pair has the weight 1")

    def __init__(self, options: Options, widths: Mapping[str, int]) -> None:
        super().__init__(options, widths)
        self.width = options.width
        self.pairs = list(combinations(widths, 2))
        self.projections = nn.ModuleList(Projection(common_width(widths), options) for _ in widths if self.pairs)

    def forward(
        self, features: Mapping[str, Tensor], present: Mapping[str, Tensor], weights: Mapping[str, Tensor] | None = None
    ) -> Fused:
        any_input = next(iter(features.values()))
        weights = weights or {name: torch.ones_like(any_input[:, :1]) for name in features}
        if set(weights) != set(features) or any(weight.shape[1] != 1 for weight in weights.values()):
            raise InputError(f"`weights` needs one column for each of: {', '.join(features)}")
        if not self.pairs:
            return Fused(any_input.new_zeros(len(any_input), self.width), {"attention": any_input[:, :0]})
        scaled = {name: weights[name] * values for name, values in features.items()}
        projected = {name: project(scaled[name]) for name, project in zip(scaled, self.projections, strict=True)}
        pooled = [pool(projected[m], projected[n], self.options, self.training) for m, n in self.pairs]
        both = torch.stack([present[m] & present[n] for m, n in self.pairs])
        attention = both.to(any_input.dtype)
        if self.options.attention:
            shares = {name: values.softmax(1) for name, values in scaled.items()}
            scores = [(weights[m] + weights[n])[:, 0] / ((shares[m] * shares[n]).sum(1) + 0.5) for m, n in self.pairs]
            attention = attention * torch.where(both, torch.stack(scores), -1e4).softmax(0)
        return Fused(
            (attention[:, None] * torch.stack([each.T for each in pooled])).sum(0).T, {"attention": attention.T}
        )

    def column_names(self, output: str) -> list[str] | None:
        return [f"{m} + {n}" for m, n in self.pairs] if output == "attention" else None
