"""`fusionkit run`."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from fusionkit.cohort.loading import Data
from fusionkit.commands.display import Display, results_text
from fusionkit.commands.writing import Extras, Stopwatch, is_written, refuse_losses, write_results
from fusionkit.errors import InputError, RunError, listing, with_notices
from fusionkit.evaluation.scores import choose_horizon
from fusionkit.evaluation.splits import Folds
from fusionkit.gene_sets import read_gene_sets
from fusionkit.plugin.registry import Registry
from fusionkit.prediction.external import load_externals
from fusionkit.recipe.merging import Overrides
from fusionkit.recipe.recipe import RecipeSource, load_recipes
from fusionkit.results.folder import RunFolder, read_table
from fusionkit.results.scoring import Evaluation
from fusionkit.storage import digest
from fusionkit.tracking.store import RUNS, resolve_uri
from fusionkit.tracking.tracker import Tracker
from fusionkit.trials.batches import work_through
from fusionkit.trials.executors import Launcher
from fusionkit.trials.journal import Journal
from fusionkit.trials.resources import Resources
from fusionkit.trials.schedule import Schedule
from fusionkit.trials.study import BASELINE, Study, prepare_study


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
    contributions: bool = False,
    shuffled: int = 0,
    external: Data | Sequence[Data] = (),
    gene_sets: str | PathLike[str] | None = None,
    report: bool = True,
    workers: int | None = None,
    device: str = "auto",
    address: str | None = None,
    tracking_uri: str | None = None,
    track: bool = True,
    upload_patient_data: bool = False,
    overwrite: bool = False,
    quiet: bool = False,
    registry: Registry | None = None,
) -> Run:
    """Evaluates recipes on the same splits, beside the clinical baseline, and refits each on all patients.

    A recipe is a path, a shipped recipe's name or a dict. `data` is a cohort file, its folder, or its keys as a dict in
    which any file may be a DataFrame. The other arguments are the command's flags.
    Raises `InputError` for a mistake in the input, and `RunError` if a model could not be fitted or written.
    """
    if not recipes:
        raise InputError("name at least one recipe")
    stopwatch, display, uri = Stopwatch(), Display(quiet), resolve_uri(tracking_uri)
    registry = registry or Registry.installed()
    sets = read_gene_sets(gene_sets) if gene_sets else None
    with with_notices(registry.notices), ExitStack() as held:
        loaded = load_recipes(recipes, registry, set)
        launcher = held.enter_context(closing(Launcher(Resources.find(workers, device, address), loaded, display.warn)))
        study = prepare_study(loaded, registry, data, folds, seed)
        study.add_controls(contributions, shuffled)
        externals = list(load_externals(external, study))
        extras = Extras(report, sets, contributions, shuffled, externals)
        key = digest([study.model_keys[name] for name in study.models])
        folder = RunFolder(Path(out).expanduser() if out else _default_out(study, key))
        held.enter_context(folder.claimed(key, overwrite))
        tracker = held.enter_context(closing(Tracker(uri, upload_patient_data))) if track else None
        display.study(study)
        stopwatch.lap("preparing")
        evaluations = []
        if overwrite or not is_written(folder, key, extras):
            if not overwrite:
                refuse_losses(folder, key, extras)
            evaluations = _evaluate(study, launcher, folder, display)
            stopwatch.lap("fitting")
            write_results(folder, evaluations, key, extras, stopwatch)
        launcher.close()
        if is_written(folder, key, extras):
            folder.drop_work()
        display.results(folder.summary() or {}, folder.path)
        if tracker:
            _track(tracker, folder, display)
        finished = Run(folder.path, folder.summary() or {})
    _raise_failures([each for each in evaluations if each.model in study.models], finished.summary["unwritten"])
    return finished


def _default_out(study: Study, key: str) -> Path:
    names = [name for name in study.models if name != BASELINE][:3] or [BASELINE]
    return RUNS / f"{'+'.join(names)[:50]}-{Path(study.cohort.name).name[:30]}-{key[:8]}"


def _evaluate(study: Study, launcher: Launcher, folder: RunFolder, display: Display) -> list[Evaluation]:
    schedules = {name: Schedule(study, name) for name in study.recipes}
    with display.progress(study) as advance, launcher.executor(study, folder.work / "steps") as executor:
        work_through(schedules, executor, Journal(folder.work / "jobs", study), advance)
    stated = next(iter(study.recipes.values())).settings.evaluate.horizon
    horizon = stated or choose_horizon(study.cohort.outcomes, study.splits)
    return [Evaluation(study, schedule, horizon) for schedule in schedules.values()]


def _track(tracker: Tracker, folder: RunFolder, display: Display) -> None:
    try:
        run_id, held_back = tracker.log(folder.path, BASELINE)
    except RunError as error:
        display.warn(
            f"Not logged to MLflow at {tracker.uri}: {error}\nThe results are safe; the same command logs them later."
        )
        return
    folder.write_summary((folder.summary() or {}) | {"mlflow": {"uri": tracker.uri, "run_id": run_id}})
    if held_back:
        display.note(f"Logged to {tracker.uri} without {listing(held_back, 12)}; --upload-patient-data sends them too.")


def _raise_failures(evaluations: Sequence[Evaluation], unwritten: dict[str, str]) -> None:
    failures = [(each.model, *failure) for each in evaluations for failure in each.failures.items()]
    # One message for each cause is enough: the summary lists every split.
    causes = {
        (model, result.error): f"{model} failed in {where}: {result.error}" for model, where, result in failures[::-1]
    }
    if failures and all(result.is_input_error for _, _, result in failures):
        raise InputError(*causes.values())
    lacking = [f"the results are saved, but {name} could not be written: {cause}" for name, cause in unwritten.items()]
    if failures or lacking:
        raise RunError("\n".join([*causes.values(), *lacking]))
