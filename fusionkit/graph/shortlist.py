"""Which of a wide model's features are worth measuring."""

from collections.abc import Sequence

import numpy as np

from fusionkit.graph.scaling import Scale
from fusionkit.plugin.blocks import Block

_STEPS = 6


def ranked_columns(tables: Sequence[Block], prediction: np.ndarray) -> list[np.ndarray]:
    """Each table's columns, those likeliest to drive `prediction` first. It takes no call of the model.

    Columns are ranked by their weight in a linear imitation of the model. That spreads a sparse model's weight over a
    feature's near copies, so every fourth place goes to the next column by plain correlation.
    """
    designs = [Scale.of(table.only_present().values).scores(table.values, table.present) for table in tables]
    target = (prediction - prediction.mean()).astype(np.float32)
    dual = _imitate(designs, target)
    places = (np.minimum(_ranks(dual @ design), 3 * _ranks(target @ design) + 0.5) for design in designs)
    return [np.argsort(place, kind="stable") for place in places]


def _imitate(designs: Sequence[np.ndarray], target: np.ndarray) -> np.ndarray:
    """The patients' dual weights after the first steps of conjugate gradients on least squares.

    They lead to the solution of smallest norm, which is the model itself if that is a ridge or a linear kernel model.
    Each design is scaled by its width, so that a wide one cannot drown a narrow one.
    """
    dual, direction, image = np.zeros((3, len(target)), np.float32)
    residual, previous = target, np.inf
    for _ in range(_STEPS):
        pulled = sum(design @ (residual @ design) / design.shape[1] for design in designs)
        gradient = float(residual @ pulled)
        direction, image = residual + gradient / previous * direction, pulled + gradient / previous * image
        if gradient <= 0 or not (length := float(image @ image)):
            break
        dual, residual, previous = dual + gradient / length * direction, residual - gradient / length * image, gradient
    return dual


def _ranks(weights: np.ndarray) -> np.ndarray:
    return np.argsort(np.argsort(-np.abs(weights), kind="stable"))
