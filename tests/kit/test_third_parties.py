"""Other people's plugins, found through real entry points."""

import sys

import pytest

import fusionkit
from fusionkit import InputError, Registry
from fusionkit.cli.main import main
from helpers import quick_run, simulated_cohort

OPERATOR = """
from fusionkit import Transform
class {0}(Transform):
    name = "{0}"
    def apply(self, block, state):
        return block
"""
HOOK = "from fusionkit import hookimpl\n@hookimpl\ndef {}(register):\n    register({})\n"
BROKEN = {
    "import nothing_of_this_name": "ModuleNotFoundError",
    "def (": "SyntaxError",
    "raise SystemExit('no licence')": "SystemExit: no licence",
    OPERATOR.format("half") + OPERATOR.format("standardize"): "'standardize' is taken by fusionkit_builtins",
    OPERATOR.format("half") + "    class Options: pass": "half.Options must be a subclass of Transform.Options",
    OPERATOR.format("half") + "    takes = 'tables'": "Did you mean 'table'",
    OPERATOR.format("half") + "    name = 'two words'": "needs a `name`",
    HOOK.format("register_operators", "int"): "is not a subclass",
    HOOK.format("register_operatorz", ""): "unknown hook",
}


@pytest.fixture
def install(tmp_path, monkeypatch):
    site, modules = tmp_path / "site", []
    site.mkdir()

    def write(name, source):
        modules.append(module := f"third_{name}")
        (site / f"{module}.py").write_text(source)
        (info := site / f"{module}-1.dist-info").mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: third-{name}\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[fusionkit]\n{name} = {module}\n")
        monkeypatch.syspath_prepend(site)

    yield write
    for module in modules:
        sys.modules.pop(module, None)


@pytest.mark.parametrize(("source", "cause"), BROKEN.items(), ids=BROKEN.values())
def test_a_broken_plugin_is_named_and_the_others_work(install, source, cause):
    install("bad", source)
    install("good", OPERATOR.format("sound"))
    registry = Registry.installed()
    (notice,) = registry.notices
    assert "'bad' of the package third-bad" in notice and cause in notice
    transforms = registry.operators["transform"]
    assert "sound" in transforms and "half" not in transforms
    assert transforms["standardize"].__module__.startswith("fusionkit_builtins")


def test_of_two_that_clash_the_first_by_name_stays(install):
    install("zebra", OPERATOR.format("same"))
    install("builtins", OPERATOR.format("same"))
    registry = Registry.installed()
    assert "third-zebra was left out: the transform name 'same' is taken by third_builtins" in registry.notices[0]


def test_every_command_names_it(install, capsys):
    install("bad", "1 / 0")
    for line in (["list"], ["show", "mafb"], ["schema"]):
        assert main(line) == 0 and "third-bad" in capsys.readouterr().err
    assert "third-bad" in quick_run("clinical", data=simulated_cohort()).summary["notices"][0]
    with pytest.raises(InputError, match=r"(?s)no estimator 'theirs'.*third-bad"):
        fusionkit.check({"model": {"risk": {"fit": "theirs", "inputs": "modalities"}}}, data=simulated_cohort())


def test_odd_recipes_and_options_do_not_break_listings(install, tmp_path):
    (tmp_path / "cut.yaml").write_text("model: {")
    options = "    class Options(Transform.Options, arbitrary_types_allowed=True):\n        span: range = range(3)\n"
    install("odd", OPERATOR.format("odd") + options + HOOK.format("register_recipes", repr(str(tmp_path))))
    assert fusionkit.catalog("recipes")["recipe"]["cut"].startswith("(broken)")
    assert "span" in fusionkit.show("odd")
    assert "span" in str(fusionkit.schema())


def test_a_local_file_takes_the_place_of_its_installed_copy_only(install, tmp_path):
    install("mine", OPERATOR.format("mine"))
    for name in ("third_mine.py", "other.py"):
        (tmp_path / name).write_text(OPERATOR.format("mine") + "    edited = True\n")
    assert Registry.installed().with_files([tmp_path / "third_mine.py"]).find("transform", "mine").edited
    with pytest.raises(InputError, match=r"other\.py: the transform name 'mine' is taken by third_mine"):
        Registry.installed().with_files([tmp_path / "other.py"])
