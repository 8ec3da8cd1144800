"""`fusionkit ui`."""

import os
import signal
import subprocess
import sys
import threading
import time
import webbrowser
from contextlib import suppress
from http.client import HTTPConnection
from socket import create_server
from tempfile import TemporaryFile

from fusionkit.errors import InputError, RunError
from fusionkit.results.store import database_file, mlflow_environment, resolve_uri, uri_from_its_folder

_HOST = "127.0.0.1"


def ui(tracking_uri: str | None = None, *, port: int = 5000, browser: bool = True) -> None:
    """Serves MLflow's pages for a tracking store, on loopback, until interrupted."""
    uri = resolve_uri(tracking_uri)
    if uri.startswith(("http://", "https://")):
        raise InputError(f"{uri} is already a server; open it in a browser")
    if (database := database_file(uri)) and not database.is_file():
        raise InputError(f"{database}: no runs are tracked there. Run a recipe in this folder, or name --tracking-uri")
    try:
        create_server((_HOST, port)).close()
    except (OSError, OverflowError) as error:
        raise InputError(f"port {port} cannot be used ({error}); choose another with --port") from None
    flags = ["--host", _HOST, "--port", str(port), "--workers", "1", "--no-serve-artifacts"]
    # Not a flag, because other users can read a command line and the URI may hold a password.
    store = {"MLFLOW_BACKEND_STORE_URI": uri_from_its_folder(database) if database else uri}
    environment = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"} | mlflow_environment() | store
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    with TemporaryFile("w+") as log:
        command = [sys.executable, "-P", "-m", "mlflow", "server", *flags]
        server = subprocess.Popen(
            command, cwd=database and database.parent, env=environment, stdout=log, stderr=log, start_new_session=True
        )
        try:
            while server.poll() is None and not _answers(port):
                time.sleep(0.2)
            if server.poll() is None:
                print(f"MLflow is at http://{_HOST}:{port}. Press Ctrl-C to stop it.", flush=True)
                if browser:
                    webbrowser.open(f"http://{_HOST}:{port}")
            server.wait()
            log.seek(0)
            raise RunError("MLflow's server stopped. It said:\n" + "".join(log.readlines()[-8:]))
        except KeyboardInterrupt:
            pass
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGTERM)
            server.wait()


def _answers(port: int) -> bool:
    connection = HTTPConnection(_HOST, port, timeout=2)
    try:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    except OSError:
        return False
    finally:
        connection.close()
