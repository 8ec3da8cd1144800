"""Numbers and lists as the report writes them."""

from collections.abc import Iterable, Mapping
from typing import Any

from fusionkit.prediction.units import conversion

UNDEFINED = "undefined"


def number(value: float | None, form: str = ".3f") -> str:
    return UNDEFINED if value is None else format(value, "z" + form).replace("-", "\N{MINUS SIGN}")


def signed(value: float | None) -> str:
    return "+" * (value is not None and round(value, 3) > 0) + number(value)


def ratio(value: float) -> str:
    return f"{value:.2f}" if 0.1 <= value < 10 else f"{value:.3g}" if 10 <= value < 1000 else f"{value:.2g}"


def span(estimate: Mapping[str, Any], write: Any = number) -> str:
    """The interval of a mapping with `low` and `high`."""
    return "no interval" if estimate["low"] is None else f"{write(estimate['low'])} to {write(estimate['high'])}"


def p_value(p: float, name: str = "") -> str:
    written = "< 0.001" if p < 0.001 else f"{p:.3f}" if p < 0.1 else f"{p:.2f}"
    return f"{name} {'' if p < 0.001 else '= '}{written}" if name else written


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def joined(items: Iterable[str]) -> str:
    *most, last = list(items) or [""]
    return f"{', '.join(most)} and {last}" if most else last


def per_year(unit: str | None) -> float | None:
    """None for years themselves, and for a unit that is not known."""
    count = conversion("years", unit)
    return None if count == 1 else count


def duration(time: float, unit: str | None) -> str:
    """In the cohort's unit, and in years too if that helps."""
    written = f"{time:,.0f}" if time >= 100 else f"{time:.3g}"
    if (year := per_year(unit)) and time >= 2 * year:
        return f"{written} {unit} ({time / year:.1f} years)"
    return f"{written} {unit or 'time units'}"
