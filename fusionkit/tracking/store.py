"""Where runs are kept and tracked."""

import os
import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

from fusionkit.errors import InputError

# Under the working folder: default output folders and the MLflow store.
RUNS = Path("runs")
EXPERIMENT = "fusionkit"
_SQLITE = "sqlite:///"


def mlflow_environment() -> dict[str, str]:
    """MLflow's defaults report usage, fetch a catalogue of models, and wait four minutes for a server that is down."""
    patience = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1", "MLFLOW_HTTP_REQUEST_TIMEOUT": "10"}
    silence = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}
    return patience | dict(os.environ) | silence | {"OPENBLAS_NUM_THREADS": "1"}


def resolve_uri(uri: str | None) -> str:
    """An absolute tracking URI. A plain path is a SQLite file, or the folder for one."""
    uri = uri or str(RUNS)
    if uri.startswith("file:"):
        uri = unquote(urlsplit(uri).path)
    if uri == "databricks" or ("://" in uri and not uri.startswith(_SQLITE)):
        return uri
    if re.fullmatch(r"[\w.-]+:\d+/?", uri):
        raise InputError(f"--tracking-uri {uri}: write a server as http://{uri} or https://{uri}")
    path = Path(uri.removeprefix(_SQLITE)).expanduser().resolve()
    return _SQLITE + str(path if path.suffix in (".db", ".sqlite") or uri.startswith(_SQLITE) else path / "mlflow.db")


def database_file(uri: str) -> Path | None:
    return Path(uri.removeprefix(_SQLITE)) if uri.startswith(_SQLITE) else None


def uri_from_its_folder(database: Path) -> str:
    """For a process that works in the database's folder, whose path may hold a ? or a % that a URI would misread."""
    return _SQLITE + database.name


def without_password(text: str) -> str:
    return re.sub(r"(://[^/:@\s]*):[^/\s]*@", r"\1:***@", text)
