"""Scales with round ticks, and the frame of a plot with two of them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fusionkit.report.canvas import GRID, MUTED, WIDTH, Canvas, text_width
from fusionkit.report.wording import number, per_year

# A hazard ratio's axis goes no further from 1 than this.
_WIDEST_RATIO = 64.0


@dataclass(frozen=True, eq=False)
class Axis:
    title: str
    low: float
    high: float
    ticks: dict[float, str]
    log: bool = False

    @classmethod
    def around(cls, title: str, values: Iterable[float | None], count: int = 5, percent: bool = False) -> "Axis":
        """Reaches from a round number below all the values to one above them, in at most about `count` steps."""
        known = [value for value in values if value is not None and np.isfinite(value)] or [0.0]
        low, high = min(known), max(known)
        step = _round_step((high - low or abs(high) or 1) / count)
        first = np.floor(low / step + 1e-9)
        ticks = (np.arange(first, max(np.ceil(high / step - 1e-9), first + 1) + 1) * step).tolist()
        digits = max(0, -int(np.floor(np.log10(step * (100 if percent else 1)) + 1e-9)))
        form = f".{digits}%" if percent else f",.{digits}f" if 1e-5 <= step < 1e7 else ".3g"
        return cls(title, ticks[0], ticks[-1], {tick: number(tick, form) for tick in ticks})

    @classmethod
    def of_ratios(cls, title: str, values: Iterable[float]) -> "Axis":
        powers = np.log2(np.clip([0.5, 2, *values], 1 / _WIDEST_RATIO, _WIDEST_RATIO))
        low, high = int(np.floor(powers.min())), int(np.ceil(powers.max()))
        every = -(-(high - low) // 4)
        ticks = {2.0**power: f"{2.0**power:.2g}" for power in range(low, high + 1) if power % every == 0}
        return cls(title, 2.0**low, 2.0**high, ticks, log=True)

    @classmethod
    def of_time(cls, longest: float, unit: str | None) -> "Axis":
        """Labelled in years, if follow-up is that long."""
        year = per_year(unit)
        size, name = (year, "Years") if year and longest >= 3 * year else (1.0, (unit or "time").capitalize())
        step = _round_step((longest or 1) / size / 7)
        ticks = {tick * size: f"{tick:,.6g}" for tick in np.arange(0, (longest or 1) / size * 1.0001, step).tolist()}
        return cls(name, 0, longest or 1, ticks)

    def place(self, values: Any, start: float, stop: float) -> Any:
        """Positions between `start` and `stop`; a value beyond the axis goes to its end."""
        scale = np.log if self.log else np.asarray
        low, high = scale(self.low), scale(self.high)
        return start + (stop - start) * (scale(np.clip(values, self.low, self.high)) - low) / (high - low)


class Plot(Canvas):
    """A legend above a gridded frame. `x` and `y` turn data into positions."""

    def __init__(
        self, across: Axis, up: Axis, legend: Sequence[tuple[str, str]] = (), height: float = 230, left: float = 0
    ) -> None:
        super().__init__()
        self.across, self.up = across, up
        self.left = max(left, 28 + max(text_width(label, 12) for label in up.ticks.values()))
        self.right = WIDTH - 18
        self.top = self.legend(legend, self.left) + 10
        self.bottom = self.top + height
        self.height = self.bottom + 46
        for tick, label in up.ticks.items():
            self.line(self.left, self.y(tick), self.right, self.y(tick), GRID)
            self.text(self.left - 7, self.y(tick), label, "end", 12, fill=MUTED)
        self.line(self.left, self.bottom, self.right, self.bottom)
        for tick, label in across.ticks.items():
            self.line(self.x(tick), self.bottom, self.x(tick), self.bottom + 4)
            self.text(self.x(tick), self.bottom + 14, label, "middle", 12, fill=MUTED)
        self.text((self.left + self.right) / 2, self.bottom + 34, across.title, "middle", 12, 360, fill=MUTED)
        x, y = self.left - 21 - max(text_width(label, 12) for label in up.ticks.values()), self.top + height / 2
        self.text(x + 1, y, up.title, "middle", 12, fill=MUTED, transform=f"rotate(-90 {x + 1:.1f} {y:.1f})")

    def x(self, values: Any) -> Any:
        return self.across.place(values, self.left, self.right)

    def y(self, values: Any) -> Any:
        return self.up.place(values, self.bottom, self.top)


def _round_step(least: float) -> float:
    power = 10.0 ** np.floor(np.log10(least))
    return float(next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least * (1 - 1e-9)))
