"""HFBSurv's whole protocol at the paper's size, beside ranger and the plain loop spread over the same cores."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from benchmarks import simulated
from benchmarks.forest import TOP, ranger
from benchmarks.plain_hfbsurv import train_plain
from benchmarks.timing import CORES, Row, command_cost, timed
from fusionkit import Training

PATIENTS = 1015
WIDTHS = {"expression": 19_006, "cna": 24_776, "pathology": 2_343}
SPLITS = 10
RATES = (1.2e-4, 6e-4, 3e-3)


def measure() -> list[Row]:
    keys = simulated.cohort(PATIENTS, WIDTHS)
    with TemporaryDirectory() as folder:
        seconds, peak = command_cost("run", "hfbsurv", "--data", simulated.write(Path(folder), keys), "--device", "cpu")
    selecting, training = _peer_split(keys)
    peer = f"ranger ({SPLITS * selecting:.0f} s) and the plain loop"
    remark = "The peer is ten times one split, without reading, start-up, scoring or a report"
    work = "`run hfbsurv`, 1,015 x 46,125, ten splits, 161 fits"
    return [Row(work, seconds, peer, SPLITS * (selecting + training), 2, remark, peak)]


def _peer_split(keys: dict) -> tuple[float, float]:
    """The seconds of one split's three selections and sixteen fits."""
    outcome = keys["outcome"][: round(0.8 * PATIENTS)]
    known = Training(outcome.index.to_numpy(), outcome["time"].to_numpy(), outcome["event"].to_numpy(bool))
    tables = [table.to_numpy()[: len(known)] for table in keys["modalities"].values()]
    selections = [ranger(table, known) for table in tables]
    tables = [table[:, np.argsort(-scores)[:TOP]] for table, (_, scores) in zip(tables, selections, strict=True)]
    parts = [(np.arange(len(known)), RATES[0])] + [(rows, rate) for rows, _ in known.folds(5) for rate in RATES]
    fits = [([table[rows] for table in tables], known.time[rows], known.event[rows], rate, 0) for rows, rate in parts]
    with ProcessPoolExecutor(CORES, get_context("spawn"), torch.set_num_threads, (1,)) as pool:
        list(pool.map(_train, fits[:CORES]))
        training, _ = timed(lambda: list(pool.map(_train, fits)))
    return sum(seconds for seconds, _ in selections), training


def _train(arguments: tuple) -> None:
    train_plain(*arguments)
