"""One DataFrame with a row a patient, as scikit-learn and MLflow pass it, read as a cohort."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fusionkit.cohort.spec import CLINICAL
from fusionkit.errors import InputError, listing
from fusionkit.plugin.registry import Registry
from fusionkit.prediction.applying import Prediction, apply_model, read_cohort
from fusionkit.prediction.saved_model import SavedModel

Tables = dict[str, pd.DataFrame]


def numbered(frame: Any) -> pd.DataFrame:
    """The table with IDs that sort in the order of its rows, and a two-level header as `modality:feature`."""
    frame = pd.DataFrame(frame)
    names = [":".join(map(str, name)) if isinstance(name, tuple) else str(name) for name in frame.columns]
    ids = pd.Index([f"row {row:09}" for row in range(len(frame))], name="patient_id")
    return frame.set_axis(ids).set_axis(names, axis=1)


def prefixed_tables(frame: pd.DataFrame) -> Tables:
    """The columns called `modality:feature`, by modality."""
    columns: dict[str, dict[str, str]] = {}
    for column in frame.columns:
        name, colon, feature = column.partition(":")
        if colon:
            columns.setdefault(name, {})[column] = feature
    return {name: frame[list(own)].rename(columns=own) for name, own in columns.items()}


def cohort_keys(tables: Mapping[str, pd.DataFrame], labels: Mapping[str, Sequence[str]]) -> dict[str, Any]:
    """The keys of a cohort file. `labels` names each table's categorical columns. Empty tables are left out."""
    specs = {
        name: {"file": table, "categorical": [column for column in labels.get(name, ()) if column in table]}
        for name, table in tables.items()
        if table.notna().any(axis=None)
    }
    if not specs:
        raise InputError("the table has no value for any input")
    return {"name": "the table", "modalities": specs}


def predict_tables(saved: SavedModel, tables: Mapping[str, pd.DataFrame], registry: Registry) -> Prediction:
    keys = cohort_keys(tables, {name: list(profile.labels) for name, profile in saved.profiles.items()})
    for name, spec in keys["modalities"].items():
        spec["bag"] = name in saved.profiles and saved.profiles[name].is_bag
    return apply_model(saved, read_cohort(saved, keys, registry))


def refuse_empty_rows(excluded: Mapping[str, list[str]]) -> None:
    """A caller who matches results to rows by position must get one for each."""
    for reason, ids in excluded.items():
        rows = listing(np.char.replace(ids, "row ", "").astype(int))
        raise InputError(f"row {rows} (counting from 0): {reason}")


def with_clinical_apart(keys: dict[str, Any]) -> dict[str, Any]:
    """As in a cohort file, `modalities` does not include the clinical columns, unless there is nothing else."""
    others = {name: spec for name, spec in keys["modalities"].items() if name != CLINICAL}
    if not others or CLINICAL not in keys["modalities"]:
        return keys
    return keys | {"modalities": others, CLINICAL: keys["modalities"][CLINICAL]}
