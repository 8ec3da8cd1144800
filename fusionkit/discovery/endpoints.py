"""Pairs of columns that are a time and a status."""

import re
from typing import NamedTuple

import numpy as np

from fusionkit.cohort.giveaways import ENDPOINTS, OUTCOME_NAME, STATUS_WORD, TIME_WORD
from fusionkit.cohort.outcome import MAY_MARK_SURVIVORS, status_meaning
from fusionkit.cohort.table import Table
from fusionkit.cohort.values import read_numbers
from fusionkit.cohort.words import column_words
from fusionkit.discovery.vocabulary import field_name
from fusionkit.errors import InputError

_OVERALL, _UNNAMED = "overall survival", "survival"
_ORDER = [_OVERALL, _UNNAMED, *list(ENDPOINTS)[1:]]
_UNITS = {"days": r"days?|\w+days", "weeks": "weeks?", "months": r"months?|mos?|\w+months", "years": r"y(ea)?rs?"}
_CONTACT = "last|contact|censor(ing)?|follow_?up|fu"
# No study follows people for this many months.
_MOST_MONTHS = 600


class Endpoint(NamedTuple):
    name: str
    time: str
    status: str
    event_time: str | None = None

    @property
    def rank(self) -> int:
        return _ORDER.index(self.name)

    @property
    def keys(self) -> dict[str, str]:
        return {"time": self.time, **({"event_time": self.event_time} if self.event_time else {}), "event": self.status}


def find_endpoints(table: Table) -> list[Endpoint]:
    """Best first. Names say which endpoint a column belongs to, and its values whether it is the time or the status."""
    times: dict[str, list[str]] = {}
    statuses: dict[str, list[str]] = {}
    for column in table.cells.columns:
        # A remark in brackets, such as `(1 = dead)`, is no part of the name.
        name = field_name(re.sub(r"\(.*\)\s*$", "", column))
        if name.count("_") < 8 and (OUTCOME_NAME.fullmatch(name) or re.fullmatch(f"{TIME_WORD}|alive", name)):
            endpoint = next((key for key, pattern in ENDPOINTS.items() if _has(pattern, name, glued=True)), _UNNAMED)
            if _is_status(table, column):
                statuses.setdefault(endpoint, []).append(column)
            elif _is_time(table, column):
                times.setdefault(endpoint, []).append(column)
    found = []
    for endpoint in _ORDER:
        # A bare `vital_status` goes with `os_months`, and a bare `time` with `os_event`.
        others = [_UNNAMED] if endpoint == _OVERALL and (_OVERALL in times) != (_OVERALL in statuses) else []
        time, status = (
            [name for key in [endpoint, *others] for name in named.get(key, [])] for named in (times, statuses)
        )
        if time and status and (pair := _pair(table, endpoint, time, status)):
            found.append(pair)
    return [pair for index, pair in enumerate(found) if pair.name not in [other.name for other in found[:index]]]


def named_endpoint(table: Table, time: str, status: str) -> list[Endpoint]:
    """The pair that the user names, if the table has it."""
    try:
        return [Endpoint(_UNNAMED, table.column(time), table.column(status))]
    except InputError:
        return []


def find_unit(table: Table, endpoint: Endpoint) -> tuple[str | None, str]:
    """The unit of the times, and how it is known."""
    name = field_name(endpoint.time)
    for unit, pattern in _UNITS.items():
        if _has(pattern, name):
            return unit, "from the column's name"
    for column in table.cells.columns:
        if field_name(column) in (f"{name}_unit", f"{name.removesuffix('_time')}_unit"):
            units = set(column_words(table.cells[column])) - {""}
            if len(units) == 1:
                return units.pop(), f"from column {column}"
    if (read_numbers(table, endpoint.time) > _MOST_MONTHS).any():
        return "days", "assumed from the size of the times"
    return None, ""


def _has(pattern: str, name: str, glued: bool = False) -> bool:
    return bool(re.search(rf"(^|_)({pattern}){f'({TIME_WORD}|{STATUS_WORD})?' * glued}($|_)", name))


def _is_status(table: Table, column: str) -> bool:
    words = set(column_words(table.cells[column])) - {""}
    if _has(TIME_WORD, field_name(column)):
        return False
    is_known = any(status_meaning(word) is not None for word in words)
    return 0 < len(words) <= 4 and (is_known or _has(STATUS_WORD, field_name(column)))


def _is_time(table: Table, column: str) -> bool:
    if re.search(r"years?_(of|at)", field_name(column)):
        return False
    try:
        return not np.isnan(read_numbers(table, column)).all()
    except InputError:  # Loading names the cell, if the name leaves no doubt that this is the time.
        return _has(TIME_WORD, field_name(column))


def _pair(table: Table, endpoint: str, times: list[str], statuses: list[str]) -> Endpoint | None:
    status = min(statuses, key=lambda column: (not _is_clear(table, column), field_name(column) == "status"))
    to_death, to_contact = (
        {column for column in times if _has(words, field_name(column))} for words in ("death", _CONTACT)
    )
    to_death |= {column for column in times if _is_for_events_only(table, column, status)}
    # A time `to last contact or death` is everyone's.
    deaths = [column for column in times if column in to_death - to_contact]
    contacts = [column for column in times if column in to_contact - to_death]
    if whole := [column for column in times if column not in deaths + contacts]:
        return Endpoint(
            endpoint, max(whole, key=lambda column: (column_words(table.cells[column]) != "").sum()), status
        )
    if deaths and contacts:
        for contact in contacts:
            # One in days and the other in months would be mixed.
            if all(_has(unit, field_name(contact)) == _has(unit, field_name(deaths[0])) for unit in _UNITS.values()):
                return Endpoint(_OVERALL if endpoint == _UNNAMED else endpoint, contact, status, deaths[0])
        return None
    return Endpoint(endpoint, times[0], status)


def _is_for_events_only(table: Table, time: str, status: str) -> bool:
    meanings = np.array([status_meaning(word) for word in column_words(table.cells[status])], float)
    known = column_words(table.cells[time]) != ""
    return bool((meanings == 0).any() and not known[meanings == 0].any())


def _is_clear(table: Table, column: str) -> bool:
    words = set(column_words(table.cells[column])) - {""}
    return not MAY_MARK_SURVIVORS.search(column) and None not in map(status_meaning, words)
