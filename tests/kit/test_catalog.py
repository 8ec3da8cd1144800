import pytest

import fusionkit
import fusionkit_builtins
from fusionkit import InputError, Registry
from fusionkit.cli.main import main
from fusionkit.commands.catalog import reference
from fusionkit.documents import parse_document, read_document
from helpers import ROOT


def test_the_operator_reference_is_current():
    registry = Registry()
    registry.add_plugin(fusionkit_builtins)
    page = (ROOT / "docs" / "operators.md").read_text(encoding="utf-8")
    if page != reference(registry=registry) + "\n":
        pytest.fail("docs/operators.md is out of date; run: fusionkit list --markdown > docs/operators.md")


def test_everything_has_a_summary():
    entries = {(kind, name): text for kind, named in fusionkit.catalog().items() for name, text in named.items()}
    assert ("fusion", "mafb") in entries
    assert [key for key, text in entries.items() if not text or text.startswith("(broken)")] == []


@pytest.mark.parametrize("word", ["fusion", "Fusions", "fuse"])
def test_one_kind_is_listed(word, capsys):
    assert main(["list", word]) == 0
    listed = capsys.readouterr().out
    assert "mafb" in listed and "standardize" not in listed


def test_a_shown_recipe_can_be_saved_and_run():
    registry = Registry.installed()
    for name, path in registry.recipes.items():
        assert parse_document(fusionkit.show(name, registry=registry), name).data == read_document(path).data


def test_an_operators_manual():
    manual = " ".join(fusionkit.show("cafb").split())
    assert "Further inputs: `weights` (optional). Further outputs: `attention`." in manual
    assert "dropout 0.0 number >= 0 and < 1 On the bilinear outputs" in manual
    assert "head: cox" in fusionkit.show("cox") and "fit: cox" in fusionkit.show("cox")
    assert "fit: cox" not in fusionkit.show("head/cox")


def test_mistakes_get_the_nearest_name():
    with pytest.raises(InputError, match="Did you mean 'mafb'"):
        fusionkit.show("mafv")
    with pytest.raises(InputError, match="Did you mean 'fusion'"):
        fusionkit.catalog("fussion")
