"""Loading a cohort from its files, beside pandas reading one of them. Each reading has a process of its own."""

from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from benchmarks.timing import DATA, Row, timed
from fusionkit import Registry
from fusionkit.cohort.loading import load_cohort

PATIENTS, FEATURES = 1015, 46_000
_PEERS = {"patients.csv": pd.read_csv, "genes.csv": pd.read_csv, "patients.parquet": pd.read_parquet}
_LAYOUTS = {"patients.csv": "CSV", "genes.csv": "CSV with genes in rows", "patients.parquet": "Parquet"}


def write_files(folder: Path) -> None:
    random = np.random.default_rng(0)
    ids, genes = [f"P{number:04}" for number in range(PATIENTS)], [f"G{number}" for number in range(FEATURES)]
    outcomes = {"time": random.exponential(size=PATIENTS), "event": random.integers(0, 2, PATIENTS)}
    pd.DataFrame(outcomes, ids).to_csv(folder / "outcome.csv")
    values = random.standard_normal((FEATURES, PATIENTS), np.float32).round(4)
    by_patient = pa.table([ids, *values], ["patient_id", *genes])
    pyarrow.csv.write_csv(by_patient, folder / "patients.csv")
    pyarrow.csv.write_csv(pa.table([genes, *values.T], ["gene", *ids]), folder / "genes.csv")
    pd.DataFrame(values.T, pd.Index(ids, name="patient_id"), genes).to_parquet(folder / "patients.parquet")


def _cost(read: Callable[..., object]) -> tuple[float, float]:
    """Seconds, and the process's peak GiB by Linux's own record: `getrusage` would count the parent's too."""
    if getattr(read, "func", None) is load_cohort:
        read = partial(read, Registry.installed())
    seconds, _ = timed(read)
    return seconds, int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 2**20


def _apart(work: Callable, argument: object):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, argument).result()


def measure() -> list[Row]:
    rows = []
    with TemporaryDirectory() as name:
        _apart(write_files, folder := Path(name))
        for file, peer in _PEERS.items():
            keys = {"outcome": folder / "outcome.csv", "modalities": {"expression": folder / file}}
            seconds, memory = _apart(_cost, partial(load_cohort, keys))
            peer_seconds, peer_memory = _apart(_cost, partial(peer, folder / file))
            work = f"Loading {PATIENTS:,} x {FEATURES:,} from {_LAYOUTS[file]}"
            remark = f"Ours includes joining and checking. The peer peaks at {peer_memory:.1f} GiB"
            rows.append(Row(work, seconds, f"pandas.{peer.__name__}", peer_seconds, remark=remark, gibibytes=memory))
    if (brca := DATA / "cohorts" / "tcga-brca").is_dir():
        seconds, memory = _apart(_cost, partial(load_cohort, brca))
        rows.append(Row("Loading tcga-brca", seconds, gibibytes=memory))
    return rows
