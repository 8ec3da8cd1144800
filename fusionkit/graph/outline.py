"""A plan as people read it: one box for each node of the recipe."""

from dataclasses import dataclass, field

from fusionkit.graph.intake import Intake
from fusionkit.graph.plan import Plan
from fusionkit.plugin.wiring import MAIN


@dataclass
class Box:
    """`reads` names nodes and the cohort's blocks; `widths` gives each block that the node makes."""

    node: str
    kind: str
    operator: str
    reads: list[str] = field(default_factory=list)
    widths: dict[str, int] = field(default_factory=dict)


def outline(plan: Plan) -> list[Box]:
    node_of = {wire: step.node for step in plan.steps for wire in step.writes}
    boxes: dict[str, Box] = {}
    for step in plan.steps:
        if step.operator is not Intake:
            box = boxes.setdefault(step.node, Box(step.node, step.kind, step.operator.name))
            box.reads = list(dict.fromkeys([*box.reads, *(node_of[wire] for wire in step.reads)]))
            box.widths |= {name: plan.widths[wire] for name, wire in step.outputs[MAIN].items()}
    return list(boxes.values())
