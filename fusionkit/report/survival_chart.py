"""Kaplan-Meier curves of groups, with bands, censoring marks and numbers at risk."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from fusionkit.report.axes import Axis, Plot
from fusionkit.report.canvas import MUTED, text_width
from fusionkit.report.parts import Figure
from fusionkit.report.wording import counted, p_value
from fusionkit.survival import UndefinedMetric, kaplan_meier
from fusionkit.survival.bands import at_risk, events_at, survival_band
from fusionkit.survival.logrank import log_rank, out_of_fold_p

# With more groups than this, bands would hide the curves.
_MOST_BANDS = 2
# With fewer still followed, single patients make leaps that catch the eye and mean nothing.
_FEWEST_AT_RISK = 10


def survival_figure(
    name: str,
    time: np.ndarray,
    event: np.ndarray,
    groups: Mapping[str, np.ndarray],
    colours: Sequence[str],
    unit: str | None,
    caption: str,
    out_of_fold: bool = False,
) -> Figure:
    """`groups` are masks that do not overlap, `out_of_fold` if several splits' models drew them. Two or more are
    compared by the log-rank test.
    """
    drawn = [
        (label, rows, colour) for (label, rows), colour in zip(groups.items(), colours, strict=False) if rows.any()
    ]
    legend = [(f"{label} ({counted(event[rows].sum(), 'event')})", colour) for label, rows, colour in drawn]
    left = min(max(text_width(label, 12) for label, _, _ in drawn), 90) + text_width(f"{len(time):,}", 12) / 2 + 8
    end = np.sort(time)[-max(min(_FEWEST_AT_RISK, len(time) // 10 + 1), len(time) // 20)]
    if end < time.max():
        caption += f" Drawn until {at_risk(time, end):,} patients remain; all follow-up is in the statistics."
    plot = Plot(Axis.of_time(float(end), unit), Axis.around("Event-free", [0, 1], 5, True), legend, left=left)
    plot.text(0, plot.height - 8, "Number at risk", size=11, fill=MUTED)
    ticks, tables = np.array(list(plot.across.ticks)), []
    for label, rows, colour in drawn:
        tables.append(_draw(plot, time[rows], event[rows], colour, len(drawn) <= _MOST_BANDS).assign(group=label))
        plot.text(0, plot.height + 10, label, size=12, room=90, fill=colour)
        for tick, count in zip(ticks, at_risk(time[rows], ticks), strict=True):
            plot.text(plot.x(tick), plot.height + 10, f"{count:,}", "middle", 12, fill=colour)
        plot.height += 18
    plot.height += 4
    data = pd.concat(tables)
    figure = Figure(name, plot, data[["group", *data.columns[:-1]]], caption)
    if len(groups) > 1:
        group = np.select(list(groups.values()), range(len(groups)), -1)
        try:
            test = log_rank(time[group >= 0], event[group >= 0], group[group >= 0])
        except UndefinedMetric as reason:
            figure.finding = f"The log-rank test is undefined: {reason}."
        else:
            figure.data = figure.data.assign(log_rank_statistic=test.statistic, log_rank_p=test.p)
            told = f"Log-rank {p_value(test.p, 'p')} (χ² = {test.statistic:.1f}, {test.degrees} df)"
            if out_of_fold:
                corrected = out_of_fold_p(test.p, test.degrees)
                figure.data = figure.data.assign(corrected_p=corrected)
                figure.caption += f" Uncorrected: {told[0].lower()}{told[1:]}."
                told = f"Log-rank {p_value(corrected, 'p')}, corrected"
            # In the corner that the curves are less likely to reach.
            if kaplan_meier(time, event)(end / 2) > 0.4:
                plot.text(plot.left + 8, plot.bottom - 13, told, size=12)
            else:
                plot.text(plot.right, plot.top + 13, told, "end", 12)
    return figure


def _draw(plot: Plot, time: np.ndarray, event: np.ndarray, colour: str, with_band: bool) -> pd.DataFrame:
    band = survival_band(time, event)
    times = np.unique([0, *time[event], time.max()])
    survival, low, high = (curve(times) for curve in band)
    shown = np.unique(times.clip(max=plot.across.high))
    x = plot.x(shown.repeat(2))
    steps = [plot.y(np.append(1, curve(shown).repeat(2)[:-1])) for curve in band]
    if with_band:
        plot.area(x, steps[1], steps[2], colour)
    plot.curve(x, steps[0], colour)
    lost = time[~event & (time <= plot.across.high)]
    places, first = np.unique(plot.x(lost).round(), return_index=True)
    marks = zip(places, plot.y(band.estimate(lost[first])) - 3, strict=True)
    if len(lost):
        plot.shape("path", d="".join(f"M{x:g} {y:.1f}v6" for x, y in marks), stroke=colour, opacity=0.55)
    counts = {"at_risk": at_risk(time, times), "events": events_at(time, event, times)}
    return pd.DataFrame({"time": times, **counts, "survival": survival, "low": low, "high": high})
