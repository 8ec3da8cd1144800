"""Choosing the modalities: tables of measurements, and none that may hold what happened later."""

import re
from collections import Counter

import numpy as np

from fusionkit.cohort.spec import CLINICAL
from fusionkit.discovery.linking import NARROW
from fusionkit.discovery.proposal import Entry
from fusionkit.discovery.survey import Candidate
from fusionkit.discovery.trial import Suspect, Trial
from fusionkit.discovery.vocabulary import kind_of, may_follow_diagnosis
from fusionkit.errors import InputError, listing
from fusionkit.plugin.blocks import Block
from fusionkit.recipe.schema import KEYWORDS

_LEAST_SHARE = 0.1
_SAMPLED_ROWS = 200


def stem(candidate: Candidate) -> str:
    name = candidate.offer.name or re.sub(r"(\.(gz|bz2|zst|zip|tar))*$", "", candidate.path.name, flags=re.IGNORECASE)
    return name if candidate.offer.name else re.sub(r"\.\w{1,7}$", "", name).removeprefix("data_")


def kind(candidate: Candidate) -> str:
    return candidate.offer.kind or kind_of(stem(candidate))


def choose_modalities(tables: list[Candidate], trial: Trial) -> tuple[dict[str, Entry], set[str]]:
    """An entry for each table by the modality's name, and the patients who have an enabled one."""
    tried = [_tried(candidate, trial) for candidate in tables]
    if not any(entry.enabled for entry, _ in tried):
        # Rather than pass for a study with no measurements, let loading say what the file needs.
        for candidate, (entry, _) in zip(tables, tried, strict=True):
            entry.enabled = candidate.is_faulty
    most = max((len(patients) for _, patients in tried), default=0)
    for entry, patients in tried:
        if entry.enabled and len(patients) < _LEAST_SHARE * most:
            entry.enabled, entry.notes = False, [*entry.notes, "Too few patients have it."]
    uses = Counter(kind(candidate) for candidate, (entry, _) in zip(tables, tried, strict=True) if entry.enabled)
    entries: dict[str, Entry] = {}
    for candidate, (entry, _) in zip(tables, tried, strict=True):
        # A portal's own file names are long, but the user's are worth keeping.
        is_the_one = candidate.offer.kind and not candidate.offer.name and entry.enabled and uses[kind(candidate)] == 1
        name = _free_name(kind(candidate) if is_the_one else stem(candidate), entries)
        entry.keys = entry.keys | ({"kind": kind(candidate)} if kind(candidate) not in ("", name, CLINICAL) else {})
        entries[name] = entry
    return entries, set().union(*(patients for entry, patients in tried if entry.enabled))


def _free_name(wanted: str, taken: dict[str, Entry]) -> str:
    name = re.sub(r"[^a-z0-9]+", "_", wanted.casefold()).strip("_")[:40]
    name = name if name[:1].isalpha() and name not in (*KEYWORDS, CLINICAL) else f"table_{name}".strip("_")
    return next(free for count in range(1, len(taken) + 2) if (free := name + f"_{count}" * (count > 1)) not in taken)


def _tried(candidate: Candidate, trial: Trial) -> tuple[Entry, set[str]]:
    try:
        if candidate.problem:
            raise Suspect(candidate.problem)
        cohort, block = trial.load(candidate.keys)
        _refuse_later_columns(candidate, block)
    except InputError as error:
        candidate.refuse(error)
        candidate.is_faulty = not isinstance(error, Suspect) and kind(candidate) != ""
        return Entry(candidate.keys, [f"{candidate.label}: {candidate.problem}."], enabled=False), set()
    notes = [f"{candidate.label}: {block.width:,} features for {len(cohort):,} patients{', as bags' * block.is_bag}."]
    if not kind(candidate):
        notes.append("Assumed to be measured at diagnosis.")
    notes += _scale_notes(block, kind(candidate))
    own = (
        notice.removeprefix(f"{candidate.path}: ")
        for notice in cohort.notices
        if notice.startswith(f"{candidate.path}: ")
    )
    return Entry(candidate.keys, [*notes, *(f"{notice[0].upper()}{notice[1:]}." for notice in own)]), set(
        cohort.patients
    )


def _refuse_later_columns(candidate: Candidate, block: Block) -> None:
    """A table of unknown kind may be anything. Among genes and pathways, words such as `response` mean nothing."""
    if candidate.offer.kind or block.width > NARROW:
        return
    if may_follow_diagnosis(stem(candidate)):
        raise Suspect("its name suggests that it follows the diagnosis")
    named = [name for name in block.features if not re.match("(?i)hallmark|kegg|reactome|go(bp)?_", name)]
    if later := list(filter(may_follow_diagnosis, named)):
        raise Suspect(f"may give the outcome away through {listing(later)}")
    if not kind(candidate) and block.levels:
        raise Suspect(f"holds labels ({listing(block.levels, 3)}), which may follow the diagnosis")


def _scale_notes(block: Block, kind: str) -> list[str]:
    values = block.values[:: max(len(block.values) // _SAMPLED_ROWS, 1)]
    gaps, values = np.isnan(values).mean(), values[~np.isnan(values)]
    notes = [f"{gaps:.0%} of its values are missing."] * bool(gaps > 0.2)
    if kind in ("", "expression", "mirna") and len(values) and values.max() > 100 and values.min() >= -1:
        if (values % 1 == 0).all() and (kind or block.width > NARROW):
            notes.append("Looks like raw counts: start the recipe with the `normalize_counts` transform.")
        elif kind:
            notes.append("Looks unlogged: unless the recipe works on ranks, start it with the `log` transform.")
    return notes
