"""A step's output widths, parameters and arithmetic, before any training."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from fusionkit.errors import InputError
from fusionkit.network.layers import PROBE_ROWS, Form, build_layer, probe_layer
from fusionkit.plugin.wiring import Step

MAX_PARAMETERS = 250_000_000


class Size(NamedTuple):
    """`flops` counts two for each multiply-add in the matrix products of one patient's forward pass."""

    parameters: int = 0
    flops: int = 0


def measure_layer(step: Step, forms: Mapping[str, Form], classes: int) -> tuple[dict[str, Form], Size]:
    try:
        with torch.random.fork_rng(devices=[]), _Meter() as meter:
            layer = build_layer(step, forms, classes)
            meter.flops = 0
            outputs = probe_layer(step, layer, forms)
    except InputError:
        raise
    except Exception as error:
        widths = {name: forms[wire].width for wires in step.inputs.values() for name, wire in wires.items()}
        raise InputError(f"cannot take inputs of widths {widths}: {type(error).__name__}: {error}") from error
    parameters = sum(parameter.numel() for parameter in layer.parameters() if parameter.requires_grad)
    return outputs, Size(parameters, meter.flops // PROBE_ROWS)


class _Meter(TorchDispatchMode):
    """Counts FLOPs, and stops a layer that is too large before its memory is touched.

    torch's own FlopCounterMode imports the compiler, which would add a second to every command.
    """

    def __init__(self) -> None:
        super().__init__()
        self.flops = 0
        self.allocated = 0

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        name = func.overloadpacket.__name__
        if name in ("empty", "zeros", "ones", "rand", "randn", "full"):
            self.allocated += torch.Size(args[0]).numel()
            if self.allocated > MAX_PARAMETERS:
                raise InputError(f"needs more than the limit of {MAX_PARAMETERS:,} parameters; make it narrower")
        result = func(*args, **(kwargs or {}))
        if name in ("mm", "addmm", "bmm", "baddbmm", "mv"):
            self.flops += 2 * result.numel() * args[-2].shape[-1]
        return result
