"""Sharing a machine's cores and GPUs between workers."""

import math
import re
from dataclasses import dataclass

from joblib import cpu_count

from fusionkit.errors import InputError

# One worker prepares data on the CPU while the other trains.
_WORKERS_PER_GPU = 2


@dataclass(frozen=True)
class Resources:
    """`workers` is None until chosen. `gpu` is the one GPU to use, if the user named one."""

    workers: int | None
    cores: int
    gpus: int = 0
    gpu: int | None = None
    address: str | None = None

    @classmethod
    def find(cls, workers: int | None, device: str, address: str | None) -> "Resources":
        import torch

        if workers is not None and workers < 0:
            raise InputError(f"--workers must be 0 or more, not {workers}")
        if address and workers == 0:
            raise InputError("--workers 0 runs in this process, so it cannot go with --address")
        if not (match := re.fullmatch(r"auto|cpu|cuda(?::(\d+))?", device)):
            raise InputError(f"--device must be auto, cpu, cuda or cuda:N, not '{device}'")
        if address:
            return cls(workers, 1, int(device.startswith("cuda")), address=address)
        gpus, gpu = 0 if device == "cpu" else torch.cuda.device_count(), int(match[1]) if match[1] else None
        if device.startswith("cuda") and gpus <= (gpu or 0):
            raise InputError(f"--device {device}: torch sees {gpus} GPUs on this machine")
        return cls(workers, cpu_count(), gpus if gpu is None else 1, gpu)

    @property
    def worker_count(self) -> int:
        if self.workers is not None:
            return max(self.workers, 1)
        return min(self.cores, _WORKERS_PER_GPU * self.gpus) if self.gpus else self.cores

    @property
    def threads(self) -> int:
        return max(1, self.cores // self.worker_count)

    @property
    def gpu_share(self) -> float:
        """Of one GPU, for each worker. Ray keeps four decimals."""
        return math.floor(1e4 / math.ceil(self.worker_count / self.gpus)) / 1e4 if self.gpus else 0
