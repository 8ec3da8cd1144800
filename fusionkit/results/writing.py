"""Putting a run's results in its folder."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fusionkit.prediction.final import final_model
from fusionkit.results.folder import RunFolder
from fusionkit.results.outputs import build_summary, write_tables
from fusionkit.results.scoring import Evaluation
from fusionkit.storage import digest


@dataclass(frozen=True)
class Extras:
    """What a run was asked for that changes none of its predictions."""

    report: bool
    gene_sets: Mapping[str, Sequence[str]] | None

    def asked(self) -> dict[str, Any]:
        gene_sets = (
            self.report and self.gene_sets and digest({name: sorted(genes) for name, genes in self.gene_sets.items()})
        )
        return {name: value for name, value in {"report": self.report, "gene_sets": gene_sets}.items() if value}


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
    return finished and extras.asked().items() <= summary["extras"].items() and folder.is_whole()


def write_results(
    folder: RunFolder, evaluations: Sequence[Evaluation], key: str, extras: Extras, stopwatch: Stopwatch
) -> None:
    """A model or a report that cannot be written is named in the summary, under `unwritten`, and costs nothing else."""
    summary, unwritten = build_summary(evaluations[0].study, evaluations, key), dict[str, str]()
    with folder.replacing() as draft:
        write_tables(draft, evaluations)
        for evaluation in evaluations:
            with _or_else(draft.path, f"models/{evaluation.model}", unwritten):
                if saved := final_model(evaluation):
                    saved.save(draft.path / "models" / evaluation.model)
        if extras.report:
            with _or_else(draft.path, "report.html", unwritten):
                from fusionkit.report.page import write_report

                write_report(draft.path, evaluations, summary, extras.gene_sets)
        stopwatch.lap("writing")
        draft.write_summary(summary | {"extras": extras.asked(), "unwritten": unwritten, "seconds": stopwatch.laps})


@contextmanager
def _or_else(folder: Path, name: str, unwritten: dict[str, str]) -> Iterator[None]:
    before = set(folder.rglob("*"))
    try:
        yield
    except Exception as error:
        unwritten[name] = f"{type(error).__name__}: {error}"
        for path in set(folder.rglob("*")) - before:
            if path.is_file():
                path.unlink()
