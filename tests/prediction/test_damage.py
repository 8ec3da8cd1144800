"""Model folders that were damaged on their way, or made by someone who also recomputed the checksum."""

import json
import os
import pickle
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import fusionkit
from fusionkit import InputError
from fusionkit.prediction.saved_model import ARRAYS, DESCRIPTION, MAX_DESCRIPTION_BYTES, checksum
from helpers import simulated_cohort


@pytest.fixture
def folder(models, tmp_path):
    return Path(shutil.copytree(models / "network", tmp_path / "model"))


def forge(folder, change):
    tree = json.loads((folder / DESCRIPTION).read_text())
    change(tree)
    tree["checksum"] = checksum(tree, (folder / ARRAYS).read_bytes())
    (folder / DESCRIPTION).write_text(json.dumps(tree))


def encoder(tree):
    return next(step for stage in tree["stages"] for step in stage["steps"] if step["operator"] == "mlp")


def refused(folder, reason):
    before = sorted(Path().rglob("*"))
    with pytest.raises(InputError, match=reason) as caught:
        fusionkit.predict(folder, simulated_cohort(20), out="risks.csv")
    assert str(folder) in str(caught.value) and sorted(Path().rglob("*")) == before


def test_the_folder_is_json_and_safetensors_and_names_no_patient(folder):
    assert sorted(path.name for path in folder.iterdir()) == [ARRAYS, DESCRIPTION]
    assert json.loads((folder / DESCRIPTION).read_text())["format"] == 1 and safetensors.numpy.load_file(
        folder / ARRAYS
    )
    assert "P000" not in (folder / DESCRIPTION).read_text()


@pytest.mark.parametrize(
    ("name", "change"),
    [
        (ARRAYS, lambda data: data[:-10]),
        (ARRAYS, lambda data: data[:-10] + bytes([data[-10] ^ 1]) + data[-9:]),
        (ARRAYS, lambda data: b""),
        (ARRAYS, lambda data: struct.pack("<Q", 1 << 60) + data[8:]),
        (ARRAYS, lambda data: pickle.dumps(np.zeros(3))),
        (DESCRIPTION, lambda data: data[:-10]),
        (DESCRIPTION, lambda data: data.replace(b"expression3", b"expression4")),
        (DESCRIPTION, lambda data: b"[]"),
        (DESCRIPTION, lambda data: b"[" * 100_000),
    ],
)
def test_damaged_files(folder, name, change):
    (folder / name).write_bytes(change((folder / name).read_bytes()))
    refused(folder, "is damaged")


def test_arrays_of_another_model(folder, models):
    shutil.copy(models / "linear" / ARRAYS, folder)
    refused(folder, "belong to different models")


def test_a_pipe_is_not_read(folder):
    (folder / ARRAYS).unlink()
    os.mkfifo(folder / ARRAYS)
    refused(folder, "is missing")


def test_an_oversized_description_is_not_read(folder):
    os.truncate(folder / DESCRIPTION, MAX_DESCRIPTION_BYTES + 1)
    refused(folder, "larger than the limit")


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda tree: tree.update(format=99), "has format 99.*upgrade"),
        (lambda tree: encoder(tree).update(operator="os.system", plugin="os"), "needs the encoder 'os.system' of os"),
        (lambda tree: encoder(tree)["options"].update(widths=[10**6, 10**6]), "far larger than its weights"),
        (lambda tree: encoder(tree)["options"].update(widths=[5]), "is damaged"),
        (lambda tree: encoder(tree)["options"].update(activation="relu"), "no longer predicts"),
        (lambda tree: tree["fitted"]["(network)"]["weights"].__imul__(50), "is damaged"),
        (lambda tree: tree["stages"].__imul__(1000), "limit of 2,000 steps"),
        (lambda tree: tree["stages"].reverse(), "is damaged"),
        (lambda tree: tree["profiles"].pop("pathology"), "is damaged"),
        (lambda tree: tree["facts"].update(horizon="soon"), "is damaged"),
        (lambda tree: tree.update(curves=None), "is damaged"),
    ],
)
def test_forged_descriptions(folder, change, reason):
    forge(folder, change)
    refused(folder, reason)


def test_code_in_the_folder_is_not_run(folder, monkeypatch):
    for name in ("plugin.py", "sitecustomize.py", "__init__.py"):
        (folder / name).write_text("open('ran', 'w').close()")
    forge(folder, lambda tree: [tree.update(plugins=["plugin.py"]), encoder(tree).update(plugin="plugin.py")])
    before = sorted(Path().rglob("*"))
    assert len(fusionkit.predict(folder, simulated_cohort(20)).table) == 20
    assert sorted(Path().rglob("*")) == before
