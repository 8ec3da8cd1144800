import numpy as np
from pydantic import Field

from fusionkit import Block, InputError, State, Transform


class Log(Transform):
    """log2(x + offset), for values such as TPM that are normalised but not yet logged."""

    name = "log"
    takes = "either"
    missing = "keep"

    class Options(Transform.Options):
        offset: float = Field(1.0, ge=0, description="Added first, so that zero has a logarithm")

    options: Options

    def apply(self, block: Block, state: State) -> Block:
        shifted = block.values + np.float32(self.options.offset)
        if (shifted <= 0).any():
            row, column = np.argwhere(shifted <= 0)[0]
            raise InputError(
                f"feature '{block.features[column]}' holds {block.values[row, column]:g}, which has no logarithm with "
                f"`offset: {self.options.offset:g}`. If the values are logs or z-scores already, leave this step out"
            )
        return block.with_values(np.log2(shifted, out=shifted))
