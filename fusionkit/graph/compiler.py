"""From a recipe's nodes to steps, with every mistake found on the way."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from fusionkit.documents import Document, KeyPath, dotted
from fusionkit.errors import InputError, Problems, hint, located
from fusionkit.graph.intake import Intake
from fusionkit.graph.plan import Plan
from fusionkit.graph.scopes import Outputs, Scope, gather
from fusionkit.graph.staging import Draft, arrange
from fusionkit.graph.wires import Group, Layout, Wire, trace_step
from fusionkit.network.layers import extra_ports
from fusionkit.plugin.registry import Registry
from fusionkit.plugin.training import SURVIVAL
from fusionkit.plugin.wiring import FEATURES, MAIN, Step
from fusionkit.recipe.schema import KEYWORDS, MODALITIES, NAME, VERBS, Node, Settings

MAX_STEPS = 2000


class _Reported(Exception):
    """A node cannot be built because of a mistake that is already on the list."""


def compile_plan(document: Document, layout: Layout, registry: Registry) -> Plan:
    """`document` is a recipe without search spaces."""
    try:
        return _Compiler(document, layout, registry).compile()
    except RecursionError:
        raise InputError(f"{document.name}: the graph is too deep; list nodes after their inputs") from None


class _Compiler:
    def __init__(self, document: Document, layout: Layout, registry: Registry) -> None:
        self.document = document
        self.layout = layout
        self.registry = registry
        self.problems = Problems()
        self.draft = Draft(wires={wire.id: wire for wire in layout.blocks.values()})
        self.visiting: list[str] = []

    def compile(self) -> Plan:
        data = self.document.data
        self.problems.found += self.document.problems
        with self.problems.gathering():
            self.draft.trains[""] = self.document.validate(Settings, data).train
        if isinstance(data.get("model"), dict) and data["model"]:
            with suppress(_Reported), self.problems.gathering():
                scope = Scope(data["model"], ("model",), self._intake())
                output = self._scored(self._graph(scope, data.get("output"), ("output",))[MAIN])
        self.problems.raise_any()
        return arrange(self.draft, output)

    def _intake(self) -> dict[str, Group]:
        blocks = {}
        for name, source in self.layout.blocks.items():
            ports = {FEATURES: {name: source.id}}, {MAIN: {name: f"in:{name}"}}
            step = Step(f"in:{name}", name, Intake, Intake.Options(), *ports, place=f"modality '{name}'")
            blocks[name] = self._add(step, "")[MAIN][name]
        modalities = {name: blocks[name] for name in self.layout.modalities}
        return {name: {name: wire} for name, wire in blocks.items()} | {MODALITIES: modalities}

    def _graph(self, scope: Scope, output: Any, output_path: KeyPath) -> Outputs:
        for name in scope.nodes:
            with suppress(_Reported):
                self._run(scope, name)
        if output is None:
            output = self._last(scope)
        elif not isinstance(output, str) or output not in scope.nodes:
            raise InputError(self.document.problem(output_path, f"is not a node. {hint(output, scope.nodes)}"))
        return self._run(scope, output)

    def _last(self, scope: Scope) -> str:
        """The last node that no other reads, preferring a risk: `extends` puts new nodes at the end."""
        if None in scope.done.values():
            raise _Reported
        ends = [name for name in scope.nodes if name not in scope.read]
        risks = [name for name in ends if any(w.predicts == SURVIVAL for w in self._run(scope, name)[MAIN].values())]
        return (risks or ends)[-1]

    def _scored(self, group: Group) -> Wire:
        wires = list(group.values())
        if len(wires) == 1 and wires[0].predicts:
            return wires[0]
        cause = "gives several predictions; fuse them" if wires and wires[0].predicts else "is not a prediction"
        message = f"the output ({', '.join(wire.id for wire in wires)}) {cause}. End with one `head` or `fit` node"
        raise InputError(self.document.problem(("model",), message))

    def _run(self, scope: Scope, name: str) -> Outputs:
        full = scope.prefix + name
        if full in self.visiting:
            raise InputError(f"nodes form a cycle: {' <- '.join([*self.visiting[self.visiting.index(full) :], full])}")
        if name not in scope.done:
            self.visiting.append(full)
            scope.done[name] = None
            with suppress(_Reported), self.problems.gathering():
                scope.done[name] = self._node(scope, name)
            self.visiting.pop()
        if (outputs := scope.done[name]) is None:
            raise _Reported
        return outputs

    def _node(self, scope: Scope, name: str) -> Outputs:
        path = (*scope.path, name)
        if name in KEYWORDS or not re.fullmatch(NAME, name):
            raise InputError(self.document.problem(path, "cannot be a node's name; use letters, digits, _, + and -"))
        node = self.document.validate(Node, scope.nodes[name], path)
        ports, operator = {}, None
        with self.problems.gathering():
            operator = self._operator(node, path) if node.graph is None else (None, None)
        for port, references in (node.inputs or {}).items():
            with suppress(_Reported), self.problems.gathering(), self._at((*path, "inputs")):
                ports[port] = gather(references, scope, name, self._run)
        if operator is None or len(ports) < len(node.inputs or ()):
            raise _Reported
        with self._at((*path, "inputs")):
            _check_ports(node, operator[0])
        if ports and not ports[FEATURES]:
            return {port: {} for port in (MAIN, *getattr(operator[0], "outputs", ()))}
        if node.graph is not None:
            return self._nested(scope, name, node, ports.get(FEATURES))
        return self._steps(scope, name, node, ports, *operator)

    def _operator(self, node: Node, path: KeyPath) -> tuple[Any, Any]:
        verb = node.verbs[0]
        with self._at((*path, verb)):
            operator = self.registry.find(VERBS[verb], getattr(node, verb))
        return operator, self.document.validate(operator.Options, node.options, (*path, "with"))

    def _nested(self, scope: Scope, name: str, node: Node, inputs: Group | None) -> Outputs:
        path = (*scope.path, name)

        def build(label: str, given: Group | None) -> Outputs:
            inner = scope.nested(label, node.graph or {}, (*path, "graph"), given, node.train is not None)
            if node.train:
                self.draft.trains[inner.network] = node.train
            return self._graph(inner, node.output, (*path, "output"))

        if not node.each:
            return {port: _renamed(group, name) for port, group in build(name, inputs).items()}
        built = {block: build(f"{name}[{block}]", {block: wire})[MAIN] for block, wire in (inputs or {}).items()}
        return {MAIN: {key: wire for block, group in built.items() for key, wire in _renamed(group, block).items()}}

    def _steps(
        self, scope: Scope, name: str, node: Node, ports: dict[str, Group], operator: Any, options: Any
    ) -> Outputs:
        full, path, features = scope.prefix + name, (*scope.path, name), ports[FEATURES]
        kinds, skipped = ([kind.casefold() for kind in named or []] for named in (node.only, node.skip))
        chosen = {block: wire for block, wire in features.items() if not kinds or wire.kind.casefold() in kinds}
        if not chosen:
            self.draft.idle.append(f"{full} (no input is of kind {', '.join(kinds)})")
        chosen = {block: wire for block, wire in chosen.items() if wire.kind.casefold() not in skipped}
        keeps_names = operator.kind in ("transform", "selector", "encoder")
        separate = node.each or (keeps_names and not getattr(operator, "joint", False))
        outputs: Outputs = {MAIN: dict(features) if keeps_names else {}}
        for group in [{block: wire} for block, wire in chosen.items()] if separate else filter(None, [chosen]):
            step_id = f"{full}[{next(iter(group))}]" if separate else full
            each = {block: f"{full}[{block}]" for block in group}
            made = {MAIN: each if keeps_names or separate else {name: full}}
            for port, form in getattr(operator, "outputs", {}).items():
                one = {port: f"{full}.{port}"}
                made[port] = {block: f"{full}.{port}[{block}]" for block in group} if form == "each" else one
            read = {
                port: {block: wire.id for block, wire in of.items()} for port, of in (ports | {FEATURES: group}).items()
            }
            target = (node.target or SURVIVAL) if operator.kind == "head" else None
            place = f"{self.document.place(path)}: {dotted(path)}"
            step = Step(step_id, full, operator, options, read, made, target, node.weight or 1.0, place)
            for port, wires in self._add(step, scope.network).items():
                outputs[port] = outputs.get(port, {}) | wires
        return outputs

    def _add(self, step: Step, network: str) -> Outputs:
        with located(step.place):
            if len(self.draft.steps) >= MAX_STEPS:
                raise InputError(f"the graph has more than the limit of {MAX_STEPS:,} steps")
            wires, size = trace_step(step, self.draft.wires, self.layout)
        self.draft.add(step, network, wires, size)
        return {port: {name: self.draft.wires[id_] for name, id_ in ids.items()} for port, ids in step.outputs.items()}

    @contextmanager
    def _at(self, path: KeyPath) -> Iterator[None]:
        with located(f"{self.document.place(path)}: {dotted(path)}"):
            yield


def _check_ports(node: Node, operator: Any) -> None:
    if node.inputs is None:
        return
    ports = {FEATURES: True, **(extra_ports(operator) if operator else {})}
    unknown = [f"there is no input called '{port}'. {hint(port, ports)}" for port in node.inputs if port not in ports]
    lacking = [
        f"the input '{port}' is required" for port, needed in ports.items() if needed and port not in node.inputs
    ]
    if unknown or lacking:
        raise InputError(*(unknown or lacking))


def _renamed(group: Group, name: str) -> Group:
    """A graph that gives one fused or predicted block gives it under its own name."""
    wires = list(group.values())
    return {name: wires[0]} if len(wires) == 1 and not wires[0].kind else group
