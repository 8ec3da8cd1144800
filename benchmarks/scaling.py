"""Whole commands at the usual size, and at ten times the patients or the features."""

from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import simulated
from benchmarks.timing import Row, command_cost

SIZES = ((1_000, 2_000), (10_000, 2_000), (1_000, 20_000), (1_000, 200_000))
# One split and no search, so that the rows compare single fits.
ONCE = ("--set", "evaluate={holdout: 0.2, repeats: 1}", "--set", "train.learning_rate=6e-4")


def measure() -> list[Row]:
    rows = []
    for patients, features in SIZES:
        widths = {"expression": features // 2, "cna": features * 2 // 5, "pathology": features // 10, "clinical": 4}
        with TemporaryDirectory() as folder:
            simulated.write(Path(folder), simulated.cohort(patients, widths))
            for recipe in ("auto", "hfbsurv"):
                seconds, peak = command_cost("run", recipe, "--data", folder, "--device", "cpu", "--no-tracking", *ONCE)
                rows.append(Row(f"`run {recipe}`, one split, {patients:,} x {features:,}", seconds, gibibytes=peak))
    return rows
