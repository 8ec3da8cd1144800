from collections.abc import Mapping
from types import MappingProxyType

import torch
from pydantic import Field
from torch import Tensor, nn

from fusionkit import Fused, Fusion, InputError


class TokenAttention(Fusion):
    """Each input becomes a token, and one layer of multi-head self-attention, with a shortcut, mixes them.

    The result is the mean token. Absent inputs are neither attended to nor averaged. `attention` gives the mean share
    that each input receives.
    """

    name = "token_attention"
    outputs = MappingProxyType({"attention": "each"})

    class Options(Fusion.Options):
        width: int = Field(48, ge=1, description="Of a token, and of the result")
        heads: int = Field(4, ge=1, description="Attention heads; must divide the width")

    def __init__(self, options: Options, widths: Mapping[str, int]) -> None:
        super().__init__(options, widths)
        if options.width % options.heads:
            raise InputError(f"{options.heads} heads do not divide a width of {options.width}")
        self.width = options.width
        self.embeddings = nn.ModuleList(nn.Linear(width, options.width) for width in widths.values())
        self.query_key_value = nn.Linear(options.width, 3 * options.width)
        self.output = nn.Linear(options.width, options.width)

    def forward(self, features: Mapping[str, Tensor], present: Mapping[str, Tensor]) -> Fused:
        tokens = torch.stack([embed(x) for embed, x in zip(self.embeddings, features.values(), strict=True)], dim=1)
        has = torch.stack(list(present.values()), dim=1)
        query, key, value = self.query_key_value(tokens).unflatten(2, (3, self.options.heads, -1)).unbind(2)
        # (patients, reading token, read token, head). With so few tokens, broadcasting beats batched products.
        scores = (query[:, :, None] * key[:, None]).sum(4) / key.shape[-1] ** 0.5
        shares = torch.where(has[:, None, :, None], scores, -1e4).softmax(2)
        mixed = tokens + self.output((shares[..., None] * value[:, None]).sum(2).flatten(2))
        mean = (has / has.sum(1, keepdim=True).clamp(min=1))[:, :, None]
        received = (mean * shares.mean(3)).sum(1)
        return Fused((mean * mixed).sum(1), {"attention": dict(zip(features, received.split(1, dim=1), strict=True))})
