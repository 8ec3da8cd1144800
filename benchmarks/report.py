"""What the report adds to a run: explaining each split's model, and writing the page."""

import cProfile
import pstats
from tempfile import TemporaryDirectory

import fusionkit
from benchmarks.simulated import cohort
from benchmarks.timing import Row

_COHORTS = ((400, {"expression": 20_000, "cna": 25_000, "pathology": 1_000}), (10_000, {"expression": 100, "cna": 50}))
_PARTS = {"attributions", "cluster_groups", "write_report"}


def measure() -> list[Row]:
    return [_row(patients, widths) for patients, widths in _COHORTS]


def _row(patients: int, widths: dict[str, int]) -> Row:
    data = cohort(patients, widths)
    with TemporaryDirectory() as out, cProfile.Profile() as profile:
        fusionkit.run("auto", data=data, out=out, workers=0, device="cpu", track=False, quiet=True)
    found = pstats.Stats(profile).get_stats_profile()
    seconds = sum(own.cumtime for name, own in found.func_profiles.items() if name in _PARTS)
    work = f"Report and attributions for `auto`, {patients:,} patients, {sum(widths.values()):,} features"
    return Row(work, seconds, remark=f"{seconds / found.total_tt:.0%} of the run, both under the profiler")
