"""The clinical columns as terms of a Cox model, in units that a clinician would choose."""

from dataclasses import dataclass

import numpy as np

from fusionkit.cohort.cohort import Cohort
from fusionkit.cohort.spec import CLINICAL

_MOST_STEPS = 10


@dataclass(frozen=True, eq=False)
class Term:
    """`values` are NaN where unknown. A categorical variable has a term for each label but its commonest."""

    variable: str
    contrast: str
    values: np.ndarray


def clinical_columns(cohort: Cohort) -> dict[str, np.ndarray]:
    block = cohort.blocks.get(CLINICAL)
    if block is None or block.is_bag:
        return {}
    values = np.where(block.present[:, None] & np.isfinite(block.values), block.values.astype(float), np.nan)
    return dict(zip(block.features, values.T, strict=True))


def is_stepped(known: np.ndarray) -> bool:
    """Whether the values are a few whole numbers, as stages and grades are."""
    return bool(len(known) and (known == known.round()).all() and np.ptp(known) < _MOST_STEPS)


def clinical_terms(cohort: Cohort, rows: np.ndarray) -> list[Term]:
    terms = []
    for name, column in clinical_columns(cohort).items():
        values = column[rows]
        known = values[~np.isnan(values)]
        if len(np.unique(known)) < 2:
            terms.append(Term(name, "does not vary", values))
        elif levels := cohort.blocks[CLINICAL].levels.get(name):
            counts = np.bincount(known.astype(int))
            terms += [
                Term(
                    name,
                    f"{levels[code]} vs {levels[counts.argmax()]}",
                    np.where(np.isnan(values), np.nan, values == code),
                )
                for code in np.flatnonzero(counts)
                if code != counts.argmax()
            ]
        elif len(pair := np.unique(known)) == 2:
            terms.append(Term(name, f"{pair[1]:g} vs {pair[0]:g}", (values - pair[0]) / np.ptp(pair)))
        else:
            unit = 1 if is_stepped(known) else 10 ** np.round(np.log10(known.std()))
            terms.append(Term(name, "per unit" if unit == 1 else f"per {unit:,g} units", values / unit))
    return terms
