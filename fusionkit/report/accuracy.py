"""Calibration, and the AUC over time."""

from contextlib import suppress

import numpy as np
import pandas as pd

from fusionkit.plugin.training import SURVIVAL
from fusionkit.report.axes import Axis, Plot
from fusionkit.report.canvas import GREY, MUTED
from fusionkit.report.parts import Figure, Section, panel
from fusionkit.report.subject import Subject
from fusionkit.report.wording import counted, duration
from fusionkit.survival import UndefinedMetric, censoring_curve, time_dependent_auc
from fusionkit.survival.bands import survival_band

_EVENTS_A_GROUP = 15
_GROUPS = (2, 10)
_TIMES = 16


def accuracy_section(subject: Subject, clinic: pd.DataFrame | None) -> Section:
    """`clinic` is the baseline's `auc_over_time`, to draw beside the model's."""
    return Section("Accuracy over time", [_calibration(subject), _auc(subject, clinic)])


@panel("Calibration: predicted against observed")
def _calibration(subject: Subject) -> Figure:
    evaluation, known = subject.evaluation, subject.outcomes
    horizon = evaluation.horizon
    events = int((known.event & (known.time <= horizon)).sum())
    if not events:
        raise UndefinedMetric("no test patient had an event before the horizon")
    spared = [
        evaluation.curves[split].survival(result.predictions[SURVIVAL][:, 0], np.array([horizon]))[:, 0]
        for split, result in evaluation.tested
    ]
    predicted = 1 - subject.once_each(spared)
    count = int(np.clip(events // _EVENTS_A_GROUP, *_GROUPS))
    group = np.searchsorted(np.quantile(predicted, np.arange(1, count) / count), predicted)
    records = []
    for rows in (group == label for label in np.unique(group)):
        record = {"patients": int(rows.sum()), "predicted": predicted[rows].mean()}
        observed, high, low = (
            1 - float(curve(horizon)) for curve in survival_band(known.time[rows], known.event[rows])
        )
        if known.time[rows].max() >= horizon or observed == 1:
            record |= {"observed": observed} | ({"low": low, "high": high} if 0 < observed < 1 else {})
        records.append(record)
    data = pd.DataFrame(records, columns=["patients", "predicted", "observed", "low", "high"])
    drawn = data.dropna(subset="observed")
    if drawn.empty:
        raise UndefinedMetric("no group of test patients was followed as far as the horizon")
    reach = [0, *drawn.drop(columns="patients").max()]
    plot = Plot(
        Axis.around("Predicted chance of the event", reach, 5, True),
        Axis.around("Observed", reach, 5, True),
        height=254,
    )
    plot.line(plot.left, plot.bottom, plot.right, plot.top, MUTED, stroke_dasharray="4 3")
    plot.curve(plot.x(drawn["predicted"]), plot.y(drawn["observed"]), subject.colour, stroke_width=1, opacity=0.4)
    for point in drawn.itertuples():
        x = plot.x(point.predicted)
        if np.isfinite(point.low):
            plot.line(x, plot.y(point.low), x, plot.y(point.high), subject.colour, stroke_width=2)
        plot.dot(x, plot.y(point.observed), subject.colour, 5, stroke="#fff")
    caption = (
        f"The chance of the event by {duration(horizon, subject.cohort.unit)}, in {counted(len(data), 'group')} of "
        "test patients by predicted chance: Kaplan-Meier estimates with 95% intervals. On the dashed line, predictions "
        "can be taken at face value; above it, they are too hopeful."
    )
    if len(drawn) < len(data):
        caption += f" Undefined in {counted(len(data) - len(drawn), 'group')}, where nobody was followed that long."
    return Figure("calibration", plot, data, caption)


def auc_over_time(subject: Subject) -> pd.DataFrame:
    """At even steps up to the horizon: the mean over the splits that define it, and their number."""
    evaluation, outcomes = subject.evaluation, subject.cohort.outcomes
    times = np.linspace(0, evaluation.horizon, _TIMES + 1)[1:]
    found: list[list[float]] = [[] for _ in times]
    for split, result in evaluation.tested:
        followed = censoring_curve(outcomes.time[split.train], outcomes.event[split.train])
        test = outcomes.time[split.test], outcomes.event[split.test], result.predictions[SURVIVAL][:, 0]
        for values, time in zip(found, times, strict=True):
            with suppress(UndefinedMetric):
                values.append(time_dependent_auc(*test, followed, time))
    means = [np.mean(values) if values else np.nan for values in found]
    return pd.DataFrame({"model": subject.name, "time": times, "auc": means, "splits": list(map(len, found))})


@panel("Time-dependent AUC")
def _auc(subject: Subject, clinic: pd.DataFrame | None) -> Figure:
    own = auc_over_time(subject)
    if not own["splits"].any():
        raise UndefinedMetric("no split has both an event before the horizon and a patient followed beyond it")
    curves = (
        [(own, subject.colour)] if clinic is None or subject.is_baseline else [(own, subject.colour), (clinic, GREY)]
    )
    data = pd.concat([table for table, _ in curves])
    across = Axis.of_time(subject.evaluation.horizon, subject.cohort.unit)
    plot = Plot(across, Axis.around("AUC", [0.5, 1, *data["auc"]]), [(table["model"][0], c) for table, c in curves])
    plot.line(plot.left, plot.y(0.5), plot.right, plot.y(0.5), MUTED, stroke_dasharray="4 3")
    for table, colour in curves[::-1]:
        known = table.dropna()
        if len(known):
            plot.curve(plot.x(known["time"]), plot.y(known["auc"]), colour)
        for point in known.itertuples():
            fill = colour if point.splits == len(subject.splits) else "#fff"
            plot.dot(plot.x(point.time), plot.y(point.auc), fill, 2.8, stroke=colour, stroke_width=1.3)
    caption = (
        "How often a patient who had the event by a given time has a higher risk than one who had "
        "not. Mean over splits, weighted for censoring; 0.5 is chance."
    )
    if (own["splits"] < len(subject.splits)).any():
        caption += " At a hollow or absent point, some or all splits had no event by then, or nobody followed longer."
    return Figure("auc-over-time", plot, data, caption)
