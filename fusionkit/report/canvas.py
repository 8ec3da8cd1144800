"""Drawing in SVG. Figures are as narrow as a phone and sit side by side on a wider screen, so text is never tiny."""

import re
from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

import numpy as np

WIDTH = 440
INK, MUTED, RULE, GRID = "#1c2733", "#5b6673", "#aab2bb", "#e8ebee"
BLUE, ORANGE, PURPLE, GREEN, GOLD, GREY = "#12678f", "#c2501b", "#a55aa0", "#1c8a68", "#a97c00", "#6f7a86"
_PALETTE = (BLUE, ORANGE, PURPLE, GREEN, GOLD, "#62aedb", "#5a4a3c", "#e58aa8")
_FONTS = "Inter, 'Segoe UI', 'Helvetica Neue', Arial, sans-serif"
_NOT_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


def text_width(text: str, size: float = 13) -> float:
    """A slight overestimate, for any of the fonts."""
    return size * sum(map(_letter_width, text))


def shortened(text: str, room: float, size: float = 13) -> str:
    """Cut in the middle, because related names tend to differ at their ends."""
    if text_width(text, size) <= room + 0.01:
        return text
    keep = min(len(text), int(room / (0.3 * size)))
    while keep > 1 and text_width(cut := f"{text[: keep - keep // 3]}…{text[len(text) - keep // 3 :]}", size) > room:
        keep -= 1
    return cut if keep > 1 else "…"


class Canvas:
    """Shapes take SVG attributes, with underscores for hyphens."""

    def __init__(self, height: float = 0) -> None:
        self.height = height
        self._shapes: list[str] = []

    def shape(self, tag: str, inside: str = "", /, **attributes: Any) -> None:
        written = "".join(
            f' {name.replace("_", "-")}="{round(value, 2) if isinstance(value, float) else value}"'
            for name, value in attributes.items()
        )
        self._shapes.append(f"<{tag}{written}>{inside}</{tag}>" if inside else f"<{tag}{written}/>")

    def line(self, x1: float, y1: float, x2: float, y2: float, colour: str = RULE, **style: Any) -> None:
        self.shape("path", d=f"M{x1:.1f} {y1:.1f}L{x2:.1f} {y2:.1f}", stroke=colour, **style)

    def curve(self, x: np.ndarray, y: np.ndarray, colour: str, **style: Any) -> None:
        style = {"stroke_width": 2, "stroke_linejoin": "round"} | style
        self.shape("polyline", points=_points(x, y), fill="none", stroke=colour, **style)

    def area(self, x: np.ndarray, low: np.ndarray, high: np.ndarray, colour: str) -> None:
        self.shape("polygon", points=f"{_points(x, low)} {_points(x[::-1], high[::-1])}", fill=colour, opacity=0.13)

    def box(self, x: float, y: float, width: float, height: float, colour: str, **style: Any) -> None:
        self.shape("rect", x=x, y=y, width=round(width, 1), height=height, fill=colour, **{"rx": 2} | style)

    def dot(self, x: float, y: float, colour: str, radius: float = 4, **style: Any) -> None:
        self.shape("circle", cx=round(x, 1), cy=round(y, 1), r=radius, fill=colour, **style)

    def text(
        self, x: float, y: float, text: str, anchor: str = "start", size: float = 13, room: float = WIDTH, **style: Any
    ) -> None:
        """Centred on `y`. Text too long for its `room` is cut, and whole in its tooltip."""
        if text:
            shown = shortened(text, room, size)
            inside = _as_xml(shown) + (f"<title>{_as_xml(text)}</title>" if shown != text else "")
            place = {"x": round(x, 1), "y": round(y + 0.35 * size, 1), "text_anchor": anchor, "font_size": size}
            self.shape("text", inside, **place, **{"fill": INK} | style)

    def legend(self, entries: Iterable[tuple[str, str]], left: float = 0) -> float:
        """Draws (label, colour) pairs along the top, and returns the height that they took."""
        x, y = left, -11.0
        for label, colour in entries:
            width = min(text_width(label, 12), WIDTH - left - 16)
            if y < 0 or x + 16 + width > WIDTH:
                x, y = left, y + 19
            self.dot(x + 5, y, colour, 4.5)
            self.text(x + 15, y, label, size=12, room=width)
            x += width + 28
        return max(y + 16, 0)

    def svg(self, title: str) -> str:
        height = int(np.ceil(self.height))
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" '
            f'role="img" aria-label="{_as_xml(title)}" font-family="{_FONTS}">{"".join(self._shapes)}</svg>'
        )


def colours_for(names: Sequence[str]) -> dict[str, str]:
    return {name: _PALETTE[index % len(_PALETTE)] for index, name in enumerate(names)}


def _letter_width(letter: str) -> float:
    if letter in " .,:;|!'ijlI()[]ftr":
        return 0.34
    if letter in "mwMW%…" or ord(letter) > 0x2E00:
        return 0.95
    return 0.72 if letter.isupper() else 0.61


def _as_xml(text: str) -> str:
    return escape(_NOT_XML.sub(" ", text))


def _points(x: np.ndarray, y: np.ndarray) -> str:
    """To a fifth of a pixel, without the points that add nothing, so that size does not grow with the cohort."""
    points = np.round(np.column_stack([x, y]) * 5) / 5
    points = points[np.append(True, np.diff(points, axis=0).any(1))]
    needed = np.ones(len(points), bool)
    needed[1:-1] = ~((points[1:-1] == points[:-2]) & (points[1:-1] == points[2:])).any(1)
    return " ".join(f"{a:g},{b:g}" for a, b in points[needed].tolist())
