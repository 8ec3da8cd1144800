"""Sharing the cores and GPUs of a machine or a cluster between workers."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from fusionkit.errors import InputError

# One worker prepares data on the CPU while the other trains.
_WORKERS_PER_GPU = 2


@dataclass(frozen=True)
class Resources:
    """`workers` is None unless the user chose. `gpu` is the one GPU to use, if the user named one.

    A cluster's cores and GPUs are known only after `on_cluster`.
    """

    workers: int | None
    cores: int
    gpus: int = 0
    gpu: int | None = None
    address: str | None = None
    device: str = "auto"

    @classmethod
    def find(cls, workers: int | None, device: str, address: str | None) -> "Resources":
        import torch
        from joblib import cpu_count

        if workers is not None and workers < 0:
            raise InputError(f"--workers must be 0 or more, not {workers}")
        if not (match := re.fullmatch(r"auto|cpu|cuda(?::(\d+))?", device)):
            raise InputError(f"--device must be auto, cpu, cuda or cuda:N, not '{device}'")
        gpu = int(match[1]) if match[1] else None
        if address:
            _check_cluster_flags(address, workers, gpu)
            return cls(workers, 1, address=address, device=device)
        gpus = torch.cuda.device_count() if device != "cpu" and torch.cuda.is_available() else 0
        if device.startswith("cuda") and gpus <= (gpu or 0):
            raise InputError(f"--device {device}: torch sees {gpus} GPUs on this machine")
        return cls(workers, cpu_count(), gpus if gpu is None else 1, gpu, device=device)

    def on_cluster(self, nodes: Sequence[Mapping[str, float]]) -> "Resources":
        """Given each node's Ray resources. No worker asks for more than a node has, or it would wait for ever."""
        nodes = [node for node in nodes if node.get("CPU", 0) >= 1]
        with_gpus = [node for node in nodes if node.get("GPU", 0) >= 1 and self.device != "cpu"]
        if not nodes or (self.device == "cuda" and not with_gpus):
            raise InputError(f"--address {self.address}: no node of the cluster offers a {'GPU' if nodes else 'CPU'}")
        nodes = with_gpus or nodes
        cores, gpus = [int(node["CPU"]) for node in nodes], sum(int(node["GPU"]) for node in with_gpus)
        whole = replace(self, cores=sum(cores), gpus=gpus)
        workers = min(whole.worker_count, whole.cores)
        threads = max(n for n in range(1, max(cores) + 1) if sum(own // n for own in cores) >= workers)
        return replace(whole, workers=workers, cores=workers * threads)

    def without_networks(self) -> "Resources":
        """Only networks train on a GPU, so other models should not queue for one."""
        return replace(self, gpus=0, device="cpu") if self.device == "auto" else self

    @property
    def worker_count(self) -> int:
        if self.workers is not None:
            return max(self.workers, 1)
        return min(self.cores, _WORKERS_PER_GPU * self.gpus) if self.gpus else self.cores

    @property
    def threads(self) -> int:
        return max(1, self.cores // self.worker_count)

    def threads_among(self, jobs: int) -> int:
        """When fewer jobs are left than workers, they share this machine's idle cores."""
        return self.threads if self.address else max(self.threads, self.cores // jobs)

    @property
    def gpu_share(self) -> float:
        """Of one GPU, for each worker. Ray keeps four decimals."""
        return math.floor(1e4 / math.ceil(self.worker_count / self.gpus)) / 1e4 if self.gpus else 0


def _check_cluster_flags(address: str, workers: int | None, gpu: int | None) -> None:
    if not re.fullmatch(r"auto|([\w.-]+|\[[\da-fA-F:]+\]):\d{1,5}", address):
        raise InputError(f"--address must be the head node's HOST:PORT, or auto, not '{address}'")
    if workers == 0:
        raise InputError("--workers 0 runs in this process, so it cannot go with --address")
    if gpu is not None:
        raise InputError("a cluster chooses each worker's GPU, so with --address write --device cuda")
