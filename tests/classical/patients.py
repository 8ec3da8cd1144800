"""Small simulated problems, and the textbook formulas that the solvers are held to."""

from dataclasses import replace

import numpy as np

from fusionkit import Block
from helpers import outcomes


def simulate(patients=120, widths=(6, 4), seed=0, ties=False, absent=0.0):
    """Blocks `a`, `b`... on odd scales, whose first features are harmful. All but `a` are `absent` for that share."""
    random, blocks, log_hazard = np.random.default_rng(seed), {}, np.zeros(patients)
    for name, width in zip("abcd", widths, strict=False):
        values = random.normal(size=(patients, width)) + 0.5 * random.normal(size=(patients, 1))
        log_hazard += 0.8 * values[:, 0]
        block = Block.table(values * random.uniform(0.1, 10, width) + random.normal(0, 20, width))
        blocks[name] = block if name == "a" else without(block, random.random(patients) < absent)
    stage = np.digitize(log_hazard + random.normal(size=patients), [-1, 0, 1]) + 1.0
    stage[random.random(patients) < absent] = np.nan
    return blocks, replace(outcomes(log_hazard, seed, ties=ties), targets={"diagnosis": stage})


def without(block, absent):
    return block.take(np.flatnonzero(~absent)).spread(~absent)


def take(blocks, rows):
    return {name: block.take(rows) for name, block in blocks.items()}


def make(operator, **options):
    return operator(operator.Options(**options))


def fitted_risk(operator, blocks, training, **options):
    estimator = make(operator, **options)
    return estimator.predict(blocks, estimator.fit(blocks, training))


def standardised(block):
    """Z-scores among those who have the block, and zero for the rest."""
    known = block.values[block.present].astype(float)
    return (block.values - known.mean(0)) / known.std(0) * block.present[:, None]


def table(blocks):
    return np.hstack([standardised(block) for block in blocks.values()])


def kept(scores):
    return {name: np.flatnonzero(np.isfinite(values)).tolist() for name, values in scores.items()}


def cox_terms(time, event, risk, ties="efron"):
    """The negative log partial likelihood, and its gradient and Hessian by the risks, one event at a time."""
    loss, gradient, hessian = -risk[event].sum(), -event.astype(float), np.zeros((len(time), len(time)))
    for moment in np.unique(time[event]):
        dying = event & (time == moment)
        for gone in np.arange(dying.sum()) / dying.sum() * (ties == "efron"):
            weight = np.exp(risk) * ((time >= moment) - gone * dying)
            share = weight / weight.sum()
            loss, gradient = loss + np.log(weight.sum()), gradient + share
            hessian += np.diag(share) - np.outer(share, share)
    return loss, gradient, hessian
