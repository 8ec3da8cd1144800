"""What a model's risk says about survival, alone and beside the clinical variables."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fusionkit.cohort.spec import CLINICAL
from fusionkit.plugin.training import Training
from fusionkit.report.axes import Axis
from fusionkit.report.canvas import BLUE, GREY, ORANGE, Canvas
from fusionkit.report.clinical import Term, clinical_terms
from fusionkit.report.parts import Figure, Section, panel
from fusionkit.report.row_chart import Row, row_chart
from fusionkit.report.subject import Subject
from fusionkit.report.survival_chart import survival_figure
from fusionkit.report.wording import counted, duration, joined, p_value, ratio
from fusionkit.survival import UndefinedMetric, kaplan_meier
from fusionkit.survival.hazard_ratios import HazardRatio, hazard_ratios
from fusionkit.survival.logrank import out_of_fold_p

# A variable known for a smaller share of the patients would cost the adjusted model too many of them.
_LEAST_KNOWN = 0.7
_EVENTS_A_TERM = 10
_MOST_TERMS = 100
_MOST_SHOWN = 16
_OPEN = "the data leave it open"

Estimate = HazardRatio | str
"""A hazard ratio, or the reason why there is none."""


def risk_section(subject: Subject) -> Section:
    lead = f"Each of {counted(len(subject.rows), 'patient')} has one risk here, from a model trained without them."
    if subject.is_pooled:
        lead += (
            " They did help to train other splits' models, which makes the usual p-values of the risk too small, so "
            "corrected ones are given: they allow for twice the variance."
        )
    return Section("Risk and survival", [_risk_groups(subject), _hazard_ratios(subject)], lead)


@panel("Survival by predicted risk")
def _risk_groups(subject: Subject) -> Figure:
    high, known = subject.risk > np.median(subject.risk), subject.outcomes
    if not high.any():
        raise UndefinedMetric("the model gives most patients the same risk, so the median does not divide them")
    caption = (
        "Kaplan-Meier curves of the patients above and below the median risk, with 95% bands. "
        "Ticks mark where follow-up ended without an event."
    )
    groups = {"Low risk": ~high, "High risk": high}
    unit, horizon = subject.cohort.unit, subject.evaluation.horizon
    figure = survival_figure(
        "risk-groups", known.time, known.event, groups, (BLUE, ORANGE), unit, caption, subject.is_pooled
    )
    if not figure.finding and all(known.time[rows].max() >= horizon for rows in groups.values()):
        low_risk, high_risk = (kaplan_meier(known.time[rows], known.event[rows])(horizon) for rows in groups.values())
        figure.finding = (
            f"At {duration(horizon, unit)}, an estimated {low_risk:.0%} of the low-risk group and {high_risk:.0%} of "
            "the high-risk group were free of the event."
        )
    return figure


@panel("Hazard ratios")
def _hazard_ratios(subject: Subject) -> Figure:
    if not np.ptp(subject.risk):
        raise UndefinedMetric("the model gives every patient the same risk")
    clinical, known = clinical_terms(subject.cohort, subject.rows), subject.outcomes
    caption = (
        "Cox models, with the usual 95% intervals and uncorrected p-values. Above 1, the event tends to come sooner."
    )
    if len(clinical) > _MOST_TERMS:
        clinical, caption = [], f"{caption} The clinical columns make more than {_MOST_TERMS} terms and are left out."
    terms = [Term("Model's risk", "per SD", subject.risk / subject.risk.std(ddof=1)), *clinical]
    fits: dict[str, dict[Term, tuple[Estimate, int, int]]] = {"alone": {}}
    for variable in dict.fromkeys(term.variable for term in terms):
        fits["alone"] |= _fit(known, [term for term in terms if term.variable == variable])
    # A risk that is made of the clinical columns alone cannot be adjusted for them.
    only_clinical = subject.reads == [CLINICAL]
    usable = [term for term in terms[only_clinical:] if np.mean(~np.isnan(term.values)) >= _LEAST_KNOWN]
    if len(usable) > (not only_clinical):
        fits["adjusted"] = _fit(known, usable)
        caption += " " + _adjustment(fits["adjusted"], clinical, only_clinical)
    if len(terms) > _MOST_SHOWN:
        caption += f" The first {_MOST_SHOWN} of {len(terms)} terms are drawn."
    records = [
        {
            "variable": term.variable,
            "contrast": term.contrast,
            "analysis": analysis,
            "patients": count,
            "events": events,
        }
        | ({"undefined": estimate} if isinstance(estimate, str) else estimate._asdict())
        for analysis, fit in fits.items()
        for term, (estimate, count, events) in fit.items()
    ]
    columns = ["variable", "contrast", "analysis", "patients", "events", *HazardRatio._fields, "undefined"]
    estimates = {analysis: {term: found[0] for term, found in fit.items()} for analysis, fit in fits.items()}
    if any(_OPEN in fit.values() for fit in estimates.values()):
        caption += " A ratio is left open if a group has no events, or a variable is constant or copies others."
    figure = Figure(
        "hazard-ratios", _forest(terms[:_MOST_SHOWN], estimates), pd.DataFrame(records, columns=columns), caption
    )
    analysis = "adjusted" if terms[0] in fits.get("adjusted", {}) else "alone"
    if isinstance(own := estimates[analysis][terms[0]], HazardRatio):
        setting = "With the clinical variables allowed for, one" if analysis == "adjusted" else "One"
        p = f"corrected {p_value(out_of_fold_p(own.p), 'p')}" if subject.is_pooled else p_value(own.p, "p")
        figure.finding = (
            f"{setting} standard deviation (SD) more risk goes with {ratio(own.ratio)} times the hazard ({p})."
        )
    return figure


def _fit(known: Training, terms: Sequence[Term]) -> dict[Term, tuple[Estimate, int, int]]:
    """Each term's estimate, with the numbers of patients and events for whom all the terms are known."""
    design = np.column_stack([term.values for term in terms])
    rows = ~np.isnan(design).any(1)
    try:
        found: list[Estimate] = [
            each or _OPEN for each in hazard_ratios(known.time[rows], known.event[rows], design[rows])
        ]
    except UndefinedMetric:
        found = ["too few events"] * len(terms)
    return {
        term: (each, int(rows.sum()), int(known.event[rows].sum())) for term, each in zip(terms, found, strict=True)
    }


def _adjustment(fit: dict[Term, tuple[Estimate, int, int]], clinical: Sequence[Term], only_clinical: bool) -> str:
    _, patients, events = next(iter(fit.values()))
    held = (
        "the clinical variables (the risk is made of them)" if only_clinical else "the risk and the clinical variables"
    )
    told = (
        f"The adjusted model holds {held}, in the {patients:,} patients with all of them ({counted(events, 'event')})."
    )
    if left_out := dict.fromkeys(term.variable for term in clinical if term not in fit):
        told += f" Left out of it, as known for under {_LEAST_KNOWN:.0%} of patients: {joined(left_out)}."
    if events < _EVENTS_A_TERM * len(fit):
        told += f" It has fewer than {_EVENTS_A_TERM} events a term, so its estimates are unsteady."
    return told


def _forest(terms: Sequence[Term], estimates: dict[str, dict[Term, Estimate]]) -> Canvas:
    colours = {"alone": GREY, "adjusted": BLUE} if len(estimates) > 1 else {"alone": BLUE}
    rows = []
    for term in terms:
        for second, (analysis, label) in enumerate((("alone", term.variable), ("adjusted", term.contrast))):
            found = estimates.get(analysis, {}).get(term, "left out" if analysis in estimates else "")
            if isinstance(found, str):
                rows.append(Row(label, None, absent=found, continues=bool(second)))
            else:
                texts = [f"{ratio(found.ratio)} ({ratio(found.low)}\N{EN DASH}{ratio(found.high)})", p_value(found.p)]
                rows.append(
                    Row(label, found.ratio, texts, found.low, found.high, (), colours[analysis], "", bool(second))
                )
    axis = Axis.of_ratios("Hazard ratio", [end for row in rows for end in (row.low, row.high) if end])
    names = {"alone": "Alone (univariate)", "adjusted": "Adjusted (multivariate)"}
    return row_chart(rows, axis, ["Ratio (95% CI)", "p"], 1, legend=[(names[key], c) for key, c in colours.items()])
