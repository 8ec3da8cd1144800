"""Logging a saved model to MLflow. This module imports neither torch nor the engine."""

import json
import platform
from pathlib import Path
from typing import Any

from fusionkit import __version__
from fusionkit.prediction import ARRAYS, DESCRIPTION

_LOADER = "fusionkit.prediction.pyfunc"


def log_model(client: Any, run_id: str, model_folder: Path) -> str:
    """Copies a saved model into a run's artifacts, and returns the URI to load it from.

    MLflow's own `log_model` would import `mlflow.pyfunc` and load the model in a new process to guess its requirements.
    """
    path = f"models/{model_folder.name}"
    flavour = {"loader_module": _LOADER, "python_version": platform.python_version(), "config": {"plugins": []}}
    for name in (ARRAYS, DESCRIPTION):
        client.log_artifact(run_id, str(model_folder / name), path)
    client.log_text(run_id, f"fusionkit-survival=={__version__}\n", f"{path}/requirements.txt")
    # Last, so that a model whose upload was cut short is not one. JSON is YAML.
    description = {"artifact_path": path, "run_id": run_id, "flavors": {"python_function": flavour}}
    client.log_text(run_id, json.dumps(description, indent=2), f"{path}/MLmodel")
    return f"runs:/{run_id}/{path}"


def stores_patients(model_folder: Path) -> bool:
    """Whether a saved model holds rows of its training patients, which must not leave the machine unasked."""
    return bool(json.loads((model_folder / DESCRIPTION).read_bytes())["stores_patients"])
