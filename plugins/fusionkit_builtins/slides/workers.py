"""Measuring slides side by side."""

from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any

from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

from fusionkit_builtins.slides.measuring import Job


def run_jobs(jobs: Sequence[Job], workers: int) -> Iterator[tuple[Job, dict[str, Any]]]:
    """Each worker is a pool of its own, so a slide that crashes its reader takes no other slide with it."""
    if not workers:
        yield from ((job, job.run()) for job in jobs)
        return
    waiting, pools = list(reversed(jobs)), [ProcessPoolExecutor(1) for _ in range(workers)]
    idle, running = list(range(workers)), dict[Future[Any], tuple[Job, int]]()
    try:
        while waiting or running:
            while waiting and idle:
                job, worker = waiting.pop(), idle.pop()
                running[pools[worker].submit(job.run)] = job, worker
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                job, worker = running.pop(future)
                try:
                    facts = future.result()
                except BrokenProcessPool:
                    facts = {"problem": "crashed its worker: the file is damaged, or memory ran out"}
                    pools[worker].shutdown()
                    pools[worker] = ProcessPoolExecutor(1)
                idle.append(worker)
                yield job, facts
    finally:
        for pool in pools:
            pool.shutdown(kill_workers=bool(running))
