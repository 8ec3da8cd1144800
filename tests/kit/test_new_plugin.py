import runpy
import sys

import pytest

import fusionkit
from fusionkit import InputError
from fusionkit.cli.main import main
from fusionkit.plugin.registry import KINDS


@pytest.mark.parametrize("kind", KINDS)
def test_a_new_plugin_passes_its_own_tests(kind, tmp_path, monkeypatch):
    assert main(["new-plugin", f"My-{kind}", "--kind", kind]) == 0
    root = tmp_path / f"My-{kind}"
    monkeypatch.syspath_prepend(root)
    tests = runpy.run_path(str(root / "tests" / f"test_my_{kind}.py"))
    del sys.modules[f"fusionkit_my_{kind}"]
    tests["test_contract"]()
    tests["test_the_recipe_runs_and_saves_a_model"](tmp_path / "out")


@pytest.mark.parametrize("name", ["", "../up", "a b", "1st", "x'", "a--b", "fusionkit-", "mafb", "null", "used"])
def test_bad_names_write_nothing(name, tmp_path):
    (tmp_path / "used").mkdir()
    (tmp_path / "used" / "work.txt").write_text("mine")
    with pytest.raises(InputError):
        fusionkit.new_plugin(name)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["used", "work.txt"]


@pytest.mark.parametrize("name", ["json", "class", "fusion", "fusionkit-thing"])
def test_awkward_names_work(name):
    assert fusionkit.check(fusionkit.new_plugin(name) / "recipe.yaml").models["recipe"]["parameters"] > 0
