"""The driver's side of Ray Tune, which runs in a process of its own.

Ray reads its settings from the environment when it is imported, and prints freely. In its own process it gets a
private environment and a log file, starts while the driver reads data, leaves a caller's own Ray alone, and ends when
the driver does, however that ends.
"""

import os
import pickle
import shutil
import subprocess
import sys
import tempfile
from multiprocessing import Pipe
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cloudpickle

from fusionkit.errors import InputError, RunError
from fusionkit.trials.resources import Resources

if TYPE_CHECKING:
    from fusionkit.trials.jobs import Job, Result
    from fusionkit.trials.study import Study

_STOP_SECONDS = 20


class TuneClient:
    """An executor. Creating it starts Ray; `load` must be called before the first `submit`."""

    def __init__(self, resources: Resources) -> None:
        self.resources = resources
        self.folder = Path(tempfile.mkdtemp(prefix="fk-"))
        self.batches: dict[int, list[Job]] = {}
        self.submitted = 0
        self.pipe, far_end = Pipe()
        # With this file in its home folder, Ray does not ask cloud metadata addresses which cloud it is on.
        (self.folder / "ray_bootstrap_config.yaml").write_text("{}")
        with far_end, (self.folder / "host.log").open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "fusionkit.trials.tune_host", str(far_end.fileno()), str(self.folder)],
                pass_fds=[far_end.fileno()],
                env=_environment(self.folder, resources),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self._send(resources)

    def load(self, study: "Study", cache: Path) -> None:
        """Sends the data, once. A cluster's nodes keep caches of their own."""
        files = list(dict.fromkeys(file for recipe in study.recipes.values() for file in recipe.registry.local_files))
        self._send((files, cloudpickle.dumps(study), None if self.resources.address else cache.resolve()))

    def submit(self, jobs: list["Job"]) -> None:
        self.submitted += 1
        self.batches[self.submitted] = jobs
        self._send((self.submitted, pickle.dumps(jobs)))

    def collect(self) -> list["Result"]:
        from fusionkit.trials.jobs import Result

        try:
            number, answer = self.pipe.recv()
        except (EOFError, OSError):
            raise self._stopped() from None
        if number is None:
            raise InputError(answer)
        jobs = self.batches.pop(number)
        return [Result(job, answer) for job in jobs] if isinstance(answer, str) else pickle.loads(answer)

    def close(self) -> None:
        self.pipe.close()
        try:
            self.process.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _send(self, message: Any) -> None:
        try:
            self.pipe.send(message)
        except OSError:
            raise self._stopped() from None

    def _stopped(self) -> RunError:
        lines = (self.folder / "host.log").read_text(errors="replace").splitlines()[-8:]
        return RunError(
            "\n".join(["Ray stopped. Run the command again to resume, or add --workers 0. It said:", *lines])
        )


def _environment(home: Path, resources: Resources) -> dict[str, str]:
    environment = dict(os.environ) | {
        "PYTHONPATH": os.pathsep.join(str(Path(entry).resolve()) for entry in sys.path),
        "RAY_USAGE_STATS_ENABLED": "0",
        # Under `uv run`, Ray would upload the working folder, patient files and all.
        "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
        "RAY_CHDIR_TO_TRIAL_DIR": "0",
        "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
        "TUNE_DISABLE_SIGINT_HANDLER": "1",
        "TUNE_GLOBAL_CHECKPOINT_S": "1e9",
    }
    if resources.address:
        return environment
    for name in ("RAY_ADDRESS", "RAY_AUTH_MODE", "RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"):
        environment.pop(name, None)
    if resources.gpu is not None:
        visible = environment.get("CUDA_VISIBLE_DEVICES")
        environment["CUDA_VISIBLE_DEVICES"] = visible.split(",")[resources.gpu] if visible else str(resources.gpu)
    # Despite its name, the last setting makes Ray listen on loopback alone on Linux too.
    return environment | {"HOME": str(home), "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
