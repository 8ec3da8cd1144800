"""Logging a finished run folder to MLflow: a parent run, and a child for each trial."""

import json
import logging
import os
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock

from fusionkit.results.folder import read_table
from fusionkit.results.store import QUIET_ENVIRONMENT, database_file
from fusionkit.storage import digest
from fusionkit.trials.study import BASELINE

EXPERIMENT = "fusionkit"
_LONGEST_KEY, _LONGEST_VALUE = 250, 6000


class Tracker:
    """Creating one imports MLflow and opens the store, which takes seconds."""

    def __init__(self, uri: str) -> None:
        for name, value in QUIET_ENVIRONMENT.items():
            os.environ.setdefault(name, value)
        from mlflow import MlflowClient

        for name in ("mlflow", "alembic", "urllib3"):
            logging.getLogger(name).setLevel(logging.ERROR)
        self.database = database_file(uri)
        with self._alone():
            self.client = MlflowClient(uri)
            self.experiment = self._experiment()

    def log(self, folder: Path, summary: Mapping[str, Any]) -> str:
        """Returns the parent run's ID. Nothing that names a patient is logged."""
        identity = digest(summary["key"], str(folder.resolve()))
        with self._alone():
            self._remove_unfinished(identity)
            names = [name for name in summary["models"] if name != BASELINE] or [BASELINE]
            tags = {"fusionkit.run": identity, "fusionkit.folder": str(folder.resolve())}
            title = f"{' + '.join(names)} on {summary['cohort']['name']}"
            with self._run(title, tags, failed=summary["status"] != "finished") as parent:
                self._log_values(parent, _parameters(summary), _metrics(summary))
                self.client.log_dict(parent, _without_patients(summary), "summary.json")
                trials = read_table(folder / "trials.csv")
                for _, trial in trials[trials["model"].isin(names)].iterrows():
                    self._log_trial(trial.dropna(), summary, tags | {"mlflow.parentRunId": parent})
        return parent

    def has(self, run_id: str | None) -> bool:
        return bool(run_id and self.client.search_runs([self.experiment], f"attributes.run_id = '{run_id}'"))

    def _log_trial(self, trial: pd.Series, summary: Mapping[str, Any], tags: dict[str, str]) -> None:
        title = f"{trial['model']}: repeat {trial['repeat']}, fold {trial['fold']}, trial {trial['trial']}"
        metrics = [(name, trial[name], 0) for name in ("inner_score", "seconds") if name in trial]
        places = [(str(split["repeat"]), str(split["fold"])) for split in summary["splits"]]
        place, tested = (str(trial["repeat"]), str(trial["fold"])), summary["models"][trial["model"]].get("c_index")
        if trial["chosen"] and tested and place in places:
            metrics.append(("test_c_index", tested["per_split"][places.index(place)], 0))
        error = {"error": _value(trial["error"])} if "error" in trial else {}
        with self._run(title, tags | error, failed=bool(error)) as run:
            self._log_values(run, trial.drop(["inner_score", "seconds", "error"], errors="ignore").to_dict(), metrics)

    def _log_values(self, run: str, parameters: Mapping[str, Any], metrics: list[tuple[str, Any, int]]) -> None:
        from mlflow.entities import Metric, Param

        now = int(1000 * time.time())
        self.client.log_batch(
            run,
            [Metric(_key(name), float(value), now, step) for name, value, step in metrics if value is not None],
            [Param(_key(name), _value(value)) for name, value in parameters.items()],
        )

    @contextmanager
    def _run(self, title: str, tags: dict[str, str], failed: bool) -> Iterator[str]:
        run = self.client.create_run(self.experiment, tags=tags, run_name=title[:_LONGEST_KEY]).info.run_id
        status = "KILLED"
        try:
            yield run
            status = "FAILED" if failed else "FINISHED"
        finally:
            # The client's own `set_terminated` prints links when the store is a server.
            self.client._tracking_client.store.update_run_info(run, _status(status), int(1000 * time.time()), None)

    def _remove_unfinished(self, identity: str) -> None:
        """A process killed while it was logging leaves a parent RUNNING, with some of its trials."""
        runs = self.client.search_runs([self.experiment], f"tags.`fusionkit.run` = '{identity}'", max_results=50_000)
        cut_short = {run.info.run_id for run in runs if run.info.status in ("RUNNING", "KILLED")}
        for run in runs:
            if run.info.status == "RUNNING":
                self.client.set_terminated(run.info.run_id, "KILLED")
            if cut_short & {run.info.run_id, run.data.tags.get("mlflow.parentRunId")}:
                self.client.delete_run(run.info.run_id)

    def _experiment(self) -> str:
        experiment = self.client.get_experiment_by_name(EXPERIMENT)
        if experiment is None:
            # Left alone, MLflow would put artifacts under the working folder of whoever logs first.
            beside = (self.database.parent / "mlflow-artifacts").as_uri() if self.database else None
            return self.client.create_experiment(EXPERIMENT, artifact_location=beside)
        if experiment.lifecycle_stage == "deleted":
            self.client.restore_experiment(experiment.experiment_id)
        return experiment.experiment_id

    @contextmanager
    def _alone(self) -> Iterator[None]:
        if self.database is None:
            yield
            return
        self.database.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self.database.with_name(f".{self.database.name}.lock")):
            yield


def _status(name: str) -> int:
    from mlflow.entities import RunStatus

    return RunStatus.from_string(name)


def _parameters(summary: Mapping[str, Any]) -> dict[str, Any]:
    cohort = summary["cohort"]
    parameters = {"cohort": cohort["name"], "patients": cohort["patients"], "events": cohort["events"]}
    parameters |= {name: summary[name] for name in ("scheme", "seed", "horizon")}
    for name, model in summary["models"].items():
        parameters |= {f"{name}.{path}": json.dumps(value) for path, value in model["final_settings"].items()}
    return parameters


def _metrics(summary: Mapping[str, Any]) -> list[tuple[str, Any, int]]:
    metrics = []
    for name, model in summary["models"].items():
        for prefix, scores in [
            (name, model),
            *((f"{name}.{target}", each) for target, each in model["targets"].items()),
        ]:
            for metric, score in scores.items():
                if isinstance(score, dict) and "per_split" in score:
                    metrics.append((f"{prefix}.{metric}", score["mean"], 0))
                    metrics += [(f"{prefix}.{metric}.split", value, i) for i, value in enumerate(score["per_split"])]
    return metrics


def _without_patients(summary: Mapping[str, Any]) -> dict[str, Any]:
    counts = {reason: {"count": entry["count"]} for reason, entry in summary["cohort"]["exclusions"].items()}
    return {**summary, "cohort": summary["cohort"] | {"exclusions": counts}, "notices": []}


def _key(name: str) -> str:
    """A name that MLflow accepts. One that had to change ends in a hash, so that two never become one."""
    allowed = re.sub(r"[^\w .-]|^\.+", "_", name)
    return (
        name if allowed == name and len(name) <= _LONGEST_KEY else f"{allowed[: _LONGEST_KEY - 7]}-{digest(name)[:6]}"
    )


def _value(value: Any) -> str:
    text, mark = str(value), " [cut; whole in the run's folder]"
    return text if len(text) <= _LONGEST_VALUE else text[: _LONGEST_VALUE - len(mark)] + mark
