"""The report: one page that needs nothing else, and its figures as files."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from fusionkit.report.accuracy import accuracy_section, auc_over_time
from fusionkit.report.comparison import comparison_section
from fusionkit.report.construction import construction_section
from fusionkit.report.enrichment import GeneSets
from fusionkit.report.methods import methods_section
from fusionkit.report.modules import Modules
from fusionkit.report.parts import Figure, Panel, Section, Text
from fusionkit.report.patients import cohort_section
from fusionkit.report.reliance import reliance_section
from fusionkit.report.risk_groups import risk_section
from fusionkit.report.selection import selection_section
from fusionkit.report.subgroups import subgroup_section
from fusionkit.report.subject import Subject
from fusionkit.report.verdict import in_order, leader, verdict
from fusionkit.results.folder import write_table
from fusionkit.results.scoring import Evaluation
from fusionkit.storage import write_whole

_TEMPLATES = Environment(
    loader=PackageLoader("fusionkit.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def write_report(
    folder: Path,
    evaluations: Sequence[Evaluation],
    summary: Mapping[str, Any],
    gene_sets: Mapping[str, Sequence[str]] | None,
) -> None:
    """Writes report.html and figures/."""
    subjects = in_order([Subject(each, summary["models"][each.model]) for each in evaluations])
    best, sets = leader(subjects), GeneSets(gene_sets) if gene_sets else None
    clinic = next((auc_over_time(each) for each in subjects if each.is_baseline and each.complete), None)
    details = {each: _model_sections(each, clinic, sets) for each in subjects}
    opening = comparison_section(subjects, summary["scheme"])
    closing = [
        cohort_section(best.cohort),
        methods_section(sorted(subjects, key=lambda each: each is not best), summary, sets),
    ]
    files = _save_figures(folder, {"": [opening, *closing]} | {each.name: own for each, own in details.items()})
    page = _TEMPLATES.get_template("report.html").render(
        summary=summary,
        verdict=verdict(subjects),
        best=best,
        opening=opening,
        featured=details.pop(best),
        others=details,
        closing=closing,
        files=files,
    )
    write_whole(folder / "report.html", page)


def _model_sections(subject: Subject, clinic: pd.DataFrame | None, gene_sets: GeneSets | None) -> list[Section]:
    sections = []
    if subject.complete:
        modules = Modules.of(subject)
        sections += [risk_section(subject), accuracy_section(subject, clinic)] if subject.predicts_survival else []
        sections += [reliance_section(subject, modules), selection_section(subject, modules, gene_sets)]
        sections.append(subgroup_section(subject))
    return [section for section in (*sections, construction_section(subject)) if section.panels]


def _save_figures(folder: Path, sections: Mapping[str, Sequence[Section]]) -> dict[Panel, str]:
    """Saves each model's figures and tables in its own folder, and returns their paths without the endings."""
    files: dict[Panel, str] = {}
    taken = set()
    for model, own in sections.items():
        for panel in (panel for section in own for panel in section.panels):
            content = panel.content
            if isinstance(content, Text) or content.data is None:
                continue
            stem = "/".join(re.sub(r"[^\w+-]+", "-", part)[:60] for part in ("figures", model, content.name) if part)
            # Some file systems ignore case.
            while stem.casefold() in taken:
                stem += "_"
            taken.add(stem.casefold())
            files[panel] = stem
            (folder / stem).parent.mkdir(parents=True, exist_ok=True)
            write_table(folder / f"{stem}.csv", content.data)
            if isinstance(content, Figure):
                write_whole(folder / f"{stem}.svg", content.drawing.svg(panel.title))
    return files
