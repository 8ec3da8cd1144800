import json

import pytest
from jsonschema import Draft202012Validator

import fusionkit
from fusionkit import InputError, Registry
from fusionkit.cli.main import main
from fusionkit.documents import parse_document, read_document
from helpers import simulated_cohort

COX = "model: {risk: {fit: cox, inputs: modalities%s}}"
MLP = "model: {e: {encode: mlp, inputs: modalities, with: {%s}}, risk: {head: cox, inputs: e}}"
RIGHT = [
    COX % "",
    COX % ", with: {ridge: {loguniform: [0.1, 10]}, ties: {choice: [efron, breslow]}}",
    MLP % "widths: [{randint: [2, 9]}, 4], dropout: {uniform: [0, 0.5]}",
    MLP % "widths: {choice: [[4], [8, 4]]}",
    "model: {risk: {fit: {choice: [cox, rsf]}, inputs: [expression, pathology]}}",
    "model: {risk: {choice: [{fit: cox, inputs: expression}, {head: cox, inputs: pathology}]}}",
    "model: {g: {graph: {r: {head: cox, inputs: modalities}}, train: {epochs: {choice: [1, 2]}}}}",
    "extends: hfbsurv\nmodel: {high: null, joint: {inputs: low}}\ntrain: null",
    COX % "" + "\ntrain: {batch_size: {randint: [8, 32]}}\nsearch: {method: optuna}\nevaluate: {folds: 3}",
]
WRONG = [
    "description: nothing",
    COX % "" + "\nmodle: {}",
    COX % ", wiht: {}",
    COX % ", with: {rigde: 1}",
    COX % ", with: {ridge: -1}",
    COX % ", with: {ridge: {choice: [1, -1]}}",
    COX % ", with: {ridge: {uniform: [1]}}",
    COX % ", with: {ties: exact}",
    COX % ", head: cox",
    MLP % "widths: [8, wide]",
    MLP % "widths: [{uniform: [2, 9]}]",
    "model: {risk: {fit: cocks, inputs: modalities}}",
    "model: {risk: {fit: mafb, inputs: modalities}}",
    "model: {risk: {fit: {choice: [cox, cocks]}, inputs: modalities}}",
    "model: {risk: {fit: cox}}",
    "model: {risk: {fit: cox, inputs: 3}}",
    "model: {modalities: {fit: cox, inputs: expression}}",
    "model: {g: {graph: {r: {head: cox, inputs: modalities, with: {bonud: 3}}}}}",
    "extends: hfbsurv\nmodel: {low: {fuse: mafb, with: {rank: 0}}}",
    COX % "" + "\ntrain: {epochs: many}",
    COX % "" + "\nevaluate: {folds: {choice: [3, 5]}}",
]


@pytest.fixture(scope="module")
def validator():
    schema = fusionkit.schema()
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


def test_every_shipped_recipe_is_valid(validator):
    recipes = Registry.installed().recipes
    assert "hfbsurv" in recipes
    assert [name for name, path in recipes.items() if not validator.is_valid(read_document(path).data)] == []


@pytest.mark.parametrize("text", RIGHT)
def test_what_the_engine_accepts_is_valid(validator, text):
    recipe = parse_document(text, "recipe").data
    validator.validate(recipe)
    fusionkit.check(recipe, data=simulated_cohort(40))


@pytest.mark.parametrize("text", WRONG)
def test_what_the_engine_refuses_is_invalid(validator, text):
    recipe = parse_document(text, "recipe").data
    assert not validator.is_valid(recipe)
    with pytest.raises(InputError):
        fusionkit.check(recipe, data=simulated_cohort(40))


def test_local_plugins(validator, tmp_path):
    file = fusionkit.new_plugin("mine") / "fusionkit_mine.py"
    recipe = {"model": {"joint": {"fuse": "mine", "inputs": "modalities", "with": {"width": 3}}}}
    assert not validator.is_valid(recipe) and validator.is_valid(recipe | {"plugins": [str(file)]})
    assert main(["schema", "--plugin", str(file), "--out", "schema.json"]) == 0
    extended = Draft202012Validator(json.loads((tmp_path / "schema.json").read_text()))
    assert extended.is_valid(recipe)
    recipe["model"]["joint"]["with"]["width"] = 0
    assert not extended.is_valid(recipe)
