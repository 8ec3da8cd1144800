"""Dropout with cheap masks."""

import math

import torch
from torch import Tensor, nn

_LEVELS = 1 << 16


class Dropout(nn.Dropout):
    """torch's CPU dropout draws one random number for each value. This cuts four masks from each draw."""

    def forward(self, values: Tensor) -> Tensor:
        if not self.training or not self.p or values.device.type != "cpu":
            return super().forward(values)
        count, dropped = values.numel(), min(math.ceil(self.p * _LEVELS), _LEVELS - 1)
        draws = torch.randint(-(2**63), 2**63 - 1, (-(-count // 4),)).view(torch.int16)[:count].view(values.shape)
        # Clamping to two neighbouring levels is several times faster than comparing and converting booleans.
        first_kept = dropped - _LEVELS // 2
        kept = draws.clamp(first_kept - 1, first_kept) - (first_kept - 1)
        return values * (kept.to(values.dtype) * (_LEVELS / (_LEVELS - dropped)))
