"""The step through which each of a cohort's blocks enters a graph."""

from dataclasses import replace

import numpy as np

from fusionkit.errors import InputError, listing
from fusionkit.plugin.blocks import Block
from fusionkit.plugin.operators import State, Transform
from fusionkit.plugin.training import Training


class Intake(Transform):
    """Finds the training features by name, and turns each categorical column into indicators.

    Each label that training patients have gets a column, bar the commonest. A new label counts as the commonest.
    """

    name = "intake"
    takes = "either"
    missing = "keep"

    def fit(self, block: Block, training: Training) -> State:
        indicators = {}
        for feature, levels in block.levels.items():
            codes = block.values[:, block.features.index(feature)]
            counts = np.bincount(codes[~np.isnan(codes)].astype(int), minlength=len(levels))
            indicators[feature] = [levels[code] for code in np.flatnonzero(counts) if code != counts.argmax()]
        return {"features": block.features, "indicators": indicators}

    def apply(self, block: Block, state: State) -> Block:
        block = _arrange(block, tuple(state["features"]))
        indicators = state["indicators"]
        if unexpected := [feature for feature in block.levels if feature not in indicators]:
            raise InputError(f"held numbers in training, but now holds labels: {listing(unexpected)}")
        if not indicators:
            return block
        numeric = block.columns(np.flatnonzero([feature not in indicators for feature in block.features]))
        columns, names = [numeric.values], list(numeric.features)
        for feature, labels in indicators.items():
            codes = block.values[:, block.features.index(feature), None]
            levels = block.levels.get(feature, ())
            if not levels and not np.isnan(codes).all():
                raise InputError(f"'{feature}' held labels in training; list it under `categorical`")
            wanted = np.array([levels.index(label) if label in levels else -1 for label in labels])
            columns.append(np.where(np.isnan(codes), np.nan, codes == wanted))
            names += [f"{feature}={label}" for label in labels]
        return replace(block.with_values(np.hstack(columns), names), levels={})


def _arrange(block: Block, features: tuple[str, ...]) -> Block:
    """The block with exactly these features; one that it lacks is all missing."""
    if block.features == features:
        return block
    position = {feature: index for index, feature in enumerate(block.features)}
    indices = np.array([position.get(feature, -1) for feature in features], int)
    values = np.where(indices >= 0, block.values.take(indices, axis=1), np.nan)
    levels = {feature: labels for feature, labels in block.levels.items() if feature in features}
    return replace(block.with_values(values, features), levels=levels)
