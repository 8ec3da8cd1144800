"""Units of time."""

_DAYS = {"day": 1.0, "week": 7.0, "month": 365.25 / 12, "year": 365.25}


def conversion(source: str | None, target: str | None) -> float | None:
    """What a time in the `source` unit is multiplied by to be in the `target` unit, if that is known."""
    first, second = ((unit or "").strip().casefold().removesuffix("s") for unit in (source, target))
    if first in _DAYS and second in _DAYS:
        return _DAYS[first] / _DAYS[second]
    return 1.0 if first and first == second else None
