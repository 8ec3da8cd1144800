"""Every shipped recipe from Python, in one process, on one split of the example cohort and of tcga-kirc."""

from functools import partial
from tempfile import TemporaryDirectory

import fusionkit
from benchmarks.timing import DATA, Row, timed

# It needs per-nucleus tables and raw counts.
_LEFT_OUT = "dgm2fs-raw"
_QUICK = {"set": ["evaluate={holdout: 0.2, repeats: 1}"], "workers": 0, "device": "cpu", "track": False, "quiet": True}


def measure() -> list[Row]:
    rows = []
    for recipe in sorted(set(fusionkit.Registry.installed().recipes) - {_LEFT_OUT}):
        seconds = []
        for data in (None, DATA / "cohorts" / "tcga-kirc"):
            with TemporaryDirectory() as out:
                seconds.append(timed(partial(fusionkit.run, recipe, data=data, out=out, **_QUICK))[0])
        rows.append(Row(f"`{recipe}`, tcga-kirc", seconds[1], remark=f"{seconds[0]:.1f} s on the example cohort"))
    return rows
