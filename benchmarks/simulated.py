"""Simulated patients of any size."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from fusionkit import Training


def outcomes(log_hazard: np.ndarray, seed: int) -> Training:
    """About a third have an event."""
    random = np.random.default_rng([seed, 1])
    death, lost = random.exponential(np.exp(-log_hazard)), random.exponential(0.4, len(log_hazard))
    patients = np.array([f"P{number:06}" for number in range(len(death))], object)
    return Training(patients, np.minimum(death, lost), death <= lost, seed=seed)


def cohort(patients: int, widths: dict[str, int], seed: int = 0) -> dict:
    """A cohort's keys, with DataFrames. The first three features of each modality are harmful."""
    random = np.random.default_rng(seed)
    tables = {name: random.standard_normal((patients, width), np.float32) for name, width in widths.items()}
    known = outcomes(0.4 * sum(table[:, :3].sum(1) for table in tables.values()), seed)
    ids = pd.Index(known.patients, name="patient_id")
    return {
        "outcome": pd.DataFrame({"time": known.time, "event": known.event * 1}, ids),
        "modalities": {name: pd.DataFrame(table, ids).add_prefix("f") for name, table in tables.items()},
    }


def write(folder: Path, keys: dict, suffix: str = "parquet") -> Path:
    """Saves a `cohort`. A modality named clinical becomes its clinical columns."""
    folder.mkdir(exist_ok=True)
    for name, table in {"outcome": keys["outcome"], **keys["modalities"]}.items():
        getattr(table.round(4), f"to_{suffix}")(folder / f"{name}.{suffix}")
    files = {name: f"{name}.{suffix}" for name in ["outcome", *keys["modalities"]]}
    apart = {name: files.pop(name) for name in ("outcome", "clinical") if name in files}
    (folder / "cohort.yaml").write_text(json.dumps(apart | {"modalities": files}))
    return folder
