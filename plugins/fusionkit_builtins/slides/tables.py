"""The tables that a cohort file can name, written one patient at a time."""

import json
from collections.abc import Callable, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from fusionkit_builtins.slides.measuring import Job
from fusionkit_builtins.slides.nuclei import MEASUREMENTS

_PERCENTILES = (10, 25, 50, 75, 90)


def _distribution(rows: pd.DataFrame) -> pd.DataFrame:
    """One row: the mean, SD and percentiles of each column."""
    percentiles = rows.quantile([value / 100 for value in _PERCENTILES]).set_axis([f"p{p}" for p in _PERCENTILES])
    summary = pd.concat([pd.DataFrame({"mean": rows.mean(), "std": rows.std()}), percentiles.T], axis=1)
    names = [f"{feature}_{statistic}" for feature in summary.index for statistic in summary.columns]
    return pd.DataFrame([summary.to_numpy().ravel()], columns=names)


class Output(NamedTuple):
    """`rows` makes a patient's rows from those that the slides gave for `feature_set`."""

    feature_set: str
    is_bag: bool
    rows: Callable[[pd.DataFrame], pd.DataFrame]


OUTPUTS = {
    "nuclei": Output("nuclei", True, lambda rows: rows[MEASUREMENTS]),
    "nuclear_shape": Output("nuclei", False, lambda rows: _distribution(rows[MEASUREMENTS])),
    "cellprofiler": Output("cellprofiler", False, _distribution),
    "patches": Output("embeddings", True, lambda rows: rows),
    "embeddings": Output("embeddings", False, lambda rows: rows.mean().to_frame().T),
}


def write_table(path: Path, output: Output, jobs: Sequence[Job]) -> None:
    """`jobs` are sorted by patient."""
    draft = path.with_name(f".{path.name}")
    with draft.open("w", encoding="utf-8", newline="") as stream:
        for number, (patient, own) in enumerate(groupby(jobs, lambda job: job.source.patient)):
            rows = output.rows(pd.concat(job.table(output.feature_set) for job in own))
            rows = rows.set_axis(pd.Index([patient] * len(rows), name="patient_id"))
            rows.to_csv(stream, header=not number, float_format="%.6g", lineterminator="\n")
    draft.replace(path)


def cohort_lines(tables: dict[str, Path]) -> str:
    """YAML for a cohort file. Bags are commented out, since only recipes that pool them can run beside one."""
    lines = {False: ["modalities:"], True: ["  # A row a nucleus or patch, for recipes that pool, such as dgm2fs-raw:"]}
    for name, path in tables.items():
        file, is_bag = json.dumps(str(path), ensure_ascii=False), OUTPUTS[name].is_bag
        entry = f"# {name}: {{file: {file}, kind: {name}, bag: true}}" if is_bag else f"{name}: {file}"
        lines[is_bag].append(f"  {entry}")
    return "\n".join(lines[False] + lines[True] * (len(lines[True]) > 1))
