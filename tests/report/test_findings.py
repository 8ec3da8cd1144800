"""What fitted models show of themselves, checked on models whose workings are known."""

import numpy as np
import pytest
import torch

from fusionkit import Estimator, Fused, Fusion, Registry, Selector, join_blocks
from fusionkit.graph.findings import examine
from fusionkit.graph.fitting import Fitting, fit_all
from fusionkit.graph.plan import source_wire
from fusionkit.recipe.recipe import load_recipes
from fusionkit.storage import pack
from fusionkit.trials.study import prepare_study
from helpers import simulated_cohort

SCALED = {"scaled": {"transform": "standardize", "inputs": "modalities"}}
PLANTED = {("expression", "expression0"), ("pathology", "pathology0")}
predicted_rows = []


class Formula(Estimator):
    """2 e0 - e1 + e2 e3, whatever the outcomes."""

    name = "formula"

    def fit(self, blocks, training):
        return {}

    def predict(self, blocks, state):
        e = blocks["expression"].values.T
        return 2 * e[0] - e[1] + e[2] * e[3]


class Fussy(Formula):
    """Refuses more patients than a cohort of these tests has."""

    name = "fussy"

    def predict(self, blocks, state):
        if len(blocks["expression"]) > 200:
            raise RuntimeError("too many")
        return super().predict(blocks, state)


class Kernel(Estimator):
    """Kernel ridge regression of the log time, which shows no weight for any feature."""

    name = "test_kernel"

    def fit(self, blocks, training):
        rows, target = join_blocks(blocks).values, -np.log(training.time)
        return {"rows": rows, "dual": np.linalg.solve(rows @ rows.T + np.eye(len(rows)), target - target.mean())}

    def predict(self, blocks, state):
        predicted_rows.append(len(blocks["expression"]))
        return join_blocks(blocks).values @ state["rows"].T @ state["dual"]


class Weighing(Fusion):
    """Gives its inputs the fixed weights 1/4 and 3/4."""

    name = "weighing"
    outputs = {"attention": "each"}  # noqa: RUF012

    def __init__(self, options, widths):
        super().__init__(options, widths)
        self.width = sum(widths.values())

    def forward(self, features):
        weights = {
            name: torch.full((len(x), 1), w) for (name, x), w in zip(features.items(), (0.25, 0.75), strict=True)
        }
        return Fused(torch.cat(list(features.values()), 1), {"attention": weights})


class Firsts(Selector):
    """Keeps the first feature of each input."""

    name = "firsts"
    joint = True

    def score(self, blocks, training):
        return {name: np.where(np.arange(block.width) == 0, 1.0, np.nan) for name, block in blocks.items()}


def examined(model, cohort, **keys):
    """The findings of the first of five folds, with the test patients' rows and the cohort."""
    registry = Registry.installed()
    registry.register(Formula, Fussy, Kernel, Weighing, Firsts)
    study = prepare_study(load_recipes([{"model": model, **keys}], registry), registry, cohort, None, 0)
    split, given = study.splits[0], {source_wire(name): block for name, block in study.cohort.blocks.items()}
    fitting = Fitting(study.plan("model"), given, split.train, study.cohort.outcomes.take(split.train))
    fit_all([fitting])
    predictions, found = examine(fitting, fitting.take(split.test))
    pack(found)
    assert len(next(iter(predictions.values()))) == len(split.test)
    return found, split.test, study.cohort


def strongest(found, count):
    return sorted(found["attributions"]["features"], key=lambda row: -row[2])[:count]


def test_effects_match_swapping_every_pair_of_patients():
    found, test, cohort = examined({"risk": {"fit": "formula", "inputs": "modalities"}}, simulated_cohort(400))
    e = cohort.blocks["expression"].values[test].T
    gaps = np.abs(e[:, :, None] - e[:, None, :]).sum(2) / (len(test) - 1)
    exact = [2 * gaps[0].mean(), gaps[1].mean(), (gaps[2] * abs(e[3])).mean(), (gaps[3] * abs(e[2])).mean()]
    _, _, effects, directions = zip(*found["attributions"]["features"], strict=True)
    np.testing.assert_allclose(effects[:2], exact[:2], rtol=0.07)
    np.testing.assert_allclose(effects[2:4], exact[2:], rtol=0.25)
    assert not any(effects[4:])
    assert directions[:2] == pytest.approx((1, -1))
    assert max(map(abs, directions[2:4])) < 0.5
    assert found["attributions"]["modalities"]["pathology"] == 0 < found["attributions"]["modalities"]["expression"]


def test_a_rare_mutation_is_not_missed():
    cohort = simulated_cohort(400)
    cohort["modalities"]["expression"]["expression0"] = 1.0 * (np.arange(400) % 25 == 0)
    found, test, _ = examined({"risk": {"fit": "formula", "inputs": "modalities"}}, cohort)
    share = np.mean(test % 25 == 0)
    assert share > 0
    assert found["attributions"]["features"][0][2] == pytest.approx(2 * 2 * share * (1 - share), rel=0.2)


MODELS = {
    "cox": SCALED | {"risk": {"fit": "cox", "inputs": "scaled"}},
    "network": SCALED
    | {
        "hidden": {"encode": "mlp", "inputs": "scaled", "with": {"widths": [8]}},
        "risk": {"head": "cox", "inputs": "hidden"},
    },
    "stack": SCALED
    | {
        "levels": {"transform": "discretize", "inputs": "scaled"},
        "each": {"fit": "cox", "inputs": "scaled", "each": True},
        "coarse": {"fit": "cox", "inputs": "levels"},
        "risk": {"fit": "cox", "inputs": ["each", "coarse"]},
    },
}


@pytest.mark.parametrize("name", MODELS)
def test_planted_features_come_first(name):
    cohort = simulated_cohort(300, signal=lambda x: x["expression"][:, 0] - x["pathology"][:, 0], absent=0.2)
    found, *_ = examined(MODELS[name], cohort, train={"epochs": 40, "learning_rate": 0.01})
    top = {(modality, feature): direction for modality, feature, _, direction in strongest(found, 2)}
    assert set(top) == PLANTED
    assert top["expression", "expression0"] > 0.9 and top["pathology", "pathology0"] < -0.9
    assert found["attributions"]["offered"] == len(found["attributions"]["features"]) == 20


def test_planted_features_are_found_among_20000_in_few_predictions():
    planted = [7, 9000, 19999]
    cohort = simulated_cohort(400, {"expression": 20000}, lambda x: 1.5 * x["expression"][:, planted].sum(1))
    predicted_rows.clear()
    found, *_ = examined(SCALED | {"risk": {"fit": "test_kernel", "inputs": "scaled"}}, cohort)
    assert {row[1] for row in strongest(found, 3)} == {f"expression{column}" for column in planted}
    assert sum(predicted_rows) - 400 <= 200


def test_the_shortlist_looks_past_features_that_only_correlate_with_the_risk():
    cohort = simulated_cohort(250, {"expression": 3000})
    table = cohort["modalities"]["expression"]
    table.iloc[:, 1000:] = table.iloc[:, 1000:].to_numpy() + table.iloc[:, :1].to_numpy()
    found, *_ = examined({"risk": {"fit": "formula", "inputs": "modalities"}}, cohort)
    assert len(found["attributions"]["features"]) < 300
    assert [row[1] for row in strongest(found, 2)] == ["expression0", "expression1"]


def test_a_model_that_refuses_altered_patients_keeps_its_predictions():
    found, *_ = examined({"risk": {"fit": "fussy", "inputs": "modalities"}}, simulated_cohort())
    assert found["attributions"] == {"error": "RuntimeError: too many"}


def test_any_fusion_s_attention_is_averaged_over_those_who_have_the_input():
    model = SCALED | {"joined": {"fuse": "weighing", "inputs": "scaled"}, "risk": {"head": "cox", "inputs": "joined"}}
    found, *_ = examined(model, simulated_cohort(absent=0.4), train={"epochs": 1})
    assert found["attention"] == [["joined", "expression", 0.25], ["joined", "pathology", 0.75]]


def test_clusters_recover_planted_groups_in_order_of_risk():
    truth = np.arange(300) % 3
    cohort = simulated_cohort(300, signal=lambda _: 1.5 * truth)
    cohort["modalities"]["expression"]["expression0"] += 12 * (truth == 0)
    cohort["modalities"]["pathology"]["pathology0"] += 12 * (truth == 2)
    model = {"kept": {"select": "firsts", "inputs": "modalities"}, "risk": {"fit": "cox", "inputs": "kept"}}
    found, test, _ = examined(model, cohort)
    np.testing.assert_array_equal(found["clusters"], truth[test])
