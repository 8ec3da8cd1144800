"""Which of a wide model's features are worth measuring."""

from collections.abc import Sequence

import numpy as np

from fusionkit.graph.scaling import Scale
from fusionkit.plugin.blocks import Block

_STEPS = 6


def surrogate_weights(tables: Sequence[Block], prediction: np.ndarray) -> list[np.ndarray]:
    """For each table, the sizes of the weights of a linear model that imitates `prediction` from all the tables.

    It costs a few passes over the data and no call of the model. The weights are the first steps of conjugate
    gradients towards the least-squares solution of smallest norm, which is the model itself if that is a ridge or a
    linear kernel model. Each table is scaled by its width, so that a wide one cannot drown a narrow one.
    """
    designs = [Scale.of(table.only_present().values).scores(table.values, table.present) for table in tables]
    residual = (prediction - prediction.mean()).astype(np.float32)
    # The weights are X' dual, and the search runs over the patients' duals.
    dual, direction, previous = np.zeros_like(residual), np.zeros_like(residual), np.inf
    image = np.zeros_like(residual)
    for _ in range(_STEPS):
        pulled = sum(design @ (residual @ design) / design.shape[1] for design in designs)
        gradient = float(residual @ pulled)
        direction, image = residual + gradient / previous * direction, pulled + gradient / previous * image
        if gradient <= 0 or not (length := float(image @ image)):
            break
        dual, residual, previous = dual + gradient / length * direction, residual - gradient / length * image, gradient
    return [np.abs(dual @ design) for design in designs]
