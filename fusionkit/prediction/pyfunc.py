"""A saved model as an MLflow model, which `mlflow.pyfunc.load_model` opens."""

import warnings
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from fusionkit.errors import InputError, listing
from fusionkit.plugin.registry import Registry
from fusionkit.prediction.applying import Prediction, apply_model, read_cohort
from fusionkit.prediction.frames import Tables, numbered, predict_tables, prefixed_tables, refuse_empty_rows
from fusionkit.prediction.saved_model import SavedModel


class PyfuncModel:
    def __init__(self, saved: SavedModel, registry: Registry) -> None:
        self.saved = saved
        self.registry = registry

    def predict(self, data: Any, params: Any = None) -> pd.DataFrame:
        """The table of `fusionkit predict`, for a cohort, for a DataFrame of each input, or for one DataFrame.

        One DataFrame keeps its order and index. Its columns are `modality:feature`, or features of just one input.
        """
        if isinstance(data, pd.DataFrame):
            prediction = predict_tables(self.saved, self._tables(numbered(data)), self.registry)
            refuse_empty_rows(prediction.excluded)
            return _warned(prediction).drop(columns="patient_id").set_axis(data.index)
        if isinstance(data, Mapping) and "modalities" not in data:
            return _warned(predict_tables(self.saved, data, self.registry))
        return _warned(apply_model(self.saved, read_cohort(self.saved, data, self.registry)))

    def _tables(self, frame: pd.DataFrame) -> Tables:
        prefixed = {name: table for name, table in prefixed_tables(frame).items() if name in self.saved.profiles}
        others = [name for name in self.saved.profiles if name not in prefixed]
        bare = {name: frame.columns.intersection(self.saved.inputs.columns(name)) for name in others}
        uses = Counter(column for columns in bare.values() for column in columns)
        if shared := [column for column, count in uses.items() if count > 1]:
            raise InputError(f"several inputs have a feature called {listing(shared)}; write `modality:feature`")
        return prefixed | {name: frame[columns] for name, columns in bare.items()}


def _warned(prediction: Prediction) -> pd.DataFrame:
    left_out = [f"left out {listing(ids)}: {reason}" for reason, ids in prediction.excluded.items()]
    for notice in [*prediction.notices, *left_out]:
        warnings.warn(notice, stacklevel=3)
    return prediction.table


def _load_pyfunc(path: str, model_config: Mapping[str, Any] | None = None) -> PyfuncModel:
    """MLflow calls this by name."""
    registry = Registry.installed().with_files(map(Path, (model_config or {}).get("plugins", [])))
    return PyfuncModel(SavedModel.load(Path(path), registry), registry)
