import numpy as np
from pydantic import Field

from fusionkit import Block, State, Training, Transform
from fusionkit_builtins.low_rank import leading_basis


class Components(Transform):
    """The leading principal components of the training patients: a soft way to narrow a modality.

    They keep their relative sizes, and are scaled together as if the whole input's variances summed to `variance`, so
    that a wide modality weighs no more than a narrow one.
    """

    name = "components"

    class Options(Transform.Options):
        count: int = Field(64, ge=1, description="Components to keep; fewer if there are fewer patients")
        variance: float = Field(1.0, gt=0, description="Of all components together, those left out included")

    options: Options

    def fit(self, block: Block, training: Training) -> State:
        mean = block.values.mean(0)
        centred = block.values - mean
        projected = leading_basis([centred], 2 * self.options.count, training.seed, passes=3).T @ centred
        axes = np.linalg.svd(projected, full_matrices=False)[2][: self.options.count]
        total = float(np.vdot(centred, centred)) / len(centred)
        return {"mean": mean, "axes": axes * (self.options.variance / (total or 1)) ** 0.5}

    def apply(self, block: Block, state: State) -> Block:
        scores = (block.values - state["mean"]) @ state["axes"].T
        return block.with_values(scores, [f"component{number + 1}" for number in range(scores.shape[1])])

    def width(self, input_width: int) -> int:
        return min(input_width, self.options.count)
