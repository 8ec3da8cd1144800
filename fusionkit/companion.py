"""A second process that does one job for a run, and ends when the run does, however that ends.

Ray and MLflow read their settings from the environment, keep global state, print freely and take seconds to start.
In a process of its own each gets a private environment and a log, starts while the run does other work, and leaves a
caller's own Ray or MLflow alone.
"""

import gc
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import psutil

from fusionkit.errors import RunError

_LAST_LINES = 8


class Companion:
    """Runs `module`, which calls `pipe_to_run` and ends when that pipe closes. Signals to the run do not reach it."""

    def __init__(self, title: str, module: str, environment: Mapping[str, str], *arguments: str) -> None:
        self.title = title
        self.log = TemporaryFile("w+", errors="replace")  # noqa: SIM115
        self.pipe, far_end = Pipe()
        with far_end:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", module, *arguments, str(far_end.fileno())],
                pass_fds=[far_end.fileno()],
                env={**environment, "PYTHONPATH": os.pathsep.join(str(Path(entry).resolve()) for entry in sys.path)},
                stdin=subprocess.DEVNULL,
                stdout=self.log,
                stderr=self.log,
                start_new_session=True,
            )

    def send(self, message: Any, *buffers: memoryview) -> None:
        """The buffers follow the message, without being copied."""
        try:
            self.pipe.send(message)
            for buffer in buffers:
                self.pipe.send_bytes(buffer)
        except OSError:
            raise self._stopped() from None

    def receive(self) -> Any:
        try:
            return self.pipe.recv()
        except (EOFError, OSError):
            raise self._stopped() from None

    def close(self, seconds: float) -> None:
        """Gives the process this long to tidy up. Then kills what it started, in case it was killed before it could."""
        self.pipe.close()
        self.log.close()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(seconds)
        while _kill_session(self.process.pid):
            time.sleep(0.01)
        self.process.wait()

    def _stopped(self) -> RunError:
        self.log.seek(0)
        said = "".join(self.log.readlines()[-_LAST_LINES:]).rstrip()
        return RunError(
            f"{self.title} stopped unexpectedly; try the same command again." + f" It said:\n{said}" * bool(said)
        )


def _kill_session(session: int) -> bool:
    """Whether any of its processes was alive."""
    found = False
    for pid in psutil.pids():
        with suppress(OSError, psutil.Error):
            if os.getsid(pid) == session and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                os.kill(pid, signal.SIGKILL)
                found = True
    return found


def pipe_to_run() -> Connection:
    handle = int(sys.argv[-1])
    os.set_inheritable(handle, False)
    return Connection(handle)


@contextmanager
def loading() -> Iterator[None]:
    """For large imports, a fifth of whose time would go to searching their lasting objects for garbage."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
