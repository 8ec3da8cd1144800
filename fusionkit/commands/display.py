"""What a run shows on the terminal."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

from fusionkit.errors import listing
from fusionkit.evaluation.verdict import difference_text
from fusionkit.results.outputs import describe_cohort, study_notices
from fusionkit.trials.jobs import Result
from fusionkit.trials.study import BASELINE, Study, describe_splits

_COLUMNS = {"auc": "AUC", "uno_c": "Uno's C", "horizon_auc": "AUC(t)", "integrated_brier": "IBS"}


class Display:
    """Results go to standard output; progress and warnings go to standard error."""

    def __init__(self, quiet: bool) -> None:
        self.quiet = quiet
        self.console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)

    def study(self, study: Study) -> None:
        self.note(study_text(study))

    def results(self, summary: Mapping[str, Any], out: Path) -> None:
        self.note(f"\n{results_text(summary, out)}")

    def note(self, text: str) -> None:
        if not self.quiet:
            print(text, flush=True)

    def warn(self, message: str) -> None:
        self.console.print(message, style="yellow")

    @contextmanager
    def progress(self, study: Study) -> Iterator[Callable[[Result, bool], None]]:
        columns = TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TextColumn("fits")
        clocks = TimeElapsedColumn(), TextColumn("left"), TimeRemainingColumn()
        total, causes = sum(map(study.fits, study.recipes)), set()
        hidden = self.quiet or not self.console.is_terminal
        with Progress(*columns, *clocks, console=self.console, disable=hidden, speed_estimate_period=3600) as bars:
            task = bars.add_task("Fitting", total=total)

            def advance(result: Result, resumed: bool) -> None:
                job = result.job
                fits = 1 if job.trial is None else study.recipes[job.model].settings.evaluate.inner_folds
                done = bars.tasks[0].completed + fits
                if resumed:
                    bars.reset(task, completed=int(done), description="Resuming")
                else:
                    bars.update(task, advance=fits, description="Fitting")
                # A log file cannot show a bar, so it gets a line at every tenth.
                tenth = 10 * done // total > 10 * (done - fits) // total
                if tenth and not (self.console.is_terminal or self.quiet or resumed):
                    left = bars.tasks[0].time_remaining
                    self.console.print(f"{done:.0f}/{total} fits" + (f", about {left:.0f} s left" if left else ""))
                if result.error and job.trial is not None and (job.model, result.error) not in causes:
                    causes.add((job.model, result.error))
                    self.warn(f"A trial of {job.model} failed, with {job.candidate}: {result.error}")

            yield advance


def study_text(study: Study) -> str:
    cohort = describe_cohort(study.cohort)
    counts = f"{cohort['patients']:,} patients, {cohort['events']:,} events"
    lines = [f"{cohort['name']}: {counts}; {describe_splits(study.splits)}"]
    for reason, entry in cohort["exclusions"].items():
        lines.append(f"  left out {entry['count']:,}: {reason} ({listing(entry['patients'], 3)})")
    for name, block in cohort["modalities"].items():
        absent = cohort["patients"] - block["patients"]
        lines.append(f"  {name}: {block['features']:,} features" + f", absent for {absent:,} patients" * bool(absent))
    return "\n".join([*lines, *study_notices(study)])


def results_text(summary: Mapping[str, Any], out: Path) -> str:
    models, total = summary["models"], len(summary["splits"])
    rows, remarks = [["model", "C (SD)", *_COLUMNS.values()]], []
    for name, model in models.items():
        if "c_index" in model:
            c_index = model["c_index"]
            first = "failed" if model["failures"] else _mean(c_index)
            first += "" if c_index["sd"] is None else f" ({c_index['sd']:.3f})"
            rows.append([name, first, *(_mean(model[key]) if key in model else "" for key in _COLUMNS)])
        for key, label in {"c_index": "C", **_COLUMNS}.items():
            if (undefined := model.get(key, {}).get("undefined")) and not model["failures"]:
                reason = next(iter(undefined.values()))
                remarks.append(f"{label} is undefined in {len(undefined)} of {total} splits: {reason}.")
        for target, scores in model["targets"].items():
            remarks.append(f"{name}, {target}: " + ", ".join(f"{key} {_mean(score)}" for key, score in scores.items()))
        remarks += _controls(name, model)
        if model["failed_trials"]:
            remarks.append(f"{name}: {model['failed_trials']} trials failed and were not chosen; see trials.csv.")
    horizon = f"{summary['horizon']:g} {summary['cohort']['unit'] or ''}".strip()
    table = [aligned(rows), f"Uno's C, AUC(t) and the integrated Brier score (IBS) are up to {horizon}."]
    verdicts = [m["verdict"]["sentence"] for name, m in models.items() if "verdict" in m and name != BASELINE]
    return "\n".join(
        [*(table if len(rows) > 1 else []), *dict.fromkeys(remarks), "", *verdicts, f"Results are in {out}"]
    )


def _controls(name: str, model: Mapping[str, Any]) -> Iterator[str]:
    for block, gain in model.get("contributions", {}).items():
        yield f"{name}: {block} adds {difference_text(gain)}."
    if "shuffled" in model:
        yield f"{name}: C is {_mean(model['shuffled'])} on shuffled outcomes, where 0.5 is expected."
    for cohort, scores in model.get("external", {}).items():
        c_index, counts = _mean({"mean": scores["c_index"]}), "{patients:,} patients, {events:,} events"
        yield f"{name}: C is {c_index} on {cohort} ({counts.format(**scores)})."
        yield from (f"{cohort}: {notice}" for notice in scores["notices"])


def aligned(rows: Sequence[Sequence[str]], indent: str = "") -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(indent + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _mean(score: Mapping[str, Any]) -> str:
    return "undefined" if score["mean"] is None else f"{score['mean']:.3f}"
