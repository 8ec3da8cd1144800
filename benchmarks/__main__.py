"""python -m benchmarks [NAME...]: runs the speed benchmarks, each in a process of its own, and prints one table."""

import pickle
import platform
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.timing import CORES, Row, process_cost

NAMES = ("forest", "training", "protocol", "auto", "dgm2fs", "lasso", "nuclei", "startup", "predict", "reading")
ON_REQUEST = ("recipes", "scaling", "report")
_MEASURE = "import pickle, sys, benchmarks.{} as b; pickle.dump(b.measure(), open(sys.argv[1], 'wb'))"


def measure(name: str) -> list[Row]:
    """A row that has no peak memory of its own gets that of its whole benchmark, peers included."""
    with TemporaryDirectory() as folder:
        rows = Path(folder, "rows")
        _, peak = process_cost(["-c", _MEASURE.format(name), rows], Path(__file__).parent.parent)
        return [replace(row, gibibytes=row.gibibytes or peak) for row in pickle.loads(rows.read_bytes())]


def cells(row: Row) -> list[str]:
    peer = f"{row.peer}, {row.peer_seconds:.3g} s" if row.peer_seconds else ""
    ratio = f"{row.peer_seconds / row.seconds:.1f}x" if row.peer_seconds else ""
    target = "" if row.target is None else f"{row.target:g}x" if row.peer else f"{row.target:g} s"
    return [row.work, f"{row.seconds:.3g} s", peer, ratio, target, f"{row.gibibytes:.1f}", row.remark]


if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - {*NAMES, *ON_REQUEST}:
        sys.exit(f"no benchmark {', '.join(unknown)}; there are {', '.join(NAMES + ON_REQUEST)}")
    print(f"{CORES} cores, {platform.machine()}, Python {platform.python_version()}\n")
    print("| Work | Ours | Peer | Ratio | Target | Peak GiB | Remark |\n|---|---|---|---|---|---|---|")
    for each in sys.argv[1:] or NAMES:
        for found in measure(each):
            print(f"| {' | '.join(cells(found))} |", flush=True)
