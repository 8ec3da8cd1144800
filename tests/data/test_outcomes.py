"""Outcomes however they are coded, who is left out, and inputs that would give the outcome away."""

import numpy as np
import pandas as pd
import pytest
from data.files import (
    CLINICAL,
    COUNT,
    EVENT,
    EXPRESSION,
    PATIENTS,
    REGISTRY,
    TIME,
    as_frame,
    assert_outcomes,
    load,
    with_modality,
    write,
)

from fusionkit import InputError
from fusionkit.cli.main import main
from fusionkit.evaluation.splits import given_splits, random_splits
from fusionkit.recipe.schema import Evaluate
from helpers import mean_c, quick_run, simulated_cohort, write_cohort


def with_outcome(columns, **keys):
    file = write("outcome.csv", CLINICAL.assign(**columns).to_csv())
    return load({"outcome": {"file": file, **keys}, "modalities": {"x": EXPRESSION}})


@pytest.mark.parametrize(
    "words",
    [
        ("1", "0"),
        ("1.0", "0.0"),
        ("TRUE", "false"),
        ("1:DECEASED", "0:LIVING"),
        ("DECEASED", "LIVING"),
        ("Dead", "Alive"),
        ("1:Progressed", "0:Not Progressed"),
        ("1:DEAD WITH TUMOR", "0:ALIVE OR DEAD TUMOR FREE"),
        ("Recurred/Progressed", "DiseaseFree"),
    ],
)
def test_clear_codings_need_no_declaration(words):
    assert_outcomes(with_outcome({"event": np.where(EVENT, *words)}))


@pytest.mark.parametrize("name", ["censored", "censorship", "CNSR", "alive", "survival", "status (0=death)"])
def test_a_column_that_may_mark_survivors_must_be_declared(name):
    with pytest.raises(InputError, match="write `censored: "):
        with_outcome({name: 1 - EVENT}, event=name)
    assert_outcomes(with_outcome({name: 1 - EVENT}, censored=name))
    assert_outcomes(with_outcome({name: EVENT}, event=name, event_value=1))


@pytest.mark.parametrize("words", [("2", "1"), ("DOD", "NED"), ("0:DECEASED", "1:LIVING")])
def test_unclear_codings_must_be_declared(words):
    columns = {"event": np.where(EVENT, *words)}
    with pytest.raises(InputError, match=r"outcome\.csv, line \d, column 'event'.*`event_value:`"):
        with_outcome(columns)
    assert_outcomes(with_outcome(columns, event_value=words[0]))
    with pytest.raises(InputError, match="no value is 9"):
        with_outcome(columns, event_value=9)


@pytest.mark.parametrize("time", [-3, np.inf, "12 months"])
def test_an_impossible_time_is_located(time):
    with pytest.raises(InputError, match=f"outcome.csv, line 4, column 'time', patient {PATIENTS[2]}: "):
        with_outcome({"time": [*TIME[:2], time, *TIME[3:]]})


def test_times_in_two_columns():
    columns = {"contact": np.where(EVENT, np.nan, TIME), "death": np.where(EVENT, TIME, np.nan)}
    assert_outcomes(with_outcome(columns, time="contact", event_time="death"))
    for column in columns:
        with pytest.raises(InputError, match="would bias the result"):
            with_outcome(columns, time=column)


def test_a_cohort_with_no_events_is_refused():
    with pytest.raises(InputError, match="none of the 40 usable patients has an event"):
        with_outcome({"event": 0})


def test_everyone_who_is_left_out_is_counted_once():
    outcome = CLINICAL.astype(object).assign(site=["pilot", "other", *["main"] * (COUNT - 2)])
    outcome.iloc[2:7, :2] = [[np.nan, 1], [50, np.nan], [-1, 0], [9, 1], [10, 1]]
    values = pd.concat([EXPRESSION[:-1], EXPRESSION[:1].set_axis(["stranger"])])
    values.iloc[7] = np.nan
    keys = {"min_follow_up": 10, "where": {"site": ["main", "pilot"]}, "leave_out": {"site": "pilot"}}
    cohort = load({"outcome": {"file": write("o.csv", outcome.to_csv()), **keys}, "modalities": {"x": values}})
    assert cohort.excluded == {
        "site is pilot": PATIENTS[:1],
        "site is not main or pilot": PATIENTS[1:2],
        "no value in column 'time' of o.csv": PATIENTS[2:3],
        "no value in column 'event' of o.csv": PATIENTS[3:4],
        "follow-up under 10": PATIENTS[4:6],
        "has none of the modalities": [PATIENTS[7], PATIENTS[-1]],
        "not in the outcome table": ["stranger"],
    }
    assert list(cohort.patients) == [PATIENTS[6], *PATIENTS[8:-1]]


def test_check_prints_events_and_exclusions(tmp_path, capsys):
    keys = simulated_cohort(60)
    keys["outcome"]["file"].iloc[0, 0] = np.nan
    assert main(["check", "clinical", "--data", str(write_cohort(tmp_path, keys))]) == 0
    printed = capsys.readouterr().out
    assert f"59 patients, {keys['outcome']['file']['event'][1:].sum()} events" in printed
    assert "left out 1: no value in column 'time' of clinical.csv (P00000)" in printed


def test_a_run_imputes_gaps_and_infinities():
    keys = simulated_cohort(120, {"x": 3}, lambda arrays: 3 * arrays["x"][:, 0])
    keys["modalities"]["x"].iloc[:6, :2] = np.resize([np.nan, np.inf, -np.inf], (6, 2))
    model = {"filled": {"transform": "impute", "inputs": "x"}, "risk": {"fit": "cox", "inputs": "filled"}}
    assert mean_c(quick_run({"name": "model", "model": model}, data=keys)) > 0.8


def test_groups_never_span_a_split():
    sites = CLINICAL.assign(site=[f"site {number % 8}" for number in range(COUNT)])
    cohort = with_modality(EXPRESSION, group={"file": sites, "column": "site"})
    for split in random_splits(cohort, Evaluate(folds=4), 0):
        assert set(sites["site"].iloc[split.train]).isdisjoint(sites["site"].iloc[split.test])
    sites.iloc[3, -1] = None
    with pytest.raises(InputError, match=f"every patient needs a group; none for {PATIENTS[3]}"):
        with_modality(EXPRESSION, group={"file": sites, "column": "site"})


def test_given_folds_are_joined_by_id():
    folds = pd.DataFrame({"fold": np.arange(COUNT) // 20 * 1.0}, CLINICAL.index)[:0:-1]
    file = write("folds.csv", folds.rename(index=str.lower).to_csv())
    cohort, splits = given_splits(with_modality(EXPRESSION), file, REGISTRY)
    assert cohort.excluded == {"not listed in the folds": PATIENTS[:1]}
    assert {split.fold: list(cohort.patients[split.test]) for split in splits} == {0: PATIENTS[1:20], 1: PATIENTS[20:]}


def test_the_outcomes_table_gives_only_listed_columns():
    with pytest.raises(InputError, match="also holds the outcome"):
        with_modality(CLINICAL)
    with pytest.raises(InputError, match="column 'time': is the outcome"):
        with_modality({"file": CLINICAL, "columns": ["age", "time"]})


@pytest.mark.parametrize("name", ["vital_status", "days_to_death", "RFS", "OS.time", "DURABLE_CLINICAL_BENEFIT"])
def test_a_column_named_like_an_outcome_is_not_an_input_unasked(name):
    table = EXPRESSION.assign(**{name: np.arange(COUNT)})
    with pytest.raises(InputError, match=f"may give the outcome away .{name}"):
        with_modality(table)
    assert name not in as_frame(with_modality({"file": table, "drop": [name]}))
    assert name in as_frame(with_modality({"file": table, "columns": [name]}))


@pytest.mark.parametrize(
    ("what", "values"),
    [("time", (TIME / 30.44).round(2)), ("status", 2 - EVENT), ("status", np.where(EVENT, TIME % 7, np.nan))],
)
def test_the_outcome_under_another_name_is_refused(what, values):
    with pytest.raises(InputError, match=f"column 'marker': is a copy of the outcome's {what}"):
        with_modality(EXPRESSION.assign(marker=values))


def test_targets_are_not_inputs():
    table = EXPRESSION.assign(response=np.resize(["PR", "PD"], COUNT))
    cohort = with_modality(table, targets={"response": {"file": table, "column": "response"}})
    assert "response" not in cohort.blocks["x"].features and cohort.labels == {"response": ("pd", "pr")}
    np.testing.assert_array_equal(cohort.outcomes.targets["response"], table["response"] == "PR")


def test_a_cohort_with_no_stage_and_a_grade_that_many_lack():
    graded = CLINICAL.assign(grade=np.resize(["G2", "G3", ""], COUNT))
    keys = {"clinical": {"file": graded, "columns": ["age", "grade"]}, "diagnosis": {"file": graded, "column": "grade"}}
    cohort = with_modality(EXPRESSION, **keys)
    assert cohort.blocks["clinical"].present.all()
    np.testing.assert_array_equal(cohort.outcomes.targets["diagnosis"], np.resize([2, 3, np.nan], COUNT))


def test_one_new_patient_is_read_as_the_training_patients_were():
    trained = {"x": (["a", "site"], ["site"])}
    new = load(
        {"modalities": {"x": write("x.csv", "feature,new\na,1.5\nsite,7\n")}}, need_outcomes=False, trained=trained
    )
    assert list(new.patients) == ["new"] and new.blocks["x"].levels == {"site": ("7",)}
