"""Running jobs in this process, and the loop that feeds any executor."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from itertools import groupby
from typing import Protocol

from fusionkit.trials.jobs import Bench, Job, Result, run_jobs, single_threaded
from fusionkit.trials.journal import Journal
from fusionkit.trials.schedule import Schedule
from fusionkit.trials.study import Study

# Enough to fill a GPU, and few enough that an interruption loses little.
_MOST_JOBS_STACKED = 64


class Executor(Protocol):
    def submit(self, jobs: list[Job]) -> None: ...

    def collect(self) -> list[Result]:
        """Waits until some submitted jobs are done."""


class _Serial:
    def __init__(self, study: Study, bench: Bench) -> None:
        self.study = study
        self.bench = bench
        self.waiting: deque[list[Job]] = deque()

    def submit(self, jobs: list[Job]) -> None:
        self.waiting.append(jobs)

    def collect(self) -> list[Result]:
        return run_jobs(self.study, self.waiting.popleft(), self.bench)


class _Threaded:
    """For plans without networks, whose time goes to numpy and numba. torch's one random state rules out the rest."""

    def __init__(self, study: Study, bench: Bench, pool: ThreadPoolExecutor) -> None:
        self.study = study
        self.bench = bench
        self.pool = pool
        self.running: set[Future[list[Result]]] = set()

    def submit(self, jobs: list[Job]) -> None:
        self.running.add(self.pool.submit(run_jobs, self.study, jobs, self.bench))

    def collect(self) -> list[Result]:
        done, self.running = wait(self.running, return_when=FIRST_COMPLETED)
        return [result for future in done for result in future.result()]


@contextmanager
def in_process(study: Study, bench: Bench, at_once: int = 1) -> Iterator[Executor]:
    pool = ThreadPoolExecutor(at_once)
    try:
        with single_threaded():
            yield _Serial(study, bench) if at_once == 1 else _Threaded(study, bench, pool)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def work_through(
    schedules: Mapping[str, Schedule],
    executor: Executor,
    journal: Journal,
    stacks: int,
    on_result: Callable[[Result, bool], None],
) -> None:
    """Runs every job that the journal lacks. If `stacks` is not zero, a model's ready jobs go in about that many
    batches, else singly. `on_result` is told each result, and whether it came from the journal.
    """
    ready = deque(job for schedule in schedules.values() for job in schedule.start())
    running = 0
    while True:
        fresh = []
        while ready:
            job = ready.popleft()
            if result := journal.find(job):
                on_result(result, True)
                ready.extend(schedules[job.model].accept(result))
            else:
                fresh.append(job)
        for batch in _batches(fresh, stacks):
            executor.submit(batch)
        running += len(fresh)
        if not running:
            return
        for result in executor.collect():
            running -= 1
            journal.record(result)
            on_result(result, False)
            ready.extend(schedules[result.job.model].accept(result))


def _batches(jobs: list[Job], stacks: int) -> Iterator[list[Job]]:
    if not stacks:
        yield from ([job] for job in jobs)
        return
    for _, group in groupby(sorted(jobs, key=lambda job: (job.model, job.split or 0)), lambda job: job.model):
        own = list(group)
        size = min(_MOST_JOBS_STACKED, -(-len(own) // stacks))
        yield from (own[start : start + size] for start in range(0, len(own), size))
