import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from sklearn.decomposition import PCA

import fusionkit
from fusionkit import Block, InputError, Registry
from fusionkit.recipe.recipe import load_recipes
from fusionkit.trials.shipment import Shipment
from fusionkit.trials.study import prepare_study
from fusionkit_builtins.transforms import pathways
from fusionkit_builtins.transforms.pathways import Pathways
from helpers import mean_c, outcomes, quick_run, simulated_cohort

GENES = ["TP53|7157", "mdm2", "ENSG00000012048.23", "ATM", "FLAT", "OTHER"]
SETS = {"repair": ["7157", "MDM2", "ENSG00000012048", "ATM", "FLAT", "ABSENT"], "small": ["OTHER"]}


def recipe(file):
    scores = {"transform": "pathways", "inputs": "expression", "with": {"file": file, "min_size": 2}}
    return {"model": {"scores": scores, "risk": {"fit": "cox", "inputs": "scores"}}, "evaluate": {"folds": 2}}


@pytest.mark.parametrize("method", ["zscore", "pca"])
def test_scores_new_patients_on_the_training_scale(method):
    random = np.random.default_rng(0)
    values = 3 + random.normal(size=(50, 6)) + random.normal(size=(50, 1))
    values[:, 4] = 1
    step, training = Pathways(Pathways.Options(sets=SETS, method=method, min_size=3)), outcomes(np.zeros(40))
    result = step.apply(Block.table(values[40:], GENES), step.fit(Block.table(values[:40], GENES), training))
    scores = (values[:, :4] - values[:40, :4].mean(0)) / values[:40, :4].std(0)
    component = PCA(1).fit(scores[:40]).transform(scores)[:, 0]
    expected = scores.sum(1) / 2 if method == "zscore" else component / component[:40].std()
    np.testing.assert_allclose(result.values[:, 0], expected[40:], atol=1e-5)
    assert result.features == ("repair",)
    assert training.notes == {"members": {"repair": GENES[:4]}, "dropped_sets": 1}


def test_options_hold_the_sets_and_not_the_file():
    dumps = []
    for genes in ("A\tB", "A\tC"):
        Path("sets.gmt").write_text(f"one\t\t{genes}\n")
        dumps.append(Pathways.Options(file="sets.gmt").model_dump(mode="json"))
    Path("sets.gmt").unlink()
    assert dumps[0] != dumps[1]
    assert Pathways.Options.model_validate(dumps[1]).sets == {"one": ("A", "C")}


def test_a_changed_file_changes_the_run():
    cohort, scores = simulated_cohort(signal=lambda x: x["expression"][:, :2].sum(1)), []
    for first in (0, 5):
        Path("sets.gmt").write_text(f"one\t\texpression{first}\texpression{first + 1}\n")
        scores.append(mean_c(quick_run(recipe("sets.gmt"), data=cohort)))
    assert scores[0] > 0.7 > 0.6 > scores[1]


def prepared(source, overrides=()):
    registry = Registry.installed()
    return prepare_study(load_recipes([source], registry, overrides), registry, simulated_cohort(), None, 0)


def set_names(study, **candidate):
    (name,) = set(study.recipes) - {"clinical"}
    (step,) = (step for step in study.plan(name, candidate or None).steps if step.node == "scores")
    return list(step.options.sets)


def write_recipe(folder, content=None):
    """A recipe, and beside it a file with one set, named after the folder."""
    Path(folder).mkdir(exist_ok=True)
    Path(folder, "sets.gmt").write_text(f"from {folder}\t\texpression0\texpression1\n")
    Path(folder, "model.yaml").write_text(json.dumps(content or recipe("sets.gmt"), indent=1))
    return f"{folder}/model.yaml"


def test_a_path_starts_where_it_is_written():
    write_recipe("."), write_recipe("parent")
    own_file = {"model": {"scores": {"with": {"file": "sets.gmt"}}}}
    other_size = {"model": {"scores": {"with": {"min_size": 1}}}}
    cases = [
        ("parent/model.yaml", [], "parent"),
        (write_recipe("heir", {"extends": "../parent/model.yaml"} | other_size), [], "parent"),
        (write_recipe("rebel", {"extends": "../parent/model.yaml"} | own_file), [], "rebel"),
        ({"extends": "parent/model.yaml"} | other_size, [], "parent"),
        ({"extends": "parent/model.yaml"} | own_file, [], "."),
        ("parent/model.yaml", ["model.scores.with.file=sets.gmt"], "."),
        ("parent/model.yaml", ["model.scores.with={file: sets.gmt}"], "."),
        ("parent/model.yaml", ["model.scores.with={file: {choice: [sets.gmt]}}"], "."),
        ("parent/model.yaml", ["model.scores.with={min_size: 1}"], "parent"),
    ]
    assert [set_names(prepared(*case[:2])) for case in cases] == [[f"from {case[2]}"] for case in cases]


def test_workers_get_the_sets_of_every_candidate_without_the_files():
    write_recipe("a"), write_recipe("b")
    shipment, arrays = Shipment.pack(prepared(recipe({"choice": ["a/sets.gmt", "b/sets.gmt"]})))
    shutil.rmtree("a"), shutil.rmtree("b")
    study = shipment.unpack(arrays)
    for folder in "ab":
        assert set_names(study, **{"model.scores.with.file": f"{folder}/sets.gmt"}) == [f"from {folder}"]


def test_a_saved_model_needs_no_file_and_a_finished_run_is_not_reused_for_a_changed_one():
    cohort, source = simulated_cohort(), write_recipe("a")
    quick_run(source, data=cohort, out="run")
    before = fusionkit.predict("run/models/model", data=cohort).table
    Path("a/sets.gmt").write_text("from a\t\texpression4\texpression5\n")
    with pytest.raises(InputError, match="--overwrite"):
        quick_run(source, data=cohort, out="run")
    shutil.rmtree("a")
    assert fusionkit.predict("run/models/model", data=cohort).table.equals(before)


def test_a_file_too_large_to_save_in_a_model_is_refused(monkeypatch):
    monkeypatch.setattr(pathways, "MAX_MEMBERS", 1)
    with pytest.raises(InputError, match="lists 2 genes over all its sets; the limit is 1"):
        prepared(write_recipe("a"))


def test_mistakes_are_explained():
    with pytest.raises(InputError, match=r"scores\.with: .*absent\.gmt: No such file"):
        fusionkit.check(recipe("absent.gmt"), data=simulated_cohort())
    with pytest.raises(InputError, match="needs either `file`"):
        fusionkit.check(recipe(None), data=simulated_cohort())
    with pytest.raises(InputError, match="like 7157, ABSENT, ATM, and the data like x0"):
        Pathways(Pathways.Options(sets=SETS)).fit(Block.table(np.eye(4)), outcomes(np.zeros(4)))
