"""From the tables that were found to a proposal for a cohort."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from fusionkit.cohort.giveaways import names_an_outcome
from fusionkit.cohort.outcome import read_outcome
from fusionkit.cohort.patients import Roster, patients_of
from fusionkit.cohort.samples import tissue_column
from fusionkit.cohort.spec import CLINICAL, OutcomeSpec
from fusionkit.cohort.table import PATIENT_COLUMN, Table
from fusionkit.cohort.tables import TableSource
from fusionkit.cohort.words import column_words, id_texts, loose_name
from fusionkit.discovery.clinical import choose_clinical
from fusionkit.discovery.endpoints import Endpoint, find_endpoints, find_unit, named_endpoint
from fusionkit.discovery.linking import NARROW, id_choices, link_all, patients_in
from fusionkit.discovery.modalities import choose_modalities, kind
from fusionkit.discovery.proposal import Entry, Proposal
from fusionkit.discovery.survey import Candidate, Survey
from fusionkit.discovery.trial import Trial
from fusionkit.discovery.vocabulary import AT_DIAGNOSIS, field_name, may_follow_diagnosis
from fusionkit.errors import InputError, listing
from fusionkit.plugin.reader import Reader

# The clinical tables, each with its endpoints.
Clinical = dict[Candidate, list[Endpoint]]


@dataclass
class _Anchor:
    """A table with outcomes, and how the other tables join it."""

    candidate: Candidate
    endpoints: list[Endpoint]
    roster: Roster
    links: dict[Candidate, dict[str, Any]]
    # The roster positions of the patients who have measurements.
    measured: set[int]


def propose(survey: Survey, named: tuple[str, str] | None = None) -> Proposal:
    """`named` is the columns of the time and the status, if the user gives them."""
    source = survey.source
    endpoints = {
        c: named_endpoint(c.table(source), *named) if named else find_endpoints(c.table(source))
        for c in survey.usable()
        if named or _is_clinical(c, source)
    }
    clinical = [c for c in endpoints if endpoints[c] or _is_clinical(c, source)]
    anchor = _best_anchor(survey, {c: endpoints[c] for c in clinical})
    for candidate in survey.usable():
        if candidate not in anchor.links:
            candidate.problem = f"none of its IDs is a patient of {anchor.candidate.label}"
        elif list(map(loose_name, candidate.table(source).cells.columns)) == ["fold"]:
            candidate.problem = "holds folds; pass it to `run` as --folds"
        candidate.keys = candidate.keys | anchor.links.get(candidate, {})
    outcome, trial = _outcome(anchor, source)
    proposal = Proposal(outcome, group=_group(anchor.candidate, source))
    measured = [c for c in survey.usable() if c not in clinical]
    optional = [c for c in survey.candidates if c.offer.unfit and c.offer.kind not in ("", CLINICAL)]
    proposal.modalities, patients = choose_modalities([*measured, *optional], trial)
    tables = sorted((c for c in clinical if not c.problem), key=lambda candidate: candidate is not anchor.candidate)
    proposal.clinical, proposal.diagnosis = choose_clinical(tables, trial, patients)
    for candidate in tables:
        proposal.modalities |= _wide_remainder(candidate, source, proposal)
    proposal.unused = [
        f"{c.label}: {c.problem}" for c in survey.candidates if c.problem and c not in measured + optional
    ]
    proposal.unused += [f"{survey.slides} slides: `fusionkit slides` turns them into tables"] * bool(survey.slides)
    return proposal


def _is_clinical(candidate: Candidate, source: TableSource) -> bool:
    if candidate.offer.kind or kind(candidate) == CLINICAL:
        return kind(candidate) == CLINICAL
    names = [field_name(name) for name in candidate.table(source).cells.columns]
    basics = "|".join(AT_DIAGNOSIS[concept] for concept in ("age", "sex", "stage", "grade"))
    return any(map(names_an_outcome, names)) or (not kind(candidate) and any(re.fullmatch(basics, n) for n in names))


def _best_anchor(survey: Survey, clinical: Clinical) -> _Anchor:
    anchors = [anchor for candidate in clinical if (anchor := _anchor(candidate, survey, clinical))]
    if not anchors:
        unread = [f"{c.path}: {c.problem}" for c in survey.candidates if c.problem and not c.offer.unfit]
        raise InputError(
            f"no table has an outcome (looked at: {listing((c.label for c in survey.usable()), 10) or 'none'}). "
            "It needs a time and a status, named like `time` and `event` or `OS_MONTHS` and `OS_STATUS`, or as "
            "--time and --event say. Name such a table as a further path: for TCGA, that is TCGA-CDR",
            *unread[:5],
        )
    most = max(len(anchor.measured) for anchor in anchors)
    return min(
        (anchor for anchor in anchors if 2 * len(anchor.measured) >= most),
        key=lambda anchor: (
            anchor.endpoints[0].rank,
            # A table that has joined the two times has been curated.
            anchor.endpoints[0].event_time is not None,
            -len(anchor.measured),
            -len(anchor.roster),
        ),
    )


def _anchor(candidate: Candidate, survey: Survey, clinical: Clinical) -> _Anchor | None:
    source, found = survey.source, []
    if not (endpoints := clinical[candidate]):
        return None
    # With no measurements, the other clinical tables say which patients the study is about.
    inputs = [c for c in survey.usable() if c not in clinical] or [c for c in clinical if c is not candidate]
    for keys in id_choices(candidate.table(source)):
        try:
            table = candidate.table(source, **keys)
        except InputError:
            continue
        roster = Roster(patients_of(table))
        links = link_all(survey.usable(), roster, source, {candidate: keys}, table.samples)
        tables = (other.table(source, **links[other]) for other in links if other in inputs)
        measured = set().union(*(patients_in(other, roster, table.samples) for other in tables))
        found.append(_Anchor(candidate, endpoints, roster, links, measured))
        if measured or not inputs:
            return found[-1]
    return next(iter(found), None)


def _outcome(anchor: _Anchor, source: TableSource) -> tuple[Entry, Trial]:
    candidate, (endpoint, *others) = anchor.candidate, anchor.endpoints
    table = candidate.table(source)
    entry = Entry(candidate.keys | endpoint.keys, [f"{endpoint.name.capitalize()}, from {candidate.label}."])
    keys, notes = entry.keys, entry.notes
    if others:
        notes.append(f"It also has: {'; '.join(f'{other.name} ({other.time}, {other.status})' for other in others)}.")
    _add_filters(entry, anchor, table)
    # The inputs are tried even where the user has yet to say which status is the event.
    tried = dict(keys)
    try:
        known = read_outcome(source.table(spec := OutcomeSpec.model_validate(keys), ""), spec)
    except InputError as error:
        if "event_value" not in str(error):
            raise
        notes.append("Say which status is the event, with `event_value`, or write `censored` in place of `event`.")
        tried["event_value"] = max(column_words(table.cells[endpoint.status]))
        known = read_outcome(source.table(spec := OutcomeSpec.model_validate(tried), ""), spec)
    unit, how = find_unit(table, endpoint)
    keys |= {"unit": unit} if unit else {}
    notes.append(f"Times are in {unit}, {how}." if unit else "Add `unit` to name the unit of the times.")
    if negative := int((known.time < 0).sum()):
        keys["min_follow_up"] = tried["min_follow_up"] = 0
        notes.append(f"{negative} negative times are left out.")
    # A fault of the outcome would otherwise be laid at the door of every input.
    known.check(~(known.time < 0))
    if not (known.event == 1).any():
        raise InputError(f"{table.name}: no patient has an event in column '{endpoint.status}'")
    return entry, Trial(source, tried)


def _add_filters(entry: Entry, anchor: _Anchor, table: Table) -> None:
    """Keeps the cancers that were measured, and leaves out unfit cases and normal tissue."""
    is_measured = np.isin(anchor.roster.positions(table.ids, table.samples), list(anchor.measured))
    for column in (name for name in table.cells if re.fullmatch(AT_DIAGNOSIS["cancer type"], field_name(name))):
        cancers = id_texts(table.cells[column])
        wanted = sorted(set(cancers[is_measured]))
        if wanted and all(column_words(table.cells[column])[is_measured]) and np.isin(cancers, wanted).mean() < 0.5:
            entry.keys["where"] = {column: wanted}
            entry.notes.append(f"The other tables cover only {listing(wanted)}.")
            break
    unfit = {column: [value] for column, value in anchor.candidate.offer.leave_out.items() if column in table.cells}
    # Where rows are known samples, the normal ones are told apart without help.
    if (
        (column := tissue_column(table))
        and (patients_of(table) == table.ids).all()
        and len(anchor.roster) == len(table.ids)
    ):
        words = sorted(set(id_texts(table.cells[column])))
        normal = [word for word in words if Reader.Sample.described("", word).tissue == "normal"]
        unfit |= {column: normal} if 0 < len(normal) < len(words) else {}
    if unfit:
        entry.keys["leave_out"] = unfit
        entry.notes += [f"Rows whose {column} is {listing(values)} are left out." for column, values in unfit.items()]


def _group(candidate: Candidate, source: TableSource) -> dict[str, Any] | None:
    """If the rows are samples that only a column ties to their patients."""
    table = candidate.table(source)
    for column in (name for name in table.cells.columns[:NARROW] if PATIENT_COLUMN.fullmatch(loose_name(name))):
        patients = column_words(table.cells[column])
        if all(patients) and len(set(patients_of(table))) / 4 < len(set(patients)) < len(set(patients_of(table))):
            return {**candidate.keys, "column": column}
    return None


def _wide_remainder(candidate: Candidate, source: TableSource, proposal: Proposal) -> dict[str, Entry]:
    """Measurements that share a table with the outcome, for the user to enable."""
    cells = candidate.table(source).cells
    if candidate.offer.kind or cells.shape[1] < 20 or "features" in proposal.modalities:
        return {}
    used = {column for entry in proposal.clinical for column in entry.columns}
    drop = [name for name in cells if name in used or may_follow_diagnosis(name)]
    if not drop or 4 * len(drop) > cells.shape[1]:
        return {}
    note = f"The other columns of {candidate.label}. Enable this once `drop` lists all that follow the diagnosis."
    return {"features": Entry({**candidate.keys, "drop": drop}, [note], enabled=False)}
