from collections.abc import Mapping

from torch import Tensor, nn

from fusionkit import Head


class ClassifyHead(Head):
    """Class probabilities for a `target`, by a linear layer and softmax, trained on the summed cross-entropy."""

    name = "classify"
    task = "classification"

    def __init__(self, options: Head.Options, width: int, classes: int = 0) -> None:
        super().__init__(options, width, classes)
        self.width = classes
        self.linear = nn.Linear(width, classes)

    def forward(self, values: Tensor) -> Tensor:
        return self.linear(values)

    def loss(self, raw: Tensor, target: Mapping[str, Tensor], usable: Tensor) -> Tensor:
        return -(raw.log_softmax(1).gather(1, target["value"][:, None])[:, 0] * usable).sum()

    def predict(self, raw: Tensor) -> Tensor:
        return raw.softmax(1)
