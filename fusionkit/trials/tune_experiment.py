"""One Tune experiment for a whole run: each batch of jobs that the driver sends is a trial."""

import os
import pickle
import tempfile
import threading
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from queue import Empty, Queue
from typing import Any

import ray
from ray import tune

from fusionkit.trials.resources import Resources

# How often a trial whose worker died is started again.
_RETRIES = 2


def run_experiment(inbox: Queue[Any], send: Callable[[Any], None], folder: Path) -> None:
    resources = _connect(inbox.get(), folder)
    if resources is None:
        send((None, "--device cuda: the cluster has no GPU"))
        threading.Event().wait()
        return
    # Tune keeps an idle worker only while a trial is waiting for it.
    os.environ["TUNE_MAX_PENDING_TRIALS_PG"] = str(2 * resources.worker_count)
    worker = tune.with_parameters(Worker, shipment=inbox.get(), resources=resources)
    tune.Tuner(
        tune.with_resources(worker, {"cpu": resources.threads, "gpu": resources.gpu_share}),
        tune_config=tune.TuneConfig(search_alg=Feed(inbox, send), num_samples=-1, reuse_actors=True),
        run_config=tune.RunConfig(
            name="trials",
            storage_path=str(folder),
            verbose=0,
            failure_config=tune.FailureConfig(max_failures=_RETRIES),
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
        ),
    ).fit()


def _connect(resources: Resources, folder: Path) -> Resources | None:
    if not resources.address:
        ray.init(
            address="local",
            num_cpus=resources.worker_count * resources.threads,
            num_gpus=resources.gpus,
            include_dashboard=False,
            log_to_driver=False,
            _temp_dir=str(folder),
        )
        return resources
    ray.init(address=resources.address, log_to_driver=False)
    found = ray.cluster_resources()
    gpus = int(found.get("GPU", 0)) if resources.gpus else 0
    return (
        None if resources.gpus and not gpus else replace(resources, cores=max(int(found.get("CPU", 0)), 1), gpus=gpus)
    )


class Feed(tune.search.Searcher):
    """Hands Tune the driver's batches as they come, and the driver their results."""

    def __init__(self, inbox: Queue[Any], send: Callable[[Any], None]) -> None:
        super().__init__(metric="done", mode="max")
        self.inbox = inbox
        self.send = send
        self.numbers: dict[str, int] = {}

    def suggest(self, trial_id: str) -> dict[str, Any] | None:
        try:
            self.numbers[trial_id], jobs = self.inbox.get(timeout=0 if self.numbers else 0.2)
        except Empty:
            return None
        return {"jobs": jobs.hex()}

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        failure = f"its worker died {_RETRIES + 1} times; it may have run out of memory"
        self.send((self.numbers.pop(trial_id), failure if error or not result else result["results"]))

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its searcher, and a pipe cannot be pickled."""
        return {}

    def save(self, checkpoint_path: str) -> None:
        """Runs resume from their own journal, so Tune has nothing to keep."""
        Path(checkpoint_path).touch()


class Worker(tune.Trainable):
    """Holds the study between trials, and nothing else."""

    def setup(self, config: dict[str, Any], shipment: Any, resources: Resources) -> None:
        self.shipment = shipment
        self.resources = resources
        self.study = None
        self.scratch = tempfile.TemporaryDirectory(prefix="fk-") if resources.address else None

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True

    def step(self) -> dict[str, Any]:
        try:
            return {"done": True, "results": self._run(pickle.loads(bytes.fromhex(self.config["jobs"])))}
        except Exception as error:
            return {"done": True, "results": f"the worker could not load the run: {type(error).__name__}: {error}"}

    def _run(self, jobs: Any) -> bytes:
        # Imported here so that the process which only schedules never waits for torch.
        from fusionkit.trials.jobs import Bench, run_jobs, single_threaded

        files, study, cache = self.shipment
        if self.study is None:
            for file in files:
                file.load()
            self.study = pickle.loads(study)
        gpus = ray.get_gpu_ids()
        bench = Bench(
            Path(self.scratch.name) if self.scratch else cache, self.resources.threads, "cuda" if gpus else "cpu"
        )
        with single_threaded():
            results = run_jobs(self.study, jobs, bench)
        share = self.trial_resources.required_resources.get("GPU", 0)
        for result in results:
            result.resources |= {"gpu": ",".join(map(str, gpus)), "gpu_share": share}
        return pickle.dumps(results)
