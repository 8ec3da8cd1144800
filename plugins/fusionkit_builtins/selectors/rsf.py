from typing import Literal

import numpy as np
from pydantic import Field

from fusionkit import Block, Selector, Training
from fusionkit_builtins.forest.forest import Binned, ForestOptions


class ForestSelector(Selector):
    """Ranks features by their importance in a random survival forest, as HFBSurv does.

    The defaults follow randomForestSRC. Nodes split on log-rank scores (event minus Nelson-Aalen hazard), at the best
    of 15 quantiles of each candidate. `permutation` importance is the fall in a tree's out-of-bag concordance when the
    feature is permuted; `split` importance is the sum of the feature's log-rank chi-squares.
    """

    name = "rsf"

    class Options(Selector.Options, ForestOptions):
        importance: Literal["permutation", "split"] = Field("split", description="What ranks the features")

    options: Options

    def score(self, block: Block, training: Training) -> np.ndarray:
        forest = Binned([block.values], training).grow(self.options, training.seed)
        return forest.split_importance() if self.options.importance == "split" else forest.permutation_importance()
