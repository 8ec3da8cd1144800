"""What a model uses: its features, its modalities and its attention."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from fusionkit.graph.findings import ATTENTION
from fusionkit.plugin.training import SURVIVAL
from fusionkit.report.canvas import BLUE, GREY
from fusionkit.report.modules import Modules
from fusionkit.report.parts import Figure, Panel, Section, panel
from fusionkit.report.row_chart import Row, row_chart
from fusionkit.report.subject import Subject
from fusionkit.report.wording import counted, number, signed
from fusionkit.survival import UndefinedMetric

_MOST_SHOWN = 15
# A feature has a direction if at least three quarters of its effect go one way.
_CLEAR = 0.5


def reliance_section(subject: Subject, modules: Modules) -> Section:
    panels = [_features(subject, modules)]
    if any(found and found.get("modalities") for found in subject.found("attributions")):
        panels.append(_modalities(subject))
    if subject.summary.get("contributions"):
        panels.append(_contributions(subject))
    weights: dict[str, dict[str, list[float]]] = {}
    for node, name, weight in (row for rows in subject.found(ATTENTION) for row in rows or ()):
        weights.setdefault(node, {}).setdefault(name, []).append(weight)
    panels += [_attention(subject, node, own) for node, own in weights.items()]
    lead = "These describe the model, on its test patients. They do not show what causes the outcome."
    return Section("What the model uses", panels, lead)


def _attributions(subject: Subject) -> list[tuple[Mapping[str, Any], float]]:
    """Each split's attributions, with the size of the unit in which to tell them."""
    found = subject.found("attributions")
    for each in found:
        if not each or "error" in each:
            cause = f": {subject.nameless(each['error'])}" if each else ""
            raise UndefinedMetric(f"the model gave no predictions for altered patients{cause}")
    units = [result.spread if subject.plan.target == SURVIVAL else 1.0 for _, result in subject.evaluation.tested]
    return list(zip(found, units, strict=True))


def _axis_title(subject: Subject) -> str:
    return "Change in risk (SDs)" if subject.plan.target == SURVIVAL else "Change in the prediction"


@panel("Features that move the prediction most")
def _features(subject: Subject, modules: Modules) -> Figure:
    found = _attributions(subject)
    records = [
        (*modules.name(split, modality, feature), effect / unit, direction * effect / unit)
        for split, (each, unit) in enumerate(found)
        for modality, feature, effect, direction in each["features"]
    ]
    if not any(record[2] for record in records):
        cause = "no swap of one feature changed a prediction" if records else "no table of features reaches the model"
        raise UndefinedMetric(cause)
    grouped = pd.DataFrame(records, columns=["modality", "feature", "effect", "direction"]).groupby(
        ["modality", "feature"]
    )
    data = grouped.sum().assign(splits_measured=grouped.size()).sort_values("effect", ascending=False, kind="stable")
    data = data.assign(direction=data["direction"] / data["effect"], effect=data["effect"] / len(found)).reset_index()
    top, colours = data[data["effect"] > 0].head(_MOST_SHOWN), subject.modality_colours
    rows = [
        Row(
            row.feature,
            row.effect,
            [_direction(row.direction), f"{row.splits_measured}/{len(found)}"],
            colour=colours.get(row.modality, GREY),
        )
        for row in top.itertuples()
    ]
    legend = [(name, colours.get(name, GREY)) for name in top["modality"].unique()]
    drawing = row_chart(rows, _axis_title(subject), ["Higher value", "Splits"], bars=True, legend=legend)
    return Figure("feature-attributions", drawing, data, _method([each for each, _ in found], subject))


def _direction(direction: float) -> str:
    return "↑ raises" if direction >= _CLEAR else "↓ lowers" if direction <= -_CLEAR else "mixed"


def _method(found: list[Mapping[str, Any]], subject: Subject) -> str:
    told = (
        "Permutation: the mean change when a patient's value, as the model receives it, is swapped for another test "
        f"patient's ({min(each['swaps'] for each in found)} or more swaps a feature and split). "
    )
    if subject.evaluation.tested[0][1].classes[subject.plan.target]:
        told += "The direction is that of the last class's probability. "
    if any(len(each["features"]) < each["offered"] for each in found):
        measured, offered = max(len(each["features"]) for each in found), max(each["offered"] for each in found)
        return told + (
            f"The model reads up to {offered:,} features, so each split measured a shortlist of up to {measured:,}, "
            "drawn up from a linear imitation of the model; a feature that acts only together with others may be "
            "missed. A feature counts as zero in a split that did not measure it."
        )
    return told + "Every feature that the model reads was measured; one counts as zero in a split that dropped it."


@panel("How far each modality moves it")
def _modalities(subject: Subject) -> Figure:
    effects: dict[str, list[float]] = {}
    for each, unit in _attributions(subject):
        for name, effect in each["modalities"].items():
            effects.setdefault(name, []).append(effect / unit)
    caption = (
        "The mean change when all of one modality is swapped between two test patients who have it, with a dot for "
        "each split. A modality can move the prediction without making it more accurate."
    )
    return _bars(subject, "modality-attributions", effects, _axis_title(subject), caption)


def _attention(subject: Subject, node: str, weights: Mapping[str, list[float]]) -> Panel:
    operator = next((step.operator.name for step in subject.plan.steps if step.node == node), node)
    caption = (
        f"The mean weight that the fusion '{node}' gives to each input or pair of inputs, over test patients, with a "
        "dot for each split. A weight scales values that the network also learns, so it is no measure of importance."
    )
    if len(weights) == 1:
        caption += " With only one, there is nothing to weigh it against."
    return Panel(f"Attention in {operator}", _bars(subject, f"attention-{node}", weights, "Attention weight", caption))


def _bars(subject: Subject, name: str, values: Mapping[str, list[float]], title: str, caption: str) -> Figure:
    records = [(key, float(np.mean(own)), min(own), max(own), len(own)) for key, own in values.items()]
    data = pd.DataFrame(records, columns=["input", "mean", "lowest", "highest", "splits"])
    data = data.sort_values("mean", ascending=False, kind="stable")
    rows = [
        Row(key, mean, [number(mean, ".2f")], dots=values[key], colour=subject.modality_colours.get(key, GREY))
        for key, mean in data[["input", "mean"]].head(_MOST_SHOWN).itertuples(index=False)
    ]
    if len(data) > _MOST_SHOWN:
        caption += f" The largest {_MOST_SHOWN} of {counted(len(data), 'input')} are drawn."
    return Figure(name, row_chart(rows, title, ["Mean"], bars=True), data, caption)


@panel("What each modality adds")
def _contributions(subject: Subject) -> Figure:
    found = subject.summary["contributions"]
    rows = [
        Row(
            name,
            own["mean"],
            [signed(own["mean"])],
            own["low"],
            own["high"],
            (),
            subject.modality_colours.get(name, BLUE),
        )
        for name, own in found.items()
    ]
    data = pd.DataFrame(
        [
            {"modality": name} | {key: own[key] for key in ("mean", "low", "high", "splits", "without")}
            for name, own in found.items()
        ]
    )
    caption = (
        "The model's C-index minus that of the same recipe refitted without the modality, with the 95% interval. "
        "Modalities that carry the same information can each add nothing."
    )
    return Figure("modality-contributions", row_chart(rows, "C-index gained", ["Mean"], reference=0), data, caption)
