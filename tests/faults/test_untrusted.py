import json
import os
import re
from pathlib import Path

import numpy as np
import pytest
from faults.rig import NETWORK, cap, exit_status, forked

import fusionkit
from fusionkit import InputError
from fusionkit.cli.main import main
from fusionkit.documents import parse_document

COX = "model: {risk: {fit: cox, inputs: modalities}}\n"


def doubling(first, wrap, levels=60):
    return f"a0: &a0 {first}\n" + "".join(f"a{n + 1}: &a{n + 1} {wrap.replace('#', f'*a{n}')}\n" for n in range(levels))


def layer(widths, **keys):
    hidden = {"encode": "mlp", "inputs": "joint", "with": {"widths": widths}}
    return json.dumps({"model": NETWORK["model"] | {"hidden": hidden}} | keys)


def nested_graphs(levels):
    """Each level runs the next once for each of two modalities."""
    graph = {"risk": {"fit": "cox", "inputs": "expression"}}
    for _ in range(levels):
        graph = {"inner": {"graph": graph, "inputs": ["expression", "pathology"], "each": True}}
    return json.dumps({"model": graph})


def chain(length):
    nodes = {f"n{n}": {"transform": "standardize", "inputs": f"n{n + 1}"} for n in range(length)}
    return json.dumps({"model": nodes | {f"n{length}": {"fuse": "concat", "inputs": "modalities"}}})


DOCUMENTS = {
    "aliases": (doubling("[x, x]", "[#, #]"), "expands to more than the limit"),
    "merges": (doubling("{k: 1}", "{<<: [#, #]}"), "expands to more than the limit"),
    "long text": (doubling("x" * 100_000, "[#, #]", 14), "expands to more than the limit"),
    "long keys": (doubling(f"{{? {'x' * 100_000} : 1}}", "[#, #]", 14), "expands to more than the limit"),
    "itself": ("model: &a {graph: *a}", "nested more than 100"),
    "brackets": ("model: " + "[" * 500_000, "nested more than 100"),
    "size": ("#" * (2 << 20), "larger than the limit of 1 MiB"),
    "code": ("model: !!python/object/apply:os.mkdir [ran]", "tag .* is not allowed"),
    "name of code": ("model: !!python/name:os.mkdir ''", "tag .* is not allowed"),
    "digits": ("model: " + "9" * 5000, "cannot be read as int"),
    "wrong tag": ("model: !!bool maybe", "cannot be read as bool"),
    "surrogate": ('model: "\\ud800"', "cannot be read as str"),
    "escape": ('model: "\\UFFFFFFFF"', "not valid YAML"),
    "version": ("%YAML 1.9\n---\nmodel: 1", "not valid YAML"),
}
RECIPES = {
    "wide layers": (layer([10**6, 10**6]), "parameters"),
    "wider layers": (layer([10**18, 10**18]), "model.hidden"),
    "ensemble": (layer([3000, 3000], train={"ensemble": 1000}), "parameters"),
    "graphs": (nested_graphs(30), "limit of 2,000 steps"),
    "chain": (chain(1500), "too deep"),
    "grid": (layer([{"choice": list(range(1, 11))}] * 30), "exceeds the limit of 10,000"),
    "choices": (layer([{"choice": list(range(1, 5000))}]), "the limit is 2,000"),
    "trials": (
        layer([{"randint": [1, 9]}], search={"trials": 10_000}, evaluate={"repeats": 1000}),
        "the limit is 1,000,000",
    ),
    "range": (layer([{"uniform": [-1e308, 1e308]}]), "two numbers"),
    "own parent": ("extends: ./other.yaml", "extend each other without end"),
    "device": ("extends: /dev/zero", "neither a file nor"),
    "long path": (f"extends: {'x' * 5000}/y", "neither a file nor"),
    "null": (COX + 'plugins: ["~nobody-at-all/\\0"]', "there is no file"),
}


def assert_refused(arguments, message):
    with forked([*arguments, "--workers", "0", "--no-tracking"], cap, 2, 30) as process:
        assert exit_status(process) == 2, Path("printed").read_text()[-2000:]
    printed = Path("printed").read_text()
    assert re.search(message, printed) and len(printed) < 100_000, printed[:2000]
    assert not Path("ran").exists()


@pytest.mark.parametrize("case", [*DOCUMENTS, *RECIPES])
def test_a_hostile_recipe_is_refused_under_a_memory_cap(scene, case):
    text, message = (DOCUMENTS | RECIPES)[case]
    Path("model.yaml").write_text(text)
    Path("other.yaml").write_text("extends: model")
    assert_refused(scene.arguments(), message)


@pytest.mark.parametrize(
    ("text", "message"),
    [DOCUMENTS["aliases"], DOCUMENTS["code"], ("plugins: [ran.py]\noutcome: clinical.csv", "plugins: unknown key")],
    ids=["aliases", "code", "plugins"],
)
def test_a_hostile_cohort_file_is_refused_under_a_memory_cap(scene, text, message):
    Path("cohort/cohort.yaml").write_text(text)
    Path("cohort/ran.py").write_text("open('ran', 'w')")
    assert_refused(scene.arguments(), message)


def test_a_pipe_is_not_waited_for(scene):
    Path("cohort/cohort.yaml").unlink()
    os.mkfifo("cohort/cohort.yaml")
    assert_refused(scene.arguments(), "cohort")


@pytest.mark.parametrize("name", ["../outside", "/outside", "..", "", "x" * 300])
def test_a_models_name_cannot_lead_out_of_the_folder(scene, name):
    with pytest.raises(InputError, match="cannot name a model's folder"):
        scene.run({"name": name, "extends": "clinical"})


def test_a_cohorts_name_cannot_lead_out_of_the_runs_folder(scene):
    path = Path("cohort/cohort.yaml")
    path.write_text(path.read_text() + "\nname: x/../../../outside")
    assert scene.run(out=None).out.resolve().parent == Path("runs").resolve()


def test_check_and_run_name_the_plugin_files_that_a_parent_recipe_loads(scene, capsys):
    scene.write("child", {"extends": "model"})
    assert main(["check", "child.yaml", "--data", "cohort"]) == 0
    assert main(scene.arguments("--workers", "0", "--no-tracking", recipes=["child.yaml"])) == 0
    assert capsys.readouterr().out.count(f"Loaded the plugin file {Path('saboteur.py').resolve()}") == 2


def test_ordinary_anchors_and_merges_work():
    text = "a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2024-01-01}\nc: {<<: [*a, *b], x: 1e-3, w: =}"
    assert parse_document(text, "test").data["c"] == {"x": 0.001, "y": 1, "z": "2024-01-01", "w": "="}


def test_a_recipe_from_python_may_hold_tuples_and_arrays_but_not_objects(scene):
    recipe = json.loads(layer([4]))
    checked = fusionkit.check(recipe, data="cohort", set={"model.hidden.with.widths": ({"choice": np.arange(2, 5)}, 3)})
    assert "choice [2, 3, 4]" in checked.text
    with pytest.raises(InputError, match="holds a function"):
        fusionkit.check(recipe | {"train": {"epochs": layer}}, data="cohort")
