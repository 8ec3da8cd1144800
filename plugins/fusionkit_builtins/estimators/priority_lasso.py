from collections.abc import Mapping

import numpy as np
from pydantic import Field

from fusionkit import Block, State, Training
from fusionkit_builtins.solvers.penalised import LinearEstimator, PathOptions, PenalisedCox, positions


class PriorityLasso(LinearEstimator):
    """Lasso Cox models of the inputs in turn, each with the risk so far as its offset (Klau et al. 2018).

    A later input enters only for what the earlier ones leave unexplained, and may add nothing. Inputs that `order` does
    not name follow from the narrowest to the widest. Each has its own penalty, chosen as in `elastic_net`; there each
    inner fold's offset comes from that fold's own earlier models, so no held-out patient has shaped it. If no input
    adds anything, the first is made to give a feature, and the summary says so.
    """

    name = "priority_lasso"

    class Options(PathOptions):
        order: list[str] = Field([], description="The inputs that come first; one ending in ? may be absent")

    options: Options

    def fit(self, blocks: Mapping[str, Block], training: Training) -> State:
        problem, widths = PenalisedCox(blocks, training, self.options), [block.width for block in blocks.values()]
        order = [*positions(self.options.order, blocks, "order"), *np.argsort(widths, kind="stable").tolist()]
        edges, coefficients, notes = np.cumsum([0, *widths]), np.zeros(sum(widths)), {}
        for first_may_be_empty in (True, False):
            risks = None
            for index in dict.fromkeys(order):
                features, may_be_empty = slice(*edges[index : index + 2]), first_may_be_empty or coefficients.any()
                choice = problem.fit(features=features, offsets=risks, may_be_empty=bool(may_be_empty))
                coefficients[features], risks = choice.coefficients, choice.risks
                notes[problem.design.names[index]] = choice.notes
            if coefficients.any():
                break
        training.note(inputs=notes)
        return problem.state(coefficients, choice.risks)
