import numpy as np
from pydantic import Field

from fusionkit import Block, State, Training, Transform
from fusionkit_builtins.columns import fit_scale, z_scores


class Discretize(Transform):
    """Three levels: -1 for low, 0 for usual and 1 for high, as HFBSurv treats gene expression.

    The paper does not say where it cuts. We cut at a z-score, from the training patients' mean and SD. A missing value
    becomes 0.
    """

    name = "discretize"
    missing = "fill"

    class Options(Transform.Options):
        threshold: float = Field(1.0, gt=0, description="The z-score beyond which a value is low or high")

    options: Options

    def fit(self, block: Block, training: Training) -> State:
        return fit_scale(block.values)

    def apply(self, block: Block, state: State) -> Block:
        scores, threshold = z_scores(block.values, **state), self.options.threshold
        return block.with_values(np.subtract(scores > threshold, scores < -threshold, out=scores, dtype=np.float32))
