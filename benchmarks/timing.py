"""What every speed benchmark shares."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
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


def timed(work: Callable[[], Value], repeats: int = 1) -> tuple[float, Value]:
    """The shortest wall time in seconds, and the last result."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - started)
    return min(times), result
