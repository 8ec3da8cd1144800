"""`fusionkit slides`, from files to tables."""

import hashlib
import json
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock, Timeout
from joblib import cpu_count

from fusionkit import InputError, write_whole
from fusionkit_builtins.slides.measuring import PER_SLIDE, Job
from fusionkit_builtins.slides.settings import Settings
from fusionkit_builtins.slides.sources import Source, find_sources
from fusionkit_builtins.slides.tables import OUTPUTS, cohort_lines, write_table
from fusionkit_builtins.slides.workers import run_jobs

_LOG = "slide_log.csv"
_LOG_COLUMNS = ["slide", "patient_id", "status", "problem", "mpp", "tiles", "nuclei", "path"]
# Each worker holds a copy of the model.
_WORKERS_WITH_A_MODEL = 2


@dataclass(frozen=True, eq=False)
class Processed:
    """`slides` has a row a slide, whose `status` is measured, skipped or failed. `cohort` is YAML naming `tables`."""

    slides: pd.DataFrame
    tables: dict[str, Path]
    cohort: str

    @property
    def failed(self) -> list[str]:
        return list(self.slides["slide"][self.slides["status"] == "failed"])

    def __repr__(self) -> str:
        measured = self.slides[self.slides["status"] == "measured"]
        counts = ", ".join(f"{count:,} {status}" for status, count in self.slides["status"].value_counts().items())
        return (
            f"Slides: {counts} (see {_LOG}). Patients: {measured['patient_id'].nunique():,}. "
            f"Nuclei: {measured['nuclei'].sum():,}.\nAdd to cohort.yaml:\n\n{self.cohort}"
        )


def process(paths: Sequence[Path], out: Path, settings: Settings) -> Processed:
    out, sources = out.resolve(), find_sources(paths, settings)
    _check_folder(out, sources)
    key = _key(settings)
    jobs = [Job(source, out, settings, key) for source in sources if not source.skipped]
    if not jobs:
        raise InputError(*(f"{source.path}: {source.skipped}" for source in sources))
    for source in sources:
        if source.skipped:
            print(f"Skipped {source.path}: {source.skipped}", file=sys.stderr)
    (out / PER_SLIDE).mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(out / PER_SLIDE / ".lock", timeout=0):
            return _gather(sources, jobs, _measure(jobs, settings))
    except Timeout:
        raise InputError(f"{out}: another `fusionkit slides` is writing there") from None


def _check_folder(out: Path, sources: Sequence[Source]) -> None:
    if out.exists() and not out.is_dir():
        raise InputError(f"{out}: is a file; --out names a folder")
    if any(source.path.parent.resolve() == out for source in sources):
        raise InputError(f"{out}: holds the slides themselves; give --out a folder of its own")
    if not (out / PER_SLIDE).is_dir():
        for path in [*(out / f"{name}.csv" for name in OUTPUTS), *out.glob("*_labels.png")]:
            if path.exists():
                raise InputError(f"{path}: was not written by `fusionkit slides`; give --out a folder of its own")


def _key(settings: Settings) -> str:
    deciding = settings.model_dump(include={"mpp", "tiles", "tile_microns", "normalize", "masks"})
    parts: list[object] = [deciding, sorted(settings.features)]
    parts += [path.read_bytes().hex() for path in sorted(Path(__file__).parent.glob("*.py"))]
    if settings.model:
        from fusionkit_builtins.slides.embeddings import load_embedder

        # Loaded afresh, since a folder's files may have changed since an earlier call.
        load_embedder.cache_clear()
        parts.append(load_embedder(settings.model, settings.device).fingerprint())
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def _measure(jobs: Sequence[Job], settings: Settings) -> dict[str, dict[str, Any]]:
    facts = {job.source.name: earlier for job in jobs if (earlier := job.earlier_facts())}
    if facts and not settings.quiet:
        print(f"{len(facts):,} of {len(jobs):,} slides were measured earlier", file=sys.stderr)
    waiting, cores, workers = [job for job in jobs if job.source.name not in facts], cpu_count(), settings.workers
    if workers is None:
        workers = 0 if len(jobs) == 1 else min(cores, _WORKERS_WITH_A_MODEL if settings.model else cores)
    workers = min(workers, len(waiting))
    threads = max(1, cores // max(workers, 1))
    for job, found in run_jobs([replace(job, threads=threads) for job in waiting], workers):
        facts[job.source.name] = found
        if "problem" in found and len(jobs) > 1:
            print(f"Failed {job.source.path}: {found['problem']}", file=sys.stderr)
        elif "problem" not in found and not settings.quiet:
            print(f"{len(facts)}/{len(jobs)} {job.source.name}: {found['nuclei']:,} nuclei", file=sys.stderr)
    return facts


def _gather(sources: Sequence[Source], jobs: Sequence[Job], facts: dict[str, dict[str, Any]]) -> Processed:
    out, settings = jobs[0].out, jobs[0].settings
    measured = [job for job in jobs if "problem" not in facts[job.source.name]]
    if not measured:
        raise InputError(*(f"{job.source.path}: {facts[job.source.name]['problem']}" for job in jobs))
    wanted = {*settings.features, *["embeddings"] * bool(settings.model)}
    tables = {name: out / f"{name}.csv" for name, output in OUTPUTS.items() if output.feature_set in wanted}
    for name, path in tables.items():
        write_table(path, OUTPUTS[name], measured)
    log = pd.DataFrame([_log_row(source, facts.get(source.name, {})) for source in sources], columns=_LOG_COLUMNS)
    log = log.astype({"tiles": "Int64", "nuclei": "Int64"})
    write_whole(out / _LOG, log.to_csv(index=False, lineterminator="\n"))
    return Processed(log, tables, cohort_lines(tables))


def _log_row(source: Source, facts: dict[str, Any]) -> dict[str, Any]:
    status = "skipped" if source.skipped else "failed" if "problem" in facts else "measured"
    named = {"slide": source.name, "patient_id": source.patient, "path": str(source.path)}
    return named | {"status": status, "problem": source.skipped} | facts
