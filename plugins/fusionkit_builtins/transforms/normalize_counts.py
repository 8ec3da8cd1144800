from typing import Literal

import numpy as np
from pydantic import Field

from fusionkit import Block, InputError, State, Training, Transform

# No log2 of a count comes near this, and no library of reads stays below it.
_LARGEST_LOG = 40
# A gene gauges depth if this share of the training patients have reads of it.
_WIDESPREAD = 0.9


class NormalizeCounts(Transform):
    """Read counts corrected for sequencing depth, as log2(x + 1), without the genes that are rarely seen.

    `median_ratio` (Anders and Huber 2010) divides a patient's counts by their median ratio to each gene's geometric
    mean in the training patients. Zeros are left out of both, and only genes seen in 90% of those patients count.
    `upper_quartile` (Bullard et al. 2010) brings the 75th percentile of a patient's non-zero counts to 1,000, and
    `cpm` their sum to a million.

    Decision: values from -1 to 0, which batch correction leaves in RSEM tables, count as zero.
    """

    name = "normalize_counts"
    missing = "keep"

    class Options(Transform.Options):
        method: Literal["median_ratio", "upper_quartile", "cpm"] = Field("median_ratio", description="Gauge of depth")
        min_share: float = Field(0.2, ge=0, le=1, description="Keep genes with reads in this share of patients")
        log: bool = Field(True, description="Give log2(x + 1)")
        if_logged: Literal["refuse", "keep"] = Field(
            "refuse", description="What to do if the training values are logs or z-scores already"
        )

    options: Options

    def fit(self, block: Block, training: Training) -> State:
        if self.options.if_logged == "keep" and _logged(block.values).mean() > 0.5:
            training.note(unchanged="the values are logs or z-scores already")
            return {}
        counts = _counts(block)
        seen = (counts > 0).mean(0)
        kept = np.flatnonzero(seen >= self.options.min_share)
        gauges = np.flatnonzero(seen >= _WIDESPREAD)
        if not len(kept):
            raise InputError(f"no gene has reads in {self.options.min_share:.0%} of patients; lower `min_share`")
        if not len(gauges) and self.options.method == "median_ratio":
            raise InputError(f"no gene has reads in {_WIDESPREAD:.0%} of patients; use `method: cpm`")
        counts = counts.take(gauges, axis=1)
        logs = np.log(counts, out=np.zeros_like(counts), where=counts > 0)
        return {"kept": kept, "gauges": gauges, "reference": np.exp(logs.sum(0, dtype=float) / (counts > 0).sum(0))}

    def apply(self, block: Block, state: State) -> Block:
        if not state:
            return block
        counts = _counts(block)
        depths = np.array([self._depth(patient, state) for patient in counts], np.float32)
        kept = block.with_values(counts).columns(state["kept"])
        scaled = kept.values / depths[:, None]
        return kept.with_values(np.log2(scaled + 1, out=scaled) if self.options.log else scaled)

    def _depth(self, counts: np.ndarray, state: State) -> float:
        method = self.options.method
        values = counts[state["gauges"]] / state["reference"] if method == "median_ratio" else counts
        values = values[values > 0]
        if not len(values):
            raise InputError("a patient has no reads of the commonly seen genes; remove that patient's row")
        if method == "median_ratio":
            return float(np.exp(np.median(np.log(values))))
        return float(values.sum(dtype=float) / 1e6 if method == "cpm" else np.quantile(values, 0.75) / 1e3)


def _logged(values: np.ndarray) -> np.ndarray:
    """For each patient, whether the values cannot be counts."""
    logged = np.fmin.reduce(values, axis=1) < -1
    small = np.flatnonzero(np.fmax.reduce(values, axis=1) < _LARGEST_LOG)
    logged[small] |= (values[small] % 1 > 0).any(1)
    return logged


def _counts(block: Block) -> np.ndarray:
    if (logged := _logged(block.values)).any():
        row = block.values[logged.argmax()]
        raise InputError(
            f"needs read counts, but the values of {logged.sum():,} of {len(block):,} patients look like logs or "
            f"z-scores (one runs from {np.nanmin(row):.3g} to {np.nanmax(row):.3g})"
        )
    return np.maximum(block.values, 0)
