"""Where a run's jobs go: to Ray Tune, to threads, or to the calling thread."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from queue import SimpleQueue
from threading import Thread
from typing import Any

from fusionkit.recipe.recipe import Recipe
from fusionkit.trials.batches import Batch, Executor, run_batch
from fusionkit.trials.jobs import Bench, Result, single_threaded
from fusionkit.trials.resources import Resources
from fusionkit.trials.search import candidate_count, search_method
from fusionkit.trials.study import Study
from fusionkit.trials.tune_client import TuneClient

# With no search, fewer networks than this are trained sooner than Ray's workers start.
_NETWORKS_WORTH_RAY = 20


class Launcher:
    """Starts Ray at once if the recipes show that it is needed, so that it warms up while the data are read."""

    def __init__(self, resources: Resources, recipes: Sequence[Recipe], warn: Callable[[str], None]) -> None:
        trains = any(_has_head(recipe.document.data.get("model")) for recipe in recipes)
        self.resources = resources if trains else resources.without_networks()
        self.recipes = recipes
        self.warn = warn
        self.held = ExitStack()
        self.tune: TuneClient | None = None
        searches = any(recipe.spaces for recipe in recipes)
        if resources.workers or resources.address or (searches and resources.workers is None):
            self._start_ray()

    @contextmanager
    def executor(self, study: Study, cache: Path) -> Iterator[Executor]:
        resources, networks = self.resources, _networks(study)
        spare_cores = resources.workers is None and resources.cores > 1 and not resources.gpus
        if self.tune is None and spare_cores and networks > _NETWORKS_WORTH_RAY:
            self._start_ray()
        if self.tune:
            with self.held:
                self.tune.load(study, cache)
                yield self.tune
            return
        # torch has one random state, so networks cannot train in several threads.
        at_once = 1 if resources.workers == 0 or networks else resources.cores
        with single_threaded():
            yield _InProcess(study, cache, Resources(at_once, resources.cores, resources.gpus, resources.gpu))

    def close(self) -> None:
        self.held.close()

    def _start_ray(self) -> None:
        evaluate = self.recipes[0].settings.evaluate
        splits = evaluate.repeats * (1 if evaluate.holdout else evaluate.folds or 5)
        at_once = [1 if search_method(recipe) == "optuna" else candidate_count(recipe) or 1 for recipe in self.recipes]
        self.tune = self.held.enter_context(closing(TuneClient(self.resources, splits * sum(at_once), self.warn)))


class _InProcess:
    def __init__(self, study: Study, cache: Path, resources: Resources) -> None:
        self.study = study
        self.cache = cache
        self.resources = resources
        self.room = resources.worker_count
        self.done: SimpleQueue[tuple[Batch, list[Result]] | BaseException] = SimpleQueue()

    def submit(self, batch: Batch) -> None:
        if self.room == 1:
            self._run(batch)
        else:
            # A daemon, so that Ctrl-C does not wait for the fit.
            Thread(target=self._run, args=(batch,), daemon=True).start()

    def collect(self) -> tuple[Batch, list[Result]]:
        if isinstance(answer := self.done.get(), BaseException):
            raise answer
        return answer

    def _run(self, batch: Batch) -> None:
        device = f"cuda:{self.resources.gpu or 0}" if self.resources.gpus else "cpu"
        try:
            self.done.put((batch, run_batch(self.study, batch, Bench(self.cache, batch.threads, device))))
        except BaseException as error:
            self.done.put(error)


def _networks(study: Study) -> int:
    return sum(
        study.fits(name) * stage.train.ensemble
        for name in study.recipes
        for stage in study.plan(name).stages
        if stage.train and stage.predicts
    )


def _has_head(value: Any) -> bool:
    if isinstance(value, dict):
        return "head" in value or any(map(_has_head, value.values()))
    return isinstance(value, list) and any(map(_has_head, value))
