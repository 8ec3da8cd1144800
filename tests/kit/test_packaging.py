"""The built distributions, installed away from the checkout. Nothing is downloaded."""

import json
import os
import shutil
import subprocess
import sys
import zipfile

import pytest

import fusionkit
from helpers import ROOT, simulated_cohort, write_cohort

PACKAGES = {"fusionkit": "fusionkit", "plugins/fusionkit_builtins": "fusionkit_builtins"}
PACKAGES |= {"recipes": "fusionkit_builtins/recipes"}
SHORT = ["--set", "train={epochs: 2, learning_rate: 0.003}", "--set", "evaluate={folds: 2}", "--no-tracking"]
LEFTOVERS = shutil.ignore_patterns("__pycache__", "*.egg-info", "build", ".*")
# An editable install would supply whatever the wheel lacks.
FROM_THE_TARGET_ALONE = """
import sys
sys.meta_path[:] = [finder for finder in sys.meta_path if "editable" not in repr(finder)]
import fusionkit_builtins
from fusionkit.cli.main import main
status = main(sys.argv[2:])
ours = [module for name, module in sys.modules.items() if name.partition(".")[0] in ("fusionkit", "fusionkit_builtins")]
assert all(module.__file__.startswith(sys.argv[1]) for module in ours)
sys.exit(status)
"""


def call(*line, **options):
    done = subprocess.run(list(map(str, line)), capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def pip(verb, *arguments):
    call(sys.executable, "-m", "pip", "--isolated", verb, "--no-deps", "--no-index", "--no-build-isolation", *arguments)


def fusionkit_from(target, *arguments):
    line = [sys.executable, "-c", FROM_THE_TARGET_ALONE, target, *arguments]
    return call(*line, env=os.environ | {"PYTHONPATH": str(target)})


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A copy of the checkout as a git repository, since a build writes beside its sources."""
    copy = tmp_path_factory.mktemp("source")
    for folder in PACKAGES:
        shutil.copytree(ROOT / folder, copy / folder, ignore=LEFTOVERS)
    for path in (path for path in ROOT.iterdir() if path.is_file() and path.name != ".git"):
        shutil.copy(path, copy)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for line in (["init"], ["add", "."], [*identity, "commit", "--message", "Copy"]):
        call("git", *line, cwd=copy)
    return copy


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    pip("wheel", "--wheel-dir", folder, source)
    return next(folder.glob("fusionkit_survival-*.whl"))


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    target = tmp_path_factory.mktemp("site")
    pip("install", "--no-compile", "--target", target, wheel)
    return target


def test_the_wheel_holds_every_source_file_and_nothing_else(source, wheel):
    expected = {f"{package}/{name}" for folder, package in PACKAGES.items() for name in contents(source / folder)}
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected
    assert {"fusionkit/py.typed", "fusionkit_builtins/py.typed"} <= expected


def test_the_wheel_runs_a_shipped_recipe(installed, tmp_path):
    fusionkit_from(installed, "run", "deepsurv", *SHORT, "--workers", "0", "--out", "out")
    assert json.loads((tmp_path / "out" / "summary.json").read_text())["status"] == "finished"
    assert (tmp_path / "out" / "report.html").is_file() and (installed / "bin" / "fusionkit").is_file()


def test_a_git_url_installs_the_same(source, installed, tmp_path):
    target = tmp_path / "site"
    pip("install", "--no-compile", "--target", target, f"git+{source.as_uri()}")
    for package in ("fusionkit", "fusionkit_builtins"):
        assert contents(target / package) == contents(installed / package)
    assert "Results are in" in fusionkit_from(target, "run", "clinical", "--no-tracking", "--no-report")


def test_installed_plugins_run_in_ray_workers(tmp_path, monkeypatch):
    example = shutil.copytree(ROOT / "plugins" / "fusionkit-example", tmp_path / "example", ignore=LEFTOVERS)
    scaffold = fusionkit.new_plugin("mine", folder=tmp_path)
    pip("install", "--target", tmp_path / "site", example, scaffold)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    (tmp_path / "named.yaml").write_text("extends: strongest\nmodel: {joint: {fuse: mine}}")
    line, data = [sys.executable, "-m", "fusionkit"], ["--data", write_cohort(tmp_path / "data", simulated_cohort())]
    search = ["--set", "train.learning_rate={choice: [0.003, 0.01]}", "--set", "evaluate.inner_folds=2"]
    recipes = ["strongest", "named.yaml", scaffold / "recipe.yaml"]
    flags = [*SHORT, *search, "--set", "train.epochs=15", "--workers", "1", "--no-report", "--out", "out"]
    call(*line, "run", *recipes, *data, *flags)
    models = json.loads((tmp_path / "out" / "summary.json").read_text())["models"]
    assert models["strongest"]["c_index"]["mean"] > 0.6
    assert models["named"]["c_index"] == models["recipe"]["c_index"]
    with pytest.raises(fusionkit.InputError, match="needs the fusion 'strongest' of fusionkit_example; install"):
        fusionkit.predict("out/models/strongest", data[1])


def test_the_example_plugin_keeps_its_contract():
    example = ROOT / "plugins" / "fusionkit-example"
    assert "1 passed" in call(sys.executable, "-m", "pytest", "-p", "no:cacheprovider", example)
