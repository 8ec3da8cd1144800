"""The companion process behind `fusionkit ui`: it runs MLflow's server until the command ends, however that ends."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from multiprocessing.connection import Connection

from fusionkit.companion import pipe_to_run
from fusionkit.tracking.store import EXPERIMENT, database_file, uri_from_its_folder

HOST = "127.0.0.1"


def main(pipe: Connection) -> None:
    uri, port = pipe.recv()
    database = database_file(uri)
    # Not a flag, because other users can read a command line and the URI may hold a password.
    os.environ["MLFLOW_BACKEND_STORE_URI"] = uri_from_its_folder(database) if database else uri
    os.environ.setdefault("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")
    os.environ.setdefault("MLFLOW_ENABLE_AI_GATEWAY", "false")
    flags = ["--host", HOST, "--port", str(port), "--workers", "1", "--no-serve-artifacts", "--app-name", "fusionkit"]
    server = subprocess.Popen(
        [sys.executable, "-P", "-m", "mlflow", "server", *flags], cwd=database and database.parent
    )
    threading.Thread(target=_end_with, args=(pipe,), daemon=True).start()
    while server.poll() is None:
        if page := _first_page(port):
            pipe.send(f"http://{HOST}:{port}{page}")
            break
        time.sleep(0.2)
    server.wait()
    os.killpg(0, signal.SIGTERM)


def _end_with(pipe: Connection) -> None:
    with suppress(EOFError, OSError):
        pipe.recv()
    os.killpg(0, signal.SIGTERM)


def _first_page(port: int) -> str | None:
    """The list of our runs, which MLflow's home page hides, or None until the server answers."""
    with closing(HTTPConnection(HOST, port, timeout=2)) as connection, suppress(OSError, HTTPException):
        connection.request("GET", f"/api/2.0/mlflow/experiments/get-by-name?experiment_name={EXPERIMENT}")
        if (response := connection.getresponse()).status != 200:
            return "/"
        return f"/#/experiments/{json.load(response)['experiment']['experiment_id']}/runs?workflowType=machine_learning"
    return None


if __name__ == "__main__":
    main(pipe_to_run())
