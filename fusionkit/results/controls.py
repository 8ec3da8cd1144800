"""What a run's controls say about its models."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fusionkit.evaluation.verdict import paired_difference
from fusionkit.results.scoring import Evaluation


def add_controls(models: Mapping[str, dict[str, Any]], controls: Sequence[Evaluation]) -> None:
    """Gives each model's summary its `contributions` and `shuffled`. A control with no C-index is left out."""
    shuffles = defaultdict(list)
    for evaluation in controls:
        control, study = evaluation.study.controls[evaluation.model], evaluation.study
        model, found = models[control.model], evaluation.metrics()["c_index"]
        if found["mean"] is None or model["c_index"]["mean"] is None:
            continue
        if control.without:
            gain = paired_difference(model["c_index"]["per_split"], found["per_split"], study.overlap)
            model.setdefault("contributions", {})[control.without] = gain | {"without": found["mean"]}
        else:
            shuffles[control.model].append(found["mean"])
    for name, means in shuffles.items():
        sd = float(np.std(means, ddof=1)) if len(means) > 1 else None
        models[name]["shuffled"] = {"mean": float(np.mean(means)), "sd": sd, "per_shuffle": means}
