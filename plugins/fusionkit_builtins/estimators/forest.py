from collections.abc import Mapping

import numpy as np
from pydantic import Field, PositiveFloat

from fusionkit import Block, Estimator, State, Training
from fusionkit.survival import harrell_c
from fusionkit_builtins.forest.binning import with_presence
from fusionkit_builtins.forest.forest import Binned, Forest, ForestOptions, forest_risk


class SurvivalForest(Estimator):
    """A random survival forest on all inputs side by side, grown as the `rsf` selector grows its own.

    The risk is the log of the ensemble mortality (Ishwaran et al. 2008). Each input brings one more column, which says
    whether the patient has it, so trees can treat an absent modality apart.
    """

    name = "rsf"

    class Options(ForestOptions):
        pass

    options: Options

    def fit(self, blocks: Mapping[str, Block], training: Training) -> State:
        forest = self._grow(Binned(with_presence(blocks), training), blocks, training)
        return {"trees": forest.state(), "held_out_risk": forest.out_of_bag_risk()}

    def predict(self, blocks: Mapping[str, Block], state: State) -> np.ndarray:
        return forest_risk(np.hstack(with_presence(blocks)), state["trees"])

    def _grow(self, data: Binned, blocks: Mapping[str, Block], training: Training) -> Forest:
        return data.grow(self.options, training.seed)


class BlockForest(SurvivalForest):
    """A survival forest that gives a narrow modality its chance against a wide one (Hornung and Wright 2019).

    Each node takes each input with chance one half, tries the root of its number of features, and multiplies their
    split statistics by the input's weight. The best weights by out-of-bag C are used, of those given and random ones.
    """

    name = "block_forest"

    class Options(SurvivalForest.Options):
        weights: dict[str, PositiveFloat] = Field({}, description="By kind of modality; 1 for those not named")
        weight_draws: int = Field(12, ge=0, le=10_000, description="Random sets of weights to try; the paper tries 300")
        trees_per_draw: int = Field(150, ge=1, le=100_000, description="Trees that judge each set")

    options: Options

    def _grow(self, data: Binned, blocks: Mapping[str, Block], training: Training) -> Forest:
        inputs, random = len(data.starts) - 1, np.random.default_rng(training.seed)
        by_kind = {kind.casefold(): weight for kind, weight in self.options.weights.items()}
        given = [by_kind.get(block.kind.casefold(), 1.0) for block in blocks.values()]
        draws = np.vstack([given, random.random((self.options.weight_draws * (inputs > 1), inputs))])
        small = self.options.model_copy(update={"trees": self.options.trees_per_draw})

        def concordance(weights: np.ndarray) -> float:
            return harrell_c(training.time, training.event, data.grow(small, training.seed, weights).out_of_bag_risk())

        comparable = (training.time[training.event] < training.time.max()).any()
        weights = max(draws, key=concordance) if len(draws) > 1 and comparable else draws[0]
        training.note(weights=dict(zip(blocks, (weights / weights.max()).round(3).tolist(), strict=True)))
        return data.grow(self.options, training.seed + 1, weights)
