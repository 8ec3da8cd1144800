import pytest
import torch

# The tests share the cores between processes.
torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    """Runs write under the working folder, so each test gets its own."""
    monkeypatch.chdir(tmp_path)
