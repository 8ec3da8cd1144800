"""A limit on the memory that a saved model's options can make torch allocate."""

import math
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

_FACTORIES = (torch.empty, torch.zeros, torch.ones, torch.full, torch.rand, torch.randn, torch.arange, torch.eye)
# Each tensor counts as at least this many values, so that endless small layers run out too.
_SMALLEST = 256


class TensorBudget(TorchFunctionMode):
    """Raises `MemoryError` before new tensors come to more than `values` in all."""

    def __init__(self, values: int) -> None:
        super().__init__()
        self.left = values

    def __torch_function__(self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        if func in _FACTORIES and args:
            shape = args[0] if isinstance(args[0], tuple | list) else args[:2] if func is torch.arange else args
            size = math.prod(max(side, 1) for side in shape if isinstance(side, int))
            self.left -= max(size**2 if func is torch.eye and len(args) == 1 else size, _SMALLEST)
            if self.left < 0:
                raise MemoryError("its options describe a network far larger than its weights")
        return func(*args, **(kwargs or {}))
