"""The answer that the page opens with."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from fusionkit.cohort.spec import CLINICAL
from fusionkit.errors import listing
from fusionkit.report.clinical import clinical_columns
from fusionkit.report.subject import Subject
from fusionkit.report.wording import counted, joined, number, signed, span

# With fewer events than this, validation studies are commonly held to be too small.
_FEW_EVENTS = 100
# On noise, a cross-validated C has an SD of about this over the root of the number of events.
_NOISE = 0.45


@dataclass(eq=False)
class Verdict:
    """`tone` is good, open or bad, and each of the `tiles` is a label, a value and a remark."""

    headline: str
    tone: str
    explanation: str
    tiles: list[tuple[str, str, str]] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)


def in_order(subjects: Sequence[Subject]) -> list[Subject]:
    """Best first; then those with no C, and last those that failed."""
    return sorted(subjects, key=lambda each: (not each.complete, each.c_index is None, -(each.c_index or 0)))


def leader(subjects: Sequence[Subject]) -> Subject:
    """The model that the page is about: the best of those that the user asked for."""
    return min(in_order(subjects), key=lambda each: (not each.complete, each.is_baseline))


def verdict(subjects: Sequence[Subject]) -> Verdict:
    best, baseline = leader(subjects), next((each for each in subjects if each.is_baseline), None)
    rivals = [each for each in subjects if not each.is_baseline]
    if not any(each.complete for each in rivals or subjects):
        names = "Every model" if len(rivals) > 1 and not best.complete else "Every model but the clinical baseline"
        names = names if len(rivals) > 1 else _called((rivals or subjects)[0])
        told = Verdict(f"{names} failed to fit", "bad", "There is no result to judge. The causes are listed below.")
    elif not best.predicts_survival:
        told = _other_target(best)
    elif best.c_index is None:
        reason = next(iter(best.summary["c_index"]["undefined"].values()))
        told = Verdict(
            f"{_called(best)} could not be scored", "open", f"The C-index is undefined in every split: {reason}."
        )
    else:
        told = _survival(best, baseline)
    outcomes = best.cohort.outcomes
    told.tiles.append(("Patients", f"{len(outcomes):,}", counted(int(outcomes.event.sum()), "event")))
    told.tiles += _external_tiles(best, baseline)
    told.cautions = _cautions(best, subjects)
    return told


def _survival(best: Subject, baseline: Subject | None) -> Verdict:
    own = best.interval(best.summary["c_index"]["per_split"])
    meaning = (
        f"It uses {_inputs(best)}. Shown two patients it had not been trained on, it gave the higher risk to the one "
        f"whose event came first {best.c_index:.0%} of the time (its C-index)"
    )
    tiles = [(f"C-index of {best.name}", number(own["mean"]), _interval(span(own)))]
    gain = best.summary["verdict"].get("vs_clinical")
    if baseline is None or gain is None:
        better = own["low"] is not None and own["low"] > 0.5
        headline = f"{_called(best)} {'predicts' if better else 'is not shown to predict'} survival better than chance"
        lack = (
            "" if best.is_baseline else " There is no clinical model to compare it with, so its added value is unknown."
        )
        return Verdict(headline, "open", f"{meaning}; a coin would manage 50%.{lack}", tiles)
    clinic = baseline.interval(baseline.summary["c_index"]["per_split"])
    tiles.append(("C-index of the clinical model", number(clinic["mean"]), _interval(span(clinic))))
    tiles.append(("Difference", signed(gain["mean"]), _interval(span(gain, signed))))
    meaning += (
        f". A Cox model of the clinical variables ({listing(clinical_columns(best.cohort), 6)}) managed "
        f"{baseline.c_index:.0%}, and a coin would manage 50%. "
    )
    if gain["low"] is None:
        claim, tone, why = "cannot yet be compared with", "open", "A comparison needs at least two scored splits."
    elif gain["low"] > 0:
        claim, tone, why = "predicts survival better than", "good", "The whole 95% interval of the gain is above zero."
    elif gain["high"] < 0:
        claim, tone, why = "predicts survival worse than", "bad", "The difference's whole 95% interval is below zero."
    else:
        claim, tone = "is not shown to predict survival better than", "open"
        why = "The 95% interval of the difference includes zero, so this run cannot tell the two apart."
    return Verdict(f"{_called(best)} {claim} the clinical variables alone", tone, meaning + why, tiles)


def _inputs(subject: Subject) -> str:
    others = [name for name in subject.reads if name != CLINICAL]
    if CLINICAL in subject.reads:
        return joined([*others, "the clinical variables"])
    return joined(others) + ", but not the clinical variables" * (CLINICAL in subject.cohort.blocks)


def _external_tiles(best: Subject, baseline: Subject | None) -> list[tuple[str, str, str]]:
    tiles = []
    for name, own in best.summary.get("external", {}).items():
        remark = f"{counted(own['patients'], 'patient')}, {counted(own['events'], 'event')}"
        if baseline and baseline is not best and (clinic := baseline.summary.get("external", {}).get(name)):
            remark += f"; the clinical model scored {number(clinic['c_index'])}"
        tiles.append((f"C-index in {name}", number(own["c_index"]), remark))
    return tiles


def _other_target(best: Subject) -> Verdict:
    target = best.plan.target
    metric, score = next(iter(best.summary["targets"][target].items()))
    label, own = (
        {"auc": "AUC", "r2": "R²"}.get(metric, metric),
        best.interval(score["per_split"], 0 if metric == "auc" else -math.inf),
    )
    return Verdict(
        f"{_called(best)} predicts {target} with an {label} of {number(score['mean'], '.2f')}"
        if score["mean"] is not None
        else f"{_called(best)} could not be scored",
        "open",
        f"It was tested on patients it had not been trained on. Guessing would score {0.5 if metric == 'auc' else 0}, "
        "and perfect predictions 1. It does not predict survival, so it is not compared with the clinical model.",
        [(f"{label} of {best.name}", number(own["mean"]), _interval(span(own)))],
    )


def _called(subject: Subject) -> str:
    return "The clinical model" if subject.is_baseline else f"The model “{subject.name}”"


def _interval(written: str) -> str:
    return written if written == "no interval" else f"95% CI {written}"


def _cautions(best: Subject, subjects: Sequence[Subject]) -> list[str]:
    cautions = []
    scored = [each for each in subjects if each.c_index is not None and not each.is_baseline]
    if len(scored) > 1:
        cautions.append(
            f"It is the best of {len(scored)} models tried on these patients, which flatters its score; "
            "the intervals do not allow for that choice."
        )
    gains = {each.name: each.summary["verdict"].get("vs_clinical", {}).get("low") for each in scored}
    winners = [name for name, low in gains.items() if low is not None and low > 0]
    if winners and best.name not in winners:
        cautions.append(f"Though scoring lower, {joined(winners)} beat the clinical model by a steadier margin.")
    if failed := [each.name for each in subjects if each.summary["failures"]]:
        cautions.append(f"Failed in some or all fits: {joined(failed)}.")
    if best.complete and best.predicts_survival and (events := int(best.outcomes.event.sum())) < _FEW_EVENTS:
        cautions.append(f"The test patients had only {counted(events, 'event')}, so every estimate here is rough.")
    if suspect := [each.name for each in subjects if _learnt_shuffled_outcomes(each)]:
        cautions.append(
            f"Scored well above chance with the outcomes shuffled: {joined(suspect)}. That points to a leak; "
            "do not rely on these results until it is explained."
        )
    if best.c_index is not None and not best.summary.get("external"):
        cautions.append("All patients come from one cohort. The model may do worse elsewhere.")
    return cautions


def _learnt_shuffled_outcomes(subject: Subject) -> bool:
    """Whether the mean C of the shuffles is three standard errors above 0.5."""
    if not (found := subject.summary.get("shuffled")):
        return False
    events = int(subject.outcomes.event.sum()) * len(found["per_shuffle"])
    return bool((found["mean"] - 0.5) * math.sqrt(events) > 3 * _NOISE)
