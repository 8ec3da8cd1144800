"""`fusionkit predict` as a whole command: starting Python, reading CSV files, checking them, and writing risks."""

import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import fusionkit
from benchmarks import simulated
from benchmarks.timing import Row, timed

PATIENTS = 1000
# Those of the TCGA cohorts in the accuracy benchmark.
WIDTHS = {"expression": 1555, "cna": 2778, "pathology": 192}
# These shorten the evaluation and the training, and leave the saved models their full size.
SHORT = ["evaluate={holdout: 0.2, repeats: 1, inner_folds: 2}", "train={epochs: 5, learning_rate: 0.003}"]
RECIPES = ("auto", "hfbsurv")


def write_cohort(folder: Path, patients: int, seed: int) -> Path:
    return simulated.write(folder, simulated.cohort(patients, WIDTHS | {"clinical": 3}, seed), "csv")


def measure() -> list[Row]:
    rows = []
    with TemporaryDirectory() as scratch:
        training, new = write_cohort(Path(scratch, "training"), 500, 0), write_cohort(Path(scratch, "new"), PATIENTS, 1)
        quick = {"workers": 0, "device": "cpu", "track": False, "report": False, "quiet": True}
        run = fusionkit.run(*RECIPES, data=training, out=Path(scratch, "run"), set=SHORT, **quick)
        for recipe in RECIPES:
            arguments = ["predict", run.out / "models" / recipe, "--data", new, "--out", Path(scratch, "risks.csv")]
            line = [sys.executable, "-m", "fusionkit", *arguments]
            seconds, _ = timed(partial(subprocess.run, line, check=True, stdout=subprocess.DEVNULL), repeats=3)
            size = f"{PATIENTS:,} patients x {sum(WIDTHS.values()):,} features"
            rows.append(Row(f"`fusionkit predict` with `{recipe}`, {size}, the whole command", seconds, target=5))
    return rows
