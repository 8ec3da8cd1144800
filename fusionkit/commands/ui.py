"""`fusionkit ui`."""

import webbrowser
from contextlib import suppress
from socket import create_server

from fusionkit.companion import Companion
from fusionkit.errors import InputError
from fusionkit.tracking.store import database_file, mlflow_environment, resolve_uri, without_password
from fusionkit.tracking.ui_host import HOST

_STOP_SECONDS = 10


def ui(tracking_uri: str | None = None, *, port: int = 5000, browser: bool = True) -> None:
    """Serves MLflow's pages for a tracking store, on loopback, until interrupted."""
    uri = resolve_uri(tracking_uri)
    if uri.startswith(("http://", "https://")):
        raise InputError(f"{without_password(uri)} is already a server; open it in a browser")
    if (database := database_file(uri)) and not database.is_file():
        raise InputError(f"{database}: no runs are tracked there. Run a recipe in this folder, or name --tracking-uri")
    try:
        with create_server((HOST, port)) as probe:
            port = probe.getsockname()[1]
    except (OSError, OverflowError) as error:
        raise InputError(f"port {port} cannot be used ({error}); choose another with --port") from None
    server = Companion("MLflow's server", "fusionkit.tracking.ui_host", mlflow_environment())
    try:
        with suppress(KeyboardInterrupt):
            server.send((uri, port))
            page = server.receive()
            print(f"MLflow is at {page}\nPress Ctrl-C to stop it.", flush=True)
            if browser:
                webbrowser.open(page)
            server.receive()
    finally:
        server.close(_STOP_SECONDS)
