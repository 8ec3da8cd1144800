import numpy as np

from fusionkit import Block, Selector, Training
from fusionkit.survival import PartialLikelihood
from fusionkit_builtins.columns import column_chunks, fit_scale, z_scores


class Univariate(Selector):
    """Ranks features by the score test of a Cox model of each alone.

    The score is the chi-square U^2 / I, from the partial likelihood's slope U and curvature I at a coefficient of zero,
    with Efron's rule for ties. For a feature with two values and no ties it is the log-rank statistic. A missing value
    counts as the training mean, and a constant feature is never kept.
    """

    name = "univariate"
    missing = "keep"

    def score(self, block: Block, training: Training) -> np.ndarray:
        likelihood, no_risk = PartialLikelihood(training.time, training.event), np.zeros(len(block))
        gradient, scale = likelihood.gradient(no_risk), fit_scale(block.values)
        scores = np.empty(block.width)
        for chunk, columns in column_chunks(z_scores(block.values, **scale)):
            information = np.einsum("fp,pf->f", columns, likelihood.curvature(no_risk, columns.T))
            scores[chunk] = (columns @ gradient) ** 2 / np.maximum(information, 1e-9)
        return np.where(scale["factor"] > 0, scores, np.nan)
