"""The models side by side."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pandas as pd

from fusionkit.report.parts import Figure, Panel, Section, Table, panel
from fusionkit.report.row_chart import Row, row_chart
from fusionkit.report.subject import Subject
from fusionkit.report.wording import counted, duration, joined, number, signed

_METRICS = {
    "c_index": "C-index",
    "uno_c": "Uno's C",
    "auc": "AUC over all times",
    "horizon_auc": "AUC at the horizon",
    "integrated_brier": "Brier score",
    "observed_over_expected": "Observed ÷ expected",
    "calibration_slope": "Calibration slope",
}
_OTHER_METRICS = {"auc": "AUC", "r2": "R²", "rmse": "RMSE", "mae": "MAE", "log_loss": "Log loss"}


def comparison_section(subjects: Sequence[Subject], scheme: str) -> Section:
    """`subjects` come in the order in which to show them."""
    survival = [each for each in subjects if each.predicts_survival]
    panels = [_failures(subjects)] if any(each.summary["failures"] for each in subjects) else []
    if any(each.c_index is not None for each in survival):
        panels.append(_c_indices(survival))
    if any("vs_clinical" in each.summary.get("verdict", {}) for each in survival):
        panels.append(_gains(survival))
    if survival:
        panels.append(_survival_scores(survival))
    for target in dict.fromkeys(target for each in subjects for target in each.summary["targets"]):
        panels.append(_target_scores([each for each in subjects if target in each.summary["targets"]], target))
    if any(each.summary.get("external") for each in subjects):
        panels.append(_external(subjects))
    lead = (
        "A split divides the patients into some to train on and the rest to test on. "
        f"All models used the same splits ({scheme}), and every score comes from test patients."
    )
    return Section("Models compared", panels, lead)


@panel("Failed fits")
def _failures(subjects: Sequence[Subject]) -> Table:
    rows = []
    for each in subjects:
        failures = each.summary["failures"]
        for error in dict.fromkeys(failures.values()):
            places = [place for place, cause in failures.items() if cause == error]
            rows.append(
                [each.name, "; ".join(places) if len(places) < 3 else f"{len(places)} fits", each.nameless(error)]
            )
    caption = "A model that failed in any split has no mean score, because the splits that worked may be the easy ones."
    return Table(["Model", "Where", "Cause"], rows, caption, labels=3, wide=True)


@panel("How well each model ranks patients")
def _c_indices(subjects: Sequence[Subject]) -> Figure:
    per_split = {each: each.summary["c_index"]["per_split"] for each in subjects}
    rows, data = _estimates(per_split, number, lowest=0)
    drawing = row_chart(rows, "C-index (0.5 is chance, 1 is perfect)", ["Mean"], reference=0.5)
    caption = "Harrell's C: the mean over splits with its 95% interval, and a small dot for each split."
    return Figure("c-index", drawing, data, caption)


@panel("Gain over the clinical variables")
def _gains(subjects: Sequence[Subject]) -> Figure:
    (clinic,) = (each.summary["c_index"]["per_split"] for each in subjects if each.is_baseline)
    per_split = {
        each: [
            None if own is None or other is None else own - other
            for own, other in zip(each.summary["c_index"]["per_split"], clinic, strict=True)
        ]
        for each in subjects
        if not each.is_baseline
    }
    rows, data = _estimates(per_split, signed, lowest=-1)
    drawing = row_chart(rows, "C-index minus the clinical model's", ["Mean"], reference=0)
    caption = "Split by split, on the same test patients. A gain counts only if its whole interval is right of zero."
    return Figure("gain-over-clinical", drawing, data, caption)


def _estimates(
    per_split: Mapping[Subject, Sequence[float | None]], write: Callable[[float], str], lowest: float
) -> tuple[list[Row], pd.DataFrame]:
    rows, records = [], []
    for each, values in per_split.items():
        found = each.interval(values if each.complete else [], lowest)
        mean, absent = found["mean"], "undefined" if each.complete else "failed"
        texts = [] if mean is None else [write(mean)]
        rows.append(Row(each.name, mean, texts, found["low"], found["high"], values, each.colour, absent))
        splits = dict(zip(map(str, each.evaluation.study.splits), values, strict=True))
        records.append({"model": each.name, **found, **splits})
    return rows, pd.DataFrame(records)


@panel("All scores")
def _survival_scores(subjects: Sequence[Subject]) -> Table:
    table = _scores({each: each.summary for each in subjects}, _METRICS, "scores")
    first = subjects[0]
    table.caption = (
        f"Mean (SD) over splits. The horizon is {duration(first.evaluation.horizon, first.cohort.unit)}; Uno's C, the "
        "integrated Brier score and observed ÷ expected events go up to it. The first four are better when higher, the "
        f"Brier score when lower, and the last two when nearer to 1. {table.caption}"
    )
    if shuffled := {each.name: each.summary["shuffled"] for each in subjects if each.summary.get("shuffled")}:
        table.header = [*table.header, "C, outcomes shuffled"]
        extra = [(name, "shuffled_c_index", own["mean"], own["sd"]) for name, own in shuffled.items()]
        added = pd.DataFrame(extra, columns=["model", "metric", "mean", "sd"]).astype({"sd": float})
        table.data = pd.concat([table.data, added])
        table.rows = [[*row, _mean_and_sd(shuffled[row[0]]) if row[0] in shuffled else ""] for row in table.rows]
        table.caption += (
            " With outcomes shuffled there is nothing to learn, so a C well above 0.5 would betray a leak; "
            "its SD is over shuffles."
        )
    return table


def _target_scores(subjects: Sequence[Subject], target: str) -> Panel:
    scores = {each: each.summary["targets"][target] for each in subjects}
    metrics = {key: _OTHER_METRICS.get(key, key.capitalize()) for own in scores.values() for key in own}
    table = _scores(scores, metrics, f"scores-{target}")
    table.caption = f"Mean (SD) over splits. {table.caption}"
    return Panel(f"Scores for {target}", table)


def _scores(scores: Mapping[Subject, Mapping[str, Any]], metrics: Mapping[str, str], name: str) -> Table:
    rows, records = [], []
    gaps: dict[tuple[str, int, str], list[str]] = {}
    for each, own in scores.items():
        rows.append([each.name, *(_cell(each, own.get(key)) for key in metrics)])
        for key in filter(own.__contains__, metrics):
            records.append({"model": each.name, "metric": key} | {k: own[key][k] for k in ("mean", "sd", "splits")})
            if each.complete and (undefined := own[key]["undefined"]):
                reasons = "; ".join(dict.fromkeys(undefined.values()))
                gaps.setdefault((metrics[key], len(undefined), reasons), []).append(each.name)
    remarks = [
        f"* {label}{'' if len(names) == len(scores) else ' of ' + joined(names)} is undefined in "
        f"{counted(count, 'split')}: {reasons}."
        for (label, count, reasons), names in gaps.items()
    ]
    data = pd.DataFrame(records, columns=["model", "metric", "mean", "sd", "splits"])
    data = data.astype({"mean": float, "sd": float})
    return Table(["Model", *metrics.values()], rows, " ".join(remarks), wide=True, name=name, data=data)


def _cell(subject: Subject, score: Mapping[str, Any] | None) -> str:
    if not subject.complete:
        return "failed"
    return "" if score is None else _mean_and_sd(score) + "*" * bool(score["undefined"])


def _mean_and_sd(score: Mapping[str, Any]) -> str:
    return number(score["mean"]) + ("" if score.get("sd") is None else f" ({number(score['sd'])})")


@panel("Other cohorts")
def _external(subjects: Sequence[Subject]) -> Table:
    entries = [
        (name, each.name, own) for each in subjects for name, own in (each.summary.get("external") or {}).items()
    ]
    metrics = {key: label for key, label in _METRICS.items() if any(key in own for _, _, own in entries)}
    rows = [
        [name, model, f"{own['patients']:,}", f"{own['events']:,}", *(_plain(own, key) for key in metrics)]
        for name, model, own in sorted(entries, key=lambda entry: entry[0])
    ]
    caption = "Each model as refitted on all of this cohort, applied unchanged to patients from elsewhere."
    for name, key, reason in dict.fromkeys(
        (name, key, reason) for name, _, own in entries for key, reason in own.get("undefined", {}).items()
    ):
        caption += f" {_METRICS.get(key, key)} is undefined in {name}: {reason}."
    for name, model, own in entries:
        if left_out := sum(own["excluded"].values()):
            caption += f" In {name}, {model} left out {counted(left_out, 'patient')}."
    if noted := dict.fromkeys(name for name, _, own in entries if own["notices"]):  # Notices may name patients.
        caption += f" Reading {joined(noted)} gave notices, which may bear on these scores: see summary.json."
    data = pd.DataFrame(
        [{"cohort": name, "model": model, **own} for name, model, own in entries],
        columns=["cohort", "model", "patients", "events", *metrics],
    )
    header = ["Cohort", "Model", "Patients", "Events", *metrics.values()]
    return Table(header, rows, caption, labels=2, wide=True, name="external", data=data)


def _plain(scores: Mapping[str, Any], key: str) -> str:
    return number(scores[key]) if key in scores else ""
