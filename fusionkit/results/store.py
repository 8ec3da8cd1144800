"""Where runs are kept and tracked."""

from pathlib import Path
from urllib.parse import urlsplit

# Under the working folder: default output folders and the MLflow store.
RUNS = Path("runs")
_SQLITE = "sqlite:///"
# MLflow's defaults report usage, and wait four minutes for a server that is down.
QUIET_ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "10",
}


def resolve_uri(uri: str | None) -> str:
    """An absolute tracking URI. A plain path is a SQLite file, or the folder for one."""
    if uri and "://" in uri and not uri.startswith((_SQLITE, "file://")):
        return uri
    if uri and uri.startswith("databricks"):
        return uri
    path = Path((uri or str(RUNS)).removeprefix(_SQLITE).removeprefix("file://")).expanduser().resolve()
    is_file = path.suffix in (".db", ".sqlite") or (uri or "").startswith(_SQLITE)
    return _SQLITE + str(path if is_file else path / "mlflow.db")


def database_file(uri: str) -> Path | None:
    return Path(uri.removeprefix(_SQLITE)) if uri.startswith(_SQLITE) else None


def without_password(uri: str) -> str:
    password = urlsplit(uri).password
    return uri.replace(f":{password}@", ":***@") if password else uri
