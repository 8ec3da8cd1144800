import numpy as np
from pydantic import Field

from fusionkit import Block, InputError, State, Training, Transform


class DropMissing(Transform):
    """Drops the features that too many training patients lack. Patients without the whole modality do not count."""

    name = "drop_missing"
    missing = "keep"

    class Options(Transform.Options):
        share: float = Field(0.1, ge=0, lt=1, description="The largest share of missing values that a feature may have")

    options: Options

    def fit(self, block: Block, training: Training) -> State:
        gaps = np.flatnonzero(np.isnan(block.values.sum(0)))
        shares = np.zeros(block.width)
        shares[gaps] = np.isnan(block.values[:, gaps]).mean(0)
        kept = np.flatnonzero(shares <= self.options.share)
        if not len(kept):
            raise InputError(f"every feature is missing for {shares.min():.0%} of patients or more; raise `share`")
        return {"kept": kept}

    def apply(self, block: Block, state: State) -> Block:
        return block if len(state["kept"]) == block.width else block.columns(state["kept"])
