"""Simulated cohorts, and short ways to run recipes on them."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fusionkit
from fusionkit import Training

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared" / "data"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the real data in ../shared/data are absent")


def patient_ids(count):
    return [f"P{number:05}" for number in range(count)]


def outcomes(log_hazard, seed=0, censoring=0.5, ties=False):
    """Exponential survival times for these log hazards, with independent censoring."""
    random = np.random.default_rng([seed, 1])
    death = random.exponential(np.exp(-np.asarray(log_hazard, float)))
    lost = random.exponential(1 / censoring, len(death))
    time = np.minimum(death, lost)
    time = np.ceil(10 * time) if ties else 10 * time
    return Training(np.array(patient_ids(len(time)), object), time, death <= lost, seed=seed)


def simulated_cohort(patients=150, widths=None, signal=None, seed=0, absent=0.0):
    """A cohort's keys, with DataFrames. `signal` maps the modalities' arrays to a log hazard; by default the first
    feature of each is harmful. Each modality but the first is `absent` for that share of patients.
    """
    random, ids = np.random.default_rng(seed), pd.Index(patient_ids(patients), name="patient_id")
    widths = widths or {"expression": 12, "pathology": 8}
    arrays = {name: random.normal(size=(patients, width)) for name, width in widths.items()}
    log_hazard = signal(arrays) if signal else sum(values[:, 0] for values in arrays.values())
    known = outcomes(log_hazard, seed)
    stage = np.digitize(log_hazard + 2 * random.normal(size=patients), [-1.5, 0, 1.5]) + 1
    columns = {"age": random.normal(60, 10, patients).round(), "sex": random.choice(["female", "male"], patients)}
    clinical = pd.DataFrame({"time": known.time, "event": known.event * 1, **columns, "stage": stage}, ids)
    modalities = {
        name: pd.DataFrame(values, ids, [f"{name}{column}" for column in range(values.shape[1])])
        for name, values in arrays.items()
    }
    for name in list(modalities)[1:]:
        modalities[name] = modalities[name][random.random(patients) >= absent]
    return {
        "outcome": {"file": clinical, "time": "time", "event": "event", "unit": "months"},
        "clinical": {"file": clinical, "columns": ["age", "sex", "stage"]},
        "diagnosis": {"file": clinical, "column": "stage"},
        "modalities": modalities,
    }


def write_cohort(folder, cohort):
    """Saves a `simulated_cohort` as CSV files with a cohort.yaml, and returns the folder."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, table in {"clinical": cohort["outcome"]["file"], **cohort["modalities"]}.items():
        table.to_csv(folder / f"{name}.csv")
    lines = [
        "outcome: {file: clinical.csv, time: time, event: event, unit: months}",
        "clinical: {file: clinical.csv, columns: [age, sex, stage]}",
        "diagnosis: {file: clinical.csv, column: stage}",
        "modalities:",
        *(f"  {name}: {name}.csv" for name in cohort["modalities"]),
    ]
    (folder / "cohort.yaml").write_text("\n".join(lines))
    return folder


def quick_run(*recipes, **options):
    """`fusionkit.run` in this process, on the CPU, with no tracking and no report."""
    quick = {"workers": 0, "device": "cpu", "track": False, "report": False, "quiet": True}
    return fusionkit.run(*recipes, **quick | options)


def mean_c(run, model="model"):
    return run.summary["models"][model]["c_index"]["mean"]


def command(*arguments, **options):
    """Runs the command line in a new process."""
    line = [sys.executable, "-m", "fusionkit", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, check=False, **options)
