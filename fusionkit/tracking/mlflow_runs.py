"""A run's folder as MLflow runs: a parent, and a child for each trial."""

import csv
import json
import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from filelock import FileLock

from fusionkit.prediction.mlflow_model import DESCRIPTION, log_model, stores_patients
from fusionkit.results.folder import SUMMARY, RunFolder, from_cell
from fusionkit.storage import digest
from fusionkit.tracking.privacy import is_score, shareable_error, shareable_summary
from fusionkit.tracking.store import EXPERIMENT, database_file, uri_from_its_folder

MAX_TRIAL_RUNS = 2000
_LONGEST_KEY, _LONGEST_VALUE = 250, 6000
_IDENTITY, _PARENT, _HAS_PATIENTS = "fusionkit.run", "mlflow.parentRunId", "fusionkit.patient_data"
Metrics = list[tuple[str, Any, int]]


class Store:
    """Changes the working folder. The process is not ended while `unbroken` is held."""

    def __init__(self, connect: Callable[[str], Any], uri: str, unbroken: AbstractContextManager[Any]) -> None:
        self.database = database_file(uri)
        self.unbroken = unbroken
        if self.database:
            self.database.parent.mkdir(parents=True, exist_ok=True)
            os.chdir(self.database.parent)
            uri = uri_from_its_folder(self.database)
        with self._alone():
            if self.database and not self.database.exists():
                _create_database(connect, self.database)
            self.client = connect(uri)
            self.experiment = self._experiment()

    def log(self, folder: Path, baseline: str, upload_patient_data: bool) -> tuple[str, list[str]]:
        """The parent run's ID, and the files that were held back because they describe patients."""
        summary = RunFolder(folder).summary() or {}
        summary.pop("mlflow", None)
        is_here = bool(self.database) and self.experiment.artifact_location.startswith(("file:", "/"))
        private = not (is_here or upload_patient_data)
        tags = {_IDENTITY: digest(summary, str(folder)), "fusionkit.folder": str(folder)}
        with self._alone():
            if found := self._find_whole(tags[_IDENTITY]):
                if private or _HAS_PATIENTS in found.data.tags:
                    return found.info.run_id, []
                return found.info.run_id, self._log_files(found.info.run_id, folder, summary, private)
            names = [name for name in summary["models"] if name != baseline] or [baseline]
            # It reads KILLED until all is there, so that nothing is left RUNNING if this process never gets further.
            parent = self._create(f"{' + '.join(names)} on {summary['cohort']['name']}", tags, "KILLED")
            self._log_values(parent, _parameters(summary), _metrics(summary))
            for trial in _trials(folder, names):
                self._log_trial(trial, summary, tags | {_PARENT: parent}, private)
            held_back = self._log_files(parent, folder, summary, private)
            self.client.set_terminated(parent, "FINISHED" if summary["status"] == "finished" else "FAILED")
        return parent, held_back

    def _log_trial(
        self, trial: dict[str, str], summary: Mapping[str, Any], tags: dict[str, str], private: bool
    ) -> None:
        title = f"{trial['model']}: repeat {trial['repeat']}, fold {trial['fold']}, trial {trial['trial']}"
        metrics: Metrics = [(name, trial.pop(name, None), 0) for name in ("inner_score", "seconds")]
        places = [(str(split["repeat"]), str(split["fold"])) for split in summary["splits"]]
        place, tested = (trial["repeat"], trial["fold"]), summary["models"][trial["model"]].get("c_index")
        if trial["chosen"] == "True" and tested and place in places:
            metrics.append(("test_c_index", tested["per_split"][places.index(place)], 0))
        if error := trial.pop("error", None):
            tags = tags | {"error": _value(shareable_error(error) if private else error)}
        self._log_values(self._create(title, tags, "FAILED" if error else "FINISHED"), trial, metrics)

    def _log_files(self, run: str, folder: Path, summary: Mapping[str, Any], private: bool) -> list[str]:
        held_back = []
        for name in RunFolder(folder).files():
            if name.parts[0] == "models":
                if name.name == DESCRIPTION and private and stores_patients(folder / name.parent):
                    held_back.append(str(name.parent))
                elif name.name == DESCRIPTION:
                    log_model(self.client, run, folder / name.parent)
            elif private:
                held_back.append(name.parts[0])
            else:
                self.client.log_artifact(run, str(folder / name), "/".join(name.parts[:-1]) or None)
        self.client.log_dict(run, shareable_summary(summary) if private else summary, SUMMARY)
        if not private:
            self.client.set_tag(run, _HAS_PATIENTS, "included", synchronous=True)
        return list(dict.fromkeys(held_back))

    def _log_values(self, run: str, parameters: Mapping[str, Any], metrics: Metrics) -> None:
        from mlflow.entities import Metric, Param

        now = int(1000 * time.time())
        self.client.log_batch(
            run,
            [Metric(_key(name), float(value), now, step) for name, value, step in metrics if value is not None],
            [Param(_key(name), _value(value)) for name, value in parameters.items()],
            synchronous=True,
        )

    def _create(self, title: str, tags: dict[str, str], status: str) -> str:
        with self.unbroken:
            run = self.client.create_run(self.experiment.experiment_id, tags=tags, run_name=title[:_LONGEST_KEY])
            self.client.set_terminated(run.info.run_id, status)
        return run.info.run_id

    def _find_whole(self, identity: str) -> Any:
        """The parent run that holds these results, if any. What an interrupted attempt left is deleted."""
        query = f"tags.`{_IDENTITY}` = '{identity}'"
        runs = self.client.search_runs([self.experiment.experiment_id], query, max_results=2 * MAX_TRIAL_RUNS)
        for run in runs:
            if _PARENT not in run.data.tags and run.info.status in ("FINISHED", "FAILED"):
                return run
        for run in runs:
            if run.info.status == "RUNNING":
                self.client.set_terminated(run.info.run_id, "KILLED")
            self.client.delete_run(run.info.run_id)
        return None

    def _experiment(self) -> Any:
        from mlflow.exceptions import MlflowException

        if self.client.get_experiment_by_name(EXPERIMENT) is None:
            # Left alone, MLflow would put artifacts under the working folder of whoever logs first.
            beside = (self.database.parent / "mlflow-artifacts").as_uri() if self.database else None
            # Otherwise MLflow's pages take it for one about language models.
            kind = {"mlflow.experimentKind": "custom_model_development"}
            try:
                self.client.create_experiment(EXPERIMENT, artifact_location=beside, tags=kind)
            except MlflowException as error:
                if error.error_code != "RESOURCE_ALREADY_EXISTS":
                    raise
        experiment = self.client.get_experiment_by_name(EXPERIMENT)
        if experiment.lifecycle_stage == "deleted":
            self.client.restore_experiment(experiment.experiment_id)
        return experiment

    @contextmanager
    def _alone(self) -> Iterator[None]:
        """MLflow's tracking store takes no lock while it creates its tables."""
        with FileLock(f".{self.database.name}.lock") if self.database else nullcontext():
            yield


def _create_database(connect: Callable[[str], Any], database: Path) -> None:
    """Under another name first: MLflow can never again open a database whose creation was cut short."""
    from sqlalchemy import Engine, event

    draft = database.with_name(f".{database.name}.draft")
    for path in (draft, draft.with_name(f"{draft.name}-journal")):
        path.unlink(missing_ok=True)
    # Nobody reads the draft before it is flushed, so its hundreds of commits need not wait for the disk.
    event.listen(Engine, "connect", _skip_flushes)
    try:
        connect(uri_from_its_folder(draft)).search_experiments()
    finally:
        event.remove(Engine, "connect", _skip_flushes)
    with draft.open("rb") as stream:
        os.fsync(stream.fileno())
    draft.replace(database)


def _skip_flushes(connection: Any, _: object) -> None:
    connection.execute("PRAGMA synchronous = OFF")


def _trials(folder: Path, models: list[str]) -> Iterator[dict[str, str]]:
    """If there are too many, the chosen and the failed come first."""
    csv.field_size_limit(1 << 30)
    with (folder / "trials.csv").open(newline="", encoding="utf-8") as stream:
        rows = [{name: from_cell(text) for name, text in row.items() if text} for row in csv.DictReader(stream)]
    rows = [row for row in rows if row["model"] in models]
    ranked = sorted(range(len(rows)), key=lambda i: (rows[i]["chosen"] != "True", "error" not in rows[i]))
    return (rows[i] for i in sorted(ranked[:MAX_TRIAL_RUNS]))


def _parameters(summary: Mapping[str, Any]) -> dict[str, Any]:
    cohort = summary["cohort"]
    parameters = {"cohort": cohort["name"], "patients": cohort["patients"], "events": cohort["events"]}
    parameters |= {name: summary[name] for name in ("scheme", "seed", "horizon")}
    for name, model in summary["models"].items():
        parameters |= {f"{name}.{path}": json.dumps(value) for path, value in model["final_settings"].items()}
    return parameters


def _metrics(summary: Mapping[str, Any]) -> Metrics:
    metrics = []
    for name, model in summary["models"].items():
        for prefix, scores in [
            (name, model),
            *((f"{name}.{target}", each) for target, each in model["targets"].items()),
        ]:
            for metric, score in scores.items():
                if is_score(score):
                    metrics.append((f"{prefix}.{metric}", score["mean"], 0))
                    metrics += [(f"{prefix}.{metric}.split", value, i) for i, value in enumerate(score["per_split"])]
        metrics += [(f"{name}.{key}", value, 0) for key, value in _further_scores(model)]
    return metrics


def _further_scores(model: Mapping[str, Any]) -> Iterator[tuple[str, float | None]]:
    yield "shuffled.c_index", model.get("shuffled", {}).get("mean")
    for modality, gain in model.get("contributions", {}).items():
        yield f"gain_from.{modality}", gain["mean"]
    for cohort, scores in model.get("external", {}).items():
        yield from ((f"external.{cohort}.{key}", value) for key, value in scores.items() if isinstance(value, float))


def _key(name: str) -> str:
    """A name that MLflow accepts. One that had to change ends in a hash, so that two never become one."""
    allowed = re.sub(r"[^\w .-]|^\.+", "_", name)
    return (
        name if allowed == name and len(name) <= _LONGEST_KEY else f"{allowed[: _LONGEST_KEY - 7]}-{digest(name)[:6]}"
    )


def _value(value: Any) -> str:
    text, mark = str(value), " [cut; whole in the run's folder]"
    return text if len(text) <= _LONGEST_VALUE else text[: _LONGEST_VALUE - len(mark)] + mark
