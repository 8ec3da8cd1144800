from collections.abc import Mapping
from typing import Annotated

import numpy as np
from pydantic import Field

from fusionkit import Block, State, Training
from fusionkit_builtins.solvers.penalised import LinearEstimator, PathOptions, PenalisedCox


class IpfLasso(LinearEstimator):
    """A lasso Cox model with one penalty for each input (Boulesteix et al. 2017).

    The penalty is lambda sum_m f_m |b_m|_1 over the inputs m; all else is as in `elastic_net`. The paper leaves the
    candidate factors f to the user. Here they start at 1, and each input in turn takes whichever of `factors` improves
    the cross-validated partial likelihood most, so the work grows with the number of inputs, not exponentially.
    """

    name = "ipf_lasso"

    class Options(PathOptions):
        factors: list[Annotated[float, Field(ge=1e-3, le=1e3)]] = Field(
            [0.5, 2], description="Penalty factors to try for each input, beside 1"
        )

    options: Options

    def fit(self, blocks: Mapping[str, Block], training: Training) -> State:
        problem = PenalisedCox(blocks, training, self.options, compares=True)
        factors, best = problem.penalised.astype(float), problem.fit()
        # Only ratios matter, so a lone input has nothing to choose.
        for index in np.flatnonzero(factors) if factors.sum() > 1 else ():
            for factor in self.options.factors:
                tried = np.where(np.arange(len(factors)) == index, factor, factors)
                if (choice := problem.fit(input_factors=tried)).loss < best.loss:
                    factors, best = tried, choice
        training.note(factors=dict(zip(blocks, factors.tolist(), strict=True)), **best.notes)
        return problem.state(best.coefficients, best.risks)
