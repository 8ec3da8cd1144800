"""A recipe bound to a cohort: stages in running order, joined by wires."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from fusionkit.network.size import Size
from fusionkit.plugin.training import SURVIVAL
from fusionkit.plugin.wiring import Step
from fusionkit.recipe.schema import Train


def source_wire(block: str) -> str:
    """The wire that carries one of the cohort's blocks as it was read."""
    return f"data:{block}"


@dataclass(frozen=True, eq=False)
class Stage:
    """What is fitted in one go: a single step, or, with `train`, the layers of one network."""

    id: str
    steps: tuple[Step, ...]
    train: Train | None = None

    @cached_property
    def writes(self) -> list[str]:
        return [wire for step in self.steps for wire in step.writes]

    @cached_property
    def reads(self) -> list[str]:
        return list(dict.fromkeys(wire for step in self.steps for wire in step.reads if wire not in self.writes))

    @property
    def kind(self) -> str:
        return "network" if self.train else self.steps[0].kind

    @property
    def predicts(self) -> bool:
        """Whether it learns to predict outcomes, so that its output for its own training patients is too good."""
        return any(step.kind in ("estimator", "head") for step in self.steps)


@dataclass(frozen=True, eq=False)
class Plan:
    """`predictions` gives the wire of each target's prediction; the first is the one that is scored."""

    stages: tuple[Stage, ...]
    predictions: Mapping[str, str]
    # The wires that carry a risk.
    risks: frozenset[str] = frozenset()
    # The rest describes the plan before fitting, and is not saved with a model.
    widths: Mapping[str, int] = field(default_factory=dict)
    size: Size = field(default_factory=Size)
    unused: tuple[str, ...] = ()

    @property
    def target(self) -> str:
        return next(iter(self.predictions))

    @property
    def output(self) -> str:
        return self.predictions[self.target]

    @property
    def predicts_survival(self) -> bool:
        return SURVIVAL in self.predictions

    @property
    def steps(self) -> list[Step]:
        return [step for stage in self.stages for step in stage.steps]

    @property
    def trains_network(self) -> bool:
        return any(step.kind == "head" for step in self.steps)

    @property
    def saveable(self) -> bool:
        return all(step.is_layer or step.operator.saveable for step in self.steps)

    @cached_property
    def maker(self) -> dict[str, Stage]:
        return {wire: stage for stage in self.stages for wire in stage.writes}

    @property
    def sources(self) -> list[str]:
        """The wires that no stage makes."""
        return list(dict.fromkeys(wire for stage in self.stages for wire in stage.reads if wire not in self.maker))

    def blocks_read(self, names: Iterable[str]) -> list[str]:
        """Those of a cohort's blocks that the plan reads."""
        sources = self.sources
        return [name for name in names if source_wire(name) in sources]

    def behind(self, wires: Iterable[str], given: Collection[str] = ()) -> "Plan":
        """The stages needed to make `wires`, when the wires in `given` are at hand."""
        needed, stages = set(wires), []
        for stage in reversed(self.stages):
            if any(wire in needed and wire not in given for wire in stage.writes):
                stages.append(stage)
                needed.update(stage.reads)
        return replace(self, stages=tuple(reversed(stages)))

    def preparation(self) -> set[str]:
        """The wires made by transforms and selectors alone."""
        prepared = set(self.sources)
        for stage in self.stages:
            if stage.kind in ("transform", "selector") and prepared.issuperset(stage.reads):
                prepared.update(stage.writes)
        return prepared
