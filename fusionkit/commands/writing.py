"""Putting a run's results in its folder."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from fusionkit.errors import InputError, listing
from fusionkit.prediction.external import External
from fusionkit.prediction.final import final_model
from fusionkit.results.controls import add_controls
from fusionkit.results.folder import RunFolder
from fusionkit.results.outputs import build_summary, write_tables
from fusionkit.results.scoring import Evaluation
from fusionkit.storage import digest

_CONTROLS = ("contributions", "shuffled", "external")
_EXTERNAL = "external.csv"


@dataclass(frozen=True)
class Extras:
    """What a run was asked for that changes none of its predictions."""

    report: bool
    gene_sets: Mapping[str, Sequence[str]] | None
    contributions: bool
    shuffled: int
    externals: Sequence[External]

    @cached_property
    def asked(self) -> dict[str, Any]:
        gene_sets = (
            self.report and self.gene_sets and digest({name: sorted(genes) for name, genes in self.gene_sets.items()})
        )
        external = self.externals and digest([[each.name, each.cohort.hashes] for each in self.externals])
        asked: dict[str, Any] = {"report": self.report, "gene_sets": gene_sets, "external": external}
        asked |= {"contributions": self.contributions, "shuffled": self.shuffled}
        return {name: value for name, value in asked.items() if value}


class Stopwatch:
    def __init__(self) -> None:
        self.laps: dict[str, float] = {}
        self._last = time.perf_counter()

    def lap(self, name: str) -> None:
        now = time.perf_counter()
        self.laps[name], self._last = round(now - self._last, 2), now


def is_written(folder: RunFolder, key: str, extras: Extras) -> bool:
    """Whether the folder holds all that this run would write."""
    summary = folder.summary() or {}
    finished = (summary.get("key"), summary.get("status")) == (key, "finished") and not summary["unwritten"]
    return finished and extras.asked.items() <= summary["extras"].items() and folder.is_whole()


def refuse_losses(folder: RunFolder, key: str, extras: Extras) -> None:
    """Writing anew drops the controls that are not asked for again."""
    summary = folder.summary() or {}
    had = summary["extras"] if summary.get("key") == key else {}
    if lost := [f"--{name}" for name in _CONTROLS if name in had and name not in extras.asked]:
        raise InputError(f"{folder.path}: holds the results of {listing(lost)}. Ask for them again, or add --overwrite")
    if extras.externals and (folder.path / _EXTERNAL).exists() and Path(_EXTERNAL) not in folder.files():
        raise InputError(f"{folder.path}: already has {_EXTERNAL}. Choose another --out, or add --overwrite")


def write_results(
    folder: RunFolder, evaluations: Sequence[Evaluation], key: str, extras: Extras, stopwatch: Stopwatch
) -> None:
    """A model or a report that cannot be written is named in the summary, under `unwritten`, and costs nothing else."""
    study = evaluations[0].study
    controls = [each for each in evaluations if each.model in study.controls]
    evaluations = [each for each in evaluations if each not in controls]
    summary = build_summary(study, evaluations, key)
    add_controls(summary["models"], controls)
    unwritten = {each.model: str(result.error) for each in controls for result in each.failures.values()}
    with folder.replacing() as draft:
        write_tables(draft, evaluations)
        _write_models(draft, evaluations, extras.externals, summary["models"], unwritten)
        if extras.report:
            with _or_else(draft.path, "report.html", unwritten):
                from fusionkit.report.page import write_report

                write_report(draft.path, evaluations, summary, extras.gene_sets)
        stopwatch.lap("writing")
        draft.write_summary(summary | {"extras": extras.asked, "unwritten": unwritten, "seconds": stopwatch.laps})


def _write_models(
    draft: RunFolder,
    evaluations: Sequence[Evaluation],
    externals: Sequence[External],
    summaries: Mapping[str, dict[str, Any]],
    unwritten: dict[str, str],
) -> None:
    tables = []
    for evaluation in evaluations:
        model, saved = evaluation.model, None
        with _or_else(draft.path, f"models/{model}", unwritten):
            if saved := final_model(evaluation):
                saved.save(draft.path / "models" / model)
        for external in externals:
            with _or_else(draft.path, f"{model}'s scores on {external.name}", unwritten):
                if saved and external.suits(evaluation.study, model):
                    scores, table = external.validate(saved)
                    summaries[model].setdefault("external", {})[external.name] = scores
                    tables.append(pd.DataFrame({"model": model, "cohort": external.name, **table}))
    if tables:
        draft.write_table(_EXTERNAL, pd.concat(tables))


@contextmanager
def _or_else(folder: Path, name: str, unwritten: dict[str, str]) -> Iterator[None]:
    before = set(folder.rglob("*"))
    try:
        yield
    except Exception as error:
        unwritten[name] = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        for path in set(folder.rglob("*")) - before:
            if path.is_file():
                path.unlink()
