"""What every speed benchmark shares."""

import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import TypeVar

import numpy as np
import psutil

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
CORES = len(psutil.Process().cpu_affinity())
Value = TypeVar("Value")


@dataclass(frozen=True)
class Row:
    """One piece of work, timed for us and for a peer. With no peer, `target` is in seconds, not a ratio."""

    work: str
    seconds: float
    peer: str = ""
    peer_seconds: float | None = None
    target: float | None = None
    remark: str = ""
    # The peak of our largest process, if the work ran in processes of its own.
    gibibytes: float | None = None


def timed(work: Callable[[], Value], repeats: int = 1) -> tuple[float, Value]:
    """The shortest wall time in seconds, and the last result."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - started)
    return min(times), result


def process_cost(arguments: list[object], folder: str | Path) -> tuple[float, float]:
    """The seconds that Python takes with these arguments, and the peak GiB of its largest process."""
    started, peak = time.perf_counter(), 0
    with TemporaryFile("w+") as errors:
        line = [sys.executable, *map(str, arguments)]
        process = psutil.Popen(line, cwd=folder, stdout=subprocess.DEVNULL, stderr=errors)
        while True:
            with suppress(psutil.Error):
                peak = max(peak, *(each.memory_info().rss for each in [process, *process.children(recursive=True)]))
            with suppress(psutil.TimeoutExpired):
                if process.wait(0.25) == 0:
                    return time.perf_counter() - started, peak / 2**30
                errors.seek(0)
                raise RuntimeError(errors.read())


def command_cost(*arguments: object) -> tuple[float, float]:
    """The same for a fusionkit command, in a new folder so that it resumes nothing and creates its MLflow store."""
    with TemporaryDirectory() as folder:
        return process_cost(["-m", "fusionkit", *arguments], folder)


def run_r(script: str, **arrays: np.ndarray) -> np.ndarray:
    """Runs R code in which `read(name)` gives an array, column by column, and returns the value of `result`."""
    read = 'read <- function(name) readBin(name, "double", file.size(name) / 8)'
    with TemporaryDirectory() as folder:
        for name, values in arrays.items():
            np.asarray(values, float).T.tofile(Path(folder, name))
        Path(folder, "peer.R").write_text(f'{read}\n{script}\nwriteBin(as.double(result), "result")\n')
        subprocess.run(["Rscript", "peer.R"], cwd=folder, check=True)
        return np.fromfile(Path(folder, "result"))
