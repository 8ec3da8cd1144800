"""What is known of each wire before fitting, and whether a step can take it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from fusionkit.cohort.cohort import Cohort
from fusionkit.errors import InputError, hint, listing
from fusionkit.graph.plan import source_wire
from fusionkit.network.layers import Form
from fusionkit.network.size import Size, measure_layer
from fusionkit.plugin.training import SURVIVAL
from fusionkit.plugin.wiring import FEATURES, MAIN, Step


@dataclass(frozen=True)
class Wire:
    """`width` is an upper bound after steps that drop features. `origins` names the cohort's blocks behind it."""

    id: str
    width: int
    kind: str = ""
    is_bag: bool = False
    has_missing: bool = False
    predicts: str | None = None
    origins: frozenset[str] = frozenset()


Group = dict[str, Wire]


@dataclass(frozen=True)
class Layout:
    """All that compiling a recipe needs to know of a cohort."""

    blocks: Group
    modalities: tuple[str, ...]
    # For each target, its number of distinct values, and whether they are labels.
    targets: Mapping[str, tuple[int, bool]]
    target_inputs: Mapping[str, tuple[str, ...]]

    @classmethod
    def of(cls, cohort: Cohort) -> "Layout":
        blocks = {}
        for name, block in cohort.blocks.items():
            width = block.width + sum(len(levels) - 2 for levels in block.levels.values())
            has_missing = bool(np.isnan(block.values.sum()))
            blocks[name] = Wire(
                source_wire(name), width, block.kind, block.is_bag, has_missing, None, frozenset([name])
            )
        targets = {
            name: (len(np.unique(values[~np.isnan(values)])), name in cohort.labels)
            for name, values in cohort.outcomes.targets.items()
        }
        return cls(blocks, cohort.modalities, targets, cohort.target_inputs)

    def without(self, block: str | None) -> "Layout":
        blocks = {name: wire for name, wire in self.blocks.items() if name != block}
        return replace(self, blocks=blocks, modalities=tuple(name for name in self.modalities if name != block))


def trace_step(step: Step, wires: Mapping[str, Wire], layout: Layout) -> tuple[list[Wire], Size]:
    """Checks a step against its inputs, and describes its outputs."""
    inputs = {name: wires[wire] for name, wire in step.inputs[FEATURES].items()}
    _check_inputs(step, inputs)
    origins = frozenset().union(*(wires[wire].origins for wire in step.reads))
    if step.kind == "head":
        _check_target(step, origins, layout)
    if step.is_layer:
        return _trace_layer(step, inputs, wires, layout, origins)
    operator = step.operator(step.options)
    operator.check_targets(layout.targets)
    if step.kind == "estimator":
        return [Wire(step.writes[0], 1, predicts=SURVIVAL, origins=origins)], Size()
    outputs = []
    for name, wire in inputs.items():
        width = (
            min(wire.width, step.options.top or wire.width) if step.kind == "selector" else operator.width(wire.width)
        )
        is_bag = wire.is_bag and not getattr(operator, "pools", False)
        has_missing = wire.has_missing and operator.missing != "fill"
        outputs.append(replace(wire, id=step.outputs[MAIN][name], width=width, is_bag=is_bag, has_missing=has_missing))
    return [replace(wire, predicts=None, origins=origins) for wire in outputs], Size()


def _trace_layer(
    step: Step, inputs: Group, wires: Mapping[str, Wire], layout: Layout, origins: frozenset[str]
) -> tuple[list[Wire], Size]:
    classes = layout.targets[str(step.target)][0] if getattr(step.operator, "task", "") == "classification" else 0
    predicts = step.target
    if getattr(step.operator, "combines_risks", False):
        if others := [name for name, wire in inputs.items() if wire.predicts != SURVIVAL]:
            raise InputError(f"combines risks, but {listing(others)} is not one; put a head or an estimator before it")
        predicts = SURVIVAL
    read = {wire: Form(wires[wire].width, wires[wire].is_bag) for wire in step.reads}
    (forms, size), outputs = measure_layer(step, read, classes), []
    for port, named in step.outputs.items():
        for name, wire in named.items():
            kind = inputs[name].kind if name in inputs else ""
            outputs.append(Wire(wire, forms[wire].width, kind, predicts=None if port else predicts, origins=origins))
    return outputs, size


def _check_inputs(step: Step, inputs: Group) -> None:
    operator = step.operator
    for name, wire in inputs.items():
        if operator.takes != "either" and wire.is_bag != (operator.takes == "bag"):
            form = "a bag; pool it first, or pass it by with `only`" if wire.is_bag else "a table"
            raise InputError(f"'{operator.name}' takes a {operator.takes}, but '{name}' is {form}")
        if wire.has_missing and operator.missing == "refuse":
            raise InputError(
                f"'{name}' has missing values, which '{operator.name}' cannot take; fill them in with a transform first"
            )


def _check_target(step: Step, origins: frozenset[str], layout: Layout) -> None:
    task, target = step.operator.task, str(step.target)
    if (task == "survival") != (target == SURVIVAL):
        advice = "leave `target` out" if task == "survival" else f"name one with `target`. {hint('', layout.targets)}"
        raise InputError(f"'{step.operator.name}' is a {task} head, and cannot predict {target}; {advice}")
    if target == SURVIVAL:
        return
    if target not in layout.targets:
        raise InputError(f"the cohort has no target '{target}'. {hint(target, layout.targets)}")
    distinct, has_labels = layout.targets[target]
    if task == "regression" and has_labels:
        raise InputError(f"target '{target}' holds labels, so it needs a classification head")
    if distinct < 2 or (task == "classification" and distinct > 100):
        raise InputError(f"target '{target}' has {distinct} distinct values, which does not suit {task}")
    for block in origins.intersection(layout.target_inputs[target]):
        raise InputError(
            f"target '{target}' is a column of '{block}', which this head reads; a target is never an input"
        )
