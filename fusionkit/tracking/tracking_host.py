"""The companion process that owns MLflow. `Tracker` starts it."""

import os
import signal
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from queue import Queue
from typing import Any

from fusionkit.companion import loading, pipe_to_run
from fusionkit.tracking.mlflow_runs import Store
from fusionkit.tracking.store import database_file

_REACH_SECONDS = 10
# A store that was down when the fits began is tried again if they took longer than this.
_STALE_SECONDS = 30


class _Unreachable(BaseException):
    """Not an `Exception`, which MLflow's retries would swallow."""


def main(pipe: Connection) -> None:
    os.umask(0o077)
    inbox: Queue[Any] = Queue()
    unbroken = threading.Lock()
    threading.Thread(target=_listen, args=(pipe, inbox, unbroken), daemon=True).start()
    uri, upload_patient_data = inbox.get()
    with loading():
        store, opened = _open(uri, unbroken), time.monotonic()
    folder, baseline = inbox.get()
    if isinstance(store, str) and time.monotonic() - opened > _STALE_SECONDS:
        store = _open(uri, unbroken)
    try:
        pipe.send(store if isinstance(store, str) else store.log(folder, baseline, upload_patient_data))
    except Exception as error:
        pipe.send(_cause(error))
    os._exit(0)


def _open(uri: str, unbroken: threading.Lock) -> Store | str:
    """The store, or why it cannot be opened."""
    from mlflow import MlflowClient

    signal.signal(signal.SIGALRM, _give_up)
    signal.alarm(0 if database_file(uri) else _REACH_SECONDS)
    try:
        return Store(MlflowClient, uri, unbroken)
    except (Exception, _Unreachable) as error:
        return _cause(error)
    finally:
        signal.alarm(0)


def _give_up(*_: object) -> None:
    raise _Unreachable(f"no answer within {_REACH_SECONDS} s")


def _cause(error: BaseException) -> str:
    return (str(error) or type(error).__name__).partition("\n")[0][:400]


def _listen(pipe: Connection, inbox: Queue[Any], unbroken: threading.Lock) -> None:
    with suppress(EOFError, OSError):
        while True:
            inbox.put(pipe.recv())
    with unbroken:
        os._exit(0)


if __name__ == "__main__":
    main(pipe_to_run())
