import numpy as np
from pydantic import Field

from fusionkit import Block, State, Training, Transform
from fusionkit_builtins.columns import quantiles


class Clip(Transform):
    """Pulls wild outliers in to a fence, so that one patient cannot set a feature's scale.

    The fence lies `reach` times the distance between two training quantiles beyond each of them. Where the two are
    equal, as for a rare mutation, it is the training range.
    """

    name = "clip"
    takes = "either"
    missing = "keep"

    class Options(Transform.Options):
        quantile: float = Field(0.05, ge=0, lt=0.5, description="The lower quantile; the upper one mirrors it")
        reach: float = Field(1.0, ge=0, description="0 clips at the quantiles themselves")

    options: Options

    def fit(self, block: Block, training: Training) -> State:
        share = self.options.quantile
        least, low, high, most = quantiles(block.values, np.array([0, share, 1 - share, 1])).T
        margin, varies = self.options.reach * (high - low), high > low
        return {"low": np.where(varies, low - margin, least), "high": np.where(varies, high + margin, most)}

    def apply(self, block: Block, state: State) -> Block:
        return block.with_values(np.clip(block.values, state["low"], state["high"]))
