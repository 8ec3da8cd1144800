"""What a page is made of. All text is plain: the templates escape it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import ParamSpec, TypeAlias

import pandas as pd

from fusionkit.report.canvas import Canvas
from fusionkit.survival import UndefinedMetric

_Arguments = ParamSpec("_Arguments")


@dataclass(eq=False)
class Figure:
    """Saved as `name`.svg, with its `data` as `name`.csv. `finding` is a sentence that stands above the drawing."""

    name: str
    drawing: Canvas
    data: pd.DataFrame
    caption: str
    finding: str = ""


@dataclass(eq=False)
class Table:
    """The first `labels` columns hold words, and the rest numbers. With `data`, it is saved as `name`.csv."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""
    labels: int = 1
    wide: bool = False
    name: str = ""
    data: pd.DataFrame | None = None


@dataclass(eq=False)
class Text:
    paragraphs: Sequence[str]
    wide: bool = False
    # True if it stands in for a result that does not exist.
    missing: bool = False


Content: TypeAlias = Figure | Table | Text


@dataclass(eq=False)
class Panel:
    title: str
    content: Content

    @property
    def kind(self) -> str:
        return type(self.content).__name__.casefold()


@dataclass(eq=False)
class Section:
    title: str
    panels: list[Panel]
    lead: str = ""

    @property
    def opens_tall(self) -> bool:
        """Whether the first panel has room beside it for the next two."""
        first, *rest = (each.content for each in self.panels)
        beside = [content for content in rest if not getattr(content, "wide", False)]
        return isinstance(first, Figure) and first.drawing.height > 400 and len(beside) > 1


def panel(title: str) -> Callable[[Callable[_Arguments, Content]], Callable[_Arguments, Panel]]:
    """Gives a function's result its title. If the data leave the result undefined, the panel says why."""

    def decorate(make: Callable[_Arguments, Content]) -> Callable[_Arguments, Panel]:
        @wraps(make)
        def titled(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> Panel:
            try:
                return Panel(title, make(*arguments, **options))
            except UndefinedMetric as reason:
                return Panel(title, Text([f"Undefined: {reason}."], missing=True))

        return titled

    return decorate
