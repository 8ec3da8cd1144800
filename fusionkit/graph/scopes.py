"""What the names under `inputs` mean, in a graph and in the graphs nested in it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from fusionkit.documents import KeyPath
from fusionkit.errors import InputError, hint
from fusionkit.graph.wires import Group, Wire
from fusionkit.plugin.wiring import MAIN
from fusionkit.recipe.schema import INPUTS, MODALITIES

Outputs = dict[str, Group]
"""What a node gives, by port."""


@dataclass(eq=False)
class Scope:
    """One graph's nodes, and `given`: the other names that its nodes may read."""

    nodes: Mapping[str, Any]
    path: KeyPath
    given: Mapping[str, Group]
    prefix: str = ""
    network: str = ""
    parent: "Scope | None" = None
    done: dict[str, Outputs | None] = field(default_factory=dict)
    read: set[str] = field(default_factory=set)

    def nested(self, name: str, nodes: Mapping[str, Any], path: KeyPath, inputs: Group | None, trains: bool) -> "Scope":
        given = {}
        if inputs is not None:
            given = {name: {name: wire} for name, wire in inputs.items()} | {INPUTS: inputs, MODALITIES: inputs}
        full = self.prefix + name
        return Scope(nodes, path, given, f"{full}/", full if trains else self.network, self)

    def names(self) -> list[str]:
        return [*self.nodes, *self.given, *(self.parent.names() if self.parent else [])]


def gather(references: Sequence[str], scope: Scope, reader: str, run: Callable[[Scope, str], Outputs]) -> Group:
    """The blocks that `references` name, read by the node `reader`. Blocks that share a name get their node's too."""
    found: dict[str, tuple[str, str, Wire]] = {}
    for reference in references:
        for name, wire in _resolve(reference, scope, reader, run).items():
            found.setdefault(wire.id, (reference.removesuffix("?").removesuffix(f".{name}"), name, wire))
    names = [name for _, name, _ in found.values()]
    return {
        name if names.count(name) == 1 or origin == name else f"{origin}.{name}": wire
        for origin, name, wire in found.values()
    }


def _resolve(reference: str, scope: Scope, reader: str, run: Callable[[Scope, str], Outputs]) -> Group:
    """`node`, `node.output`, `node.block` or `node.output.block`; with a final ? it may be absent."""
    optional = reference.endswith("?")
    first, *parts = reference.removesuffix("?").split(".")
    outputs = _lookup(first, scope, reader, run)
    if outputs is None:
        if optional:
            return {}
        raise InputError(f"there is no node or modality '{first}'. {hint(first, set(scope.names()) - {reader})}")
    group = outputs[parts.pop(0)] if parts and parts[0] in outputs else outputs[MAIN]
    name = ".".join(parts)
    if not name or (optional and name not in group):
        return {} if name else group
    if name not in group:
        raise InputError(f"'{first}' has no output '{name}'. {hint(name, [*filter(None, outputs), *group])}")
    return {name: group[name]}


def _lookup(name: str, scope: Scope, reader: str, run: Callable[[Scope, str], Outputs]) -> Outputs | None:
    level: Scope | None = scope
    while level:
        # A node named after a modality may read that modality.
        shadows_itself = level is scope and name == reader and scope.names().count(name) > 1
        if name in level.nodes and not shadows_itself:
            level.read.add(name)
            return run(level, name)
        if name in level.given:
            return {MAIN: level.given[name]}
        level = level.parent
    return None
