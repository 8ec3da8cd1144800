"""The answer that the page opens with."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from fusionkit.report.subject import Subject
from fusionkit.report.wording import counted, joined, number, signed, span

# With fewer events than this, validation studies are commonly held to be too small.
_FEW_EVENTS = 100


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
    told.cautions = _cautions(best, subjects)
    return told


def _survival(best: Subject, baseline: Subject | None) -> Verdict:
    own = best.interval(best.summary["c_index"]["per_split"])
    meaning = (
        f"Of two patients it had not been trained on, it gave the higher risk to the one whose event came "
        f"first {best.c_index:.0%} of the time"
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
    meaning += f". A Cox model of the clinical variables managed {baseline.c_index:.0%}, and a coin would manage 50%. "
    if gain["low"] is None:
        claim, tone, why = "cannot yet be compared with", "open", "A comparison needs at least two scored splits."
    elif gain["low"] > 0:
        claim, tone, why = "predicts survival better than", "good", "The whole 95% interval of the gain is above zero."
    elif gain["high"] < 0:
        claim, tone, why = "predicts survival worse than", "bad", "The difference's whole 95% interval is below zero."
    else:
        claim, tone = "is not shown to predict survival better than", "open"
        why = "The 95% interval of the difference includes zero, so these data cannot tell the two apart."
    return Verdict(f"{_called(best)} {claim} the clinical variables alone", tone, meaning + why, tiles)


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
    return cautions
