"""DGM2FS's further analyses: how its two tasks agree, and k-means groups beside the stages."""

import numpy as np
import pandas as pd

from fusionkit.graph.clusters import GROUPS
from fusionkit.graph.findings import TASK_CORRELATION
from fusionkit.plugin.training import DIAGNOSIS
from fusionkit.report.axes import Axis
from fusionkit.report.canvas import BLUE, GOLD, GREEN, ORANGE, PURPLE
from fusionkit.report.clinical import clinical_columns
from fusionkit.report.parts import Figure, Panel, Section, panel
from fusionkit.report.row_chart import Row, row_chart
from fusionkit.report.subject import Subject
from fusionkit.report.survival_chart import survival_figure
from fusionkit.report.wording import counted, number
from fusionkit.survival import UndefinedMetric

_RISING = (BLUE, GREEN, GOLD, ORANGE, PURPLE)
_MOST_ROWS = 15


def subgroup_section(subject: Subject) -> Section:
    correlations = [
        next((own[TASK_CORRELATION] for own in notes.values() if TASK_CORRELATION in own), None)
        for notes in subject.found("notes")
    ]
    noted = any(value is not None for value in correlations)
    panels = []
    if subject.predicts_survival and (noted or any(groups is not None for groups in subject.found("clusters"))):
        panels += [_clusters(subject), *([_by_diagnosis(subject)] if DIAGNOSIS in subject.outcomes.targets else [])]
    return Section("Patient groups", panels + ([_task_correlation(subject, correlations)] if noted else []))


@panel("Three groups from the selected features")
def _clusters(subject: Subject) -> Figure:
    found, known = subject.found("clusters"), subject.outcomes
    if lacking := sum(groups is None for groups in found):
        raise UndefinedMetric(f"in {counted(lacking, 'split')} the selected features do not tell three groups apart")
    group = subject.once_each(found)
    caption = (
        "In each split, k-means groups the training patients by the selected features, and the groups are numbered "
        "from the best training survival to the worst. Each test patient joins the nearest; only they are drawn."
    )
    groups = {f"Group {index + 1}": group == index for index in range(GROUPS)}
    colours = BLUE, GOLD, ORANGE
    return survival_figure(
        "k-means-groups", known.time, known.event, groups, colours, subject.cohort.unit, caption, subject.is_pooled
    )


def _diagnosis_name(subject: Subject) -> str:
    """That of the clinical column which holds the same values, if there is one."""
    stage, columns = subject.cohort.outcomes.targets[DIAGNOSIS], clinical_columns(subject.cohort)
    return next((name for name, own in columns.items() if np.array_equal(own, stage, equal_nan=True)), "diagnosis")


def _by_diagnosis(subject: Subject) -> Panel:
    name = _diagnosis_name(subject)
    return panel(f"The same patients by {name}")(_stages)(subject, name)


def _stages(subject: Subject, name: str) -> Figure:
    known = subject.outcomes
    stage = known.targets[DIAGNOSIS]
    levels = np.unique(stage[~np.isnan(stage)])
    if not len(levels):
        raise UndefinedMetric(f"no test patient's {name} is known")
    if len(levels) <= len(_RISING):
        groups = {f"{name.capitalize()} {level:g}": stage == level for level in levels}
    else:
        edges = np.unique(np.nanquantile(stage, [1 / 3, 2 / 3, 1], method="lower"))
        groups = {f"Up to {edge:.3g}": np.searchsorted(edges, stage) == index for index, edge in enumerate(edges)}
    colours = {2: (BLUE, ORANGE), 3: (BLUE, GOLD, ORANGE)}.get(len(groups), _RISING)
    caption = "Grouped by the cohort's diagnosis column, for comparison."
    if unknown := int(np.isnan(stage).sum()):
        caption += f" It is unknown for {counted(unknown, 'patient')}, who are left out."
    return survival_figure("stage-groups", known.time, known.event, groups, colours, subject.cohort.unit, caption)


@panel("Agreement between diagnosis and survival")
def _task_correlation(subject: Subject, noted: list[float | None]) -> Figure:
    values = [value if value is not None and np.isfinite(value) else None for value in noted]
    known = [value for value in values if value is not None]
    if not known:
        raise UndefinedMetric("one of the two tasks selected no feature")
    if len(values) <= _MOST_ROWS:
        rows = [
            Row(name, value, [number(value, ".2f")]) for name, value in zip(subject.split_names, values, strict=True)
        ]
    else:
        rows = [Row("All splits", float(np.mean(known)), [number(float(np.mean(known)), ".2f")], dots=known)]
    drawing = row_chart(rows, Axis.around("Task correlation", [-1, 1], 4), ["Value"], reference=0)
    caption = (
        "The correlation, in each split, between the weights that predict the diagnosis and those that predict "
        "survival. It is positive when the features that go with more advanced disease also go with a shorter survival."
    )
    return Figure(
        "task-correlation", drawing, pd.DataFrame({"split": subject.split_names, TASK_CORRELATION: values}), caption
    )
