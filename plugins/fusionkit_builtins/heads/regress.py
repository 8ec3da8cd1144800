from collections.abc import Mapping

import torch
from torch import Tensor, nn

from fusionkit import Head


class RegressHead(Head):
    """A number for a `target`, by a linear layer, trained on half the summed squared error of its z-scores."""

    name = "regress"
    task = "regression"

    mean: Tensor
    sd: Tensor

    def __init__(self, options: Head.Options, width: int, classes: int = 0) -> None:
        super().__init__(options, width, classes)
        self.width = 1
        self.linear = nn.Linear(width, 1)
        self.register_buffer("mean", torch.zeros(()))
        self.register_buffer("sd", torch.ones(()))

    def prepare(self, target: Mapping[str, Tensor]) -> None:
        if len(values := target["value"]):
            sd = values.std(correction=0)
            self.mean, self.sd = values.mean(), torch.where(sd > 0, sd, 1)

    def forward(self, values: Tensor) -> Tensor:
        return self.linear(values)

    def loss(self, raw: Tensor, target: Mapping[str, Tensor], usable: Tensor) -> Tensor:
        return 0.5 * ((raw[:, 0] - (target["value"] - self.mean) / self.sd) ** 2 * usable).sum()

    def predict(self, raw: Tensor) -> Tensor:
        return self.mean + self.sd * raw
