"""Choosing the clinical columns: one for each thing that is known at diagnosis, and no others."""

import re
from typing import Any, NamedTuple

import numpy as np

from fusionkit.cohort.words import column_words
from fusionkit.discovery.linking import NARROW
from fusionkit.discovery.proposal import ClinicalEntry
from fusionkit.discovery.survey import Candidate
from fusionkit.discovery.trial import Trial
from fusionkit.discovery.vocabulary import AT_DIAGNOSIS, TNM, field_name, may_follow_diagnosis
from fusionkit.errors import InputError

_MOST_LABELS = 40
_LEAST_SHARE = 0.4


class _Column(NamedTuple):
    # The share of the cohort that has a value, rounded so that a few patients do not decide between two columns.
    share: float
    entry: ClinicalEntry
    name: str
    is_ranked: bool


def choose_clinical(
    tables: list[Candidate], trial: Trial, patients: set[str]
) -> tuple[list[ClinicalEntry], dict[str, Any] | None]:
    """An entry for each table, and the keys of the diagnosis. `patients` are those who have a modality, if any do."""
    entries = [_listed(candidate, trial) for candidate in tables]
    chosen: dict[str, _Column] = {}
    for concept, pattern in (AT_DIAGNOSIS | TNM).items():
        if concept in TNM and "stage" in chosen:
            break
        named = [(entry, name) for entry in entries for name in entry.others if re.fullmatch(pattern, field_name(name))]
        # A pathologist's stage goes before a clinician's, and an age in years before one in days.
        named.sort(key=lambda found: ("clin" in found[1].casefold(), "age_at_diagnosis" in found[1].casefold()))
        if usable := [column for entry, name in named if (column := _tried(entry, name, trial, patients))]:
            best = chosen[concept] = max(usable, key=lambda column: column.share)
            best.entry.columns.append(best.name)
            del best.entry.others[best.name]
    guides = (chosen[concept] for concept in ("stage", "grade") if concept in chosen and chosen[concept].is_ranked)
    guide = next(guides, None)
    if guide is None or "samples" in guide.entry.keys:
        return entries, None
    return entries, {**guide.entry.keys, "column": guide.name}


def _listed(candidate: Candidate, trial: Trial) -> ClinicalEntry:
    cells, entry = candidate.table(trial.source).cells, ClinicalEntry(candidate.keys)
    for name in cells.columns:
        if name and (cells.shape[1] > NARROW or (column_words(cells[name]) != "").any()):
            if may_follow_diagnosis(name):
                entry.later.append(name)
            else:
                entry.others[name] = ""
    return entry


def _tried(entry: ClinicalEntry, name: str, trial: Trial, patients: set[str]) -> _Column | None:
    try:
        cohort, block = trial.load({**entry.keys, "columns": [name]})
    except InputError as error:
        entry.others[name] = error.args[0].removeprefix(entry.keys["file"]).lstrip(":, ")
        return None
    total = len(patients) or len(cohort) + len(cohort.excluded.get("has none of the modalities", []))
    values = block.values[[not patients or patient in patients for patient in cohort.patients], 0]
    distinct = len(np.unique(values))
    if len(values) < _LEAST_SHARE * total:
        entry.others[name] = f"known for only {len(values):,} patients"
    elif distinct < 2:
        entry.others[name] = "the same for everyone"
    elif block.levels and distinct > _MOST_LABELS:
        entry.others[name] = f"has {distinct} different labels"
    else:
        return _Column(round(len(values) / total, 1), entry, name, not block.levels)
    return None
