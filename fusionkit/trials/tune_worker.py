"""A Ray worker. It keeps the study between trials, and nothing else."""

import os
import pickle
import subprocess
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path
from typing import Any

import ray
from ray import tune

from fusionkit.companion import loading
from fusionkit.errors import RunError

# All idle workers together report to Tune at most this often a second.
_IDLE_REPORTS_PER_SECOND = 40


class Worker(tune.Trainable):
    """Imports that reach torch are inside methods, so that the process which only schedules never waits for it."""

    def setup(self, config: dict[str, Any], local: tuple[str, Path] | None, workers: int) -> None:
        if local:
            # Ray has started, and plugins may use files in the user's real home and working folder.
            os.environ["HOME"], folder = local
            os.chdir(folder)
        self.pause = workers / _IDLE_REPORTS_PER_SECOND
        self.study: Any = None
        self.cache = Path()

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True

    def step(self) -> dict[str, Any]:
        if self.iteration:
            time.sleep(self.pause)
            return {"answers": []}
        try:
            if "fusionkit.trials.batches" not in sys.modules:
                with loading():
                    import_module("fusionkit.trials.batches")
            return {"answers": [self._run()] if self.config["batch"] else []}
        except Exception as error:
            node = ray.util.get_node_ip_address()
            cause = str(error) if isinstance(error, RunError) else f"{type(error).__name__}: {error}"
            return {"answers": [RunError(f"the worker on {node} could not load the run: {cause}")]}

    def _run(self) -> bytes:
        from fusionkit.trials.batches import run_batch
        from fusionkit.trials.jobs import Bench, single_threaded

        if self.study is None:
            self._load()
        batch, gpus = pickle.loads(bytes.fromhex(self.config["batch"])), ray.get_gpu_ids()
        with single_threaded():
            results = run_batch(self.study, batch, Bench(self.cache, batch.threads, "cuda" if gpus else "cpu"))
        share = self.trial_resources.required_resources.get("GPU", 0)
        for result in results:
            result.resources |= {"gpu": ",".join(map(str, gpus)), "gpu_share": share} if gpus else {}
        return pickle.dumps(results)

    def _load(self) -> None:
        pickled, arrays = ray.get(pickle.loads(bytes.fromhex(self.config["data"])))
        shipment, cache = pickle.loads(pickled)
        self.study = shipment.unpack(arrays)
        self.cache = cache or self._node_cache(shipment.token)

    def _node_cache(self, token: str) -> Path:
        """A folder that the run's workers on this node share. It goes when one of them ends, even by a kill."""
        folder = Path(tempfile.gettempdir(), f"fusionkit-{token}")
        # Nothing is ever written to this pipe, so `cat` ends exactly when this process does.
        watched, _held_open = os.pipe()
        script = 'exec 3<&0; (cat <&3; rm -rf -- "$0") >/dev/null 2>&1 &'
        subprocess.run(["sh", "-c", script, folder], stdin=watched, start_new_session=True, check=True)
        return folder
