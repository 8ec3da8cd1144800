"""Samples: whose each is, and which of a patient's is used."""

import re
from collections import Counter
from collections.abc import Mapping

import numpy as np
import pandas as pd

from fusionkit.cohort.table import Table
from fusionkit.cohort.words import loose_id, loose_name
from fusionkit.errors import listing
from fusionkit.plugin.reader import Reader

# TCGA and TARGET: project, site and participant, then the sample's type code, then vial, aliquot or slide.
_BARCODE = re.compile(r"(TCGA[-._]\w\w[-._][A-Z\d]{4}|TARGET[-._]\d\d[-._][A-Z\d]{6})(?:[-._](\d\d)(?!\d).*|[-._].*)?")
_TISSUE_COLUMN = re.compile(r"(sample|tissue|specimen)_?type|tissue|tumou?r_(or_)?normal")
_PRIMARY_CODES = (1, 3, 9)
_RECURRENT_BLOOD_CODE = 40


def describe(identifier: str, samples: Mapping[str, Reader.Sample]) -> Reader.Sample:
    """A row's patient and tissue. An ID that is neither a known sample nor a barcode is a patient's own."""
    known = samples.get(identifier) or (samples and samples.get(loose_id(identifier))) or Reader.Sample(identifier)
    for candidate in identifier, known.patient:
        if barcode := _BARCODE.fullmatch(candidate.upper()):
            patient, code = re.sub("[._]", "-", barcode[1]), int(barcode[2] or 0)
            if not code or known.tissue == "normal":
                return Reader.Sample(patient, known.tissue)
            # From 10 on: normal tissue, controls, cell lines and xenografts.
            if code >= 10 and code != _RECURRENT_BLOOD_CODE:
                return Reader.Sample(patient, "normal")
            return Reader.Sample(patient, "primary" if code in _PRIMARY_CODES else "tumour")
    return known


def with_loose_ids(samples: Mapping[str, Reader.Sample]) -> dict[str, Reader.Sample]:
    """Lets `describe` find a sample under another spelling, where that leaves no doubt."""
    keys = {name: loose_id(name) for name in samples}
    uses = Counter(keys.values())
    return {**{key: samples[name] for name, key in keys.items() if uses[key] == 1 and not key.isdecimal()}, **samples}


def tissue_column(table: Table) -> str | None:
    """The column in which a table of samples says which are normal tissue."""
    return next((name for name in table.cells.columns[:300] if _TISSUE_COLUMN.fullmatch(loose_name(name))), None)


def without_image_suffix(name: str) -> str:
    """A list of slides may name their files, where their features name only the slide."""
    return re.sub(r"(?i)\.(svs|ndpi|mrxs|scn|tiff?|png|jpe?g|h5)$", "", name)


def tissues(table: Table) -> np.ndarray:
    codes, ids = pd.factorize(table.ids)
    return np.array([describe(identifier, table.samples).tissue for identifier in ids], object)[codes]


def wanted_tissue(table: Table, tissue: str) -> tuple[np.ndarray, list[str]]:
    """The rows that hold the wanted tissue, and a notice about the others."""
    wanted = ((tissues(table) == "normal") == (tissue == "normal")) | (tissue == "any")
    others = sorted(set(table.ids[~wanted]))
    notice = f"{table.name}: left out {len(others):,} samples that are not {tissue} tissue ({listing(others, 3)})"
    return np.flatnonzero(wanted), [notice] * bool(others)


def preferred_samples(
    table: Table, owner: np.ndarray, values: np.ndarray, *, one: bool
) -> tuple[np.ndarray, list[str]]:
    """The rows of each patient's primary tumours, or failing that of their others; with `one`, of the first by ID.

    Rows of unknown tissue all stay, since nothing says that one is better.
    """
    tissue = tissues(table)
    has_primary = np.isin(owner, owner[tissue == "primary"])
    kept = (tissue == "primary") | (tissue == "unknown") | ~has_primary
    if one and (known := kept & (tissue != "unknown")).any():
        order = np.unique([re.sub("[._]", "-", name.upper()) for name in table.ids], return_inverse=True)[1]
        first = np.full(owner.max() + 1, len(order))
        np.minimum.at(first, owner[known], order[known])
        kept &= ~known | (order == first[owner])
    used = dict(zip(owner[kept], np.flatnonzero(kept), strict=True)) if not kept.all() else {}
    differs = (
        not np.array_equal(values[row], values[used[owner[row]]], equal_nan=True) for row in np.flatnonzero(~kept)
    )
    notices = []
    if unused := sorted(set(table.ids[~kept][np.fromiter(differs, bool)])):
        notices.append(
            f"{table.name}: where a patient has several samples, a primary tumour comes first"
            f"{', then the lowest ID' * one}; left out {len(unused):,} ({listing(unused, 3)})"
        )
    if later := sorted(set(table.ids[kept & (tissue == "tumour")])):
        notices.append(f"{table.name}: used {len(later):,} samples not known as primary tumours ({listing(later, 3)})")
    return np.flatnonzero(kept), notices
