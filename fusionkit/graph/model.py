"""A plan with every stage fitted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fusionkit.graph.plan import Plan
from fusionkit.graph.stages import apply_stage
from fusionkit.plugin.blocks import Block
from fusionkit.plugin.operators import State


@dataclass(frozen=True, eq=False)
class Model:
    """`fitted` holds each stage's state, by stage ID."""

    plan: Plan
    fitted: Mapping[str, State]

    def evaluate(self, given: Mapping[str, Block], wires: Sequence[str]) -> dict[str, Block]:
        """The blocks on `wires`, from the `given` blocks, which are keyed by wire too."""
        stages = self.plan.behind(wires, given).stages
        wanted = {*wires, *(wire for stage in stages for wire in stage.reads)}
        values = dict(given)
        for stage in stages:
            values |= apply_stage(stage, self.fitted[stage.id], values, [w for w in stage.writes if w in wanted])
        return {wire: values[wire] for wire in wires}

    def predict(self, given: Mapping[str, Block]) -> dict[str, np.ndarray]:
        """For each target, (patients, columns): a risk, a value, or a probability for each of `classes`."""
        values = self.evaluate(given, list(self.plan.predictions.values()))
        return {target: values[wire].values for target, wire in self.plan.predictions.items()}

    def classes(self, target: str) -> list[float] | None:
        """The values that a classification head knows, in the order of its columns."""
        wire = self.plan.predictions[target]
        return self.fitted[self.plan.maker[wire].id].get("classes", {}).get(wire)

    @property
    def stores_patients(self) -> bool:
        steps = [(stage.steps[0], self.fitted[stage.id]) for stage in self.plan.stages if not stage.train]
        return any(step.operator(step.options).stores_patients(fitted.get("state", {})) for step, fitted in steps)
