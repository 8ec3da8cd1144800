"""Inputs that would give the outcome away."""

import re

import numpy as np

from fusionkit.errors import InputError
from fusionkit.plugin.blocks import Block

# The endpoints, best first, by the ways in which tables name them. All patterns here match a `loose_name`.
ENDPOINTS = {
    "overall survival": r"os|overall_?surv(ival)?",
    "disease-specific survival": r"dss|css|bcss|(disease|cancer)_specific(_survival)?",
    "progression-free survival": r"pfs|pfi|ttp|(progression|progress)(_free)?(_survival|_interval)?",
    "disease-free survival": r"dfs|dfi|disease_free(_survival|_interval)?",
    "recurrence-free survival": r"rfs|(recurrence|relapse|recurr)(_free)?(_survival|_interval)?",
    "event-free survival": r"efs|event_free(_survival)?",
    "metastasis-free survival": r"dmfs|mfs|drfs|(distant_)?metastasis_free(_survival)?",
}
TIME_WORD = r"times?|futime|duration|delay|days?|weeks?|months?|mos?|years?|yrs?"
STATUS_WORD = r"events?|status|fustat|ind|indicator|death|dead|died|deceased|cens|censor(ed|ing|ship)?|cnsr|alive"
_TELLING = "|".join(ENDPOINTS.values()) + (
    "|times?|futime|fustat|events?|status|surv|survival|death|dead|died|deceased|cens|censor(ed|ing|ship)?|cnsr"
    "|follow_?up|fu|contact"
)
_FILLER = (
    f"{TIME_WORD}|{STATUS_WORD}|to|of|in|at|or|from|since|after|before|until|last|vital|diagnosis|surgery|patient|donor"
    "|any|all|cause|overall|total|length|interval|period|known|determined|[01et]"
)
_GLUED = "(time|status|event|days|months|years)?"
# A name made only of the words for outcomes, bar those that alone are also genes.
OUTCOME_NAME = re.compile(
    rf"(?!(efs|ttp|css|mfs|fu|contact)$)(?=(.*_)?({_TELLING}){_GLUED}(_|$))(({_TELLING}|{_FILLER}){_GLUED}(_|$))+"
)
_LATER_NAME = re.compile(
    r".*(clinical_benefit|neoplasm_cancer_status|new_tumou?r_event|cause_of_death|days_to_death|vital_status).*"
    r"|tumou?r_status|(year|age)_(of|at)_death"
)
# Below this many patients, a feature may equal the outcome by chance.
_FEWEST_TO_CALL_A_COPY = 30


def names_an_outcome(name: str) -> bool:
    return name.count("_") < 8 and bool(OUTCOME_NAME.fullmatch(name) or _LATER_NAME.fullmatch(name))


def refuse_outcome_copies(block: Block, table: str, time: np.ndarray, event: np.ndarray) -> None:
    """Refuses a column that is the time in any unit, or the status, or that is filled in for one status only."""
    rows = np.flatnonzero(block.present & ~np.isnan(time + event))
    if block.is_bag or len(rows) < _FEWEST_TO_CALL_A_COPY:
        return
    # A few patients rule out nearly every column, so that all are needed for very few.
    few = rows[np.argsort(event[rows], kind="stable")][
        np.linspace(0, len(rows) - 1, _FEWEST_TO_CALL_A_COPY).astype(int)
    ]
    # Too few of either status, and a rare mutation could match the events by chance.
    varied = min(event[rows].sum(), (1 - event[rows]).sum()) >= 5
    for what, copies, known in [("time", _copy_time, time), *[("status", _copy_status, event)] * int(varied)]:
        suspects = np.flatnonzero(copies(block.values[few], known[few]))
        for column in suspects[copies(block.values[np.ix_(rows, suspects)], known[rows])]:
            raise InputError(
                f"{table}, column '{block.features[column]}': is a copy of the outcome's {what}, so it cannot "
                "be an input. List it under `drop`, or list the columns to use under `columns`"
            )


def _copy_time(values: np.ndarray, time: np.ndarray) -> np.ndarray:
    scale = values[time.argmax()].astype(float) / max(time.max(), 1e-30)
    return (
        (scale > 0)
        & (np.ptp(time) > 0)
        & (np.abs(values - time[:, None] * scale) <= 2e-3 * np.ptp(time) * scale).all(0)
    )


def _copy_status(values: np.ndarray, event: np.ndarray) -> np.ndarray:
    happened = event[:, None] == 1
    patterns = np.isnan(values), values == values[0]
    splits = [(pattern == happened).all(0) | (pattern != happened).all(0) for pattern in patterns]
    return splits[0] | splits[1]
