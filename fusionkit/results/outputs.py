"""Writing a run's tables, models and summary."""

import platform
from collections import defaultdict
from collections.abc import Mapping, Sequence
from importlib.metadata import distributions
from typing import Any

import pandas as pd

from fusionkit import __version__
from fusionkit.cohort.cohort import Cohort
from fusionkit.evaluation.verdict import judge
from fusionkit.results.folder import RunFolder
from fusionkit.results.scoring import PREDICTION_COLUMNS, SELECTED_COLUMNS, Evaluation
from fusionkit.trials.study import BASELINE, Study, describe_splits

FORMAT = 1
_LIBRARIES = ("torch", "numpy", "pandas", "numba", "scikit-survival", "ray", "mlflow")


def write_tables(folder: RunFolder, evaluations: Sequence[Evaluation]) -> None:
    parts: dict[str, list[pd.DataFrame]] = defaultdict(list)
    for evaluation in evaluations:
        for name, tables in evaluation.tables().items():
            parts[name] += [table for table in tables if len(table)]
    always = {"predictions.csv": PREDICTION_COLUMNS, "selected.csv": SELECTED_COLUMNS}
    for name in {*always, *(name for name, tables in parts.items() if tables)}:
        folder.write_table(name, pd.concat(parts[name]) if parts[name] else pd.DataFrame(columns=always[name]))


def describe_cohort(cohort: Cohort) -> dict[str, Any]:
    blocks = {
        name: {"kind": block.kind, "features": block.width, "patients": int(block.present.sum())}
        for name, block in cohort.blocks.items()
    }
    return {
        "name": cohort.name,
        "patients": len(cohort),
        "events": int(cohort.outcomes.event.sum()),
        "unit": cohort.unit,
        "modalities": blocks,
        "exclusions": {reason: {"count": len(ids), "patients": ids} for reason, ids in cohort.excluded.items()},
    }


def study_notices(study: Study) -> list[str]:
    """What a user should know before trusting the run."""
    registries = [recipe.registry for recipe in study.recipes.values()]
    notices = [notice for registry in registries for notice in registry.notices]
    notices += [f"Loaded the plugin file {file.path}" for registry in registries for file in registry.local_files]
    for name in study.models:
        plan = study.plan(name)
        notices += [f"{name} does not use {node}" for node in plan.unused]
        notices += [] if plan.saveable else [f"{name} can be evaluated but not saved: its state is not plain arrays"]
    return list(dict.fromkeys([*notices, *study.notices, *study.cohort.notices]))


def build_summary(study: Study, evaluations: Sequence[Evaluation], key: str) -> dict[str, Any]:
    models = {evaluation.model: evaluation.summary() for evaluation in evaluations}
    c_indices: Mapping[str, Any] = {name: model["c_index"] for name, model in models.items() if "c_index" in model}
    for name, verdict in judge(c_indices, BASELINE, study.overlap).items():
        models[name]["verdict"] = verdict
    event = study.cohort.outcomes.event
    splits = [
        {
            "repeat": s.repeat,
            "fold": s.fold,
            "train": len(s.train),
            "test": len(s.test),
            "events": int(event[s.test].sum()),
        }
        for s in study.splits
    ]
    return {
        "format": FORMAT,
        "key": key,
        "status": "failed" if any(model["failures"] for model in models.values()) else "finished",
        "models": models,
        "cohort": describe_cohort(study.cohort),
        "scheme": describe_splits(study.splits),
        "splits": splits,
        "horizon": evaluations[0].horizon,
        "notices": study_notices(study),
        "seed": study.seed,
        "data_hashes": study.cohort.hashes,
        "versions": {"fusionkit": __version__, "python": platform.python_version()}
        | {found.name: found.version for name in _LIBRARIES for found in distributions(name=name)},
    }
