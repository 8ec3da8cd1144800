"""`auto` on tcga-brca as a whole command, beside glmnet's cross-validated ridge Cox with its folds on all cores."""

import numpy as np

from benchmarks.timing import CORES, DATA, Row, command_cost, run_r
from fusionkit import Registry
from fusionkit.cohort.loading import load_cohort
from fusionkit.evaluation.splits import given_splits

_GLMNET = """
time <- read("time"); x <- matrix(read("x"), length(time)); y <- survival::Surv(pmax(time, 1e-3), read("event"))
fold <- read("fold"); penalised <- read("penalised"); loadNamespace("glmnet") -> glmnet
result <- system.time(fits <- parallel::mclapply(unique(fold), function(held) glmnet::cv.glmnet(
  x[fold != held, ], y[fold != held], family = "cox", alpha = 0, nlambda = 15, nfolds = 5, penalty.factor = penalised,
  cox.ties = "breslow"
), mc.cores = read("cores"), mc.preschedule = FALSE))[["elapsed"]]
stopifnot(all(sapply(fits, inherits, "cv.glmnet")))
"""


def measure() -> list[Row]:
    folder, registry = DATA / "cohorts" / "tcga-brca", Registry.installed()
    line = "run", "auto", "--data", folder, "--folds", folder / "folds.csv", "--device", "cpu"
    seconds, peak = min(command_cost(*line) for _ in range(2))
    cohort, splits = given_splits(load_cohort(folder, registry), folder / "folds.csv", registry)
    values = np.hstack([block.values for block in cohort.blocks.values()])
    peer = run_r(
        _GLMNET,
        x=np.where(np.isnan(values), np.nanmean(values, 0), values),
        time=cohort.outcomes.time,
        event=cohort.outcomes.event,
        fold=sum(number * np.isin(range(len(cohort)), split.test) for number, split in enumerate(splits)),
        penalised=np.concatenate([[name != "clinical"] * block.width for name, block in cohort.blocks.items()]),
        cores=np.array(CORES),
    )
    remark = "Ours includes reading, the saved model, the report and MLflow; the peer only fits"
    return [Row("`run auto`, tcga-brca, five folds", seconds, "glmnet's ridge Cox", float(peer[0]), 2, remark, peak)]
