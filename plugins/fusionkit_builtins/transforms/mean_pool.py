import numpy as np

from fusionkit import Block, State, Transform


class MeanPool(Transform):
    """Turns a bag into a table of each patient's mean over their tiles or nuclei. A table passes unchanged."""

    name = "mean_pool"
    takes = "either"
    missing = "keep"
    pools = True

    def apply(self, block: Block, state: State) -> Block:
        if block.offsets is None:
            return block
        means = np.full((len(block), block.width), np.nan, np.float32)
        for row, members in zip(means, np.split(block.values, block.offsets[1:-1]), strict=True):
            known = ~np.isnan(members)
            np.divide(members.sum(0, float, where=known), known.sum(0), out=row, where=known.any(0))
        return Block(means, block.features, block.present, block.kind)
