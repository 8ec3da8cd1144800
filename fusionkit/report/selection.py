"""Which features were selected, how steadily, and which gene sets they belong to."""

import math
from collections import Counter

import pandas as pd

from fusionkit.errors import listing
from fusionkit.plugin.wiring import FEATURES, MAIN
from fusionkit.report.axes import Axis
from fusionkit.report.canvas import GREY
from fusionkit.report.enrichment import GeneSets
from fusionkit.report.modules import Modules
from fusionkit.report.parts import Figure, Panel, Section, Table, Text, panel
from fusionkit.report.row_chart import Row, row_chart
from fusionkit.report.subject import Subject
from fusionkit.report.wording import counted, joined, p_value
from fusionkit.survival import UndefinedMetric

_MOST_SHOWN = 15
_MOST_NAMED = 25
_DISCOVERY_RATE = 0.05


def selection_section(subject: Subject, modules: Modules, gene_sets: GeneSets | None) -> Section:
    counts, total = _counts(subject, modules), len(subject.splits)
    is_filter = _filters(subject, counts)
    passed, counts = counts[is_filter], counts[~is_filter].copy()
    needed, nodes = math.ceil(4 * total / 5), counts["node"].unique()
    if counts["unopposed"].all():
        return _nothing_chosen(subject, bool(len(nodes)), gene_sets)
    counts["steady"] = counts["splits"] >= needed
    panels = []
    for node in nodes:
        own, suffix = counts[counts["node"] == node], f" by “{node}”" * (len(nodes) > 1)
        for each in (_frequency(subject, own, node), _steady(own, modules, node, needed, total)):
            panels.append(Panel(each.title + suffix, each.content))
    if gene_sets:
        panels.append(_enrichment(subject, counts[counts["steady"] & ~counts["unopposed"]], passed, modules, gene_sets))
    lead = "Each split selects afresh from its own training patients. A feature that few splits chose may be luck."
    if total == 1:
        lead = "With one split, there is no telling whether other patients would lead to the same features."
    if len(passed):
        earlier = joined(f"“{node}”" for node in passed["node"].unique())
        lead += f" These are the last selections; the earlier ones of {earlier} are in selected.csv."
    if modules.versions:
        lead += " Modules of different splits count as one if they share half of their genes."
    return Section("Selected features", panels, lead)


def _nothing_chosen(subject: Subject, has_selector: bool, gene_sets: GeneSets | None) -> Section:
    told = ["Every feature was kept in every split." if has_selector else "This model has no step that selects."]
    told += ["So there is no list of genes to test against the gene sets."] if gene_sets else []
    expected = has_selector or (gene_sets and not subject.is_baseline)
    content = Text([" ".join(told)], wide=True, missing=True)
    return Section("Selected features", [Panel("No features were singled out", content)] if expected else [])


def _counts(subject: Subject, modules: Modules) -> pd.DataFrame:
    """For each node, modality and feature: the splits that chose it, and its mean place in their rankings.

    It is `unopposed` if every split kept the whole modality.
    """
    records = []
    for split, rows in enumerate(subject.found("selected")):
        places = Counter[tuple[str, str]]()
        for node, modality, feature, _ in rows:
            places[node, modality] += 1
            records.append((node, *modules.name(split, modality, feature), places[node, modality]))
    cut = {
        (step.node, modality)
        for plan, widths in zip(subject.plans, subject.found("widths"), strict=True)
        for step in plan.steps
        if step.kind == "selector"
        for modality, wire in step.inputs[FEATURES].items()
        if widths[step.outputs[MAIN][modality]] < widths[wire]
    }
    table = pd.DataFrame(records, columns=["node", "modality", "feature", "place"])
    counts = table.groupby(["node", "modality", "feature"], sort=False)["place"].agg(splits="size", mean_rank="mean")
    counts = counts.reset_index().sort_values(["splits", "mean_rank"], ascending=[False, True], kind="stable")
    uncut = [key not in cut for key in zip(counts["node"], counts["modality"], strict=True)]
    return counts.assign(unopposed=pd.Series(uncut, counts.index, bool))


def _filters(subject: Subject, counts: pd.DataFrame) -> pd.Series:
    """Which rows of `counts` come from a selector whose choice a later one narrows."""
    narrowing = set(counts.loc[~counts["unopposed"], ["node", "modality"]].itertuples(index=False, name=None))
    earlier = {
        (before.node, modality)
        for step in subject.plan.steps
        if step.kind == "selector"
        for modality, wire in step.inputs[FEATURES].items()
        if (step.node, modality) in narrowing
        for before in subject.plan.behind([wire]).steps
    }
    return pd.Series(
        [key in earlier for key in zip(counts["node"], counts["modality"], strict=True)], counts.index, bool
    )


@panel("Most often selected")
def _frequency(subject: Subject, counts: pd.DataFrame, node: str) -> Figure:
    top, total, colours = counts[~counts["unopposed"]].head(_MOST_SHOWN), len(subject.splits), subject.modality_colours
    if top.empty:
        raise UndefinedMetric("every feature was kept in every split, so nothing was chosen")
    rows = [
        Row(row.feature, row.splits / total, [f"{row.splits}/{total}"], colour=colours.get(row.modality, GREY))
        for row in top.itertuples()
    ]
    legend = [(name, colours.get(name, GREY)) for name in top["modality"].unique()]
    drawing = row_chart(rows, Axis.around("Share of splits", [0, 1], 2, True), ["Splits"], bars=True, legend=legend)
    caption = "Ties are broken by the selector's own ranking."
    if whole := list(counts.loc[counts["unopposed"], "modality"].unique()):
        caption += f" Not drawn, because all their features were kept: {joined(whole)}."
    return Figure(f"selection-{node}", drawing, counts.drop(columns="node"), caption)


@panel("Steadily selected")
def _steady(counts: pd.DataFrame, modules: Modules, node: str, needed: int, total: int) -> Table:
    rows = []
    for modality, own in counts.groupby("modality", sort=False):
        steady = own.loc[own["steady"], "feature"]
        named = "all were kept" if own["unopposed"].all() else listing(steady, _MOST_NAMED) or "none"
        rows.append([str(modality), named, f"{len(steady):,} of {len(own):,}"])
    data = counts.loc[counts["steady"], ["modality", "feature", "splits"]]
    if modules.versions:
        features = zip(data["modality"], data["feature"], strict=True)
        data = data.assign(genes=[" ".join(modules.genes(key)) if key in modules.versions else "" for key in features])
    caption = f"Chosen in at least {needed} of {counted(total, 'split')}, out of all that any split chose."
    return Table(["Modality", "Features", "Number"], rows, caption, labels=2, name=f"steady-{node}", data=data)


@panel("Gene sets among the steady selections")
def _enrichment(
    subject: Subject, steady: pd.DataFrame, passed: pd.DataFrame, modules: Modules, gene_sets: GeneSets
) -> Table:
    """`passed` are the earlier selectors' choices. As the background, they keep a filter's bias out of the tests."""
    lists = {}
    several = steady["node"].nunique() > 1
    for (node, modality), own in steady.groupby(["node", "modality"], sort=False):
        if block := subject.cohort.blocks.get(modality):
            offered = set(passed.loc[passed["modality"] == modality, "feature"])
            background = [name for name in block.features if name in offered] or block.features
            singles = [name for name in own["feature"] if (modality, name) not in modules.versions]
            lists[f"{modality}, by {node}" if several else modality] = singles, background
            for name in own["feature"]:
                if (modality, name) in modules.versions:
                    lists[f"{modality}: {name}"] = modules.genes((modality, name)), background
    if not any(gene_sets.known(genes) for genes, _ in lists.values()):
        if steady.empty:
            raise UndefinedMetric("no feature was steadily selected")
        raise UndefinedMetric(
            f"the gene sets name genes such as {next(iter(gene_sets.sets_of))}, and none of the steady features "
            f"({listing(steady['feature'], 3)}) is such a gene, or a module of them that this run formed"
        )
    data, tests = gene_sets.enrichment(lists)
    rows = [
        [
            row.gene_set.replace("_", " "),
            f"{row.list} ({listing(row.genes.split(), 4)})",
            f"{row.overlap} of {row.list_size}",
            f"{row.list_size * row.set_size / row.background:.1f}",
            p_value(row.p),
            p_value(row.q),
        ]
        for row in data.head(10).itertuples()
    ]
    caption = (
        f"{(data['q'] < _DISCOVERY_RATE).sum():,} of {counted(tests, 'test')} passed a false discovery rate (q) of "
        f"{_DISCOVERY_RATE:.0%}; the strongest are listed whether they passed or not. Hypergeometric tests against the "
        f"modality's genes that are in any set{' and passed the earlier selection' * bool(len(passed))}. They take "
        "genes to be independent, which flatters co-expressed genes, and neighbours in copy-number data."
    )
    header = ["Gene set", "Selection", "In the set", "Expected", "p", "q"]
    return Table(header, rows, caption, labels=2, wide=True, name="enrichment", data=data)
