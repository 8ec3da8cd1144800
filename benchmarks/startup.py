"""What the command line costs before and beside the fits: imports, checks, Ray and MLflow."""

import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.timing import Row, timed

REPEATS = 3
# Twenty trials of next to no work, so that Ray's workers can win back none of the time that they take to start.
SEARCH = {
    "model": {"risk": {"fit": "cox", "inputs": "expression", "with": {"ridge": {"choice": [1, 3, 10, 30]}}}},
    "evaluate": {"folds": 5, "inner_folds": 2},
}
BARE = ("--workers", "0", "--no-tracking")


def command_seconds(*arguments: str) -> float:
    """The best of several runs. Each has a new working folder, so it resumes nothing and creates its MLflow store."""

    def once() -> None:
        with TemporaryDirectory() as folder:
            Path(folder, "search.yaml").write_text(json.dumps(SEARCH))
            line = [sys.executable, "-m", "fusionkit", *arguments]
            done = subprocess.run(line, cwd=folder, capture_output=True, text=True, check=False)
        if done.returncode or "Not logged" in done.stderr:
            raise RuntimeError(done.stderr)

    return timed(once, REPEATS)[0]


def measure() -> list[Row]:
    run = ("run", "search.yaml", "--device", "cpu", "--no-report")
    bare, with_ray, with_both = (command_seconds(*run, *flags) for flags in (BARE, ["--no-tracking"], []))
    remark = f"20 trivial trials and a new store: {bare:.1f} s with neither, {with_ray:.1f} s with Ray alone"
    return [
        Row("`fusionkit --help`", command_seconds("--help"), target=0.3),
        Row("`fusionkit check hfbsurv`", command_seconds("check", "hfbsurv"), target=3, remark="The example cohort"),
        Row("What Ray and MLflow add to a run", with_both - bare, target=10, remark=remark),
    ]
