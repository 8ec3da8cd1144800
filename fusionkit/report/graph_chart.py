"""A recipe's graph: a box for each node, from top to bottom, with the wires that skip a box running beside them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from fusionkit.graph.outline import Box
from fusionkit.report.canvas import GREY, MUTED, PALETTE, WIDTH, Canvas, text_width

_COLOURS = dict(zip(("encoder", "head", "selector", "fusion"), PALETTE, strict=False)) | {"estimator": PALETTE[1]}
_GAP, _LINE, _LANE = 13, 15, 11
_MOST_MARGIN = 120


def with_inputs(boxes: Sequence[Box], widths: Mapping[str, int]) -> list[Box]:
    """Adds boxes for the cohort's blocks, whose `widths` are given: one for all that the same nodes read."""
    nodes, readers = {box.node for box in boxes}, defaultdict(list)
    for name in widths:
        readers[
            tuple(box.node for box in boxes if name in box.reads and (name not in nodes or name == box.node))
        ].append(name)
    inputs = {
        read_by: Box(f"({', '.join(names)})", "input", "", [], {name: widths[name] for name in names})
        for read_by, names in readers.items()
        if read_by
    }
    ordered: dict[str, Box] = {}
    for box in boxes:
        own = [source for read_by, source in inputs.items() if box.node in read_by]
        ordered |= {source.node: source for source in own}
        reads = [*(source.node for source in own), *(name for name in box.reads if name in nodes - {box.node})]
        ordered[box.node] = Box(box.node, box.kind, box.operator, reads, box.widths)
    return list(ordered.values())


def graph_chart(boxes: Sequence[Box]) -> Canvas:
    row_of = {box.node: row for row, box in enumerate(boxes)}
    wires = [(row_of[name], row) for row, box in enumerate(boxes) for name in box.reads]
    lanes = _lanes([(source, reader) for source, reader in wires if reader != source + 1])
    count = max(lanes.values(), default=-1) + 1
    lane_width = min(_LANE, _MOST_MARGIN / max(count, 1))
    left = 1 + (8 + lane_width * count if count else 0)
    canvas, spans = Canvas(1), []
    for box in boxes:
        spans.append((canvas.height, canvas.height + _draw_box(canvas, box, left)))
        canvas.height = spans[-1][1] + _GAP
    canvas.height -= _GAP - 1
    for source, reader in wires:
        if reader == source + 1:
            x, y = (left + WIDTH) / 2, spans[reader][0]
            canvas.line(x, spans[source][1], x, y - 5, MUTED, stroke_width=1.3)
            canvas.shape("path", d=f"M{x:.1f} {y}l-4-6h8z", fill=MUTED)
        else:
            x, start, stop = left - 8 - lane_width * (lanes[source] + 0.7), spans[source][1] - 8, spans[reader][0] + 10
            route = f"M{left:.1f} {start}H{x + 4:.1f}q-4 0-4 4V{stop - 4}q0 4 4 4H{left - 5:.1f}"
            canvas.shape("path", d=route, fill="none", stroke=MUTED, stroke_width=1.3)
            canvas.shape("path", d=f"M{left:.1f} {stop}l-6-4v8z", fill=MUTED)
    return canvas


def _lanes(wires: Sequence[tuple[int, int]]) -> dict[int, int]:
    """A lane for each source, which all its wires share. Short ones go nearest to the boxes."""
    reach: dict[int, set[int]] = defaultdict(set)
    for source, reader in wires:
        reach[source].update(range(min(source, reader), max(source, reader)))
    lanes: dict[int, int] = {}
    for source in sorted(reach, key=lambda source: len(reach[source])):
        taken = {lane for other, lane in lanes.items() if reach[other] & reach[source]}
        lanes[source] = min(set(range(len(taken) + 1)) - taken)
    return lanes


def _draw_box(canvas: Canvas, box: Box, left: float) -> float:
    top, room, colour = canvas.height, WIDTH - left - 24, _COLOURS.get(box.kind, GREY)
    is_input, lines = box.kind == "input", list[str]()
    for name, width in box.widths.items():
        entry = f"{width:,} wide" if name == box.node or box.node.endswith(f"/{name}") else f"{name} {width:,}"
        if lines and text_width(f"{lines[-1]} · {entry}", 11.5) <= room:
            lines[-1] += f" · {entry}"
        else:
            lines.append(entry)
    height = 24 + _LINE * len(lines)
    frame = {"stroke": colour, "stroke_opacity": 0.5, "fill_opacity": 0 if is_input else 0.07, "rx": 6}
    canvas.box(left, top, WIDTH - left - 1, height, colour, **frame)
    role = "data" if is_input else f"{box.kind}: {box.operator}"
    taken = min(text_width(role, 12), room / 2)
    canvas.text(left + 12, top + 13, "input" if is_input else box.node, room=0.9 * (room - taken), font_weight=600)
    canvas.text(WIDTH - 12, top + 13, role, "end", 12, taken, fill=colour)
    for index, line in enumerate(lines):
        canvas.text(left + 12, top + 28 + _LINE * index, line, size=11.5, room=room, fill=MUTED)
    return height
