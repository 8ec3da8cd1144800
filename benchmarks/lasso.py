"""A lasso Cox path of 50 penalties, against scikit-survival's Coxnet and glmnet on the same penalties.

All use Breslow's ties and their own default tolerance. The remark gives how far each peer's objective lies above ours
at the last penalty, so that speed is not bought with accuracy.
"""

import numpy as np
from sksurv.linear_model import CoxnetSurvivalAnalysis
from sksurv.util import Surv

from benchmarks.dgm2fs import simulated
from benchmarks.timing import Row, run_r, timed
from fusionkit import Block, Training
from fusionkit.survival import PartialLikelihood
from fusionkit_builtins.solvers.design import Design
from fusionkit_builtins.solvers.path import CoxPath
from fusionkit_builtins.solvers.risk_sets import Fits

# Patients, features, and the last penalty as a share of the first.
SIZES = ((328, 165, 0.01), (345, 4526, 0.05), (812, 19006, 0.05))
_GLMNET = """
time <- read("time"); x <- matrix(read("x"), length(time)); y <- survival::Surv(time, read("event"))
seconds <- Inf
for (again in 1:3) seconds <- min(seconds, system.time(
  fit <- glmnet::glmnet(x, y, family = "cox", lambda = read("penalties"), standardize = FALSE, cox.ties = "breslow")
)[["elapsed"]])
result <- c(seconds, fit$beta[, ncol(fit$beta)])
"""


def measure() -> list[Row]:
    return [row for size in SIZES for row in compare(*size)]


def compare(patients: int, width: int, smallest: float) -> list[Row]:
    blocks, training = simulated(patients, (width,))
    seconds, (penalties, ours) = timed(lambda: _path(blocks, training, smallest), repeats=3)
    table, outcome = Design.of(blocks).columns.T.astype(float), Surv.from_arrays(training.event, training.time)
    coxnet = CoxnetSurvivalAnalysis(l1_ratio=1, alphas=penalties)
    peers = {"scikit-survival's Coxnet": timed(lambda: coxnet.fit(table, outcome).coef_[:, -1], repeats=3)}
    found = run_r(_GLMNET, x=table, time=training.time, event=training.event, penalties=penalties)
    peers["glmnet"] = float(found[0]), found[1:]
    likelihood = PartialLikelihood(training.time, training.event, "breslow")

    def objective(coefficients: np.ndarray) -> float:
        return likelihood.loss(table @ coefficients) / patients + penalties[-1] * np.abs(coefficients).sum()

    work = f"Lasso Cox path, {patients} x {width:,}"
    return [
        Row(work, seconds, peer, taken, 2, f"its objective less ours: {objective(theirs) - objective(ours):+.0e}")
        for peer, (taken, theirs) in peers.items()
    ]


def _path(blocks: dict[str, Block], training: Training, smallest: float) -> tuple[np.ndarray, np.ndarray]:
    """Our time includes standardising the features, which the peers are spared."""
    fits = Fits.of(blocks, training, ties="breslow")
    path = CoxPath(Design.of(blocks, fits.order).columns, fits)
    penalties = path.largest * np.geomspace(1, smallest, 50)
    if not all(map(path.move_to, penalties)):
        raise RuntimeError("the path did not converge")
    return penalties, path.coefficients[0]
