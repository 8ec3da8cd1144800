from collections.abc import Mapping

from pydantic import Field

from fusionkit import Block, State, Training
from fusionkit_builtins.solvers.penalised import LinearEstimator, PathOptions, PenalisedCox


class ElasticNet(LinearEstimator):
    """The elastic-net Cox model on all inputs side by side (Simon et al. 2011); `l1_ratio: 1` is the lasso.

    On standardised features it minimises, by coordinate descent,

        -log partial likelihood / patients + lambda (l1_ratio |b|_1 + (1 - l1_ratio) |b|^2 / 2)

    Lambda falls from the smallest value that selects nothing, and the one with the best cross-validated partial
    likelihood is used. If the model without features is best, the best that has one is used, and the summary says so
    under `fallback`. If a fit does not converge, that penalty and the smaller ones are listed as `skipped_penalties`.
    An absent input counts as its training mean. Unpenalised inputs have the small ridge of the `cox` estimator.
    """

    name = "elastic_net"

    class Options(PathOptions):
        l1_ratio: float = Field(0.5, ge=0.01, le=1, description="The lasso's share of the penalty; the rest is ridge")

    options: Options

    def fit(self, blocks: Mapping[str, Block], training: Training) -> State:
        problem = PenalisedCox(blocks, training, self.options)
        choice = problem.fit(self.options.l1_ratio)
        training.note(**choice.notes)
        return problem.state(choice.coefficients, choice.risks)
