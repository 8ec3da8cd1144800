from fusionkit import Block, State, Training, Transform
from fusionkit_builtins.columns import fit_scale, z_scores


class Standardize(Transform):
    """Z-scores, from the training patients' mean and SD.

    A missing value becomes zero, and so does every value of a feature that was constant in training.
    """

    name = "standardize"
    takes = "either"
    missing = "fill"

    def fit(self, block: Block, training: Training) -> State:
        return fit_scale(block.values)

    def apply(self, block: Block, state: State) -> Block:
        return block.with_values(z_scores(block.values, **state))
