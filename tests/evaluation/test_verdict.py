"""The paired interval, and the sentence made of it."""

import numpy as np
import pytest
from scipy import stats

from benchmarks.coverage import coverage
from fusionkit.evaluation.scores import summarise
from fusionkit.evaluation.verdict import Overlap, judge, paired_difference
from helpers import quick_run, simulated_cohort


def test_the_interval_is_nadeau_and_bengios():
    first, second = np.random.default_rng(0).random((2, 10))
    variance = (1 / 10 + 0.25) * np.var(first - second, ddof=1)
    found = paired_difference([*first, None], [*second, 0.5], Overlap(0.25, 100))
    expected = stats.t.interval(0.95, 9, np.mean(first - second), variance**0.5)
    assert (found["low"], found["high"]) == pytest.approx(expected)


def test_the_interval_covers_the_true_difference_where_a_plain_one_does_not():
    found = coverage({"holdout": 0.2, "repeats": 10}, cohorts=80)
    assert found["corrected"] >= 0.88 > found["plain"]


def test_dealing_the_same_sites_again_does_not_narrow_the_interval():
    cohort = simulated_cohort()
    clinical = cohort["outcome"]["file"]
    clinical["site"] = [f"site{number % 5}" for number in range(150)]
    cohort["group"] = {"file": clinical, "column": "site"}
    recipe = {"model": {"risk": {"fit": "cox", "inputs": "modalities"}}}
    once, often = (
        quick_run(recipe, data=cohort, set={"evaluate.repeats": repeats}).summary["models"]["model"]["verdict"]
        for repeats in (1, 6)
    )
    assert often["vs_clinical"] == pytest.approx(once["vs_clinical"] | {"splits": 30})


def test_sentences():
    scores = {"clinical": [0.6, 0.62, 0.61], "good": [0.7, 0.73, 0.71], "unsure": [0.5, 0.75, 0.61]}
    verdicts = judge(
        {name: summarise(dict(enumerate(each))) for name, each in scores.items()}, "clinical", Overlap(0.5, 3)
    )
    assert verdicts["good"]["sentence"].startswith("good (C 0.713) beats the clinical baseline (+0.103, 95% interval")
    assert "cannot be told apart from the clinical baseline" in verdicts["unsure"]["sentence"]
    assert "is worse than good" in verdicts["clinical"]["sentence"]
