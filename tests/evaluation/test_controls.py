"""Contributions, shuffled outcomes and external cohorts."""

import numpy as np
import pandas as pd
import pytest
from sksurv.metrics import concordance_index_censored

import fusionkit
from fusionkit import InputError
from helpers import command, mean_c, quick_run, simulated_cohort, write_cohort

LINEAR = {"model": {"risk": {"fit": "cox", "inputs": "modalities", "with": {"ridge": {"choice": [1, 10]}}}}}


def only_expression(arrays):
    return 1.5 * arrays["expression"][:, 0]


def elsewhere(**options):
    cohort = simulated_cohort(seed=1, **options)
    for table in [cohort["outcome"]["file"], *cohort["modalities"].values()]:
        table.index = table.index.str.replace("P", "Q")
    return cohort


def test_a_contribution_is_the_difference_from_a_real_run_without_the_modality():
    cohort = simulated_cohort(300, signal=only_expression)
    run = quick_run(LINEAR, data=cohort, contributions=True)
    gains = run.summary["models"]["model"]["contributions"]
    without = quick_run(LINEAR, data=cohort | {"modalities": {"pathology": cohort["modalities"]["pathology"]}})
    assert gains["expression"]["mean"] == pytest.approx(mean_c(run) - mean_c(without), abs=1e-12)
    assert gains["expression"]["low"] > 0.1 > gains["pathology"]["high"]
    assert set(run.summary["models"]) == set(run.predictions["model"]) == {"model", "clinical"}


def test_an_input_that_the_recipe_cannot_do_without_is_named():
    run = quick_run(LINEAR, data=simulated_cohort(widths={"expression": 3}), contributions=True)
    assert "model cannot do without expression, so what it adds is not measured" in run.summary["notices"]


def test_shuffled_outcomes_give_chance_and_change_no_other_result():
    model = {"kept": {"select": "univariate", "inputs": "modalities", "with": {"top": 2}}}
    recipe, cohort = {"model": model | {"risk": {"fit": "cox", "inputs": "kept"}}}, simulated_cohort(300)
    run = quick_run(recipe, data=cohort, shuffled=4, out="with")
    shuffled = run.summary["models"]["model"]["shuffled"]
    assert len(set(shuffled["per_shuffle"])) == 4
    assert shuffled["mean"] == pytest.approx(0.5, abs=0.04)
    assert mean_c(run) > 0.75
    pd.testing.assert_frame_equal(run.predictions, quick_run(recipe, data=cohort, out="without").predictions)


def test_external_scores_are_those_of_the_saved_model(tmp_path):
    home, away = write_cohort(tmp_path / "home", simulated_cohort()), write_cohort(tmp_path / "away", elsewhere())
    flags = "--out", "out", "--no-tracking", "--contributions", "--shuffled", "1"
    done = command("run", "multiple-kernel", "--data", home, "--external", away, *flags)
    assert done.returncode == 0, done.stderr
    rows = pd.read_csv("out/external.csv").query("model == 'multiple-kernel'")
    np.testing.assert_allclose(rows["risk"], fusionkit.predict("out/models/multiple-kernel", data=away).table["risk"])
    expected = concordance_index_censored(rows["event"] == 1, rows["time"], rows["risk"])[0]
    assert f"multiple-kernel: C is {expected:.3f} on away (150 patients" in done.stdout
    page = (tmp_path / "out" / "report.html").read_text()
    assert all(title in page for title in ("Other cohorts", "What each modality adds", "outcomes shuffled"))


@pytest.mark.parametrize(
    ("other", "message"),
    [(simulated_cohort(seed=1), "150 of its patients are training"), (elsewhere(widths={"rna": 12}), "none of which")],
)
def test_an_unsuitable_external_cohort_is_refused_before_fitting(other, message, tmp_path):
    with pytest.raises(InputError, match=message):
        quick_run(LINEAR, data=simulated_cohort(), external=other, out="out")
    assert not (tmp_path / "out").exists()


def test_a_corrected_unit_is_not_served_old_scores():
    def expected_events(unit):
        other = elsewhere()
        other["outcome"]["unit"] = unit
        run = quick_run(LINEAR, data=simulated_cohort(), external=other, out="out")
        return run.summary["models"]["model"]["external"]["cohort"]["observed_over_expected"]

    assert expected_events("years") < 0.6 * expected_events("months")


def test_asking_for_another_control_does_not_drop_the_last(tmp_path):
    options = {"data": simulated_cohort(), "out": "out"}
    quick_run(LINEAR, external=elsewhere(), **options)
    with pytest.raises(InputError, match="holds the results of --external"):
        quick_run(LINEAR, shuffled=1, **options)
    assert (tmp_path / "out" / "external.csv").exists()
