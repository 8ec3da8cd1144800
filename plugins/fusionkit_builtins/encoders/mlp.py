from itertools import pairwise
from typing import Literal

from pydantic import Field, PositiveInt
from torch import Tensor, nn

from fusionkit import Encoder
from fusionkit_builtins.dropout import Dropout

_ACTIVATIONS = {"tanh": nn.Tanh, "relu": nn.ReLU, "gelu": nn.GELU, "none": nn.Identity}


class Mlp(Encoder):
    """Fully connected layers, each followed by an activation and dropout.

    The `self_normalising` form (Klambauer et al. 2017) uses SELU, alpha dropout and LeCun's initialisation, whatever
    the `activation`. The `residual` form adds each layer's input to its output, through a linear map if their widths
    differ.
    """

    name = "mlp"

    class Options(Encoder.Options):
        widths: list[PositiveInt] = Field([80, 50], min_length=1, max_length=100, description="Units in each layer")
        activation: Literal["tanh", "relu", "gelu", "none"] = Field("tanh", description="After every layer")
        dropout: float = Field(0.0, ge=0, lt=1, description="After every layer")
        input_dropout: float = Field(0.0, ge=0, lt=1, description="Before the first layer")
        batch_norm: bool = Field(
            False, description="Normalise the input; absent patients count as zeros in its statistics"
        )
        form: Literal["plain", "self_normalising", "residual"] = Field("plain", description="Of the layers")

    def __init__(self, options: Options, width: int) -> None:
        super().__init__(options, width)
        self.width = options.widths[-1]
        self.norm = nn.BatchNorm1d(width) if options.batch_norm else nn.Identity()
        self.dropout = Dropout(options.input_dropout)
        shapes = list(pairwise([width, *options.widths]))
        self.layers = nn.ModuleList(_layer(options, *shape) for shape in shapes)
        self.shortcuts = nn.ModuleList(
            nn.Identity() if before == after else nn.Linear(before, after, bias=False)
            for before, after in (shapes if options.form == "residual" else [])
        )

    def forward(self, values: Tensor) -> Tensor:
        values = self.dropout(self.norm(values))
        for index, layer in enumerate(self.layers):
            values = layer(values) + self.shortcuts[index](values) if self.shortcuts else layer(values)
        return values


def _layer(options: Mlp.Options, before: int, after: int) -> nn.Module:
    linear = nn.Linear(before, after)
    if options.form != "self_normalising":
        return nn.Sequential(linear, _ACTIVATIONS[options.activation](), Dropout(options.dropout))
    nn.init.kaiming_normal_(linear.weight, nonlinearity="linear")
    nn.init.zeros_(linear.bias)
    return nn.Sequential(linear, nn.SELU(), nn.AlphaDropout(options.dropout))
