"""The run's side of Ray Tune, which works in a companion process."""

import os
import pickle
import shutil
import site
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fusionkit.companion import Companion
from fusionkit.trials.batches import Batch
from fusionkit.trials.jobs import Result
from fusionkit.trials.resources import Resources
from fusionkit.trials.shipment import Shipment
from fusionkit.trials.study import Study

_STOP_SECONDS = 20
# Ray's sockets lie up to 80 characters deep in this folder, and a socket's path holds 103.
_LONGEST_TEMPORARY_PATH = 23
_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Under `uv run`, Ray would upload the working folder, patient files and all.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    # Despite its name, this acts on Linux too: a private Ray listens on loopback alone, and joining a cluster does not
    # look for this machine's address by opening a socket towards a public DNS server.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1e9",
}
_PRIVATE_SETTINGS = {
    # Other users of the machine can reach loopback.
    "RAY_AUTH_MODE": "token",
    # Tune gives its workers an environment of their own, so those that Ray starts in advance would go unused.
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    # Idle threads of each process would number as many as the cores.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}


class TuneClient:
    """An executor. Creating it starts Ray and up to `expected_jobs` workers; `load` comes before the first `submit`."""

    def __init__(self, resources: Resources, expected_jobs: int, warn: Callable[[str], None]) -> None:
        self.resources = resources
        self.warn = warn
        self.room = 0
        self.batches: dict[int, Batch] = {}
        short = len(tempfile.gettempdir()) <= _LONGEST_TEMPORARY_PATH
        self.folder = Path(tempfile.mkdtemp(prefix="fk-", dir=None if short else "/tmp"))
        # With this file in its home folder, Ray does not ask cloud metadata addresses which cloud it is on.
        (self.folder / "ray_bootstrap_config.yaml").write_text("{}")
        self.host = Companion("Ray", "fusionkit.trials.tune_host", self._environment(), str(self.folder))
        self.host.send((resources, expected_jobs, str(Path.home())))

    def load(self, study: Study, cache: Path) -> None:
        """Sends the data, once. A cluster's nodes keep caches of their own."""
        self.resources = self._receive()
        # Each worker has its next batch waiting at the host, unless they stack, when more jobs may yet join it.
        self.room = self.resources.worker_count * (1 if self.resources.gpus else 2)
        shipment, arrays = Shipment.pack(study)
        self.host.send(
            (pickle.dumps((shipment, None if self.resources.address else cache.resolve())), len(arrays)), *arrays
        )

    def submit(self, batch: Batch) -> None:
        self.batches[id(batch)] = batch
        self.host.send((id(batch), pickle.dumps(batch)))

    def collect(self) -> tuple[Batch, list[Result] | None]:
        number, results = self._receive()
        return self.batches.pop(number), results and pickle.loads(results)

    def close(self) -> None:
        self.host.close(_STOP_SECONDS)
        shutil.rmtree(self.folder, ignore_errors=True)

    def _receive(self) -> Any:
        """The host may also send a warning as text, or an error that ends the run."""
        while isinstance(message := self.host.receive(), str):
            self.warn(message)
        if isinstance(message, Exception):
            raise message
        return message

    def _environment(self) -> dict[str, str]:
        if self.resources.address:
            # Tune would copy cloud credentials to the cluster.
            return {name: value for name, value in os.environ.items() if not name.startswith("AWS_")} | _SETTINGS
        # Settings that were meant for some other Ray could name its address, its token or a hook that uploads files.
        kept = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("RAY_", "TUNE_")) or _is_limit(name)
        }
        if (gpu := self.resources.gpu) is not None:
            visible = kept.get("CUDA_VISIBLE_DEVICES")
            kept["CUDA_VISIBLE_DEVICES"] = visible.split(",")[gpu] if visible else str(gpu)
        return kept | _SETTINGS | _PRIVATE_SETTINGS | {"HOME": str(self.folder), "PYTHONUSERBASE": site.getuserbase()}


def _is_limit(name: str) -> bool:
    return "memory" in name.lower()
