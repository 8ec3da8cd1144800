"""The process that owns Ray: `python -m fusionkit.trials.tune_host PIPE FOLDER`. `TuneClient` starts it."""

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


def main(pipe: Connection, folder: Path) -> None:
    inbox: Queue[Any] = Queue()
    threading.Thread(target=_listen, args=(pipe, inbox, folder), daemon=True).start()
    try:
        from fusionkit.trials.tune_experiment import run_experiment

        run_experiment(inbox, pipe.send, folder)
    except Exception:
        traceback.print_exc()
    finally:
        sys.stderr.flush()
        _stop(None)


def _listen(pipe: Connection, inbox: Queue[Any], folder: Path) -> None:
    with suppress(EOFError, OSError):
        while True:
            inbox.put(pipe.recv())
    _stop(folder)


def _stop(folder: Path | None) -> None:
    """Every result is with the driver, so nothing of Ray's needs an orderly end, which would take seconds."""
    children = psutil.Process().children(recursive=True)
    for child in children:
        with suppress(psutil.NoSuchProcess):
            child.kill()
    if folder:
        psutil.wait_procs(children, timeout=0.2)
        shutil.rmtree(folder, ignore_errors=True)
    os._exit(0)


if __name__ == "__main__":
    main(Connection(int(sys.argv[1])), Path(sys.argv[2]))
