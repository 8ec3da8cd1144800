"""`rsf` selection beside ranger's fastest rule and permutation importance, with 500 trees on all cores."""

from dataclasses import replace

import numpy as np

from benchmarks import simulated
from benchmarks.timing import CORES, DATA, Row, run_r, timed
from fusionkit import Block, Registry, Training
from fusionkit.cohort.loading import load_cohort
from fusionkit_builtins.selectors.rsf import ForestSelector

TOP = 80
COHORTS = 20
_RANGER = """
time <- read("time"); x <- matrix(read("x"), length(time)); colnames(x) <- seq_len(ncol(x))
y <- survival::Surv(time, read("event")); loadNamespace("ranger") -> ranger
seconds <- system.time(fit <- ranger::ranger(
  x = x, y = y, num.trees = 500, splitrule = "maxstat", importance = "permutation", min.node.size = 15,
  replace = FALSE, num.threads = read("threads"), write.forest = FALSE, seed = 1, verbose = FALSE
))[["elapsed"]]
result <- c(seconds, fit$variable.importance)
"""


def ranger(values: np.ndarray, known: Training) -> tuple[float, np.ndarray]:
    found = run_r(_RANGER, x=values, time=known.time, event=known.event, threads=np.array(CORES))
    return float(found[0]), found[1:]


def ours(values: np.ndarray, known: Training, importance: str) -> tuple[float, np.ndarray]:
    selector = ForestSelector(ForestSelector.Options(importance=importance))
    return timed(lambda: selector.score(Block.table(values), replace(known, threads=CORES)), repeats=2)


def planted(seed: int) -> tuple[np.ndarray, Training]:
    """Five features act alone, with falling strength. Two more count only when both are high."""
    values = np.random.default_rng(seed).standard_normal((812, 19_006), np.float32)
    both = (values[:, 5] > 0) & (values[:, 6] > 0)
    return values, simulated.outcomes(values[:, :5] @ [0.6, -0.5, 0.4, -0.35, 0.3] + 1.2 * (both - 0.25), seed)


def measure() -> list[Row]:
    seconds, found = {name: [] for name in ("ranger", "split", "permutation")}, {}
    for values, known in map(planted, range(COHORTS)):
        results = {"ranger": ranger(values, known)} | {name: ours(values, known, name) for name in list(seconds)[1:]}
        for name, (taken, scores) in results.items():
            seconds[name].append(taken)
            found[name] = found.get(name, 0) + np.isin(range(7), np.argsort(-scores)[:TOP])
    told = {
        name: f"{counts[:5].sum()} of {5 * COHORTS} and {counts[5:].sum()} of {2 * COHORTS}"
        for name, counts in found.items()
    }
    rows = [
        Row(
            f"`rsf` selection by {name} importance, 812 x 19,006",
            float(np.median(seconds[name])),
            "ranger `maxstat`",
            float(np.median(seconds["ranger"])),
            5,
            f"Planted and interacting features in the top {TOP}: {told[name]}; ranger {told['ranger']}",
        )
        for name in ("split", "permutation")
    ]
    return [*rows, _real()]


def _real() -> Row:
    folder = DATA / "cohorts" / "tcga-brca"
    keys = {"outcome": "clinical.csv", "modalities": {"cna": "cna_wide.csv.gz"}}
    cohort = load_cohort(keys, Registry.installed(), folder)
    values, known = np.nan_to_num(cohort.blocks["cna"].values), cohort.outcomes
    work = "`rsf` selection, tcga-brca's `cna_wide`, {} x {:,}".format(*values.shape)
    return Row(work, ours(values, known, "split")[0], "ranger `maxstat`", ranger(values, known)[0], 5)
