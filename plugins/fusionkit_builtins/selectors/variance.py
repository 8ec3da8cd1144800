import numpy as np

from fusionkit import Block, Selector, Training
from fusionkit_builtins.columns import mean_and_sd


class Variance(Selector):
    """Ranks features by their variance over the training patients, without looking at outcomes.

    Put it before `standardize`, after which all variances are equal. Missing values are skipped, and a constant
    feature is never kept.
    """

    name = "variance"
    missing = "keep"

    def score(self, block: Block, training: Training) -> np.ndarray:
        sd = mean_and_sd(block.values)[1]
        return np.where(sd > 0, sd**2, np.nan)
