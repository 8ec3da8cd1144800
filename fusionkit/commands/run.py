"""`fusionkit run`."""

import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from fusionkit.cohort.loading import Data
from fusionkit.commands.display import Display, results_text
from fusionkit.errors import InputError, RunError
from fusionkit.evaluation.scores import choose_horizon
from fusionkit.evaluation.splits import Folds
from fusionkit.gene_sets import read_gene_sets
from fusionkit.plugin.registry import Registry
from fusionkit.prediction.final import final_model
from fusionkit.recipe.merging import Overrides
from fusionkit.recipe.recipe import RecipeSource, load_recipes
from fusionkit.report.page import write_report
from fusionkit.results.folder import RunFolder, read_table
from fusionkit.results.outputs import build_summary, write_tables
from fusionkit.results.scoring import Evaluation
from fusionkit.results.store import RUNS, resolve_uri, without_password
from fusionkit.results.tracking import Tracker
from fusionkit.storage import digest
from fusionkit.trials.executors import Executor, in_process, work_through
from fusionkit.trials.jobs import Bench
from fusionkit.trials.journal import Journal
from fusionkit.trials.resources import Resources
from fusionkit.trials.schedule import Schedule
from fusionkit.trials.study import BASELINE, Study, prepare_study
from fusionkit.trials.tune_client import TuneClient

# With no search, fewer networks than this are trained sooner than Ray's workers start.
_NETWORKS_WORTH_RAY = 20


@dataclass(frozen=True)
class Run:
    """A finished run. `summary` is the content of its summary.json."""

    out: Path
    summary: dict[str, Any]

    @property
    def predictions(self) -> pd.DataFrame:
        return read_table(self.out / "predictions.csv")

    @property
    def selected(self) -> pd.DataFrame:
        return read_table(self.out / "selected.csv")

    @property
    def trials(self) -> pd.DataFrame:
        return read_table(self.out / "trials.csv")

    def __repr__(self) -> str:
        return results_text(self.summary, self.out)


def run(
    *recipes: RecipeSource,
    data: Data | None = None,
    out: str | PathLike[str] | None = None,
    folds: Folds | None = None,
    seed: int = 0,
    set: Overrides = (),
    gene_sets: str | PathLike[str] | None = None,
    report: bool = True,
    workers: int | None = None,
    device: str = "auto",
    address: str | None = None,
    tracking_uri: str | None = None,
    track: bool = True,
    overwrite: bool = False,
    quiet: bool = False,
    registry: Registry | None = None,
) -> Run:
    """Evaluates recipes on the same splits, beside the clinical baseline, and refits each on all patients.

    A recipe is a path, a shipped recipe's name or a dict. `data` is a cohort file, its folder, or its keys as a dict in
    which any file may be a DataFrame. The other arguments are the command's flags.
    Raises `InputError` for a mistake in the input, and `RunError` if a model could not be fitted.
    """
    if not recipes:
        raise InputError("name at least one recipe")
    seconds, display, uri = _Stopwatch(), Display(quiet), resolve_uri(tracking_uri)
    registry = registry or Registry.installed()
    loaded, resources = load_recipes(recipes, registry, set), Resources.find(workers, device, address)
    sets = read_gene_sets(gene_sets) if gene_sets else None
    with ExitStack() as held:
        tune = None
        if workers != 0 and (workers or address or any(recipe.spaces for recipe in loaded)):
            tune = held.enter_context(closing(TuneClient(resources)))
        study = prepare_study(loaded, registry, data, folds, seed)
        key = digest(study.model_keys)
        folder = RunFolder(Path(out).expanduser() if out else _default_out(study, key))
        held.enter_context(folder.claimed(key, overwrite))
        display.study(study)
        seconds.lap("preparing")
        # The store opens while the fits run.
        tracker = held.enter_context(ThreadPoolExecutor(1)).submit(Tracker, uri) if track else None
        summary = folder.summary() or {}
        evaluations = []
        if overwrite or (summary.get("key"), summary.get("status")) != (key, "finished"):
            with _executor(study, resources, tune, folder) as (executor, stacks):
                evaluations = _evaluate(study, executor, stacks, folder, display)
            seconds.lap("fitting")
            summary = _write(study, evaluations, folder, key, seconds, report, sets)
        if summary["status"] == "finished":
            folder.drop_work()
        if tracker:
            _track(tracker, uri, folder, summary, display)
    display.results(summary, folder.path)
    _raise_failures(evaluations)
    return Run(folder.path, summary)


def _default_out(study: Study, key: str) -> Path:
    names = [name for name in study.recipes if name != BASELINE][:3] or [BASELINE]
    return RUNS / f"{'+'.join(names)}-{Path(study.cohort.name).name}-{key[:8]}"


@contextmanager
def _executor(
    study: Study, resources: Resources, tune: TuneClient | None, folder: RunFolder
) -> Iterator[tuple[Executor, int]]:
    """The executor, and into how many stacks to put a model's jobs."""
    plans, cache = {name: study.plan(name) for name in study.recipes}, folder.work / "steps"
    networks = sum(
        study.fits(name) * stage.train.ensemble
        for name, plan in plans.items()
        for stage in plan.stages
        if stage.train and stage.predicts
    )
    on_gpu = bool(resources.gpus)
    if tune or (resources.workers != 0 and networks > _NETWORKS_WORTH_RAY and not on_gpu and resources.cores > 1):
        with closing(tune or TuneClient(resources)) as client:
            client.load(study, cache)
            yield client, resources.worker_count * bool(on_gpu and networks)
        return
    at_once = 1 if resources.workers == 0 or networks else resources.cores
    device = f"cuda:{resources.gpu or 0}" if on_gpu else "cpu"
    with in_process(study, Bench(cache, resources.cores // at_once, device), at_once) as executor:
        yield executor, int(on_gpu and networks > 0)


def _evaluate(study: Study, executor: Executor, stacks: int, folder: RunFolder, display: Display) -> list[Evaluation]:
    schedules = {name: Schedule(study, name) for name in study.recipes}
    with display.progress(study) as advance:
        work_through(schedules, executor, Journal(folder.work / "jobs", study), stacks, advance)
    stated = next(iter(study.recipes.values())).settings.evaluate.horizon
    horizon = stated or choose_horizon(study.cohort.outcomes, study.splits)
    return [Evaluation(study, schedule, horizon) for schedule in schedules.values()]


def _write(
    study: Study,
    evaluations: list[Evaluation],
    folder: RunFolder,
    key: str,
    seconds: "_Stopwatch",
    report: bool,
    gene_sets: Any,
) -> dict[str, Any]:
    summary = build_summary(study, evaluations, key)
    folder.clear_outputs()
    write_tables(folder, evaluations)
    for evaluation in evaluations:
        if saved := final_model(evaluation):
            saved.save(folder.path / "models" / evaluation.model)
    if report:
        write_report(folder.path, evaluations, summary, gene_sets)
    seconds.lap("writing")
    folder.write_summary(summary | {"seconds": seconds.laps})
    return folder.summary() or {}


def _track(tracker: Future[Tracker], uri: str, folder: RunFolder, summary: dict[str, Any], display: Display) -> None:
    try:
        if not tracker.result().has(summary.get("mlflow", {}).get("run_id")):
            summary["mlflow"] = {"uri": without_password(uri), "run_id": tracker.result().log(folder.path, summary)}
            folder.write_summary(summary)
    except Exception as error:
        cause = without_password(uri), str(error).replace(uri, without_password(uri)).partition("\n")[0][:300]
        display.warn(
            "Not logged to MLflow at {}: {}\nThe results are safe; the same command logs them later.".format(*cause)
        )


def _raise_failures(evaluations: list[Evaluation]) -> None:
    failures = [(each.model, *failure) for each in evaluations for failure in each.failures.items()]
    # One message for each cause is enough: the summary lists every split.
    causes = {
        (model, result.error): f"{model} failed in {where}: {result.error}" for model, where, result in failures[::-1]
    }
    if failures and all(result.is_input_error for _, _, result in failures):
        raise InputError(*causes.values())
    if failures:
        raise RunError("\n".join(causes.values()))


class _Stopwatch:
    def __init__(self) -> None:
        self.laps: dict[str, float] = {}
        self._last = time.perf_counter()

    def lap(self, name: str) -> None:
        now = time.perf_counter()
        self.laps[name], self._last = round(now - self._last, 2), now
