"""How a model is built, and how its training went."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from statistics import median_low
from typing import Any

import numpy as np
import pandas as pd

from fusionkit.graph.findings import TASK_CORRELATION
from fusionkit.report.axes import Axis, Plot
from fusionkit.report.canvas import BLUE, ORANGE
from fusionkit.report.graph_chart import boxes_of, graph_chart
from fusionkit.report.modules import MEMBERS
from fusionkit.report.parts import Figure, Panel, Section, Table, panel
from fusionkit.report.subject import Subject
from fusionkit.report.wording import counted, number

_MOST_SPLITS = 25
# A note with more values than this is no setting.
_MOST_VALUES = 12
_MOST_POINTS = 200
_CURVES = {
    "loss": ("training-loss", "Training loss", BLUE),
    "held_out_loss": ("held-out-loss", "Held-out loss", ORANGE),
}


def construction_section(subject: Subject) -> Section:
    panels = [_graph(subject)]
    if subject.complete:
        histories = subject.found("history")
        for stage in dict.fromkeys(stage for each in histories for stage in each):
            for key in _CURVES:
                curves = {
                    n: h[stage][key]
                    for n, h in zip(subject.split_names, histories, strict=True)
                    if key in h.get(stage, {})
                }
                panels += [_training(stage, key, curves)] if curves else []
        panels += _settings(subject)
    return Section(
        "How the model is built", panels, subject.evaluation.study.recipes[subject.name].settings.description
    )


@panel("From data to prediction")
def _graph(subject: Subject) -> Figure:
    plan, found = subject.plan, subject.found("widths")
    fitted = {wire: median_low(widths[wire] for widths in found if wire in widths) for wire in set().union(*found)}
    inputs = {name: block.width for name, block in subject.cohort.blocks.items()}
    boxes = boxes_of(replace(plan, widths={**plan.widths, **fitted}), inputs)
    records = [
        (box.node, box.kind, box.operator, "; ".join(box.reads), name, width)
        for box in boxes
        for name, width in box.widths.items()
    ]
    caption = f"Numbers are the columns that each step {'gave (the median over splits)' if found else 'was to give'}."
    if parameters := subject.summary["parameters"]:
        caption += f" The model's networks have {counted(parameters, 'parameter')}"
        caption += f" and take {counted(subject.summary['flops_per_patient'], 'operation')} a patient."
    data = pd.DataFrame(records, columns=["node", "kind", "operator", "reads", "block", "width"])
    return Figure("graph", graph_chart(boxes), data, caption)


def _training(stage: str, key: str, curves: Mapping[str, list[float]]) -> Panel:
    (name, title, colour), network = _CURVES[key], stage.removesuffix("(network)").rstrip("/")
    data = pd.concat(
        pd.DataFrame({"split": split, "epoch": np.arange(len(own)) + 1, key: own}) for split, own in curves.items()
    )
    finite = data[np.isfinite(data[key])]
    plot = Plot(
        Axis.around("Epoch", [0, 5, data["epoch"].max()]), Axis.around(title, [finite[key].min(), finite[key].max()])
    )
    for _, own in finite.groupby("split"):
        points = own.iloc[np.unique(np.linspace(0, len(own) - 1, _MOST_POINTS).round().astype(int))]
        x, y = plot.x(points["epoch"].to_numpy()), plot.y(points[key].to_numpy())
        plot.curve(x, y, colour, stroke_width=1.4, opacity=0.6)
        plot.dot(x[-1], y[-1], colour, 2)
    caption = "One line for each split, summed over patients. " + (
        "A falling loss shows that the network fits its training patients, not that it suits new ones."
        if key == "loss"
        else "Some training patients were set aside for this, and the weights at the lowest point were kept."
    )
    return Panel(
        title + f" of {network}" * bool(network), Figure(name + f"-{network}" * bool(network), plot, data, caption)
    )


def _settings(subject: Subject) -> list[Panel]:
    """The search's choices, and the numbers that operators noted of their own."""
    records, schedule, patients = [], subject.evaluation.schedule, set(subject.cohort.patients)
    for name, (_, result) in zip(subject.split_names, subject.evaluation.tested, strict=True):
        record: dict[str, Any] = {"split": name} | result.job.candidate
        if result.job.candidate:
            record["inner score"] = schedule.chosen[result.job.split].score
        for stage, notes in result.findings["notes"].items():
            for key, note in notes.items():
                values = {} if key in (MEMBERS, TASK_CORRELATION) else dict(_numbers((key,), note))
                if len(values) <= _MOST_VALUES and patients.isdisjoint(part for path in values for part in path):
                    record |= {f"{stage}: {' '.join(path)}": value for path, value in values.items()}
        records.append(record)
    columns = list(dict.fromkeys(key for record in records for key in record))
    if len(columns) == 1:
        return []
    caption = "Chosen or noted within each split's training patients."
    if len(records) > _MOST_SPLITS:
        caption += f" The first {_MOST_SPLITS} of {len(records):,} splits are listed."
    if failed := subject.summary["failed_trials"]:
        caption += f" {counted(failed, 'trial')} of the search failed, and could not be chosen."
    grid = [
        ["", *columns[1:]],
        *([_written(record.get(key)) for key in columns] for record in records[:_MOST_SPLITS]),
    ]
    header, *rows = [list(row) for row in zip(*grid, strict=True)] if len(columns) > len(grid) else grid
    data = pd.DataFrame(records, columns=columns)
    return [
        Panel("Settings in each split", Table(header, rows, caption, wide=len(header) > 6, name="settings", data=data))
    ]


def _numbers(path: tuple[str, ...], note: Any) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(note, Mapping):
        for key, value in note.items():
            yield from _numbers((*path, key), value)
    elif isinstance(note, int | float | np.number):
        yield path, note


def _written(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return (
        "" if value is None else number(float(value), ".3g") if isinstance(value, float | np.floating) else str(value)
    )
