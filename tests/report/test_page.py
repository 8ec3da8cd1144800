"""The figures of a whole run, against other libraries and against what was planted."""

import csv
import html
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter, KaplanMeierFitter
from lifelines.statistics import logrank_test
from sksurv.metrics import cumulative_dynamic_auc
from sksurv.util import Surv

import fusionkit.report.page
from fusionkit.report.subject import Subject
from helpers import quick_run, simulated_cohort

COX = {"scaled": {"transform": "standardize", "inputs": "modalities"}, "risk": {"fit": "cox", "inputs": "scaled"}}


def figure(run, name):
    return pd.read_csv(run.out / "figures" / f"{name}.csv")


def page(run):
    return (run.out / "report.html").read_text()


@pytest.fixture(scope="module")
def repeated(tmp_path_factory):
    """A run in which each patient is tested twice, with its patients' clinical columns and first risks."""
    cohort, seen = simulated_cohort(300), []
    cohort["outcome"]["file"].iloc[:20, 2] = np.nan
    write = fusionkit.report.page.write_report
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fusionkit.report.page, "write_report", lambda *given: seen.extend(given) or write(*given))
        recipe = {"model": COX, "evaluate": {"folds": 3, "repeats": 2}}
        run = quick_run(recipe, data=cohort, out=tmp_path_factory.mktemp("repeated"), report=True)
    first = run.predictions.query("model == 'model' and repeat == 0").set_index("patient_id")
    spreads = {split.fold: result.spread for split, result in seen[1][0].tested if split.repeat == 0}
    patients = cohort["outcome"]["file"].assign(raw=first["risk"], fold=first["fold"])
    return run, patients.assign(risk=patients["raw"] / patients["fold"].map(spreads)), seen


def rewritten(repeated, folder, **keys):
    """The page, had the model's summary held these keys."""
    _, evaluations, summary, _ = repeated[2]
    models = summary["models"] | {"model": summary["models"]["model"] | keys}
    fusionkit.report.page.write_report(folder, evaluations, summary | {"models": models}, None)
    return (folder / "report.html").read_text()


def test_risk_groups_count_each_patient_once_and_match_lifelines(repeated):
    run, patients, _ = repeated
    found, is_high = figure(run, "model/risk-groups"), patients["risk"] > patients["risk"].median()
    low, high = patients[~is_high], patients[is_high]
    expected = logrank_test(low["time"], high["time"], low["event"], high["event"])
    assert found["log_rank_statistic"][0] == pytest.approx(expected.test_statistic)
    for label, group in (("Low risk", low), ("High risk", high)):
        own, fitted = found[found["group"] == label], KaplanMeierFitter().fit(group["time"], group["event"])
        assert own["at_risk"].iloc[0] == 150
        np.testing.assert_allclose(own["survival"], fitted.predict(own["time"] * (1 + 1e-12)), atol=1e-9)


def test_hazard_ratios_match_lifelines(repeated):
    run, patients, _ = repeated
    terms = pd.DataFrame(
        {
            "Model's risk": patients["risk"] / patients["risk"].std(),
            "age": patients["age"] / 10,
            "sex": 1 * (patients["sex"] != patients["sex"].mode()[0]),
            "stage": patients["stage"],
        }
    )

    def expected(columns):
        table = terms[columns].join(patients[["time", "event"]]).dropna()
        summary = CoxPHFitter().fit(table, "time", "event").summary
        return summary[["exp(coef)", "exp(coef) lower 95%", "exp(coef) upper 95%"]].assign(patients=len(table))

    found = figure(run, "model/hazard-ratios")
    wanted = pd.concat([*(expected([name]) for name in terms), expected(list(terms))])
    assert list(found["variable"]) == list(wanted.index)
    np.testing.assert_allclose(found[["ratio", "low", "high", "patients"]], wanted, rtol=1e-3)
    assert "Model's risk" not in set(figure(run, "clinical/hazard-ratios").query("analysis == 'adjusted'")["variable"])


def test_the_auc_over_time_matches_scikit_survival(repeated):
    run, patients, _ = repeated
    found, curves = figure(run, "model/auc-over-time").query("model == 'model'"), []
    for _, test in run.predictions.query("model == 'model'").groupby(["repeat", "fold"]):
        train, early = patients.drop(test["patient_id"]), test["time"] <= run.summary["horizon"]
        known = Surv.from_arrays(train["event"], train["time"]), Surv.from_arrays(test["event"] * early, test["time"])
        curves.append(cumulative_dynamic_auc(*known, test["risk"], found["time"])[0])
    np.testing.assert_allclose(found["auc"], np.mean(curves, 0), rtol=1e-6)


def test_calibration_can_be_recomputed_from_the_saved_curves(repeated):
    run, patients, _ = repeated
    found, horizon = figure(run, "model/calibration"), run.summary["horizon"]
    curves = pd.read_csv(run.out / "curves.csv").query("model == 'model' and repeat == 0").groupby("fold").last()
    own = patients.join(curves[["baseline_hazard", "slope"]], on="fold")
    chance = 1 - np.exp(-own["baseline_hazard"] * np.exp(own["slope"] * own["raw"]))
    groups = [group for _, group in own.assign(chance=chance).groupby(pd.qcut(chance, len(found), labels=False))]
    observed = [1 - KaplanMeierFitter().fit(group["time"], group["event"]).predict(horizon) for group in groups]
    drawn = found["observed"].notna()
    assert drawn.sum() >= 5
    np.testing.assert_allclose(found["predicted"], [group["chance"].mean() for group in groups], rtol=1e-5)
    np.testing.assert_allclose(found["observed"][drawn], np.array(observed)[drawn], atol=1e-9)


def test_the_verdict_is_the_summary_s(repeated):
    run = repeated[0]
    gain = run.summary["models"]["model"]["verdict"]["vs_clinical"]
    assert "<h1>The model “model” predicts survival better than the clinical variables alone</h1>" in page(run)
    assert "It uses expression and pathology, but not the clinical variables." in page(run)
    assert f"95% CI {gain['low']:+.3f} to {gain['high']:+.3f}" in page(run)
    assert figure(run, "gain-over-clinical").iloc[0][list(gain)].to_dict() == pytest.approx(gain)


@pytest.mark.parametrize(
    ("low", "high", "claim"),
    [(-0.01, 0.2, "is not shown to predict survival better"), (-0.2, -0.01, "predicts survival worse")],
)
def test_the_verdict_follows_the_interval(repeated, tmp_path, low, high, claim):
    verdict = {"vs_clinical": {"mean": (low + high) / 2, "low": low, "high": high}}
    assert f"<h1>The model “model” {claim} than" in rewritten(repeated, tmp_path, verdict=verdict)


def test_controls_and_other_cohorts_are_shown(repeated, tmp_path):
    far = simulated_cohort(80, seed=1)
    for table in (far["outcome"]["file"], *far["modalities"].values()):
        table.index = "far" + table.index
    far["outcome"]["file"].iloc[0, 0] = np.nan
    checks = {"contributions": True, "shuffled": 2, "external": [far | {"name": "far"}]}
    run = quick_run({"model": COX}, data=simulated_cohort(), out=tmp_path / "out", report=True, **checks)
    own, text = run.summary["models"]["model"], page(run)
    c_index, gain = own["external"]["far"]["c_index"], own["contributions"]["pathology"]
    assert f'C-index in far</dt><dd class="value">{c_index:.3f}' in text
    assert figure(run, "external").set_index("model")["c_index"]["model"] == pytest.approx(c_index)
    assert f">{gain['mean']:+.3f}<" in text
    assert figure(run, "model/modality-contributions").iloc[1][list(gain)].to_dict() == pytest.approx(gain)
    assert ">{mean:.3f} ({sd:.3f})<".format(**own["shuffled"]) in text
    assert figure(run, "scores").iloc[-1]["mean"] == pytest.approx(own["shuffled"]["mean"])
    assert "points to a leak" not in text and "farP" not in text
    assert "one cohort" not in text and "one cohort" in page(repeated[0])


@pytest.mark.parametrize(("shuffles", "raised"), [(1, False), (20, True)])
def test_a_shuffled_score_is_raised_in_the_verdict_if_chance_cannot_explain_it(repeated, tmp_path, shuffles, raised):
    text = rewritten(repeated, tmp_path, shuffled={"mean": 0.56, "sd": None, "per_shuffle": [0.56] * shuffles})
    assert ("shuffled: model. That points to a leak" in text) == raised


def test_messages_lose_their_patients(repeated):
    subject = Subject(repeated[2][1][0], {})
    assert subject.nameless("'P00012' and P00013, not XP000120") == "'[patient]' and [patient], not XP000120"


def test_planted_features_lead_the_attributions_and_the_selections(run, hostile):
    planted = {*hostile, "pathology0"}
    top = figure(run, "selecting/feature-attributions").head(5)
    directions = dict(zip(top["feature"].str.removeprefix("'"), top["direction"], strict=True))
    assert directions == pytest.approx({name: -1 if name == "=1+1" else 1 for name in planted})
    counts = run.selected.query("model == 'selecting'").value_counts("feature")
    assert set(figure(run, "selecting/steady-kept")["feature"].str.removeprefix("'")) == set(counts.index[counts >= 4])
    assert planted <= set(counts.index[counts >= 4])
    assert figure(run, "selecting/enrichment").iloc[0][["gene_set", "overlap"]].tolist() == ["<u>planted", 2]


def test_groups_and_task_correlations_are_drawn_for_a_two_task_selector(run):
    noted = [notes["kept"]["task_correlation"] for notes in run.summary["models"]["selecting"]["notes"]]
    assert list(figure(run, "selecting/task-correlation")["task_correlation"]) == pytest.approx(noted)
    for name, groups in (("k-means-groups", 3), ("stage-groups", 4)):
        sizes = figure(run, f"selecting/{name}").groupby("group")["at_risk"].max()
        assert (len(sizes), sizes.sum()) == (groups, 239)


def test_attention_is_told_for_each_modality_and_each_pair(run):
    assert set(figure(run, "network/attention-low")["input"]) == {"expression", "pathology", "cna"}
    pairs = figure(run, "network/attention-high")
    assert set(pairs["input"]) == {"expression + pathology", "expression + cna", "pathology + cna"}
    assert 0.95 < pairs["mean"].sum() <= 1.0001


def test_the_graph_settings_and_training_are_those_of_the_run(run):
    graph = figure(run, "selecting/graph").set_index(["node", "block"])
    assert graph.loc[("kept", "expression"), ["reads", "width"]].tolist() == ["scaled", 4]
    chosen = pd.DataFrame(run.summary["models"]["selecting"]["settings"])
    np.testing.assert_array_equal(figure(run, "selecting/settings")[chosen.columns], chosen)
    assert figure(run, "network/held-out-loss")["split"].nunique() == 5
    assert all(digest in page(run) for digest in run.summary["data_hashes"].values())


def test_every_figure_is_saved_as_it_is_shown_with_its_table(run):
    files = list((run.out / "figures").rglob("*.svg"))
    assert sorted(path.read_text() for path in files) == sorted(re.findall("<svg.*?</svg>", page(run)))
    for path in files:
        assert not re.search(r"\b(nan|inf|None)\b", ElementTree.tostring(ElementTree.parse(path).getroot(), "unicode"))
        assert len(pd.read_csv(path.with_suffix(".csv")))


def test_users_text_stays_text_and_no_patient_is_named(run, hostile):
    assert html.escape(hostile[0]) in page(run)
    assert "Left out: no value in column" in page(run)
    cells = set()
    for path in [run.out / "report.html", *(run.out / "figures").rglob("*.*")]:
        text = path.read_text()
        assert not re.search(r"P\d{5}", text)
        if path.suffix == ".csv":
            cells.update(cell for row in csv.reader(text.splitlines()) for cell in row)
        else:
            assert not re.search("<script|<i>|<u>|ward<b>", text)
    assert "'=1+1" in cells
    assert not [cell for cell in cells if cell.startswith(("=", "@", "+"))]
