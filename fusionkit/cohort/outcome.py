"""Follow-up times and events, however they are coded."""

import re

import numpy as np

from fusionkit.cohort.patients import Roster, one_row_each
from fusionkit.cohort.spec import OutcomeSpec
from fusionkit.cohort.tables import Table
from fusionkit.cohort.values import distinct_words, read_numbers
from fusionkit.errors import InputError, listing

_YES = {"1", "true", "yes", "y", "t"}
_NO = {"0", "false", "no", "n", "f"}
_EVENT = {"dead", "deceased", "died", "death", "event", "progressed", "progression", "recurred", "recurred/progressed"}
_NO_EVENT = {"alive", "living", "censored", "diseasefree", "disease free", "progression free", "no event"}


def outcome_columns(table: Table, spec: OutcomeSpec) -> tuple[str, str]:
    if spec.event and spec.censored:
        raise InputError(f"{table.name}: the outcome names both `event` and `censored`; keep one")
    return table.column(spec.time), table.column(spec.censored or spec.event or "event")


def read_outcome(table: Table, spec: OutcomeSpec) -> tuple[Roster, np.ndarray, np.ndarray]:
    """The patients, their times, and 1 for an event or 0 for none. Unknown values are NaN."""
    time_column, status_column = outcome_columns(table, spec)
    time, event = read_numbers(table, time_column), _read_events(table, status_column, spec)
    for row in np.flatnonzero((table.ids == "") & ~np.isnan(time))[:1]:
        raise InputError(f"{table.where(row, time_column)}is not named: the row has an outcome but no ID")
    wrong = np.flatnonzero(np.isinf(time) | ((time < 0) & (spec.min_follow_up is None)))
    if len(wrong):
        more = f" (also for {listing(table.ids[wrong[1:]])})" if len(wrong) > 1 else ""
        raise InputError(
            f"{table.where(wrong[0], time_column)}: {time[wrong[0]]:g} cannot be a follow-up time{more}. "
            "Correct it, or leave out negative times with `min_follow_up: 0`"
        )
    named = np.flatnonzero(table.ids != "")
    table, both = table.take(named), np.column_stack([time, event])[named]
    roster = Roster(table.ids)
    rows = one_row_each(table, roster.positions(table.ids), both)
    return roster, both[rows, 0], both[rows, 1]


def _read_events(table: Table, column: str, spec: OutcomeSpec) -> np.ndarray:
    codes, words = distinct_words(table.cells[column].to_numpy(object))
    status = np.array([_plain(word) for word in words], object)[codes]
    seen = set(status) - {""}
    if spec.event_value is not None:
        declared = spec.event_value if isinstance(spec.event_value, list) else [spec.event_value]
        events = {_plain(str(value).strip().casefold()) for value in declared}
        if not events & seen:
            raise InputError(f"{table.name}, column '{column}': no value is {listing(events)}; it has {listing(seen)}")
        return np.where(status == "", np.nan, np.isin(status, list(events)))
    if not spec.censored and re.search("cens|alive|living", column.casefold()) and seen <= _YES | _NO:
        raise InputError(
            f"{table.name}, column '{column}': its name suggests that 1 means no event. If so, write "
            f"`censored: {column}` in place of `event: {column}`; if 1 is an event, add `event_value: 1`"
        )
    yes, no = (0.0, 1.0) if spec.censored else (1.0, 0.0)
    meanings = {"": np.nan} | dict.fromkeys(_YES, yes) | dict.fromkeys(_NO, no)
    meanings |= dict.fromkeys(_EVENT, 1.0) | dict.fromkeys(_NO_EVENT, 0.0)
    # cBioPortal writes the event's code in front of its name.
    meanings |= {word: float(word[0]) for word in seen if re.match(r"[01]:\D", word)}
    for row in np.flatnonzero([word not in meanings for word in status])[:1]:
        raise InputError(
            f"{table.where(row, column)}: it is unclear whether '{status[row]}' is an event; the column has "
            f"{listing(sorted(seen))}. Add `event_value:` to the outcome, with the value that is one"
        )
    return np.array([meanings[word] for word in status])


def _plain(word: str) -> str:
    return re.sub(r"^(\d+)[.,]0+$", r"\1", word)
