"""Grouping steps into stages: which layers train together, and in what order stages are fitted."""

from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter

from fusionkit.errors import InputError, Problems
from fusionkit.graph.intake import Intake
from fusionkit.graph.plan import Plan, Stage
from fusionkit.graph.wires import Wire
from fusionkit.network.size import MAX_PARAMETERS, Size
from fusionkit.plugin.training import SURVIVAL
from fusionkit.plugin.wiring import Step
from fusionkit.recipe.schema import Train


@dataclass
class Draft:
    """Steps, each after its inputs. `graph_of` names the graph whose `train` governs a step; "" is the recipe."""

    wires: dict[str, Wire]
    steps: list[Step] = field(default_factory=list)
    graph_of: dict[Step, str] = field(default_factory=dict)
    sizes: dict[Step, Size] = field(default_factory=dict)
    trains: dict[str, Train] = field(default_factory=dict)
    idle: list[str] = field(default_factory=list)

    def add(self, step: Step, graph: str, wires: list[Wire], size: Size) -> None:
        self.steps.append(step)
        self.graph_of[step] = graph
        self.sizes[step] = size
        self.wires |= {wire.id: wire for wire in wires}


def arrange(draft: Draft, output: Wire) -> Plan:
    steps = _needed(draft, output)
    stages = _in_order(_stages(draft, steps))
    _check(draft, stages, output)
    predictions = {str(output.predicts): output.id}
    for step in reversed(steps):
        if step.kind == "head" and not draft.graph_of[step]:
            predictions.setdefault(str(step.target), step.writes[0])
    copies = {step: stage.train.ensemble if stage.train else 1 for stage in stages for step in stage.steps}
    size = Size(*(sum(draft.sizes[step][part] * copies[step] for step in steps) for part in range(2)))
    if size.parameters > MAX_PARAMETERS:
        raise InputError(f"{steps[-1].place}: {size.parameters:,} parameters exceed the limit of {MAX_PARAMETERS:,}")
    used = {step.node for step in steps if step.operator is not Intake}
    unused = [step.node for step in draft.steps if step.node not in used and step.operator is not Intake]
    widths = {wire.id: wire.width for wire in draft.wires.values()}
    reasons = [f"{node} (nothing reads it)" for node in unused]
    risks = frozenset(wire.id for wire in draft.wires.values() if wire.predicts == SURVIVAL)
    return Plan(stages, predictions, risks, widths, size, tuple(dict.fromkeys(reasons + draft.idle)))


def _needed(draft: Draft, output: Wire) -> list[Step]:
    """The steps behind the output, and behind every head of the recipe or of a nested graph that is in use."""
    graphs, steps = {""}, list[Step]()
    while True:
        wires = {output.id} | {s.writes[0] for s in draft.steps if s.kind == "head" and draft.graph_of[s] in graphs}
        steps.clear()
        for step in reversed(draft.steps):
            if wires.intersection(step.writes):
                steps.insert(0, step)
                wires.update(step.reads)
        if graphs >= (in_use := {draft.graph_of[step] for step in steps}):
            return steps
        graphs |= in_use


def _stages(draft: Draft, steps: list[Step]) -> list[Stage]:
    """A graph's network is its heads, the layers that feed them, and the layers that those feed."""
    stages, placed = [], set[Step]()
    for graph, train in draft.trains.items():
        layers = [step for step in steps if step.is_layer and draft.graph_of[step] == graph]
        members, wires = set[Step](), set[str]()
        for step in reversed(layers):
            if step.kind == "head" or wires.intersection(step.writes):
                members.add(step)
                wires.update(step.reads)
        for step in layers:
            if not draft.sizes[step].parameters and any(set(other.writes) & set(step.reads) for other in members):
                members.add(step)
        if members:
            stages.append(Stage(f"{graph}/(network)".lstrip("/"), tuple(s for s in layers if s in members), train))
            placed |= members
    untrained = Train.model_validate({})
    return [Stage(s.id, (s,), untrained if s.is_layer else None) for s in steps if s not in placed] + stages


def _in_order(stages: list[Stage]) -> tuple[Stage, ...]:
    maker = {wire: stage for stage in stages for wire in stage.writes}
    sorter = TopologicalSorter({stage: [maker[wire] for wire in stage.reads if wire in maker] for stage in stages})
    try:
        return tuple(sorter.static_order())
    except CycleError as error:
        inside = min(error.args[1], key=lambda stage: len(stage.steps)).steps[0]
        raise InputError(
            f"{inside.place}: lies between two parts of one network, so neither can be fitted first. "
            "Put the earlier part in a nested `graph` with its own `train`"
        ) from None


def _check(draft: Draft, stages: tuple[Stage, ...], output: Wire) -> None:
    problems = Problems()
    taken = {wire for stage in stages for wire in stage.reads} | {output.id}
    for stage in stages:
        for step in stage.steps if stage.train else ():
            if not stage.predicts and draft.sizes[step].parameters:
                problems.add(f"{step.place}: has weights, but no head of its graph comes after it to train them")
            for wire in taken.intersection(step.writes) if stage.predicts else ():
                if wire != output.id and draft.wires[wire].predicts != SURVIVAL:
                    problems.add(f"{step.place}: is read outside its network, but only a risk can leave a network")
            batch_size = stage.train.batch_size if stage.train else None
            if step.kind == "head" and batch_size and batch_size < step.operator.smallest_batch:
                problems.add(
                    f"{step.place}: the '{step.operator.name}' loss compares patients with each other, so it learns "
                    f"nothing at a batch_size of {batch_size}; use {step.operator.smallest_batch} or more"
                )
    problems.raise_any()
