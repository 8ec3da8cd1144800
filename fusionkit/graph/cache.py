"""Fitted steps on disk, by content, shared between candidates, recipes and worker processes."""

import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from filelock import FileLock

from fusionkit.plugin.operators import State
from fusionkit.storage import pack, read_packed, split_arrays, write_whole

# A result is stored only if reading it back would clearly beat making it again.
_SHORTEST_SECONDS = 0.01
_BYTES_PER_SECOND = 20e6


class StepCache:
    """With no folder, nothing is kept."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder

    def get(self, key: str, make: Callable[[], State]) -> State:
        """The stored result, or else `make`'s. A second process that wants it waits for the first."""
        if self.folder is None:
            return make()
        path = self.folder / key
        with ExitStack() as held:
            # A full disk, or a state that is not plain data, only costs the time to fit it again.
            with suppress(OSError):
                self.folder.mkdir(mode=0o700, exist_ok=True)
                held.enter_context(FileLock(path.with_suffix(".lock")))
            if (stored := read_packed(path)) is not None:
                return stored
            started = time.perf_counter()
            result = make()
            seconds = time.perf_counter() - started
            with suppress(TypeError, OSError):
                size = sum(array.nbytes for array in split_arrays(result)[1].values())
                if seconds > max(_SHORTEST_SECONDS, size / _BYTES_PER_SECOND):
                    write_whole(path, pack(result))
            return result
