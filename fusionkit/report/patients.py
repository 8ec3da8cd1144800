"""The cohort: who is in it, who was left out, and what is known of them."""

import numpy as np
import pandas as pd

from fusionkit.cohort.cohort import Cohort
from fusionkit.cohort.spec import CLINICAL
from fusionkit.report.canvas import BLUE
from fusionkit.report.clinical import clinical_columns, is_stepped
from fusionkit.report.parts import Figure, Section, Table, panel
from fusionkit.report.row_chart import Row, row_chart
from fusionkit.report.survival_chart import survival_figure
from fusionkit.report.wording import counted, duration, joined, number
from fusionkit.survival import kaplan_meier

_MOST_VARIABLES = 20
_MOST_LEVELS = 8
_MOST_PATTERNS = 8
_FEW_FOLLOWED = 10


def cohort_section(cohort: Cohort) -> Section:
    panels = [_flow(cohort), _modalities(cohort), _survival(cohort)]
    panels += [_characteristics(cohort)] if clinical_columns(cohort) else []
    panels += [] if all(block.present.all() for block in cohort.blocks.values()) else [_gaps(cohort)]
    return Section("The cohort", panels)


def median_time(time: np.ndarray, event: np.ndarray, unit: str | None) -> str:
    median = _median(time, event)
    return "not reached" if median is None else duration(median, unit)


def _median(time: np.ndarray, event: np.ndarray) -> float | None:
    curve = kaplan_meier(time, event)
    return next(iter(curve.times[curve.values <= 0.5 + 1e-12]), None)


@panel("Patients")
def _flow(cohort: Cohort) -> Table:
    time, event = cohort.outcomes.time, cohort.outcomes.event
    rows = [["In the data files", f"{len(cohort) + sum(map(len, cohort.excluded.values())):,}"]]
    rows += [[f"Left out: {reason}", f"{len(ids):,}"] for reason, ids in cohort.excluded.items()] or [["Left out", "0"]]
    rows += [
        ["Analysed", f"{len(cohort):,}"],
        ["With an event", _share(int(event.sum()), len(cohort))],
        ["Median follow-up", median_time(time, ~event, cohort.unit)],
        ["Median time to the event", median_time(time, event, cohort.unit)],
    ]
    caption = "Medians are Kaplan-Meier estimates; for follow-up, with events and censoring reversed."
    if (median := _median(time, event)) is not None and (left := int((time >= median).sum())) < _FEW_FOLLOWED:
        caption += f" The median time to the event is unreliable: only {left} of the patients were followed that long."
    if cohort.notices:  # They may name patients.
        caption += f" Reading the data gave {counted(len(cohort.notices), 'notice')}: see summary.json."
    return Table([], rows, caption)


@panel("Data")
def _modalities(cohort: Cohort) -> Table:
    rows = [
        [name, f"{block.width:,}", _share(int(block.present.sum()), len(cohort))]
        for name, block in cohort.blocks.items()
    ]
    return Table(
        ["Modality", "Features", "Patients"], rows, "A patient who lacks some modalities stays in the analysis."
    )


@panel("Survival of the whole cohort")
def _survival(cohort: Cohort) -> Figure:
    known, everyone = cohort.outcomes, {"All": np.ones(len(cohort), bool)}
    caption = "The Kaplan-Meier curve, with its 95% band."
    return survival_figure("cohort-survival", known.time, known.event, everyone, [BLUE], cohort.unit, caption)


@panel("Clinical variables")
def _characteristics(cohort: Cohort) -> Table:
    columns, rows = clinical_columns(cohort), []
    for name, values in list(columns.items())[:_MOST_VARIABLES]:
        known, labels = values[~np.isnan(values)], cohort.blocks[CLINICAL].levels.get(name)
        lines = []
        if labels or is_stepped(known):
            levels, counts = np.unique(known, return_counts=True)
            shown = np.sort(np.argsort(-counts, kind="stable")[:_MOST_LEVELS])
            lines = [(labels[int(levels[at])] if labels else f"{levels[at]:g}", counts[at]) for at in shown]
            lines += [("other", len(known) - counts[shown].sum())]
        cells = [[label, _share(count, len(values))] for label, count in lines if count]
        if len(known) and not lines:
            low, middle, high = (number(value, ".4g") for value in np.quantile(known, [0.25, 0.5, 0.75]))
            cells = [["median (quartiles)", f"{middle} ({low} to {high})"]]
        cells += [["unknown", _share(len(values) - len(known), len(values))]] * (len(known) < len(values))
        rows += [[name if index == 0 else "", *cell] for index, cell in enumerate(cells)]
    caption = f"The first {_MOST_VARIABLES} of {len(columns):,}." if len(columns) > _MOST_VARIABLES else ""
    return Table([], rows, caption, labels=2)


@panel("Which modalities patients lack")
def _gaps(cohort: Cohort) -> Figure:
    present = np.column_stack([block.present for block in cohort.blocks.values()])
    patterns, counts = np.unique(present, axis=0, return_counts=True)
    lacks = [
        joined(name for name, has in zip(cohort.blocks, row, strict=True) if not has) or "none" for row in patterns
    ]
    data = pd.DataFrame({"lacking": lacks, "patients": counts}).sort_values("patients", ascending=False, kind="stable")
    rows = [Row(row.lacking, row.patients, [f"{row.patients:,}"]) for row in data.head(_MOST_PATTERNS).itertuples()]
    caption = "Each patient is in one row."
    if len(data) > _MOST_PATTERNS:
        caption += f" The commonest {_MOST_PATTERNS} of {len(data):,} combinations are drawn."
    return Figure("absent-modalities", row_chart(rows, "Patients", [""], bars=True), data, caption)


def _share(count: int, total: int) -> str:
    share = count / total
    return f"{count:,} ({share:.1%})" if 0 < min(share, 1 - share) < 0.01 else f"{count:,} ({share:.0%})"
