"""The companion process that owns Ray. `TuneClient` starts it."""

import os
import shutil
import sys
import threading
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from queue import Queue
from typing import Any

import psutil

from fusionkit.companion import loading, pipe_to_run
from fusionkit.errors import InputError, RunError


def main(pipe: Connection, folder: Path) -> None:
    inbox: Queue[Any] = Queue()
    threading.Thread(target=_listen, args=(pipe, inbox, folder), daemon=True).start()
    try:
        with loading():
            from fusionkit.trials.tune_experiment import run_experiment

        run_experiment(inbox, pipe.send, folder)
    except (InputError, RunError) as error:
        pipe.send(error)
    except Exception:
        traceback.print_exc()
    finally:
        _stop(folder)


def _listen(pipe: Connection, inbox: Queue[Any], folder: Path) -> None:
    """The run sends its resources, then its data, then batches."""
    try:
        with suppress(EOFError, OSError):
            inbox.put(pipe.recv())
            shipment, arrays = pipe.recv()
            inbox.put((shipment, [pipe.recv_bytes() for _ in range(arrays)]))
            while True:
                inbox.put(pipe.recv())
    finally:
        _stop(folder)


def _stop(folder: Path) -> None:
    """Every result is with the run, so nothing of Ray's needs an orderly end, which would take seconds."""
    try:
        # Ray may be starting processes at this moment, and a killed parent would hide its children.
        stopped: set[psutil.Process] = set()
        while found := set(psutil.Process().children(recursive=True)) - stopped:
            for process in found:
                with suppress(psutil.NoSuchProcess):
                    process.suspend()
            stopped |= found
        for process in stopped:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        shutil.rmtree(folder, ignore_errors=True)
        sys.stderr.flush()
    finally:
        os._exit(0)


if __name__ == "__main__":
    main(pipe_to_run(), Path(sys.argv[1]))
