"""A recipe's mistakes are reported together, each with its line and the nearest valid name."""

from pathlib import Path

import pytest

import fusionkit
from helpers import command, simulated_cohort

MISTAKES = """\
model:
  clean:   {transform: standardise, inputs: modalities}
  picked:  {select: rsf, inputs: expression, with: {tops: 3}}
  encoded: {encode: mlp, inputs: pathologie}
  summed:  {fuse: add, inputs: modalities}
  first:   {encode: mlp, inputs: second}
  second:  {encode: mlp, inputs: first}
  risk:    {head: cox, inputs: summed}
  risk:    {head: cox, inputs: encoded}
trian: {epochs: 3}
"""


def problems(text, **options):
    Path("recipe.yaml").write_text(text)
    with pytest.raises(fusionkit.InputError) as caught:
        fusionkit.check("recipe.yaml", data=simulated_cohort(), **options)
    return caught.value.args


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (2, "'standardize'"),
        (3, "'top'"),
        (4, "'pathology'"),
        (5, "expression has 12, pathology has 8"),
        (7, "cycle: first <- second <- first"),
        (9, "line 8"),
        (10, "'train'"),
    ],
)
def test_all_mistakes_are_found_at_once(line, words):
    assert any(f"recipe.yaml, line {line}" in problem and words in problem for problem in problems(MISTAKES))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            "model: {risk: {head: cox, inputs: modalities}}\ntrain: {batch_size: 1}",
            "learns nothing at a batch_size of 1",
        ),
        ("model: {hidden: {encode: mlp, inputs: expression}}", "is not a prediction"),
        ("model: {risk: {head: classify, inputs: modalities, target: respnse}}", "no target 'respnse'"),
        ("model: {risk: {head: classify, inputs: clinical, target: diagnosis}}", "a target is never an input"),
        ("model: {risk: {fuse: decision, inputs: modalities}}", "put a head or an estimator before it"),
        ("model: {risk: {fit: cox, inputs: modalities, with: {ridge: {choice: [1, -1]}}}}", "greater than 0"),
        ("extends: hfbsurf", "'hfbsurv'"),
        ("extends: recipe.yaml", "extend"),
    ],
)
def test_other_mistakes(text, words):
    assert words in " ".join(problems(text))


def test_a_mistake_in_set_names_the_flag():
    (problem,) = problems("extends: hfbsurv", set=["train.epoch=3"])
    assert "--set" in problem and "'epochs'" in problem


def test_the_command_exits_with_two_and_no_traceback():
    Path("recipe.yaml").write_text(MISTAKES)
    done = command("run", "recipe.yaml", "--workers", "0")
    assert done.returncode == 2
    assert all(line.startswith("error: recipe.yaml, line") for line in done.stderr.splitlines())
