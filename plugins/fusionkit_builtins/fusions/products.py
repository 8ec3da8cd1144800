"""Sums of elementwise products, where bilinear fusions spend most of the time that matrix products leave."""

import inspect
from typing import Any

import numpy as np
import torch
from numba import njit
from torch import Tensor


def sum_products(first: Tensor, second: Tensor) -> Tensor:
    """From (width, rank, patients) to (patients, width)."""
    if first.is_cpu and first.dtype == second.dtype == torch.bfloat16 and first.shape == second.shape:
        return _InOnePass.apply(first, second).T
    sums = (first * second).sum(1)
    # Flattening lays the gradient out as the factors are, which makes its products many times faster.
    return sums.flatten().view_as(sums).T


class _InOnePass(torch.autograd.Function):
    """Never stores the products. numba lacks bfloat16, so it gets the bits: the upper half of a float32's."""

    @staticmethod
    def forward(first: Tensor, second: Tensor) -> Tensor:
        return torch.from_numpy(_sums(_bits(first), _bits(second))).bfloat16()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, Tensor], output: Tensor) -> None:
        ctx.save_for_backward(*inputs)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, ...]:
        scale, results = gradient.contiguous().float().numpy(), []
        for other in ctx.saved_tensors[::-1]:
            results.append(other.new_empty(other.shape))
            _scale(_bits(other), scale, _bits(results[-1]))
        return tuple(results)

    @staticmethod
    def vmap(info: Any, in_dims: tuple[int, int], first: Tensor, second: Tensor) -> tuple[Tensor, int]:
        return (first.movedim(in_dims[0], 0) * second.movedim(in_dims[1], 0)).sum(2), 0


# torch would work the signature out at every call, which takes as long as the sums.
_InOnePass.forward.__signature__ = inspect.signature(_InOnePass.forward)  # type: ignore[attr-defined]


def _bits(values: Tensor) -> np.ndarray:
    return values.detach().contiguous().view(torch.uint16).numpy()


@njit(cache=True, nogil=True, inline="always")
def _value(bits: np.uint16) -> np.float32:
    return np.uint32(np.uint32(bits) << np.uint32(16)).view(np.float32)


@njit(cache=True, nogil=True)
def _sums(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    sums = np.zeros((first.shape[0], first.shape[2]), np.float32)
    for output in range(first.shape[0]):
        for term in range(first.shape[1]):
            total, a, b = sums[output], first[output, term], second[output, term]
            for patient in range(len(total)):
                total[patient] += _value(a[patient]) * _value(b[patient])
    return sums


@njit(cache=True, nogil=True)
def _scale(values: np.ndarray, scale: np.ndarray, scaled: np.ndarray) -> None:
    for output in range(values.shape[0]):
        for term in range(values.shape[1]):
            factors, before, after = scale[output], values[output, term], scaled[output, term]
            for patient in range(len(factors)):
                product = np.float32(_value(before[patient]) * factors[patient]).view(np.uint32)
                after[patient] = np.uint32(product + np.uint32(0x8000)) >> np.uint32(16)
