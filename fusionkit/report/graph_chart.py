"""A recipe's graph, in rows from its data down to its prediction."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from graphlib import TopologicalSorter

import numpy as np

from fusionkit.graph.intake import Intake
from fusionkit.graph.outline import Box, outline
from fusionkit.graph.plan import Plan
from fusionkit.report.canvas import BLUE, GREEN, GREY, MUTED, ORANGE, PURPLE, WIDTH, Canvas, text_width

INPUT = "input"
_COLOURS = {"selector": GREEN, "encoder": BLUE, "fusion": PURPLE, "head": ORANGE, "estimator": ORANGE}
_BOXES_A_ROW = 3
_WIDEST, _LINE, _SPACE, _SMALL = 300, 14, 10, 11.5


def boxes_of(plan: Plan, widths: Mapping[str, int]) -> list[Box]:
    """The plan's outline, each box after those that it reads.

    The cohort's blocks, whose `widths` are given, share a box if the same nodes read them.
    """
    steps = [step for step in plan.steps if step.operator is not Intake]
    maker = {wire: step.node for step in steps for wire in step.writes}
    entered = defaultdict(list)
    for intake in (step for step in plan.steps if step.operator is Intake):
        entered[frozenset(step.node for step in steps if intake.writes[0] in step.reads)].append(intake)
    boxes = {}
    for intakes in entered.values():
        name = f"({', '.join(intake.node for intake in intakes)})"
        boxes[name] = Box(name, INPUT, "", [], {intake.node: widths[intake.node] for intake in intakes})
        maker |= {intake.writes[0]: name for intake in intakes}
    for box in outline(plan):
        reads = dict.fromkeys(maker[wire] for step in steps if step.node == box.node for wire in step.reads)
        boxes[box.node] = replace(box, reads=list(reads))
    return [boxes[name] for name in TopologicalSorter({name: box.reads for name, box in boxes.items()}).static_order()]


def graph_chart(boxes: Sequence[Box]) -> Canvas:
    """`boxes` come after those that they read. A wire that skips a row gets a slot in it, so it crosses no box."""
    box_of, row_of = {box.node: box for box in boxes}, _rows(boxes)
    last_read = {name: max(row_of[box.node] for box in boxes if name in box.reads) for b in boxes for name in b.reads}
    canvas, exits = Canvas(1), dict[str, tuple[float, float]]()
    for row in sorted(set(row_of.values())):
        feeds = {name: [name] for name in exits if last_read.get(name, row) > row}
        feeds |= {name: box_of[name].reads for name in box_of if row_of[name] == row}
        order = sorted(feeds, key=lambda name: np.mean([exits[source][0] for source in feeds[name]] or [WIDTH]))
        spans = _spans(order, {name for name in order if row_of[name] == row})
        lines = {name: _lines(box_of[name], spans[name][1] - 14) for name in order if row_of[name] == row}
        top = canvas.height + (0 if not exits else 17 if len(exits) == len(order) == 1 else 32)
        canvas.height = top + 9 + _LINE * max(map(len, lines.values()))
        for name, (left, width) in spans.items():
            sources = sorted(feeds[name], key=exits.__getitem__)
            for index, source in enumerate(sources, 1):
                end = left + width * index / (len(sources) + 1)
                _wire(canvas, exits[source], end, top, None if name in lines else canvas.height)
            if name in lines:
                _draw(canvas, box_of[name], lines[name], left, top, width)
        exits = {name: (left + width / 2, canvas.height) for name, (left, width) in spans.items()}
    canvas.height += 1
    return canvas


def _rows(boxes: Sequence[Box]) -> dict[str, int]:
    """Each box goes in the first row with room below all that it reads."""
    row_of, filled = dict[str, int](), Counter[int]()
    for box in boxes:
        row = max((row_of[name] + 1 for name in box.reads), default=0)
        while filled[row] == _BOXES_A_ROW:
            row += 1
        row_of[box.node] = row
        filled[row] += 1
    return row_of


def _spans(order: Sequence[str], boxes: set[str]) -> dict[str, tuple[float, float]]:
    """The left edge and the width of each of a row's boxes. A passing wire has no width."""
    space = min(_SPACE, 100 / len(order))
    width = min(_WIDEST, (WIDTH - 2 - space * (len(order) - 1)) / len(boxes))
    left, spans = (WIDTH - width * len(boxes) - space * (len(order) - 1)) / 2, {}
    for name in order:
        spans[name] = left, width * (name in boxes)
        left += spans[name][1] + space
    return spans


def _lines(box: Box, room: float) -> list[str]:
    """The node's name, what it does, and the widths of what it gives."""
    sizes = [
        f"width {width:,}" if name == box.node.rpartition("/")[2] else f"{name} {width:,}"
        for name, width in box.widths.items()
    ]
    role = f"{box.kind}: {box.operator}"
    lines = ["data"] if box.kind == INPUT else [box.node, role if text_width(role, _SMALL) < room else box.operator]
    first = len(lines)
    for size in sizes:
        if len(lines) > first and text_width(f"{lines[-1]} · {size}", _SMALL) <= room:
            lines[-1] += f" · {size}"
        else:
            lines.append(size)
    return lines


def _draw(canvas: Canvas, box: Box, lines: Sequence[str], left: float, top: float, width: float) -> None:
    colour, height = _COLOURS.get(box.kind, GREY), canvas.height - top
    frame = {"stroke": colour, "stroke_opacity": 0.55, "fill_opacity": 0 if box.kind == INPUT else 0.07, "rx": 6}
    canvas.box(left, top, width, height, colour, **frame)
    for index, line in enumerate(lines):
        x, y = left + width / 2, top + height / 2 + _LINE * (index - (len(lines) - 1) / 2)
        if index:
            canvas.text(x, y, line, "middle", _SMALL, width - 14, fill=colour if index == 1 and box.operator else MUTED)
        else:
            canvas.text(x, y, line, "middle", 12.5, 0.93 * (width - 14), font_weight=600)


def _wire(canvas: Canvas, start: tuple[float, float], x: float, y: float, through: float | None) -> None:
    """Ends in an arrow at (x, y), or goes on down as far as `through`."""
    middle = (start[1] + y - 5) / 2
    route = f"M{start[0]:.1f} {start[1]}C{start[0]:.1f} {middle} {x:.1f} {middle} {x:.1f} {y - 5}V{through or y - 5}"
    canvas.shape("path", d=route, fill="none", stroke=MUTED, stroke_width=1.2)
    if through is None:
        canvas.shape("path", d=f"M{x:.1f} {y}l-3.5-6h7z", fill=MUTED)
