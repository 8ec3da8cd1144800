"""Whether one model beats another, allowing for the overlap between splits."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

PerSplit = Sequence[float | None]


class Overlap(NamedTuple):
    """`parts` counts the sets of patients that no split divides. Five sites stay five, however often they are dealt."""

    test_to_train: float
    parts: int


def paired_difference(first: PerSplit, second: PerSplit, overlap: Overlap) -> dict[str, Any]:
    """The mean of first minus second, with Nadeau and Bengio's corrected 95% interval.

    Splits share training patients, so the variance of the mean is taken as (1 / splits + test size / training size)
    times the variance between splits. No more splits count than the cohort has parts.
    """
    differences = np.array([a - b for a, b in zip(first, second, strict=True) if a is not None and b is not None])
    count = len(differences)
    if (units := min(count, overlap.parts)) < 2:
        return {"mean": float(differences.mean()) if count else None, "low": None, "high": None, "splits": count}
    variance = (1 / units + overlap.test_to_train) * differences.var() * units / (units - 1)
    margin = float(stdtrit(units - 1, 0.975) * np.sqrt(variance))
    mean = float(differences.mean())
    return {"mean": mean, "low": mean - margin, "high": mean + margin, "splits": count}


def judge(c_indices: Mapping[str, Mapping[str, Any]], baseline: str, overlap: Overlap) -> dict[str, dict[str, Any]]:
    """For each scored model, its differences from the baseline and from the best other, and a sentence on them."""
    scored = {name: summary for name, summary in c_indices.items() if summary["mean"] is not None}
    best = max(scored, key=lambda name: (name != baseline, scored[name]["mean"]), default=None)
    verdicts = {}
    for name, own in scored.items():
        verdict: dict[str, Any] = {"best": name == best}
        clauses = []
        for key, rival, label in (("vs_clinical", baseline, "the clinical baseline"), ("vs_best", best, best)):
            if rival in scored and rival != name:
                verdict[key] = paired_difference(own["per_split"], scored[rival]["per_split"], overlap)
                clauses.append(_clause(verdict[key], str(label)))
        told = " and ".join(clauses) or ("scores highest" if len(scored) > 1 else "has no rival in this run")
        verdicts[name] = verdict | {"sentence": f"{name} (C {own['mean']:.3f}) {told}."}
    return verdicts


def difference_text(difference: Mapping[str, Any]) -> str:
    interval = "" if difference["low"] is None else ", 95% interval {low:+.3f} to {high:+.3f}"
    return ("{mean:+.3f}" + interval).format(**difference)


def _clause(difference: Mapping[str, Any], rival: str) -> str:
    low, high = difference["low"], difference["high"]
    if low is None:
        mean = "an unknown amount" if difference["mean"] is None else difference_text(difference)
        return f"differs from {rival} by {mean} (an interval needs two splits)"
    relation = "beats" if low > 0 else "is worse than" if high < 0 else "cannot be told apart from"
    return f"{relation} {rival} ({difference_text(difference)})"
