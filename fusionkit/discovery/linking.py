"""How each table names the patients of the outcome table."""

import re
from dataclasses import replace
from typing import Any

from fusionkit.cohort.patients import Roster, Samples
from fusionkit.cohort.samples import describe, without_image_suffix
from fusionkit.cohort.table import ID_COLUMN, PATIENT_COLUMN, Table
from fusionkit.cohort.tables import TableSource
from fusionkit.cohort.words import id_texts, loose_name
from fusionkit.discovery.survey import Candidate
from fusionkit.errors import InputError

NARROW = 300
Links = dict[Candidate, dict[str, Any]]


def id_choices(table: Table) -> list[dict[str, str]]:
    """The keys that may name the column of IDs, best first."""
    named = [name for name in table.cells.columns[:NARROW] if ID_COLUMN.fullmatch(loose_name(name))]
    patients = [{"id": name} for name in named if PATIENT_COLUMN.fullmatch(loose_name(name))]
    others = [{"id": name} for name in named if {"id": name} not in patients][:4]
    first = table.ids[0]
    is_known = table.samples or re.match("(?i)tcga|target", describe(first, {}).patient)
    if is_known or PATIENT_COLUMN.fullmatch(loose_name(table.id_column)):
        return [{}, *patients, *others]
    return [*patients, {}, *others]


def link_all(candidates: list[Candidate], roster: Roster, source: TableSource, known: Links, samples: Samples) -> Links:
    """For each table that holds any of the roster's patients, the keys that join it."""
    links = known | {
        c: keys
        for c in candidates
        if c not in known and (keys := _direct(c.table(source), roster, samples)) is not None
    }
    lists = [(c, keys) for c, keys in links.items() if c.table(source).cells.shape[1] <= NARROW]
    for candidate in (c for c in candidates if c not in links):
        table = candidate.table(source)
        names = {*table.ids, *table.cells.columns}
        found = (_through(other, keys, names, source) for other, keys in lists)
        if through := next(filter(None, found), None):
            links[candidate] = {"samples": through}
    return links


def patients_in(table: Table, roster: Roster, samples: Samples) -> set[int]:
    """The roster positions of the table's patients."""
    try:
        table = roster.orient(replace(table, samples={**samples, **table.samples}), strict=False)
    except InputError:
        return set()
    return set(roster.positions(set(table.ids), table.samples)) - {-1}


def _direct(table: Table, roster: Roster, samples: Samples) -> dict[str, Any] | None:
    if patients_in(table, roster, samples):
        return {}
    holder = roster.holder(table)
    return {"id": holder} if holder and ID_COLUMN.fullmatch(loose_name(holder)) else None


def _through(other: Candidate, keys: dict[str, Any], names: set[str], source: TableSource) -> dict[str, Any] | None:
    """A `samples` entry, if a column of the other table holds these names."""
    table = other.table(source, **keys)
    for column in table.cells.columns:
        if table.id_column and table.cells[column].dtype.kind == "O":
            texts = set(id_texts(table.cells[column].astype(str))) - {""}
            found = {text for text in texts if not text.isdecimal() and {text, without_image_suffix(text)} & names}
            if len(found) > max(1, min(len(texts), len(names)) // 4):
                return {**other.keys, "id": column, "column": table.id_column}
    return None
