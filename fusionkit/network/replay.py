"""A training step as a CUDA graph, which spares Python and the launch of each small kernel."""

import warnings
from collections.abc import Callable

import torch
from torch import Tensor

# Libraries allocate their workspaces in the first steps, which they cannot do while being recorded.
_WARM_UP_STEPS = 2


class Replayed:
    """Calls `step` a few times, then records it and replays the record. It must work in place on fixed tensors.

    A step that cannot be recorded, say because a plugin reads a tensor's value, goes on being called.
    """

    def __init__(self, step: Callable[[], Tensor], device: str) -> None:
        self.step = step
        self.device = torch.device(device)
        self.stream = torch.cuda.Stream(self.device)
        self.calls = 0
        self.recordable = True
        self.graph: torch.cuda.CUDAGraph | None = None

    def __call__(self) -> Tensor:
        self.calls += 1
        current = torch.cuda.current_stream(self.device)
        if self.graph is None:
            self.stream.wait_stream(current)
            with torch.cuda.stream(self.stream):
                self.result = self._record() if self.calls > _WARM_UP_STEPS and self.recordable else self._watched()
            current.wait_stream(self.stream)
        if self.graph is not None:
            self.graph.replay()
        return self.result.clone()

    def _watched(self) -> Tensor:
        """A failed recording cannot be undone, so a step that waits for the GPU is found beforehand."""
        if self.calls != _WARM_UP_STEPS:
            return self.step()
        before = torch.cuda.get_sync_debug_mode()
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            torch.cuda.set_sync_debug_mode("warn")
            try:
                result = self.step()
            finally:
                torch.cuda.set_sync_debug_mode(before)
        self.recordable = not any("called a synchronizing" in str(warning.message) for warning in caught)
        return result

    def _record(self) -> Tensor:
        self.graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self.graph, stream=self.stream):
            return self.step()
