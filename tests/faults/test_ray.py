"""Each start of Ray costs seconds, so each test proves several things."""

import os
import signal
import socket
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import torch
from faults.rig import NETWORK, descendants, exit_status, forked, have_ended, results, tracked_runs, wait_for

from fusionkit import InputError
from fusionkit.trials.resources import Resources


def test_two_workers_outlive_a_kill_and_a_raising_trial_and_agree_with_none(scene, capfd):
    faults = [{"noise": 0.0}, {"noise": 5.0}, {"fault": "raise"}]
    recipes = scene.recipe({"choice": faults}), scene.write("network", NETWORK)
    alone = scene.run(*recipes, out="alone")
    scene.fits(forget=True)
    scene.order("die", 3)
    scene.order("meet", 2)
    Path("safetensors.py").write_text("raise ImportError('a worker ran a file that lay in the working folder')")
    capfd.readouterr()
    run = scene.run(*recipes, workers=2, track=True, tracking_uri="stores/here")

    assert results("out") == results("alone")
    columns = ["model", "fold", "trial", "inner_score", "chosen", "train.learning_rate"]
    assert run.trials[columns].equals(alone.trials[columns])
    assert len([*scene.orders.glob("died-*")]) == 1
    workers = {fit["pid"] for fit in scene.fits()}
    assert os.getpid() not in workers and 2 <= len(workers) <= 3
    assert {(fit["folder"], fit["home"]) for fit in scene.fits()} == {(str(Path.cwd()), str(Path.home()))}
    printed = capfd.readouterr()
    assert not printed.out
    assert all(line.startswith(("A trial of model failed", "No Ray worker")) for line in printed.err.splitlines())

    assert [path for path in Path().rglob("ml*") if path.name in ("mlruns", "mlflow.db")] == [
        Path("stores/here/mlflow.db")
    ]
    (parent,), children = tracked_runs(Path("stores/here/mlflow.db"))
    assert parent.info.status == "FINISHED"
    assert {child.data.tags["mlflow.parentRunId"] for child in children} == {parent.info.run_id}
    own = [child for child in children if child.data.params["model"] == "model"]
    # Optuna also searches for the refit on all patients.
    assert len(children) == 2 * 3 + 3 * 3
    assert sorted((c.data.params["fold"], c.data.params["model.risk.with"], c.info.status) for c in own) == sorted(
        (fold, str(options), "FAILED" if "fault" in options else "FINISHED") for fold in "01" for options in faults
    )


def test_ctrl_c_and_a_kill_leave_nothing_of_ray_and_one_worker_agrees_with_none(scene):
    recipes = scene.write("network", NETWORK), "model.yaml"
    scene.run(*recipes, out="alone")
    fits = len(scene.fits(forget=True))
    for deed, status, passed in [(signal.SIGINT, 130, 4), (signal.SIGKILL, -signal.SIGKILL, fits)]:
        scene.order("hang", passed)
        with forked(scene.arguments("--workers", "1", "--no-tracking", recipes=recipes)) as process:
            wait_for(scene.is_hanging, process.is_alive)
            (host,), everyone = psutil.Process(process.pid).children(), descendants(process.pid)
            folder = Path(host.environ()["HOME"])
            assert "raylet" in [member.name() for member in everyone]
            assert folder.stat().st_mode & 0o077 == 0
            os.kill(process.pid, deed)
            assert exit_status(process) == status
        wait_for(lambda: have_ended(everyone))  # noqa: B023
        assert not folder.exists()
        scene.cancel("hang")
    scene.run(*recipes)
    assert results("out") == results("alone")
    # The fit that hung each time, and no other, was begun again.
    assert len(scene.fits()) == fits + 2


@pytest.mark.parametrize("victim", ["run", "host"])
def test_a_kill_while_ray_starts_leaves_nothing_of_it(scene, victim):
    def names():
        with suppress(psutil.NoSuchProcess):
            return [member.name() for member in descendants(process.pid)]

    scene.order("hang")
    with forked(scene.arguments("--workers", "1", "--no-tracking")) as process:
        wait_for(lambda: "raylet" in (names() or []), process.is_alive)
        (host,), everyone = psutil.Process(process.pid).children(), descendants(process.pid)
        folder = Path(host.environ()["HOME"])
        (host if victim == "host" else process).kill()
        assert exit_status(process) == (1 if victim == "host" else -signal.SIGKILL)
    assert victim == "run" or "error: Ray stopped unexpectedly" in Path("printed").read_text()
    wait_for(lambda: have_ended(everyone))
    assert not folder.exists()


def test_each_trial_gets_its_share_of_a_gpu_and_that_device(scene, monkeypatch):
    """The GPUs are only declared. The saboteur notes its device and computes on the CPU."""
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,6")
    scene.order("meet", 3)
    trials = scene.run(scene.recipe({"noise": {"choice": [0, 1, 2]}}), workers=3, device="cuda").trials
    assert set(zip(trials["device"], trials["gpu_share"], strict=True)) == {("cuda", 0.5)}
    assert {fit["device"] for fit in scene.fits()} == {"cuda"}
    seen = Counter(gpus for _, gpus in {(fit["pid"], fit["gpus"]) for fit in scene.fits()})
    assert set(seen) == {"4", "6"} and sorted(seen.values()) == [1, 2]
    for noise, own in trials.query("model == 'model'").groupby("model.risk.with.noise"):
        assert set(map(str, own["gpu"])) <= {fit["gpus"] for fit in scene.fits() if fit["noise"] == noise}


@pytest.mark.parametrize(
    ("resources", "workers", "threads", "share"),
    [
        (Resources(None, 16), 16, 1, 0),
        (Resources(3, 16), 3, 5, 0),
        (Resources(None, 16, gpus=2), 4, 4, 0.5),
        (Resources(3, 16, gpus=1), 3, 5, 0.3333),
        (Resources(None, 16, gpus=2).without_networks(), 16, 1, 0),
        (Resources(None, 1).on_cluster([{"CPU": 8}, {"CPU": 4}, {}]), 12, 1, 0),
        (Resources(1, 1).on_cluster([{"CPU": 8}, {"CPU": 8}]), 1, 8, 0),
        (Resources(3, 1).on_cluster([{"CPU": 8}, {"CPU": 8}]), 3, 4, 0),
        (Resources(99, 1).on_cluster([{"CPU": 8}]), 8, 1, 0),
        (Resources(None, 1).on_cluster([{"CPU": 64}, {"CPU": 8, "GPU": 2}]), 4, 2, 0.5),
    ],
)
def test_workers_fit_the_machine(resources, workers, threads, share):
    assert (resources.worker_count, resources.threads, resources.gpu_share) == (workers, threads, share)


def test_the_last_jobs_share_the_idle_cores():
    assert [Resources(None, 16).threads_among(jobs) for jobs in (100, 16, 5, 1)] == [1, 1, 3, 16]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"workers": -1}, "must be 0 or more"),
        ({"device": "gpu"}, "must be auto, cpu, cuda"),
        ({"device": "cuda:99"}, "torch sees"),
        ({"address": "127.0.0.1:1"}, "cannot go with --address"),
        ({"address": "ray://127.0.0.1:1", "workers": 1}, "HOST:PORT"),
    ],
)
def test_impossible_resources_are_refused(scene, options, message):
    with pytest.raises(InputError, match=message):
        scene.run(**options)


def test_a_cluster_that_is_not_there_or_lacks_this_machine_is_reported(scene):
    with socket.socket() as head:
        head.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{head.getsockname()[1]}"
        with pytest.raises(InputError, match=f"--address {address}: cannot join a Ray cluster there: .*refused"):
            scene.run(address=address, workers=None)
        head.listen()
        with pytest.raises(InputError, match="this machine is not a node"):
            scene.run(address=address, workers=None)
