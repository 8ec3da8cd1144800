"""Charts with a labelled row for each value: forest plots and bars."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fusionkit.report.axes import Axis
from fusionkit.report.canvas import BLUE, GRID, INK, MUTED, WIDTH, Canvas, text_width

_LONGEST_LABEL = 165
_NARROWEST_PLOT = 130
# For labels that would otherwise be cut.
_SMALL = 11


@dataclass(frozen=True, eq=False)
class Row:
    """`texts` stand to the right. A row with no `value` shows `absent` in its place. `dots` are the splits' values."""

    label: str
    value: float | None
    texts: Sequence[str] = ()
    low: float | None = None
    high: float | None = None
    dots: Sequence[float | None] = ()
    colour: str = BLUE
    absent: str = "undefined"
    # True if it is the second line of the row above.
    continues: bool = False


def row_chart(
    rows: Sequence[Row],
    axis: Axis | str,
    header: Sequence[str] = (),
    reference: float | None = None,
    bars: bool = False,
    legend: Sequence[tuple[str, str]] = (),
) -> Canvas:
    """`axis` may be just a title. `header` names the columns of `texts`, and a dashed line marks the `reference`."""
    columns = [[name, *(row.texts[index] for row in rows if row.texts)] for index, name in enumerate(header)]
    edges = WIDTH - np.cumsum([0, *(max(text_width(text, 12) for text in texts) + 8 for texts in columns[::-1])])[::-1]
    right = float(edges[0]) - 12
    longest = max(text_width(row.label) for row in rows)
    left = min(longest, _LONGEST_LABEL, right - _NARROWEST_PLOT - 14) + 14
    if isinstance(axis, str):
        values = [value for row in rows for value in (row.value, row.low, row.high, *row.dots)]
        axis = Axis.around(axis, [*values, 0 if bars else reference], int((right - left) / 46))
    canvas = Canvas()
    top = canvas.legend(legend) + 22 * any(header)
    pitch = 22 if len(rows) > 8 or bars else 34
    middles = top + np.cumsum([18 if row.continues else pitch + 4 * any(r.continues for r in rows) for row in rows])
    middles -= middles[0] - top - pitch / 2
    bottom = float(middles[-1]) + pitch / 2 + 2
    canvas.height = bottom + 42
    for name, edge in zip(header, edges[1:], strict=True):
        canvas.text(edge, top - 11, name, "end", 11, fill=MUTED)
    for tick, label in axis.ticks.items():
        x = axis.place(tick, left, right)
        canvas.line(x, top, x, bottom, GRID)
        canvas.text(x, bottom + 12, label, "middle", 12, fill=MUTED)
    canvas.line(left, bottom, right, bottom)
    half = min(text_width(axis.title, 12), WIDTH) / 2
    canvas.text(np.clip((left + right) / 2, half, WIDTH - half), bottom + 31, axis.title, "middle", 12, fill=MUTED)
    if reference is not None:
        x = axis.place(reference, left, right)
        canvas.line(x, top, x, bottom, MUTED, stroke_dasharray="4 3")
    for row, y in zip(rows, middles.tolist(), strict=True):
        size = _SMALL if longest + 14 > left else 13 - row.continues
        canvas.text(0, y, row.label, size=size, room=left - 14, fill=MUTED if row.continues else INK)
        for text, edge in zip(row.texts, edges[1:], strict=False):
            canvas.text(edge, y, text, "end", 12, fill=row.colour if legend and not bars else INK)
        _mark(canvas, row, axis, (left, right), y, bars)
    return canvas


def _mark(canvas: Canvas, row: Row, axis: Axis, ends: tuple[float, float], y: float, bar: bool) -> None:
    if row.value is None:
        room = (ends[1] if row.texts else WIDTH) - ends[0]
        canvas.box(ends[0] - 1, y - 8, min(text_width(row.absent, 12), room) + 2, 16, "#fff")
        canvas.text(ends[0], y, row.absent, size=12, room=room, fill=MUTED, font_style="italic")
        return
    x = axis.place(row.value, *ends)
    if bar:
        start = axis.place(0, *ends)
        canvas.box(min(start, x), y - 7, abs(x - start), 14, row.colour, opacity=0.85)
    dots = axis.place([dot for dot in row.dots if dot is not None], *ends)
    for place in np.unique(dots.round()).tolist() if len(dots) > 1 else ():
        canvas.dot(place, y + 7 * (not bar), INK if bar else row.colour, 1.7 if bar else 2.3, opacity=0.42)
    if row.low is not None and row.high is not None:
        low, high = axis.place([row.low, row.high], *ends)
        canvas.line(low, y, high, y, row.colour, stroke_width=2)
        for end, outwards, beyond in ((low, -1, row.low < axis.low), (high, 1, row.high > axis.high)):
            if beyond:
                canvas.shape("path", d=f"M{end:.1f} {y - 4}l{6 * outwards} 4l{-6 * outwards} 4z", fill=row.colour)
    if not bar:
        canvas.dot(x, y, row.colour, 5, stroke="#fff")
