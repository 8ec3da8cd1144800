"""An operator in its place in a graph."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fusionkit.plugin.layers import Layer
from fusionkit.plugin.sources import code_digest
from fusionkit.storage import digest

# The input and the output that every operator has. A fusion may have more of both.
FEATURES = "features"
MAIN = ""
Ports = Mapping[str, Mapping[str, str]]
"""Wire IDs, by port and then by block name. A wire carries one block from the step that makes it."""


@dataclass(frozen=True, eq=False)
class Step:
    """One use of an operator. A node that acts on each input separately has one step for each."""

    id: str
    node: str
    operator: Any
    options: Any
    inputs: Ports
    outputs: Ports
    target: str | None = None
    weight: float = 1.0
    place: str = ""

    @property
    def kind(self) -> str:
        return self.operator.kind

    @property
    def is_layer(self) -> bool:
        return issubclass(self.operator, Layer)

    @property
    def reads(self) -> list[str]:
        return [wire for wires in self.inputs.values() for wire in wires.values()]

    @property
    def writes(self) -> list[str]:
        """The main output comes first."""
        return [wire for wires in self.outputs.values() for wire in wires.values()]

    @cached_property
    def signature(self) -> str:
        """A digest of all that decides what the step computes from its inputs. Node names are no part of it."""
        names = {port: list(wires) for port, wires in self.inputs.items()}
        options = self.options.model_dump(mode="json")
        return digest(
            self.kind, self.operator.name, code_digest(self.operator), options, names, self.target, self.weight
        )
