"""One Tune experiment for a whole run: each batch of jobs that the run sends is a trial.

Tune ends a worker as soon as no trial waits for it, and a new one spends seconds importing torch. So a trial lingers
after its batch until there is another to take its worker, and new workers start with a trial that has no batch.
"""

import os
import re
import socket
import time
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path
from queue import Queue
from typing import Any

import numpy as np
import psutil
import ray
from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler

from fusionkit.errors import InputError, RunError
from fusionkit.trials.resources import Resources
from fusionkit.trials.tune_worker import Worker

_CONNECT_SECONDS = 10
_SECONDS_BEFORE_WARNING = 60
_FAILED_STARTS_PER_WORKER = 3


def run_experiment(inbox: Queue[Any], send: Callable[[Any], None], folder: Path) -> None:
    resources, expected_jobs, home = inbox.get()
    # Workers import from the folder in which Ray starts, and the run's may hold anybody's files.
    with chdir("/"):
        resources = _join(resources) if resources.address else _start(resources, folder)
    send(resources)
    os.environ["TUNE_MAX_PENDING_TRIALS_PG"] = str(resources.worker_count + 1)
    relay = _Relay(inbox, send, resources.worker_count, expected_jobs)
    local = None if resources.address else (home, Path.cwd())
    worker = tune.with_parameters(Worker, local=local, workers=resources.worker_count)
    tune.Tuner(
        tune.with_resources(worker, {"cpu": resources.threads, "gpu": resources.gpu_share}),
        tune_config=tune.TuneConfig(
            search_alg=_Feed(relay), scheduler=_Linger(relay), num_samples=-1, reuse_actors=True
        ),
        run_config=tune.RunConfig(
            name=folder.name,
            storage_path=str(folder),
            verbose=0,
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
        ),
    ).fit()


def _start(resources: Resources, folder: Path) -> Resources:
    ray.init(
        address="local",
        num_cpus=resources.worker_count * resources.threads,
        num_gpus=resources.gpus,
        # If a device looked like a TPU, Ray would ask Google's metadata address about it.
        resources={"TPU": 0},
        include_dashboard=False,
        log_to_driver=False,
        # Ray opens its folder to all users, and may spill data there, so it lies inside a private one.
        _temp_dir=str(folder / "ray"),
    )
    return resources


def _join(resources: Resources) -> Resources:
    host, _, port = str(resources.address).rpartition(":")
    try:
        # Ray itself would wait for minutes in either case.
        if host:
            socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
        if not _is_a_node(port if host else r"\d+"):
            raise ConnectionError(
                "this machine is not a node. Add it with `ray start --address HOST:PORT --num-cpus 0`"
            )
        ray.init(address=resources.address, log_to_driver=False)
    except (OSError, OverflowError, RuntimeError, ray.exceptions.AuthenticationError) as error:
        raise InputError(f"--address {resources.address}: cannot join a Ray cluster there: {error}") from None
    return resources.on_cluster([node["Resources"] for node in ray.nodes() if node["Alive"]])


def _is_a_node(port: str) -> bool:
    """Whether this machine belongs to a cluster whose head has this port."""
    raylets = [each.info for each in psutil.process_iter(["name", "cmdline"]) if each.info["name"] == "raylet"]
    return any(re.fullmatch(f"--gcs-address=.*:{port}", flag) for info in raylets for flag in info["cmdline"] or [])


class _Relay:
    """What passes between the run and Tune. `trials` has every live trial, and its batch's number until it is done."""

    def __init__(self, inbox: Queue[Any], send: Callable[[Any], None], workers: int, expected_jobs: int) -> None:
        self.inbox = inbox
        self.send = send
        self.most_workers = workers
        self.wanted_workers = min(workers, expected_jobs)
        self.trials: dict[str, int | None] = {}
        self.started: set[str] = set()
        self.handover: tuple[int, bytes] | None = None
        self.data: ray.ObjectRef | None = None
        self.data_address = ""
        self.failed_starts = 0
        self.waiting_since: float | None = time.monotonic()

    def __reduce__(self) -> tuple[Any, ...]:
        """Tune pickles its searcher and scheduler, but runs resume from their own journal."""
        return object, ()

    def next_trial(self, trial_id: str) -> dict[str, Any] | None:
        self._store_data()
        self._warn_if_starved()
        if self.handover:
            (self.trials[trial_id], batch), self.handover = self.handover, None
            return {"batch": batch.hex(), "data": self.data_address}
        busy = sum(number is not None for number in self.trials.values())
        self.wanted_workers = min(self.most_workers, max(self.wanted_workers, busy + self.inbox.qsize()))
        if len(self.trials) >= self.wanted_workers:
            return None
        self.trials[trial_id] = None
        return {"batch": "", "data": ""}

    def reported(self, trial_id: str, answers: list[Any]) -> bool:
        """Passes on what the trial found. Returns whether it should make way for the next batch."""
        self.started.add(trial_id)
        self.failed_starts, self.waiting_since = 0, None
        if answers:
            # Popped, because Tune keeps every trial's last report.
            answer = answers.pop()
            self.send(answer if isinstance(answer, Exception) else (self.trials[trial_id], answer))
            self.trials[trial_id] = None
        if self.data and not self.handover and not self.inbox.empty():
            self.handover = self.inbox.get()
            return True
        return False

    def ended(self, trial_id: str) -> None:
        if (number := self.trials.pop(trial_id)) is not None:
            self.send((number, None))
        elif trial_id not in self.started:
            self.failed_starts += 1
        self.started.discard(trial_id)
        if not self.started:
            self.waiting_since = time.monotonic()
        if self.failed_starts == _FAILED_STARTS_PER_WORKER * self.most_workers:
            self.send(RunError("Ray's workers cannot start. Every node needs the same Python, Ray and fusionkit."))

    def _store_data(self) -> None:
        if self.data is None and not self.inbox.empty():
            shipment, arrays = self.inbox.get()
            self.data = ray.put((shipment, [np.frombuffer(array, np.uint8) for array in arrays]))
            self.data_address = ray.cloudpickle.dumps(self.data).hex()

    def _warn_if_starved(self) -> None:
        if self.waiting_since and time.monotonic() - self.waiting_since > _SECONDS_BEFORE_WARNING:
            self.waiting_since = None
            self.send(
                "No Ray worker is running yet; waiting for free cores. Ctrl-C stops, and the same command resumes."
            )


class _Feed(tune.search.Searcher):
    def __init__(self, relay: _Relay) -> None:
        super().__init__(metric="done", mode="max")
        self.relay = relay

    def suggest(self, trial_id: str) -> dict[str, Any] | None:
        return self.relay.next_trial(trial_id)

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        self.relay.ended(trial_id)

    def save(self, checkpoint_path: str) -> None:
        Path(checkpoint_path).touch()


class _Linger(FIFOScheduler):
    def __init__(self, relay: _Relay) -> None:
        super().__init__()
        self.relay = relay
        self.with_batch: Trial | None = None

    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        if trial.config["batch"]:
            self.with_batch = trial

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        return self.STOP if self.relay.reported(trial.trial_id, result["answers"]) else self.CONTINUE

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        """The freed worker must go to the batch, not to an older trial whose own worker is still starting."""
        return self.with_batch if self.with_batch and self.with_batch.status == Trial.PENDING else None
