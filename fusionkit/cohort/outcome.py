"""Follow-up times and events, however they are coded."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fusionkit.cohort.patients import Roster, one_row_each, patients_of
from fusionkit.cohort.spec import OutcomeSpec
from fusionkit.cohort.table import Table
from fusionkit.cohort.values import read_numbers
from fusionkit.cohort.words import column_words, plain, whole
from fusionkit.errors import InputError, listing

_CODES = dict.fromkeys(["1", "true", "yes", "y", "t"], 1.0) | dict.fromkeys(["0", "false", "no", "n", "f"], 0.0)
_EVENT = re.compile(r"dead|deceased|died|death|event|progress(ed|ion)|recurre(d|nce)(/progressed)?|relapsed?")
_NO_EVENT = re.compile(
    r"alive|living|censor(ed)?|(disease|progression|recurrence|relapse)[ _-]?free"
    r"|not? (event|death|dead|progress(ed|ion)|recurre(d|nce)|relapsed?)"
)
# Names of a status column in which 1 may mean no event.
MAY_MARK_SURVIVORS = re.compile(
    r"(?i)cens|cnsr|alive|living|surviv(ed|or)|^surviv(al|e)$|0 ?[=:] ?(de[ac]|died|event)|(dead|death|died) ?[=:] ?0"
)
_FEWEST_FOR_A_PATTERN = 10


@dataclass(frozen=True, eq=False)
class Outcome:
    """Over the roster: the time, 1 for an event or 0 for none, and the row of `table`. Unknown values are NaN."""

    table: Table
    spec: OutcomeSpec
    roster: Roster
    time: np.ndarray
    event: np.ndarray
    rows: np.ndarray

    def unusable(self) -> dict[str, np.ndarray]:
        """Masks of the patients who cannot be learned from, by reason."""
        spec, file = self.spec, Path(self.table.name).name
        time_column, status_column, *others = outcome_columns(self.table, spec)
        in_other = (self.event == 1) & bool(others)
        gaps = {time_column: np.isnan(self.time) & ~in_other, status_column: np.isnan(self.event)}
        gaps |= {column: np.isnan(self.time) & in_other for column in others}
        reasons = {f"no value in column '{column}' of {file}": mask for column, mask in gaps.items()}
        if spec.min_follow_up is not None:
            reasons[f"follow-up under {spec.min_follow_up:g}"] = self.time < spec.min_follow_up
        return reasons

    def check(self, used: np.ndarray) -> None:
        """Refuses impossible times among the `used` patients, and a column that has times for one status only."""
        spec, time, event = self.spec, self.time, self.event
        wrong = np.flatnonzero(used & (np.isinf(time) | ((time < 0) & (spec.min_follow_up is None))))
        if len(wrong):
            first = wrong[0]
            column = spec.event_time if spec.event_time and event[first] == 1 else spec.time
            more = f" (also for {listing(self.roster.ids[wrong[1:]])})" if len(wrong) > 1 else ""
            raise InputError(
                f"{self.table.where(self.rows[first], column)}: {time[first]:g} cannot be a follow-up time{more}. "
                "Correct it, or leave out negative times with `min_follow_up: 0`"
            )
        for status, who in (0, "without"), (1, "with"):
            these, others = (np.isnan(time[used & (event == value)]) for value in (status, 1 - status))
            if len(these) >= _FEWEST_FOR_A_PATTERN and len(others) and these.mean() > others.mean() + 0.4:
                raise InputError(
                    f"{self.table.name}: {these.sum()} of the {len(these)} patients {who} an event have no time, so "
                    "leaving them out would bias the result. If the times are in two columns, name the last "
                    "follow-up as `time` and the other as `event_time`"
                )


def outcome_columns(table: Table, spec: OutcomeSpec) -> tuple[str, ...]:
    """The columns of the time and of the status, and of the event's time if that is another."""
    if spec.event and spec.censored:
        raise InputError(f"{table.name}: the outcome names both `event` and `censored`; keep one")
    names = [spec.time, spec.censored or spec.event or "event", *filter(None, [spec.event_time])]
    columns = tuple(map(table.column, names))
    if len(set(columns)) < len(columns):
        raise InputError(f"{table.name}: the outcome names one column twice ({listing(columns)})")
    return columns


def read_outcome(table: Table, spec: OutcomeSpec) -> Outcome:
    time_column, status_column, *others = outcome_columns(table, spec)
    time, event = read_numbers(table, time_column), _read_events(table, status_column, spec)
    for column in others:
        time = np.where(event == 1, read_numbers(table, column), time)
    for row in np.flatnonzero((table.ids == "") & ~np.isnan(time))[:1]:
        raise InputError(f"{table.where(row, table.id_column)}: the row has an outcome but no ID")
    roster = Roster(patients_of(table))
    owner, both = roster.positions(table.ids, table.samples), np.column_stack([time, event])
    # A row with nothing in it, such as a normal sample's, does not contradict the patient's other rows.
    blank = np.isnan(both).all(1)
    rows = np.flatnonzero((owner >= 0) & ~(blank & np.isin(owner, owner[~blank])))
    advice = ", or if the IDs are in another column, name it with `id`"
    rows = rows[one_row_each(table.take(rows), owner[rows], both[rows], advice)]
    return Outcome(table, spec, roster, time[rows], event[rows], rows)


def status_meaning(word: str, *, censored: bool = False) -> float | None:
    """1 for an event, 0 for none, or None if the word does not say. In a `censored` column a code of 1 is no event."""
    # cBioPortal writes the code in front of the name.
    code, _, name = (part.strip() for part in word.partition(":"))
    named = name or code
    by_name = 1.0 if _EVENT.fullmatch(named) else 0.0 if _NO_EVENT.fullmatch(named) else None
    if code not in _CODES:
        return None if name else by_name
    by_code = 1 - _CODES[code] if censored else _CODES[code]
    if by_name is None or censored:
        return by_code if by_name is None else by_name
    return by_name if by_name == by_code else None


def _read_events(table: Table, column: str, spec: OutcomeSpec) -> np.ndarray:
    status = column_words(table.cells[column])
    seen = sorted(set(status) - {""})
    if spec.event_value is not None:
        events = [whole(plain(value)) for value in spec.event_value]
        if len(seen) > 1 and not set(events).intersection(seen):
            raise InputError(f"{table.name}, column '{column}': no value is {listing(events)}; it has {listing(seen)}")
        return np.where(status == "", np.nan, np.isin(status, events))
    if not spec.censored and MAY_MARK_SURVIVORS.search(column) and _CODES.keys() & seen:
        raise InputError(
            f"{table.name}, column '{column}': its name suggests that 1 means no event. If so, write "
            f"`censored: {column}` in place of `event: {column}`; if 1 is an event, add `event_value: 1`"
        )
    meanings = {"": np.nan} | {word: status_meaning(word, censored=bool(spec.censored)) for word in seen}
    for row in np.flatnonzero([meanings[word] is None for word in status])[:1]:
        raise InputError(
            f"{table.where(row, column)}: it is unclear whether '{status[row]}' is an event; the column has "
            f"{listing(seen)}. Add `event_value:` to the outcome, with the value that is one"
        )
    return np.array([meanings[word] for word in status], float)
