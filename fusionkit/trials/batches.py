"""The loop that feeds jobs to any executor, in batches large enough to be worth sending."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Protocol

from fusionkit.trials.jobs import Bench, Job, Result, run_jobs
from fusionkit.trials.journal import Journal
from fusionkit.trials.resources import Resources
from fusionkit.trials.schedule import Schedule
from fusionkit.trials.study import Study

# Enough to fill a GPU, and few enough that an interruption loses little.
_MOST_JOBS = 64
# Sending a batch to a worker costs some hundredths of a second.
_SECONDS_WORTH_SENDING = 0.5
# How many workers a job may take down before it counts as failed.
ATTEMPTS = 3


@dataclass(frozen=True, eq=False)
class Batch:
    """Jobs of one model, for one worker. `attempt` counts from 1."""

    jobs: list[Job]
    threads: int
    attempt: int = 1


class Executor(Protocol):
    resources: Resources
    # How many batches it should have in hand.
    room: int

    def submit(self, batch: Batch) -> None: ...

    def collect(self) -> tuple[Batch, list[Result] | None]:
        """Waits for a submitted batch. It has no results if its worker died."""


def run_batch(study: Study, batch: Batch, bench: Bench) -> list[Result]:
    """Fitting jobs together lets their networks stack, which pays only on a GPU."""
    stacks = [[job] for job in batch.jobs] if bench.device == "cpu" else [batch.jobs]
    return [result for stack in stacks for result in run_jobs(study, stack, bench)]


def work_through(
    schedules: Mapping[str, Schedule], executor: Executor, journal: Journal, on_result: Callable[[Result, bool], None]
) -> None:
    """Runs every job that the journal lacks. `on_result` is told each result, and whether it came from the journal."""
    backlog, running = _Backlog(executor), 0

    def add(jobs: Iterable[Job]) -> None:
        ready = deque(jobs)
        while ready:
            job = ready.popleft()
            if result := journal.find(job):
                on_result(result, True)
                ready.extend(schedules[job.model].accept(result))
            else:
                backlog.add(job)

    add(job for schedule in schedules.values() for job in schedule.start())
    while backlog or running:
        while backlog and running < executor.room:
            executor.submit(backlog.take(running))
            running += 1
        batch, results = executor.collect()
        running -= 1
        for result in backlog.lost(batch) if results is None else results:
            journal.record(result)
            backlog.timed(result)
            on_result(result, False)
            add(schedules[result.job.model].accept(result))


class _Backlog:
    def __init__(self, executor: Executor) -> None:
        self.resources = executor.resources
        # An executor that works in this process keeps nothing in reserve, and sending to it is free.
        self.is_distant = executor.room > executor.resources.worker_count
        self.waiting: dict[str, deque[Job]] = defaultdict(deque)
        self.retries: deque[Batch] = deque()
        self.seconds: dict[str, float] = {}

    def __len__(self) -> int:
        return len(self.retries) + sum(map(len, self.waiting.values()))

    def add(self, job: Job) -> None:
        self.waiting[job.model].append(job)

    def take(self, running: int) -> Batch:
        if self.retries:
            return self.retries.popleft()
        threads = self.resources.threads_among(running + len(self))
        model, jobs = next((model, jobs) for model, jobs in self.waiting.items() if jobs)
        size = max(1, min(_MOST_JOBS, self._size(model, running)))
        return Batch([jobs.popleft() for _ in range(size)], threads)

    def timed(self, result: Result) -> None:
        """Remembers slow jobs for a while: a quick one may only have found its steps in the cache."""
        model = result.job.model
        self.seconds[model] = max(result.seconds, 0.7 * self.seconds.get(model, 0.0), 1e-3)

    def lost(self, batch: Batch) -> list[Result]:
        """Sends the jobs again one by one, so that a job which kills workers takes no other with it."""
        if batch.attempt == ATTEMPTS:
            return [
                Result(job, f"its worker died {ATTEMPTS} times; it may have run out of memory") for job in batch.jobs
            ]
        self.retries.extend(Batch([job], batch.threads, batch.attempt + 1) for job in batch.jobs)
        return []

    def _size(self, model: str, running: int) -> int:
        count, workers = len(self.waiting[model]), self.resources.worker_count
        if self.resources.gpus:
            return -(-count // (workers - running))
        if not self.is_distant or model not in self.seconds:
            return 1
        # Batches shrink towards the end, so that the workers finish together.
        return min(int(_SECONDS_WORTH_SENDING / self.seconds[model]), count // (2 * workers))
