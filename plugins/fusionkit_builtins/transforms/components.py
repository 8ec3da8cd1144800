import numpy as np
from pydantic import Field

from fusionkit import Block, State, Training, Transform
from fusionkit_builtins.low_rank import leading_basis


class Components(Transform):
    """The leading principal components of the training patients: a soft way to narrow a modality.

    They keep their relative sizes, and are scaled together so that their variances average 1. An input no wider than
    `count` passes unchanged.
    """

    name = "components"

    class Options(Transform.Options):
        count: int = Field(64, ge=1, description="Components to keep; fewer if there are fewer patients")

    options: Options

    def fit(self, block: Block, training: Training) -> State:
        if block.width <= self.options.count:
            return {}
        mean = block.values.mean(0)
        centred = block.values - mean
        projected = leading_basis([centred], 2 * self.options.count, training.seed, passes=3).T @ centred
        _, sizes, axes = np.linalg.svd(projected, full_matrices=False)
        sizes, axes = sizes[: self.options.count], axes[: self.options.count]
        return {"mean": mean, "axes": axes / (np.sqrt(np.mean(sizes**2) / len(centred)) or 1)}

    def apply(self, block: Block, state: State) -> Block:
        if not state:
            return block
        scores = (block.values - state["mean"]) @ state["axes"].T
        return block.with_values(scores, [f"component{number + 1}" for number in range(scores.shape[1])])

    def width(self, input_width: int) -> int:
        return min(input_width, self.options.count)
