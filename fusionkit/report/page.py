"""The report."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fusionkit.results.scoring import Evaluation


def write_report(
    folder: Path,
    evaluations: Sequence[Evaluation],
    summary: Mapping[str, Any],
    gene_sets: Mapping[str, Sequence[str]] | None,
) -> None:
    """Writes report.html and figures/."""
