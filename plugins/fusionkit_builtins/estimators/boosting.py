from collections.abc import Iterator, Mapping

import numpy as np
from pydantic import Field

from fusionkit import Block, Estimator, InputError, State, Training
from fusionkit_builtins.forest.binning import bin_features, with_presence
from fusionkit_builtins.forest.trees import BINS
from fusionkit_builtins.solvers.boosted_trees import Growth, add_tree, sum_trees
from fusionkit_builtins.solvers.risk_sets import Fits

_FEWEST_CANDIDATES = 32
_PARTS = ("features", "thresholds", "leaves")


class Boosting(Estimator):
    """Gradient-boosted trees on Cox's partial likelihood, with Efron's rule for ties (Friedman 2001; Ridgeway 1999).

    With O and E a group's observed and expected events under the risk so far, a node takes the split, among 15
    quantiles of each candidate, with the largest sum over its two sides of (O - E)^2 / (E + ridge), and a leaf adds
    learning_rate (O - E) / (E + ridge). The cross-validated partial likelihood chooses the number of trees.

    Each tree draws its candidates from each input apart, and at least 32, so a narrow input is always in play. Each
    input brings one more column, which says whether the patient has it, so trees can treat an absent modality apart.
    """

    name = "boosting"

    class Options(Estimator.Options):
        trees: int = Field(500, ge=1, le=100_000, description="The most trees")
        patience: int | None = Field(
            40, ge=1, description="Stop after this many trees that do no better on held-out patients; null grows all"
        )
        folds: int = Field(5, ge=2, le=100, description="Inner folds that choose the number of trees")
        learning_rate: float = Field(0.05, gt=0, le=1, description="The share of each tree that is added")
        depth: int = Field(2, ge=1, le=8, description="Splits from root to leaf; 1 gives an additive model")
        leaf_size: int = Field(10, ge=1, description="The fewest sampled patients in a leaf")
        ridge: float = Field(10.0, gt=0, description="Shrinks the leaves that expect few events")
        patient_share: float = Field(0.5, gt=0, le=1, description="Each patient's chance to take part in a tree")
        feature_share: float = Field(0.1, gt=0, le=1, description="The share of each input that a tree may split on")

    options: Options

    def fit(self, blocks: Mapping[str, Block], training: Training) -> State:
        options, values = self.options, np.hstack(with_presence(blocks))
        fits = Fits.of(blocks, training, options.folds if options.patience else 0)
        bins, edges = np.empty(values.shape[::-1], np.uint8), np.empty((values.shape[1], BINS - 1), np.float32)
        bin_features(values, fits.order, bins, edges)
        growth = Growth(options.depth, options.leaf_size, options.ridge, options.learning_rate)
        risks, trees, count, best_loss = np.zeros(fits.used.shape), [], 0, np.inf
        for candidates, sample in self._draws(blocks, training):
            grown = [
                add_tree(bins, candidates, fits.sets, used & sample, risk, growth)
                for used, risk in zip(fits.used, risks, strict=True)
            ]
            trees.append(grown[0])
            # Without inner folds every loss is zero, so all trees are kept.
            if (loss := fits.held_out_loss(risks)) <= best_loss:
                count, best_loss, held_out = len(trees), loss, fits.held_out_risk(risks)
            elif len(trees) - count == options.patience:
                break
        training.note(trees=count)
        features, cuts, leaves = map(np.array, zip(*trees[:count], strict=True))
        thresholds = np.where(cuts < BINS - 1, edges[features, cuts.clip(max=BINS - 2)], np.float32(np.inf))
        return {"trees": dict(zip(_PARTS, (features, thresholds, leaves), strict=True)), "held_out_risk": held_out}

    def predict(self, blocks: Mapping[str, Block], state: State) -> np.ndarray:
        values, (features, thresholds, leaves) = np.hstack(with_presence(blocks)), map(state["trees"].get, _PARTS)
        # The compiled walk checks no index, and a saved model may be damaged.
        shaped = thresholds.shape == features.shape and leaves.shape == (len(features), features.shape[1] + 1)
        if not shaped or features.min() < 0 or features.max() >= values.shape[1]:
            raise InputError("the boosted trees are damaged, or do not suit these inputs")
        return sum_trees(values, features, thresholds, leaves)

    def _draws(self, blocks: Mapping[str, Block], training: Training) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each tree's candidate features, and the mask of its patients."""
        random, widths = np.random.default_rng(training.seed), np.array([block.width + 1 for block in blocks.values()])
        sizes = np.ceil(self.options.feature_share * widths).clip(_FEWEST_CANDIDATES).clip(max=widths).astype(int)
        inputs = list(zip(widths.cumsum() - widths, widths, sizes, strict=True))
        for _ in range(self.options.trees):
            drawn = [start + random.choice(width, size, replace=False) for start, width, size in inputs]
            yield np.sort(np.concatenate(drawn)), random.random(len(training)) < self.options.patient_share
