from collections.abc import Mapping
from functools import reduce

import torch
from pydantic import Field
from torch import Tensor, nn

from fusionkit import Fusion


class LowRank(Fusion):
    """Low-rank tensor fusion (Liu et al. 2018): a linear map of the `kronecker` product that never forms it.

    Output j is the mean over r of the product over inputs of (W_jr x + b_jr). An absent input leaves only its b.
    """

    name = "low_rank"

    class Options(Fusion.Options):
        width: int = Field(32, ge=1, description="Outputs")
        rank: int = Field(4, ge=1, description="Products in each output")

    def __init__(self, options: Options, widths: Mapping[str, int]) -> None:
        super().__init__(options, widths)
        self.width = options.width
        factors = [nn.Linear(width, options.width * options.rank) for width in widths.values()]
        for factor in factors:
            # With factors near 1, a product of many neither vanishes nor explodes.
            nn.init.ones_(factor.bias)
        self.factors = nn.ModuleList(factors)

    def forward(self, features: Mapping[str, Tensor]) -> Tensor:
        factors = (factor(values) for factor, values in zip(self.factors, features.values(), strict=True))
        return reduce(torch.mul, factors).unflatten(1, (self.width, -1)).mean(2)
