"""One unit of work, as a pure function of plain data. Workers and the driver call the same one."""

import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from fusionkit.errors import InputError
from fusionkit.evaluation.scores import search_score
from fusionkit.graph.cache import StepCache
from fusionkit.graph.findings import examine
from fusionkit.graph.fitting import Fitting, fit_all
from fusionkit.graph.model import Model
from fusionkit.graph.plan import source_wire
from fusionkit.plugin.training import SURVIVAL
from fusionkit.recipe.spaces import Candidate
from fusionkit.trials.study import Study


@dataclass(frozen=True, eq=False)
class Job:
    """A trial scores a candidate on a split's inner folds. With no `trial` number, the candidate is fitted on the
    split's training patients and predicts its test patients. With no `split`, all patients are training patients.
    """

    model: str
    split: int | None
    candidate: Candidate
    trial: int | None = None


@dataclass(eq=False)
class Result:
    """A trial gives `score` and `held_out`; the other jobs give the rest.

    `held_out` is each training patient's inner-fold risk, in SDs of that fit's training risks; `spread` is that SD for
    this fit, and `own_risk` the training patients' risks. Survival curves are fitted to these.
    """

    job: Job
    error: str | None = None
    is_input_error: bool = False
    seconds: float = 0.0
    resources: dict[str, Any] = field(default_factory=dict)
    score: float | None = None
    held_out: np.ndarray | None = None
    predictions: dict[str, np.ndarray] = field(default_factory=dict)
    classes: dict[str, list[float] | None] = field(default_factory=dict)
    own_risk: np.ndarray | None = None
    spread: float = 1.0
    findings: dict[str, Any] = field(default_factory=dict)
    fitted: dict[str, Any] | None = None


@dataclass(frozen=True)
class Bench:
    """Where jobs run. Nothing here changes a result on the CPU."""

    cache: Path | None = None
    threads: int = 1
    device: str = "cpu"


@contextmanager
def single_threaded() -> Iterator[None]:
    """Sums split over threads differ in their last bits, which training would grow into different models."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1):
            yield
    finally:
        torch.set_num_threads(before)


def run_jobs(study: Study, jobs: Sequence[Job], bench: Bench) -> list[Result]:
    """Fits the jobs together, so that their networks can stack. A job that raises fails alone."""
    started = time.perf_counter()
    try:
        works = [_Work(study, job, bench) for job in jobs]
        fit_all([fitting for work in works for fitting in work.fittings])
        results = [work.result() for work in works]
    except Exception as error:
        if len(jobs) > 1:
            half = len(jobs) // 2
            return run_jobs(study, jobs[:half], bench) + run_jobs(study, jobs[half:], bench)
        results = [Result(jobs[0], _describe(error), isinstance(error, InputError))]
    for result in results:
        result.seconds = (time.perf_counter() - started) / len(results)
        result.resources = {"device": bench.device, "threads": bench.threads}
    return results


class _Work:
    def __init__(self, study: Study, job: Job, bench: Bench) -> None:
        cohort, evaluate = study.cohort_of(job.model), study.recipes[job.model].settings.evaluate
        self.job = job
        self.study = study
        rows = np.arange(len(cohort)) if job.split is None else study.splits[job.split].train
        training = replace(cohort.outcomes.take(rows), seed=study.seed, threads=bench.threads, device=bench.device)
        given = {source_wire(name): block for name, block in cohort.blocks.items()}
        plan, cache = study.plan(job.model, job.candidate), StepCache(bench.cache)
        self.outer = Fitting(plan, given, rows, training, study.data_key_of(job.model), cache, evaluate.inner_folds)
        if job.trial is not None and evaluate.fit_steps == "per_split":
            self.outer = self.outer.prepared()
        self.fittings = [self.outer] if job.trial is None else [self.outer.within(rows) for rows, _ in self.outer.folds]

    def result(self) -> Result:
        return self._refit() if self.job.trial is None else self._trial()

    def _trial(self) -> Result:
        plan, scores, held_out = self.outer.plan, [], np.zeros(len(self.outer.rows))
        for fitting, (_, held) in zip(self.fittings, self.outer.folds, strict=True):
            model = Model(plan, fitting.fitted)
            predictions = model.predict(fitting.take(self.outer.rows[held]))
            outcomes = self.outer.training.take(held)
            scores.append(search_score(plan.target, outcomes, predictions[plan.target], model.classes(plan.target)))
            if plan.predicts_survival:
                held_out[held] = predictions[SURVIVAL][:, 0] / _spread(fitting.own_risk()[0])
        defined = [score for score in scores if not isinstance(score, str)]
        return Result(self.job, score=float(np.mean(defined)) if defined else None, held_out=held_out)

    def _refit(self) -> Result:
        plan = self.outer.plan
        model = Model(plan, self.outer.fitted)
        result = Result(self.job, classes={target: model.classes(target) for target in plan.predictions})
        if plan.predicts_survival:
            fitted_risk, result.own_risk = self.outer.own_risk()
            result.spread = _spread(fitted_risk)
        if self.job.split is not None:
            test = self.outer.take(self.study.splits[self.job.split].test)
            is_control = self.job.model in self.study.controls
            result.predictions, result.findings = (model.predict(test), {}) if is_control else examine(self.outer, test)
        elif plan.saveable:
            result.fitted = self.outer.fitted
        return result


def _spread(risk: np.ndarray) -> float:
    return float(np.std(risk, dtype=float)) or 1.0


def _describe(error: Exception) -> str:
    if isinstance(error, InputError | FloatingPointError):
        return str(error)
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} ({Path(frame.filename).name}, line {frame.lineno})"
