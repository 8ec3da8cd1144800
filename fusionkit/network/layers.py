"""Building and calling one step's torch module."""

import inspect
import warnings
from collections.abc import Mapping
from functools import cache, reduce
from typing import Any, NamedTuple

import torch
from torch import Tensor

from fusionkit.errors import InputError
from fusionkit.plugin.layers import Bag, Fused
from fusionkit.plugin.training import Training
from fusionkit.plugin.wiring import FEATURES, MAIN, Step

Present = Tensor | None
"""Which patients have a block. None means all, and spares the masking."""
PROBE_ROWS = 2


class Form(NamedTuple):
    width: int
    is_bag: bool = False


def extra_ports(operator: Any) -> dict[str, bool]:
    """The inputs that a fusion takes beside its features, and whether each is required."""
    if operator.kind != "fusion":
        return {}
    named = [parameter for parameter in _parameters(operator)[2:] if parameter.name != "present"]
    return {parameter.name: parameter.default is parameter.empty for parameter in named}


def build_layer(step: Step, forms: Mapping[str, Form], classes: int = 0) -> Any:
    widths = {name: forms[wire].width for name, wire in step.inputs[FEATURES].items()}
    sizes: dict[str, list[Any]] = {
        "fusion": [widths],
        "head": [sum(widths.values()), classes],
        "encoder": list(widths.values()),
    }
    with warnings.catch_warnings():
        # A selector may keep no feature of an input.
        warnings.filterwarnings("ignore", "Initializing zero-element")
        return step.operator(step.options, *sizes[step.kind])


def call_layer(
    step: Step, layer: Any, values: dict[str, Any], present: dict[str, Present], settle: Training | None = None
) -> None:
    """Adds the step's outputs to `values` and `present`. A head's output is raw; all others are zero where absent."""
    features = {name: values[wire] for name, wire in step.inputs[FEATURES].items()}
    masks = {name: present[wire] for name, wire in step.inputs[FEATURES].items()}
    known = [mask for mask in masks.values() if mask is not None]
    anywhere = reduce(torch.logical_or, known) if len(known) == len(masks) else None
    if step.kind == "fusion":
        result = _fuse(step, layer, features, masks, values, settle)
    else:
        result = layer(next(iter(features.values())) if len(features) == 1 else torch.cat(list(features.values()), 1))
    results: dict[str, Any] = {MAIN: result.value, **result.extras} if isinstance(result, Fused) else {MAIN: result}
    for port, wires in step.outputs.items():
        per_input = port != MAIN and layer.outputs[port] == "each"
        for name, wire in wires.items():
            value, mask = (results[port][name], masks[name]) if per_input else (results[port], anywhere)
            values[wire] = value if step.kind == "head" else zero_absent(value, mask)
            present[wire] = mask


def zero_absent(value: Tensor, present: Present) -> Tensor:
    return value if present is None else torch.where(present[:, None], value, 0)


def probe_layer(step: Step, layer: Any, forms: Mapping[str, Form]) -> dict[str, Form]:
    """The forms of the step's outputs, found by calling it on blank patients."""
    values: dict[str, Any] = {wire: torch.zeros(PROBE_ROWS, forms[wire].width) for wire in step.reads}
    values |= {wire: Bag(values[wire], torch.arange(PROBE_ROWS), PROBE_ROWS) for wire in values if forms[wire].is_bag}
    with torch.no_grad():
        call_layer(step, layer.eval(), values, dict.fromkeys(step.reads))
        main = step.writes[0]
        if step.kind == "head":
            values[main] = layer.predict(values[main])
    declared = getattr(layer, "width", None)
    if values[main].shape != (PROBE_ROWS, declared):
        shape = tuple(values[main].shape)
        raise InputError(f"sets `self.width` to {declared}, but returns shape {shape} for {PROBE_ROWS} patients")
    return {wire: Form(values[wire].shape[1]) for wire in step.writes}


def _fuse(
    step: Step,
    layer: Any,
    features: dict[str, Tensor],
    masks: dict[str, Present],
    values: Mapping[str, Tensor],
    settle: Training | None,
) -> Any:
    first = next(iter(features.values()))
    everyone = torch.ones(len(first), dtype=torch.bool, device=first.device)
    present = {name: everyone if mask is None else mask for name, mask in masks.items()}
    if settle is not None:
        layer.settle(features, present, settle)
    ports = {port: {name: values[wire] for name, wire in wires.items()} for port, wires in step.inputs.items()}
    if any(parameter.name == "present" for parameter in _parameters(step.operator)):
        ports["present"] = present
    return layer(ports.pop(FEATURES), **ports)


@cache
def _parameters(operator: Any) -> list[inspect.Parameter]:
    return list(inspect.signature(operator.forward).parameters.values())
