from collections.abc import Mapping
from itertools import combinations_with_replacement
from typing import Any

import torch
from pydantic import Field
from torch import Tensor, nn

from fusionkit import Fusion
from fusionkit_builtins.fusions.products import sum_products


class KroneckerPairs(Fusion):
    """GPDBN's fusion (Wang et al. 2021): the inputs, joined with relu(W vec(x y') + b) for every pair x, y.

    Pairs lie within each input and between each two. A pair that the patient lacks gives zeros.
    """

    name = "kronecker_pairs"

    class Options(Fusion.Options):
        width: int = Field(20, ge=1, description="Outputs for each pair")

    def __init__(self, options: Options, widths: Mapping[str, int]) -> None:
        super().__init__(options, widths)
        self.pairs = list(combinations_with_replacement(widths, 2))
        self.width = sum(widths.values()) + options.width * len(self.pairs)
        self.maps: Any = nn.ModuleList(nn.Linear(widths[m] * widths[n], options.width) for m, n in self.pairs)

    def forward(self, features: Mapping[str, Tensor], present: Mapping[str, Tensor]) -> Tensor:
        parts = list(features.values())
        for (m, n), layer in zip(self.pairs, self.maps, strict=True):
            # W is applied to y first, which never forms the outer product.
            first, second = features[m], features[n]
            half = (layer.weight.reshape(-1, second.shape[1]) @ second.T).unflatten(0, (-1, first.shape[1]))
            pooled = sum_products(half, first.T.contiguous()) + layer.bias
            parts.append(pooled.relu() * (present[m] & present[n])[:, None])
        return torch.cat(parts, dim=1)
