"""A methods paragraph, written from what was run."""

from collections.abc import Mapping, Sequence
from typing import Any

from fusionkit.errors import listing
from fusionkit.graph.intake import Intake
from fusionkit.recipe.spaces import Space
from fusionkit.report.clinical import clinical_columns
from fusionkit.report.parts import Panel, Section, Table, Text
from fusionkit.report.patients import median_time
from fusionkit.report.subject import Subject
from fusionkit.report.wording import counted, duration, joined
from fusionkit.trials.search import candidate_count, search_method


def methods_section(subjects: Sequence[Subject], summary: Mapping[str, Any]) -> Section:
    paragraphs = [_data(subjects[0], summary), *map(_model, subjects), _statistics(subjects, summary)]
    hashes = [[name.strip("()"), digest] for name, digest in summary["data_hashes"].items()]
    caption = "SHA-256 of each part as it was read, so the same for any order of rows and any file format."
    panels = [
        Panel("What was done", Text(paragraphs, wide=True)),
        Panel("Software", Table([], [*map(list, summary["versions"].items()), ["seed", str(summary["seed"])]])),
        Panel("Data fingerprints", Table([], hashes, caption, labels=2)),
    ]
    return Section("Methods", panels, "Generated from this run. Check it before putting it in a paper.")


def _data(subject: Subject, summary: Mapping[str, Any]) -> str:
    cohort, known = subject.cohort, subject.cohort.outcomes
    inputs = joined(f"{name} ({counted(block.width, 'feature')})" for name, block in cohort.blocks.items())
    excluded = sum(map(len, cohort.excluded.values()))
    return (
        f"The cohort '{cohort.name}' had {counted(len(cohort), 'patient')} with {counted(int(known.event.sum()), 'event')}"
        + f", after {excluded:,} were left out" * bool(excluded)
        + f"; median follow-up was {median_time(known.time, ~known.event, cohort.unit)}. The data were {inputs}. "
        f"All models were evaluated on the same splits ({summary['scheme']})"
        + ", which kept each group of patients together"
        * (known.groups is not None)
        + ". Every fitted step, from preprocessing and feature selection to the choice of settings, saw only the "
        "training patients of its split."
    )


def _model(subject: Subject) -> str:
    recipe, plan = subject.evaluation.study.recipes[subject.name], subject.plan
    steps = {step.node: step for step in plan.steps if step.operator is not Intake}
    described = [_with_options(step.operator.name, step.options.model_dump(mode="json")) for step in steps.values()]
    read = [name for name in subject.cohort.blocks if any(wire.partition(":")[2] == name for wire in plan.sources)]
    if subject.is_baseline:
        read = [listing(clinical_columns(subject.cohort), 20)]
    role = ", the baseline," * subject.is_baseline
    told = [f"The model '{subject.name}'{role} read {joined(read)} through these steps: {'; '.join(described)}."]
    trains = [stage.train.model_dump(mode="json") for stage in plan.stages if stage.train and stage.predicts]
    for written in dict.fromkeys(
        _with_options("Adam", {k: v for k, v in train.items() if v and (k != "validation" or train["patience"])})
        for train in trains
    ):
        told.append(f"Networks were trained with {written}.")
    if recipe.spaces:
        evaluate = recipe.settings.evaluate
        refitted = "once a split" if evaluate.fit_steps == "per_split" else "in each inner fold"
        told.append(
            f"In each split, {search_method(recipe)} search chose among {counted(candidate_count(recipe), 'candidate')} "
            f"for {joined(map(_space, recipe.spaces))} by {evaluate.inner_folds}-fold inner cross-validation, with "
            f"transforms and selectors fitted {refitted}."
        )
        told += ["The values above are those of the final fit on all patients."] * bool(
            subject.summary["final_settings"]
        )
    if failures := subject.summary["failures"]:
        told.append(f"It failed in {counted(len(failures), 'fit')}.")
    return " ".join(told)


def _with_options(name: str, options: Mapping[str, Any]) -> str:
    written = ", ".join(f"{key} {_value(value)}" for key, value in options.items() if value is not None)
    return f"{name} ({written})" if written else name


def _value(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{listing(map(_value, value), 10)}]"
    return (
        ("on" if value else "off")
        if isinstance(value, bool)
        else f"{value:g}"
        if isinstance(value, float)
        else str(value)
    )


def _space(space: Space) -> str:
    return f"{space.name} ({space.kind} {_value(space.values)})"


def _statistics(subjects: Sequence[Subject], summary: Mapping[str, Any]) -> str:
    told, versions = [], summary["versions"]
    if any(each.complete and each.predicts_survival for each in subjects):
        told.append(
            "Discrimination was measured in each test set by Harrell's C, by an AUC pooled over event times, and, up to "
            f"{duration(summary['horizon'], subjects[0].cohort.unit)}, by Uno's C and the cumulative/dynamic AUC; these "
            "two and the integrated Brier score were weighted by the training patients' censoring distribution. "
            "Survival curves came from Breslow's estimator on the training patients. For Kaplan-Meier curves, log-rank "
            "tests and Cox hazard ratios (Efron's ties, Wald intervals, complete cases), each patient had one risk, from "
            "their first test set, in SDs of that split's training risks; risk groups were divided at the median."
        )
    if len(summary["splits"]) > 1:
        told.append(
            "Intervals of mean scores and of paired differences are 95% t intervals with Nadeau and Bengio's correction "
            "for overlapping training sets, and were not adjusted for the number of models."
        )
    told.append(
        f"The analysis used fusionkit {versions['fusionkit']} on Python {versions['python']}, with seed {summary['seed']}."
    )
    return " ".join(told)
