"""Base classes of the operators that are torch modules: encoders, fusions and heads."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, NamedTuple

from torch import Tensor, nn

from fusionkit.plugin.operators import Operator
from fusionkit.plugin.training import Training


class Bag(NamedTuple):
    """All patients' instances, (instances, features), with the position of the patient who owns each."""

    values: Tensor
    owner: Tensor
    patients: int


class Fused(NamedTuple):
    """A fusion's result with its declared extra outputs."""

    value: Tensor
    extras: Mapping[str, Tensor | Mapping[str, Tensor]]


class Layer(Operator, nn.Module):
    """A module of a network. Its constructor sets `width`, the number of columns it returns."""

    width: int

    def __init__(self, options: Any) -> None:
        nn.Module.__init__(self)
        self.options = options


class Encoder(Layer):
    """Built as `Encoder(options, width)` for each input; `forward` maps (patients, width) or a `Bag` to a table."""

    kind = "encoder"

    def __init__(self, options: Any, width: int) -> None:
        super().__init__(options)


class Fusion(Layer):
    """Built as `Fusion(options, widths)`; `forward(features)` maps a dict of tables to one table, or to a `Fused`.

    An absent block arrives as zeros. To get the masks, a dict of (patients,) booleans, add the parameter `present`.
    Any other parameter of `forward` is a further input that recipes wire by name.
    """

    kind = "fusion"
    # Extra outputs by name: "each" is a dict with one table an input, "one" is a single table.
    outputs: ClassVar[Mapping[str, Literal["each", "one"]]] = {}
    # True if it combines risks into a risk, so that it can be a recipe's output.
    combines_risks: ClassVar[bool] = False

    def __init__(self, options: Any, widths: Mapping[str, int]) -> None:
        super().__init__(options)

    def settle(self, features: Mapping[str, Tensor], present: Mapping[str, Tensor], training: Training) -> None:
        """Called once after training with the training patients' inputs, to fill buffers that no gradient fits."""

    def column_names(self, output: str) -> list[str] | None:
        """Names for the columns of an extra output, as reports should show them."""
        return None


class Head(Layer):
    """Built as `Head(options, width, classes)`; `forward` gives raw outputs, which `loss` and `predict` read.

    The target is a dict of (patients,) tensors: `time` and `event` for survival, otherwise `value`, which for
    classification is the class number.
    """

    kind = "head"
    task: ClassVar[Literal["survival", "classification", "regression"]] = "survival"
    # The smallest batch on which the loss has a gradient.
    smallest_batch: ClassVar[int] = 1

    def __init__(self, options: Any, width: int, classes: int = 0) -> None:
        super().__init__(options)

    def prepare(self, target: Mapping[str, Tensor]) -> None:
        """Called once before training with the training patients' target, to fill buffers such as time bins."""

    def loss(self, raw: Tensor, target: Mapping[str, Tensor], usable: Tensor) -> Tensor:
        """The loss, summed over the patients marked `usable`."""
        raise NotImplementedError

    def predict(self, raw: Tensor) -> Tensor:
        """(patients, width): a risk (higher, earlier event), class probabilities or a value."""
        return raw
