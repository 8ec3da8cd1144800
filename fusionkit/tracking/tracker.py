"""The run's side of MLflow, which works in a companion process."""

from pathlib import Path

from fusionkit.companion import Companion
from fusionkit.errors import RunError
from fusionkit.tracking.store import mlflow_environment, without_password

_STOP_SECONDS = 25


class Tracker:
    """Creating one starts opening the store, which takes seconds."""

    def __init__(self, uri: str, upload_patient_data: bool) -> None:
        self.uri = without_password(uri)
        self.host = Companion("MLflow", "fusionkit.tracking.tracking_host", mlflow_environment())
        self.host.send((uri, upload_patient_data))

    def log(self, folder: Path, baseline: str) -> tuple[str, list[str]]:
        """Logs a run's folder, unless the store has it. Returns the parent run's ID, and the files held back."""
        self.host.send((folder.resolve(), baseline))
        if isinstance(answer := self.host.receive(), str):
            raise RunError(without_password(answer))
        return answer

    def close(self) -> None:
        self.host.close(_STOP_SECONDS)
