"""Runs that leave parts of the report undefined."""

import html
import json
import re
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fusionkit import Estimator, Registry, RunError
from helpers import quick_run, simulated_cohort

SCALED = {"scaled": {"transform": "standardize", "inputs": "modalities"}}
COX = SCALED | {"risk": {"fit": "cox", "inputs": "scaled"}}


class Indifferent(Estimator):
    """Gives everyone the same risk."""

    name = "indifferent"

    def fit(self, blocks, training):
        return {}

    def predict(self, blocks, state):
        return np.zeros(len(blocks["expression"]))


class Brittle(Indifferent):
    """Fails in the one split that tests the first patient."""

    name = "brittle"

    def fit(self, blocks, training):
        if training.patients[0] != "P00000":
            raise RuntimeError(f"<b>cannot start from {training.patients[0]}")
        return {}


def reported(*recipes, data, **options):
    """The page's words."""
    registry = Registry.installed()
    registry.register(Indifferent, Brittle)
    with suppress(RunError):
        quick_run(*recipes, data=data, out="out", report=True, registry=registry, **options)
    assert not json.loads(Path("out/summary.json").read_text())["unwritten"]
    page = Path("out/report.html").read_text().partition("<body>")[2]
    assert not re.search(r"\b(nan|inf|None)\b|P\d{5}", page)
    return " ".join(html.unescape(re.sub("<.*?>", " ", page)).split())


def fitting(operator):
    return {"name": operator, "model": {"risk": {"fit": operator, "inputs": "modalities"}}}


def test_a_model_that_failed_in_one_split_has_no_score_or_figures():
    text = reported(fitting("brittle"), {"model": COX}, data=simulated_cohort())
    assert "RuntimeError: <b>cannot start from [patient]" in text
    assert "brittle failed failed" in text
    assert pd.read_csv("out/figures/c-index.csv", index_col="model")["mean"].isna().to_dict() == {
        "model": False,
        "clinical": False,
        "brittle": True,
    }
    assert {path.stem for path in Path("out/figures/brittle").iterdir()} == {"graph"}


def test_the_baseline_does_not_hide_a_failure():
    assert "The model “brittle” failed to fit" in reported(fitting("brittle"), data=simulated_cohort())


def test_one_split_and_no_clinical_columns():
    cohort = {key: value for key, value in simulated_cohort().items() if key in ("outcome", "modalities")}
    text = reported({"model": COX, "evaluate": {"holdout": 0.3}}, data=cohort)
    assert "no interval" in text and "There is no clinical model to compare it with" in text
    assert "p-values too small" not in text
    assert list(pd.read_csv("out/figures/model/hazard-ratios.csv")["analysis"]) == ["alone"]


def test_the_same_risk_for_everyone():
    text = reported(fitting("indifferent"), data=simulated_cohort())
    assert "Undefined: the model gives every patient the same risk" in text
    assert "Undefined: no swap of one feature changed a prediction" in text


def test_gene_sets_that_cannot_be_used_are_explained():
    Path("sets.gmt").write_text("set\t\tTP53\tMYC")
    selecting = {
        f"top{top}": {"kept": {"select": "univariate", "inputs": "modalities", "with": {"top": top}}}
        | {"risk": {"fit": "cox", "inputs": "kept"}}
        for top in (1, 50)
    }
    recipes = [{"name": name, "model": model} for name, model in (selecting | {"plain": COX}).items()]
    text = reported(*recipes, data=simulated_cohort(), gene_sets="sets.gmt")
    assert "genes such as TP53, and none of the steady features (expression0, pathology0)" in text
    assert "Every feature was kept in every split. So there is no list" in text
    assert text.count("no step that selects. So there is no list") == 1


def test_a_median_in_the_curve_s_thin_tail_is_called_unreliable():
    cohort = simulated_cohort()
    table = cohort["outcome"]["file"]
    table["event"] = 1 * table["time"].rank().isin([*range(1, 31), 149])
    assert "only 2 of the patients were followed that long" in reported({"model": COX}, data=cohort)


def test_three_events_and_useless_clinical_columns():
    cohort = simulated_cohort(40)
    table = cohort["outcome"]["file"]
    table["event"] = 1 * table["time"].rank().isin([2, 5, 9])
    table["age"], table["stage"] = 50, np.where(np.arange(40) < 10, table["stage"], np.nan)
    text = reported({"model": COX}, data=cohort)
    assert "C-index is undefined in 2 splits: no patient was followed beyond another's event" in text
    assert "only 3 events" in text and "too few events" in text
    assert "known for under 70% of patients: stage" in text


@pytest.mark.parametrize(("head", "column", "score"), [("classify", "sex", "AUC"), ("regress", "age", "R²")])
def test_an_output_that_is_not_survival(head, column, score):
    cohort = simulated_cohort(widths={"expression": 700})
    table = cohort["outcome"]["file"]
    cohort["modalities"]["expression"].iloc[:, 1:] *= 0.01
    cohort["modalities"]["expression"]["expression0"] = (
        table["sex"].eq("male") * 1 if column == "sex" else table["age"] / 10 - 6
    )
    cohort |= {"targets": {"other": {"file": table, "column": column}}}
    cohort["clinical"]["columns"] = ["stage"]
    model = {"guess": {"head": head, "inputs": "modalities", "target": "other"}}
    text = reported(
        {"model": model, "train": {"epochs": 30, "learning_rate": 0.03}, "evaluate": {"folds": 2}}, data=cohort
    )
    assert f"The model “model” predicts other with an {score} of" in text
    top = pd.read_csv("out/figures/model/feature-attributions.csv").iloc[0]
    assert (top["feature"], top["direction"]) == ("expression0", pytest.approx(1))


def test_the_page_does_not_grow_with_the_patients():
    text = reported({"model": COX, "evaluate": {"folds": 2}}, data=simulated_cohort(10_000, {"expression": 3}))
    assert "10,000 patients" in text
    assert Path("out/report.html").stat().st_size < 400_000


def test_models_whose_names_differ_in_case_alone_keep_their_own_files():
    reported(*({"name": name, "model": COX, "evaluate": {"folds": 2}} for name in ("a", "A")), data=simulated_cohort())
    paths = [str(path).casefold() for path in Path("out/figures").rglob("risk-groups*.svg")]
    assert len(set(paths)) == 3
