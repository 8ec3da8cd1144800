import json
import os
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest
from faults.rig import (
    FUSIONKIT,
    PATIENCE,
    SEARCH,
    descendants,
    exit_status,
    forked,
    free_port,
    have_ended,
    mlflow_client,
    results,
    started,
    tracked_runs,
    wait_for,
)

import fusionkit
from fusionkit.cli.main import main
from fusionkit.tracking.mlflow_runs import MAX_TRIAL_RUNS, _metrics, _trials
from fusionkit.tracking.privacy import shareable_summary
from fusionkit.tracking.store import resolve_uri, without_password
from helpers import simulated_cohort, write_cohort

STORE = Path("runs/mlflow.db")


def test_two_runs_start_together_on_an_empty_store_and_ui_shows_both(scene):
    """One has a name that MLflow forbids in a key, and a value that it would cut."""
    awkward, long = "rna+cnv@5[y]", "P" * 7000
    scene.recipe({"victim": {"choice": [long, "short"]}}, awkward)
    STORE.parent.mkdir()
    Path("runs/.mlflow.db.draft").write_text("left by a run that was killed while it made the store")
    with (
        forked(scene.arguments("--workers", "0")) as first,
        forked(scene.arguments("--workers", "0", recipes=[f"{awkward}.yaml"], out="other")) as second,
    ):
        assert exit_status(first) == exit_status(second) == 0
    assert "MLflow" not in Path("printed").read_text()
    parents, children = tracked_runs(STORE)
    assert [run.info.status for run in parents + children] == ["FINISHED"] * 10
    for out, model in {"out": "model", "other": awkward}.items():
        summary = json.loads(Path(out, "summary.json").read_text())
        parent = mlflow_client(STORE).get_run(summary["mlflow"]["run_id"])
        assert summary["models"][model]["c_index"]["mean"] in parent.data.metrics.values()
        assert len(parent.data.metrics) == len(parents[0].data.metrics) >= 20
        copy = Path("runs/mlflow-artifacts", parent.info.run_id, "artifacts")
        assert (copy / "predictions.csv").read_bytes() == Path(out, "predictions.csv").read_bytes()
        assert (copy / "models" / model / "MLmodel").exists()
    (cut,) = {value for run in children for value in run.data.params.values() if value.startswith("PPP")}
    assert cut.endswith("[cut; whole in the run's folder]")
    assert not [path for path in [STORE, *Path("runs/mlflow-artifacts").rglob("*")] if path.stat().st_mode & 0o077]

    port = free_port()
    with started([*FUSIONKIT, "ui", "--port", port, "--no-browser"], stdout=subprocess.PIPE, text=True) as ui:
        assert f"http://127.0.0.1:{port}/#/experiments/{parent.info.experiment_id}/runs" in ui.stdout.readline()
        query = json.dumps({"experiment_ids": [parent.info.experiment_id]}).encode()
        request = Request(f"http://127.0.0.1:{port}/ajax-api/2.0/mlflow/runs/search", query)
        request.add_header("Content-Type", "application/json")
        assert len(json.loads(fetch(request))["runs"]) == 10
        artifact = fetch(f"http://127.0.0.1:{port}/get-artifact?run_uuid={parent.info.run_id}&path=trials.csv")
        assert artifact == Path("other/trials.csv").read_bytes()
        with pytest.raises(HTTPError, match="404") as refusal:
            fetch(f"http://127.0.0.1:{port}/ajax-api/3.0/mlflow/assistant/config")
        with refusal.value as answer:
            assert b"turns the assistant off" in answer.read()
        with pytest.raises(fusionkit.InputError, match=f"port {port} cannot be used"):
            fusionkit.ui(port=port)
        servers = descendants(ui.pid)
        sockets = [found for server in servers for found in server.net_connections()]
        assert {found.laddr.ip for found in sockets} == {"127.0.0.1"}
        ui.kill()
        wait_for(lambda: have_ended(servers))
    assert not [*Path().rglob("mlruns")]


def fetch(request):
    with urlopen(request, timeout=PATIENCE) as response:
        return response.read()


def test_a_run_killed_while_logging_leaves_nothing_running_and_is_logged_whole_next_time(scene):
    def statuses():
        with suppress(sqlite3.OperationalError), closing(sqlite3.connect(f"file:{STORE}?mode=ro", uri=True)) as store:
            return [status for (status,) in store.execute("select status from runs")]

    scene.recipe({"noise": {"choice": list(range(100))}})
    with forked(scene.arguments("--workers", "0")) as process:
        wait_for(statuses, process.is_alive)
        companions = descendants(process.pid)
        process.kill()
        wait_for(lambda: have_ended(companions))
    assert "KILLED" in statuses() and "RUNNING" not in statuses()
    scene.fits(forget=True)
    scene.run(track=True)
    (parent,), children = tracked_runs(STORE)
    assert (parent.info.status, len(children), scene.fits()) == ("FINISHED", 200, [])


def test_a_server_that_is_down_loses_nothing_and_one_that_is_up_gets_patients_only_on_request(
    scene, monkeypatch, capsys
):
    port = free_port()
    uri = f"http://127.0.0.1:{port}"
    scene.recipe(SEARCH | {"fault": {"choice": ["none", "raise"]}, "remembers": True})
    # This socket accepts connections and never answers, which is worse than refusing them.
    with socket.create_server(("127.0.0.1", port)), monkeypatch.context() as patch:
        patch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "1")
        run = scene.run(track=True, tracking_uri=uri.replace("//", "//ada:secret@"))
    warning = capsys.readouterr().err
    assert "Not logged to MLflow" in warning and "secret" not in warning
    assert "mlflow" not in run.summary
    before, _ = results("out"), scene.fits(forget=True)

    Path("server").mkdir()
    command = [sys.executable, "-m", "mlflow", "server", "--backend-store-uri", "sqlite:///mlflow.db", "--workers", 1]
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with started([*command, "--port", port], cwd="server", env=environment) as server:
        wait_for(lambda: answers(uri), lambda: server.poll() is None)
        monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", str(PATIENCE))
        scene.run(track=True, tracking_uri=uri, quiet=False)
        assert "models/model, predictions.csv" in capsys.readouterr().out
        (parent,), children = tracked_runs(uri)
        assert sorted(run.info.status for run in children) == ["FAILED"] * 4 + ["FINISHED"] * 4
        received = [path for path in Path("server").rglob("*") if path.is_file()]
        assert {path.parent.name for path in received if path.name == "model.json"} == {"clinical"}
        assert not [path for path in received if b"P000" in path.read_bytes()]

        assert main(scene.arguments("--workers", "0", "--tracking-uri", uri, "--upload-patient-data")) == 0
        assert [run.info.run_id for run in tracked_runs(uri)[0]] == [parent.info.run_id]
    assert {path.parent.name for path in Path("server").rglob("model.json")} == {"clinical", "model"}
    assert next(Path("server").rglob("predictions.csv")).read_bytes() == before["predictions.csv"]
    assert (results("out"), scene.fits()) == (before, [])


def answers(uri):
    with suppress(OSError):
        return fetch(f"{uri}/health")


def test_controls_and_external_scores_become_metrics_and_name_no_patient(scene):
    other = write_cohort(Path("other"), simulated_cohort(40, {"expression": 3, "pathology": 2}, seed=1))
    for path in other.glob("*.csv"):
        path.write_text(path.read_text().replace("P000", "Q000"))
    summary = scene.run(contributions=True, shuffled=1, external=other).summary
    model, metrics = summary["models"]["model"], {name: value for name, value, _ in _metrics(summary)}
    assert metrics["model.gain_from.expression"] == model["contributions"]["expression"]["mean"]
    assert metrics["model.shuffled.c_index"] == model["shuffled"]["mean"]
    assert metrics["model.external.other.c_index"] == model["external"]["other"]["c_index"]
    model["external"]["other"]["notices"].append("most values are missing for Q00001")
    shared = json.dumps(shareable_summary(summary))
    assert "per_shuffle" in shared and "P000" not in shared and "Q000" not in shared


def test_of_too_many_trials_the_chosen_and_the_failed_are_logged():
    rows = ["m,False,"] * MAX_TRIAL_RUNS + ["m,True,", "m,False,boom", "other,True,"]
    Path("trials.csv").write_text("\n".join(["model,chosen,error", *rows]))
    logged = list(_trials(Path(), ["m"]))
    assert len(logged) == MAX_TRIAL_RUNS
    assert logged[-2:] == [{"model": "m", "chosen": "True"}, {"model": "m", "chosen": "False", "error": "boom"}]


def test_tracking_uris(tmp_path):
    assert resolve_uri(None) == resolve_uri("runs") == f"sqlite:///{tmp_path}/runs/mlflow.db"
    assert resolve_uri((tmp_path / "a b").as_uri()) == f"sqlite:///{tmp_path}/a b/mlflow.db"
    assert resolve_uri("sqlite:///own") == f"sqlite:///{tmp_path}/own"
    assert without_password("at postgresql://ada:p@ss@db:5432/x") == "at postgresql://ada:***@db:5432/x"
    with pytest.raises(fusionkit.InputError, match="write a server as http://localhost:5000"):
        resolve_uri("localhost:5000")
    with pytest.raises(fusionkit.InputError, match="no runs are tracked there"):
        fusionkit.ui()
