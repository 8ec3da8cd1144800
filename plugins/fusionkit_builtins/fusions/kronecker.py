import math
from collections.abc import Mapping

import torch
from pydantic import Field
from torch import Tensor, nn

from fusionkit import Fusion, InputError

MAX_WIDTH = 200_000


class Kronecker(Fusion):
    """The outer product of all inputs, each extended by a constant 1, so that it holds every order of interaction.

    If `gated`, as in Pathomic Fusion (Chen et al. 2020), each input x first becomes relu(A x) * sigmoid(B [others]).
    An absent input leaves only its constant. Products wider than 200,000 are refused.
    """

    name = "kronecker"

    class Options(Fusion.Options):
        gated: bool = Field(False, description="Let the other inputs gate each one")
        size: int | None = Field(
            None, ge=2, description="First narrow the inputs, linearly, to a product within this width"
        )

    def __init__(self, options: Options, widths: Mapping[str, int]) -> None:
        super().__init__(options, widths)
        widest = max(1, math.floor(options.size ** (1 / len(widths)) + 1e-9) - 1) if options.size else math.inf
        narrowed = [int(min(width, widest)) for width in widths.values()]
        self.width = math.prod(width + 1 for width in narrowed)
        if self.width > MAX_WIDTH:
            raise InputError(f"the product has {self.width:,} columns; the limit is {MAX_WIDTH:,}. Set `size`")
        shapes, total = list(zip(widths.values(), narrowed, strict=True)), sum(widths.values())
        self.maps = nn.ModuleList(nn.Linear(a, b) if options.gated or a != b else nn.Identity() for a, b in shapes)
        self.gates = nn.ModuleList(nn.Linear(total - a, b) for a, b in shapes if options.gated and len(widths) > 1)

    def forward(self, features: Mapping[str, Tensor], present: Mapping[str, Tensor]) -> Tensor:
        inputs, product = list(features.values()), None
        for index, name in enumerate(features):
            factor = self.maps[index](inputs[index])
            factor = factor.relu() if self.options.gated else factor
            if self.gates:
                factor = factor * self.gates[index](torch.cat(inputs[:index] + inputs[index + 1 :], dim=1)).sigmoid()
            factor = nn.functional.pad(factor * present[name][:, None], (0, 1), value=1)
            product = factor if product is None else (product[:, :, None] * factor[:, None, :]).flatten(1)
        assert product is not None
        return product
