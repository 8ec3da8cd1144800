"""Factorised bilinear pooling, which MAFB and CAFB share."""

import torch
from pydantic import Field
from torch import Tensor, nn

from fusionkit import Fusion
from fusionkit_builtins.fusions.products import sum_products


class BilinearOptions(Fusion.Options):
    width: int = Field(20, ge=1, description="Bilinear outputs")
    rank: int = Field(20, ge=1, description="Products summed in each output")
    normalise: bool = Field(False, description="Signed square root, then unit length, as in the authors' program")
    dropout: float = Field(0.0, ge=0, lt=1, description="On the bilinear outputs")


class Projection(nn.Linear):
    """Maps (patients, features) to (width, rank, patients). With patients last, the pooling runs along memory."""

    def __init__(self, features: int, options: BilinearOptions) -> None:
        super().__init__(features, options.width * options.rank, bias=False)
        self.shape = (options.width, options.rank)

    def forward(self, values: Tensor) -> Tensor:
        return (self.weight @ values.T).unflatten(0, self.shape)


def pool(first: Tensor, second: Tensor, options: BilinearOptions, training: bool) -> Tensor:
    """SumPool(first * second, rank) of two projections: (patients, width)."""
    pooled = nn.functional.dropout(sum_products(first, second), options.dropout, training)
    if not options.normalise:
        return pooled
    # The offset keeps the root's gradient finite at zero.
    return nn.functional.normalize(pooled * torch.rsqrt(pooled.abs() + 1e-6), dim=1, eps=1e-6)
