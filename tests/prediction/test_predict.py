import shutil

import numpy as np
import pandas as pd
import pytest
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.metrics import concordance_index_censored, concordance_index_ipcw
from sksurv.util import Surv

import fusionkit
from fusionkit import InputError, Registry
from fusionkit.cli.main import main
from fusionkit.prediction.saved_model import SavedModel
from helpers import quick_run, simulated_cohort, write_cohort

MODELS = ["linear", "selecting", "network"]


def new_cohort(patients=80, **changes):
    """Other patients, with each named modality passed through its function."""
    cohort = simulated_cohort(patients, seed=7)
    for name, change in changes.items():
        cohort["modalities"][name] = change(cohort["modalities"][name])
    return cohort


def risks(model, cohort, **options):
    return fusionkit.predict(model, cohort, **options).table.set_index("patient_id")["risk"]


def design(cohort):
    clinical = cohort["outcome"]["file"]
    table = pd.concat([*cohort["modalities"].values(), clinical[["age", "stage"]], clinical["sex"] == "male"], axis=1)
    return table.astype(float), Surv.from_arrays(clinical["event"] == 1, clinical["time"])


def test_risks_are_those_of_an_independent_cox_model(models):
    (train, outcome), (new, _) = design(simulated_cohort(300)), design(new_cohort())
    reference = CoxPHSurvivalAnalysis(ties="efron").fit(train, outcome)
    expected = reference.predict(new) - reference.predict(train).mean()
    np.testing.assert_allclose(risks(models / "linear", new_cohort()), expected, atol=5e-3)


def test_survival_is_calibrated_and_groups_are_halves(models):
    cohort = new_cohort(1500)
    table = fusionkit.predict(models / "selecting", cohort, times=[0, 3, 10]).table
    assert list(table) == ["patient_id", "risk", "risk_group", "survival_0", "survival_3", "survival_10"]
    hazard = np.exp(sum(values.iloc[:, 0] for values in cohort["modalities"].values())).to_numpy() / 10
    assert np.abs(table["survival_10"] - np.exp(-10 * hazard)).mean() < 0.07
    assert (table["survival_0"] == 1).all() and (table["survival_3"] >= table["survival_10"]).all()
    assert table.sort_values("risk")["survival_3"].is_monotonic_decreasing
    high = table["risk_group"] == "high"
    assert 0.42 < high.mean() < 0.58 and table["risk"][high].min() > table["risk"][~high].max()


@pytest.mark.parametrize("name", MODELS)
def test_order_extras_and_company_change_nothing(models, name):
    def scrambled(table):
        return table.sample(frac=1, random_state=0).sample(frac=1, axis=1, random_state=0).assign(extra=1e9)

    whole = fusionkit.predict(models / name, new_cohort()).table
    mixed = new_cohort(expression=scrambled, pathology=scrambled)
    mixed["modalities"]["unheard_of"] = mixed["modalities"]["pathology"].add_prefix("other")
    pd.testing.assert_frame_equal(fusionkit.predict(models / name, mixed).table, whole)
    for row in (0, 1, 2):
        alone = {"modalities": {key: table.iloc[[row]] for key, table in new_cohort()["modalities"].items()}}
        alone["clinical"] = {"file": new_cohort()["clinical"]["file"][["age", "sex", "stage"]].iloc[[row]]}
        one = fusionkit.predict(models / name, alone)
        pd.testing.assert_frame_equal(one.table, whole.iloc[[row]].reset_index(drop=True), atol=1e-5)
        assert one.scores == {}


@pytest.mark.parametrize("name", MODELS)
def test_a_modality_absent_for_all_is_as_for_some(models, name):
    some = fusionkit.predict(models / name, new_cohort(pathology=lambda table: table.iloc[30:]))
    cohort = new_cohort()
    del cohort["modalities"]["pathology"]
    everyone = fusionkit.predict(models / name, cohort)
    np.testing.assert_allclose(everyone.table["risk"][:30], some.table["risk"][:30], atol=1e-5)
    assert everyone.scores["c_index"] > 0.6
    assert any("'pathology' is absent for 30 of 80" in notice for notice in some.notices)


def test_a_patient_with_no_input_of_the_model_gets_no_risk(models):
    cohort = new_cohort(expression=lambda table: table.iloc[2:], pathology=lambda table: table.iloc[1:])
    cohort["modalities"]["other"] = new_cohort()["modalities"]["pathology"].add_prefix("other")
    prediction = fusionkit.predict(models / "network", cohort)
    assert prediction.excluded == {"has none of the model's inputs": ["P00000"]} and len(prediction.table) == 79


def test_a_renamed_modality_is_not_taken_for_an_absent_one(models):
    cohort = new_cohort()
    cohort["modalities"]["rna"] = cohort["modalities"].pop("expression")
    with pytest.raises(InputError, match="'rna' has the features of the model's 'expression'"):
        fusionkit.predict(models / "network", cohort)


def test_only_needed_features_count(models):
    saved = SavedModel.load(models / "selecting", Registry.installed())
    kept = saved.model.fitted["kept[expression]"]["selected"]["expression"]["features"]
    expected = risks(models / "selecting", new_cohort())

    def others_inflated(table):
        return table.apply(lambda column: column if column.name in kept else 1e4 * (column + 9))

    for change in (lambda table: table[kept], others_inflated):
        prediction = fusionkit.predict(models / "selecting", new_cohort(expression=change))
        np.testing.assert_array_equal(prediction.table["risk"], expected)
        assert prediction.notices == []


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("lose", [lambda t: t.drop(columns="expression0"), lambda t: t.assign(expression0=np.nan)])
def test_lacking_the_one_feature_that_matters_is_refused(models, name, lose):
    with pytest.raises(InputError, match=r"'expression' lacks 1 of the 12 .*\(such as expression0\).*the limit is 20%"):
        fusionkit.predict(models / name, new_cohort(expression=lose))
    forced = fusionkit.predict(models / name, new_cohort(expression=lose), force=True)
    assert np.isfinite(forced.table["risk"]).all() and "the limit is 20%" in forced.notices[-1]


def test_features_under_other_names_are_shown_beside_the_needed_ones(models):
    with pytest.raises(InputError, match=r"(?s)lacks 12 of the 12 .*expression0.*had not: EXPRESSION0, .*--force"):
        fusionkit.predict(models / "linear", new_cohort(expression=lambda table: table.rename(columns=str.upper)))


def test_lacking_a_slight_feature_is_named_and_filled_in(models):
    prediction = fusionkit.predict(models / "linear", new_cohort(expression=lambda t: t.drop(columns="expression5")))
    assert "(expression5)" in prediction.notices[0]
    assert np.corrcoef(prediction.table["risk"], risks(models / "linear", new_cohort()))[0, 1] > 0.99


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(
    "rescale",
    [
        lambda table: 2 ** (table + 8),
        lambda table: table + 8,
        lambda table: table * 100,
        lambda table: table / 1000,
        lambda table: table.assign(expression0=365 * (table["expression0"] + 5)),
    ],
    ids=["counts", "logs", "wider", "narrower", "one feature"],
)
def test_another_scale_is_refused(models, name, rescale):
    with pytest.raises(InputError, match="'expression' is on another scale"):
        fusionkit.predict(models / name, new_cohort(expression=rescale))


@pytest.mark.parametrize("rescale", [lambda table: 2 ** (table + 8), lambda table: table + 8])
def test_one_patient_on_another_scale_is_refused(models, rescale):
    tables = new_cohort(expression=rescale)["modalities"]
    with pytest.raises(InputError, match="another scale"):
        fusionkit.predict(models / "network", {"modalities": {name: table[:1] for name, table in tables.items()}})


def test_a_different_population_on_the_same_scale_is_accepted(models):
    assert fusionkit.predict(models / "network", new_cohort(expression=lambda table: 1.5 * table + 1)).notices == []


def test_new_labels_are_named(models):
    cohort = new_cohort()
    cohort["clinical"]["file"]["sex"] = cohort["clinical"]["file"]["sex"].map({"female": "woman", "male": "man"})
    notices = fusionkit.predict(models / "linear", cohort, force=True).notices
    assert "column 'sex': 80 values have labels (man, woman) that training had not (female, male)" in notices[0]
    assert "sex=" in notices[1]


def test_scores_match_scikit_survival(models):
    cohort = new_cohort(200)
    scores = fusionkit.predict(models / "linear", cohort).scores
    risk, outcome = risks(models / "linear", cohort), design(cohort)[1]
    assert (scores["patients"], scores["events"]) == (200, outcome["event"].sum())
    assert scores["c_index"] == pytest.approx(concordance_index_censored(outcome["event"], outcome["time"], risk)[0])
    assert scores["uno_c"] == pytest.approx(concordance_index_ipcw(outcome, outcome, risk, scores["horizon"])[0])


@pytest.mark.parametrize("column", ["time", "event"])
def test_a_patient_with_half_an_outcome_gets_a_risk_but_is_not_scored(models, column):
    cohort = new_cohort()
    clinical = cohort["outcome"]["file"]
    outcome = design(cohort)[1][20:]
    clinical[column] = clinical[column].mask(np.arange(80) < 20)
    prediction = fusionkit.predict(models / "linear", cohort)
    assert (len(prediction.table), prediction.scores["patients"]) == (80, 60)
    expected = concordance_index_censored(outcome["event"], outcome["time"], prediction.table["risk"][20:])[0]
    assert prediction.scores["c_index"] == pytest.approx(expected)


def test_scores_follow_the_unit_of_time(models):
    in_months, cohort = fusionkit.predict(models / "linear", new_cohort()).scores, new_cohort()
    cohort["outcome"]["file"]["time"] *= 365.25 / 12
    cohort["outcome"]["unit"] = "days"
    in_days = fusionkit.predict(models / "linear", cohort).scores
    assert in_days["integrated_brier"] == pytest.approx(in_months["integrated_brier"])
    del cohort["outcome"]["unit"]
    unstated = fusionkit.predict(models / "linear", cohort).scores
    assert unstated["c_index"] == in_months["c_index"] and "unit" in unstated["undefined"]["integrated_brier"]


def test_scoring_the_training_patients_is_pointed_out(models):
    assert "own training patients" in fusionkit.predict(models / "linear", simulated_cohort(300)).notices[0]


@pytest.mark.parametrize("time", [-1, 1e6, float("nan")])
def test_times_beyond_the_follow_up_are_refused(models, time):
    with pytest.raises(InputError, match="were followed from 0 to"):
        fusionkit.predict(models / "linear", new_cohort(), times=[time])


def test_the_command_writes_a_table_and_spares_other_files(models, tmp_path, capsys):
    cohort = new_cohort()
    for table in [cohort["outcome"]["file"], *cohort["modalities"].values()]:
        table.index = pd.Index(["=1+1", *table.index[1:]], name="patient_id")
    folder = write_cohort(tmp_path / "new", cohort)
    line = ["predict", str(models / "linear"), "--data", str(folder), "--times", "6", "--out"]
    assert main([*line, "a/risks.csv"]) == main([*line, "a/risks.csv"]) == 0
    table = pd.read_csv("a/risks.csv")
    assert len(table) == 80 and table["patient_id"][0] == "'=1+1" and table.columns[-1] == "survival_6"
    assert "c_index" in capsys.readouterr().out
    before = (folder / "clinical.csv").read_bytes()
    assert main([*line, str(folder / "clinical.csv")]) == 2 and (folder / "clinical.csv").read_bytes() == before
    shutil.rmtree("a")
    assert main(["predict", str(models.parent), "--data", str(folder), "--out", "x.csv"]) == 2
    assert f"Did you mean {models / 'clinical'}" in capsys.readouterr().err


def test_a_local_plugin_is_named_and_must_be_unchanged(tmp_path):
    source = (
        "from fusionkit import Transform\n"
        "class Twice(Transform):\n"
        "    name = 'twice'\n"
        "    def apply(self, block, state):\n"
        "        return block.with_values(2 * block.values)\n"
    )
    (tmp_path / "mine.py").write_text(source)
    nodes = {"doubled": {"transform": "twice", "inputs": "modalities"}, "risk": {"fit": "cox", "inputs": "doubled"}}
    model = quick_run({"plugins": ["mine.py"], "model": nodes}, data=simulated_cohort()).out / "models" / "model"
    with pytest.raises(InputError, match=r"needs the transform 'twice' of mine\.py; name that file with --plugin"):
        fusionkit.predict(model, new_cohort())
    (tmp_path / "mine.py").write_text(source + "# A harmless edit.\n")
    assert fusionkit.predict(model, new_cohort(), plugins=["mine.py"]).scores["c_index"] > 0.7
    (tmp_path / "mine.py").write_text(source.replace("2 *", "3 *"))
    with pytest.raises(InputError, match="no longer predicts what it did"):
        fusionkit.predict(model, new_cohort(), plugins=["mine.py"])
