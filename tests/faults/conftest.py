import pytest
from faults.rig import Scene


@pytest.fixture
def scene(tmp_path, monkeypatch):
    scene = Scene(tmp_path)
    monkeypatch.setenv("SABOTAGE", str(scene.orders))
    # For the tests' own MLflow clients and servers.
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return scene
