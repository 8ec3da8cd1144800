"""A methods paragraph, written from what was run."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from fusionkit.errors import listing
from fusionkit.graph.intake import Intake
from fusionkit.report.clinical import clinical_columns
from fusionkit.report.enrichment import GeneSets
from fusionkit.report.parts import Panel, Section, Table, Text
from fusionkit.report.patients import median_time
from fusionkit.report.subject import Subject
from fusionkit.report.wording import counted, duration, joined
from fusionkit.trials.search import candidate_count, search_method

_CHECKS = {
    "contributions": "A modality's contribution was the C-index lost when the model was refitted without it.",
    "shuffled": "As a negative control, the evaluation was repeated with the outcomes shuffled between patients.",
    "external": "The models refitted on all patients were applied unchanged to other cohorts.",
}


def methods_section(subjects: Sequence[Subject], summary: Mapping[str, Any], gene_sets: GeneSets | None) -> Section:
    told = [_data(subjects[0], summary), *map(_model, subjects), _statistics(subjects, summary)]
    told.append(_further(subjects, summary, gene_sets))
    hashes = [[name.strip("()"), digest] for name, digest in summary["data_hashes"].items()]
    caption = "SHA-256 of each part as it was read, so the same for any order of rows and any file format."
    panels = [
        Panel("What was done", Text([" ".join(sentences) for sentences in told], wide=True)),
        Panel("Software", Table([], [*map(list, summary["versions"].items()), ["seed", str(summary["seed"])]])),
        Panel("Data fingerprints", Table([], hashes, caption, labels=2)),
    ]
    return Section("Methods", panels, "Generated from this run. Check it before putting it in a paper.")


def _data(subject: Subject, summary: Mapping[str, Any]) -> Iterator[str]:
    cohort, known = subject.cohort, subject.cohort.outcomes
    yield f"The cohort '{cohort.name}' had {counted(len(cohort), 'patient')} and {counted(known.event.sum(), 'event')}."
    if cohort.excluded:
        yield f"Left out before this: {'; '.join(f'{len(ids):,} ({why})' for why, ids in cohort.excluded.items())}."
    yield f"Median follow-up was {median_time(known.time, ~known.event, cohort.unit)}."
    yield f"The data were {joined(f'{name} ({_features(block.width)})' for name, block in cohort.blocks.items())}."
    yield f"All models were evaluated on the same splits ({summary['scheme']})."
    if known.groups is not None:
        yield "Patients of one group were kept on the same side of every split."
    yield "Preprocessing, feature selection, the choice of settings and fitting saw only a split's training patients."


def _features(count: int) -> str:
    return counted(count, "feature")


def _model(subject: Subject) -> Iterator[str]:
    recipe, plan = subject.evaluation.study.recipes[subject.name], subject.plan
    steps = {step.node: step for step in plan.steps if step.operator is not Intake}.values()
    described = "; ".join(_with_options(step.operator.name, step.options.model_dump(mode="json")) for step in steps)
    if subject.is_baseline:
        yield f"The clinical baseline read {listing(clinical_columns(subject.cohort), 20)}."
    else:
        yield f"The model '{subject.name}' read {joined(subject.reads)}."
    yield f"Its steps were: {described}."
    for train in dict.fromkeys(stage.train for stage in plan.stages if stage.train and stage.predicts):
        used = {key: value for key, value in train.model_dump().items() if value}
        if not train.patience:
            del used["validation"]
        yield f"Training used {_with_options('Adam', used)}."
    if recipe.spaces:
        evaluate = recipe.settings.evaluate
        spaces = joined(f"{space.name} ({space.kind} {_value(space.values)})" for space in recipe.spaces)
        yield (
            f"In each split, {search_method(recipe)} search chose among {counted(candidate_count(recipe), 'setting')} "
            f"of {spaces} by {evaluate.inner_folds}-fold inner cross-validation, with transforms and selectors fitted "
            f"{'once a split' if evaluate.fit_steps == 'per_split' else 'in each inner fold'}."
        )
    if subject.summary["final_settings"]:
        yield "The values given above are those of the final fit on all patients."
    if failures := subject.summary["failures"]:
        yield f"It failed in {counted(len(failures), 'fit')}."


def _with_options(name: str, options: Mapping[str, Any]) -> str:
    written = _pairs(options)
    return f"{name} ({written})" if written else name


def _pairs(options: Mapping[str, Any]) -> str:
    return listing((f"{key} {_value(value)}" for key, value in options.items() if value not in (None, {}, [])), 30)


def _value(value: Any) -> str:
    if isinstance(value, Mapping):
        return f"[{_pairs(value)}]"
    if isinstance(value, list | tuple):
        return f"[{listing(map(_value, value), 10)}]"
    if isinstance(value, bool):
        return "on" if value else "off"
    return f"{value:g}" if isinstance(value, float) else str(value)


def _statistics(subjects: Sequence[Subject], summary: Mapping[str, Any]) -> Iterator[str]:
    if any(each.complete and each.predicts_survival for each in subjects):
        yield (
            "Discrimination was measured in each test set by Harrell's C and by an AUC pooled over event times. Uno's "
            "C, the cumulative/dynamic AUC and the integrated Brier score were taken up to "
            f"{duration(summary['horizon'], subjects[0].cohort.unit)} and weighted by the training patients' censoring "
            "distribution. Predicted survival came from a Cox model of the risk in the training patients, with "
            "Breslow's baseline hazard. For Kaplan-Meier curves, log-rank tests and Cox hazard ratios (Efron's ties, "
            "Wald intervals, complete cases), each patient had one risk, from their first test set, in SDs of that "
            "split's training risks. Corrected p-values allow for the overlap of training sets by halving the test "
            "statistic. Risk groups were divided at the median."
        )
    if len(summary["splits"]) > 1:
        yield (
            "Intervals of mean scores and of paired differences are 95% t intervals with Nadeau and Bengio's "
            "correction for overlapping training sets, not adjusted for the number of models."
        )


def _further(subjects: Sequence[Subject], summary: Mapping[str, Any], gene_sets: GeneSets | None) -> Iterator[str]:
    complete = [each for each in subjects if each.complete]
    if complete:
        yield "A feature's effect was the mean absolute change in prediction on swapping it between test patients."
    if any(groups is not None for each in complete for groups in each.found("clusters")):
        yield "Test patients joined the nearest of three k-means groups of the training patients' selected features."
    if gene_sets and any(any(each.found("selected")) for each in complete):
        yield (
            "Features selected in at least four fifths of the splits were tested for over-representation in "
            f"{counted(gene_sets.count, 'gene set')} (hypergeometric tests, with Benjamini and Hochberg's correction)."
        )
    for key, sentence in _CHECKS.items():
        if any(each.summary.get(key) for each in subjects):
            yield sentence
    versions = summary["versions"]
    yield f"This used fusionkit {versions['fusionkit']}, Python {versions['python']} and seed {summary['seed']}."
