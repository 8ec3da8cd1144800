"""What the fault tests share: a tiny study, ways to run it in other processes, and ways to wait."""

import itertools
import json
import multiprocessing
import os
import resource
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import psutil
import pytest

from fusionkit.cli.main import main
from helpers import quick_run, simulated_cohort, write_cohort

PATIENCE = 600
PLUGIN = Path(__file__).with_name("saboteur.py")
FUSIONKIT = [sys.executable, "-m", "fusionkit"]
SEARCH = {"noise": {"choice": [0.0, 5.0]}}
NETWORK = {
    "model": {
        "joint": {"fuse": "concat", "inputs": "modalities"},
        "hidden": {"encode": "mlp", "inputs": "joint", "with": {"widths": [4], "dropout": 0.2}},
        "risk": {"head": "cox", "inputs": "hidden"},
    },
    "train": {"epochs": 3, "learning_rate": {"loguniform": [0.001, 0.1]}},
    "search": {"method": "optuna", "trials": 3},
    "evaluate": {"folds": 2, "inner_folds": 2},
}


class Scene:
    """A working folder with a cohort in `cohort/`, the saboteur's file, and `model.yaml`, which uses it."""

    def __init__(self, folder):
        self.folder = folder
        self.orders = folder / "sabotage"
        self.orders.mkdir()
        self.write_cohort()
        shutil.copy(PLUGIN, folder)
        self.recipe(SEARCH)

    def write_cohort(self, seed=0):
        write_cohort(self.folder / "cohort", simulated_cohort(60, {"expression": 3, "pathology": 2}, seed=seed))

    def recipe(self, options, name="model", **keys):
        model = {"risk": {"fit": "saboteur", "inputs": "modalities", "with": options}}
        recipe = {"plugins": ["saboteur.py"], "model": model, "evaluate": {"folds": 2, "inner_folds": 2}}
        return self.write(name, recipe | keys)

    def write(self, name, recipe):
        (self.folder / f"{name}.yaml").write_text(json.dumps(recipe))
        return f"{name}.yaml"

    def run(self, *recipes, **options):
        return quick_run(*recipes or ["model.yaml"], **{"data": "cohort", "out": "out"} | options)

    def arguments(self, *flags, recipes=("model.yaml",), out="out"):
        return ["run", *recipes, "--data", "cohort", "--out", out, "--device", "cpu", "--no-report", *flags]

    def order(self, deed, number=0):
        (self.orders / deed).write_text(str(number))

    def cancel(self, deed):
        for path in self.orders.glob(f"{deed}*"):
            path.unlink()

    def is_hanging(self):
        return any(self.orders.glob("hanging-*"))

    def fits(self, forget=False):
        diary = self.orders / "diary"
        entries = [json.loads(line) for line in diary.read_text().splitlines()] if diary.exists() else []
        if forget:
            diary.unlink(missing_ok=True)
        return entries


def results(folder):
    """All of a run's outputs that must not depend on how or where it ran."""
    folder = Path(folder)
    summary = json.loads((folder / "summary.json").read_text())
    files = [*folder.glob("predictions*.csv"), folder / "curves.csv", *folder.glob("models/*/*")]
    return {"models": summary["models"]} | {str(path.relative_to(folder)): path.read_bytes() for path in files}


def wait_for(condition, while_alive=None):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert while_alive is None or while_alive() or condition(), "the process ended first"
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return found


@contextmanager
def forked(arguments, prepare=None, *prepare_arguments):
    """The command line in a process that has its imports done, after `prepare`. It prints to the file `printed`."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["pytest", "fusionkit.commands.run", "fusionkit_builtins", "numba.np.linalg"])
    process = context.Process(target=_main, args=(arguments, dict(os.environ), prepare, prepare_arguments))
    process.start()
    try:
        yield process
    finally:
        process.kill()
        process.join()


def kill_at_rename(number):
    renames = itertools.count()
    sys.addaudithook(
        lambda event, _: event == "os.rename" and next(renames) == number and os.kill(os.getpid(), signal.SIGKILL)
    )


def cap(gibibytes, seconds):
    memory = psutil.Process().memory_info().vms + (gibibytes << 30)
    resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))


def exit_status(process):
    process.join(PATIENCE)
    return process.exitcode


def _main(arguments, environment, prepare, prepare_arguments):
    os.environ.clear()
    os.environ.update(environment)
    # Tests that a shell started in the background inherit an ignored Ctrl-C.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with Path("printed").open("a") as printed:
        os.dup2(printed.fileno(), 1)
        os.dup2(printed.fileno(), 2)
    if prepare:
        prepare(*prepare_arguments)
    sys.exit(main(arguments))


@contextmanager
def started(command, **options):
    """A process that is killed afterwards, with all its descendants."""
    with subprocess.Popen([str(part) for part in command], **options) as process:
        try:
            yield process
        finally:
            kill_tree(process)


def kill_tree(process):
    if process.poll() is None:
        for member in [*descendants(process.pid), psutil.Process(process.pid)]:
            with suppress(psutil.NoSuchProcess):
                member.kill()


def descendants(pid):
    return psutil.Process(pid).children(recursive=True)


def have_ended(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                return False
    return True


def bare_environment():
    """With no proxy, and nothing that tells a library that it is under test. BLAS must round as it does here."""
    return {name: value for name, value in os.environ.items() if name.startswith(("PATH", "SABOTAGE", "OPENBLAS_"))}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@cache
def _works(*command):
    return bool(shutil.which(command[0])) and subprocess.run(command, capture_output=True).returncode == 0


def require(reason, *command):
    if not _works(*command):
        pytest.skip(reason)


def tracked_runs(uri):
    """The parent runs in a store, and the trials' runs."""
    client = mlflow_client(uri)
    runs = client.search_runs([client.get_experiment_by_name("fusionkit").experiment_id])
    children = [run for run in runs if "mlflow.parentRunId" in run.data.tags]
    return [run for run in runs if run not in children], children


def mlflow_client(uri):
    from mlflow import MlflowClient

    return MlflowClient(uri if isinstance(uri, str) else f"sqlite:///{uri.resolve()}")
