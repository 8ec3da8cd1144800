from collections.abc import Collection

import numpy as np

from fusionkit import Block, InputError, Selector, Training


class DiagnosisColumn(Selector):
    """Keeps the column that holds the cohort's `diagnosis`, whatever its name, so that a model can take stage alone.

    It is the column that equals the diagnosis for every training patient who has one, so put this before any
    transform. Unlike with `dgm2fs`, the model then needs each new patient's stage.
    """

    name = "diagnosis"
    missing = "keep"

    def check_targets(self, targets: Collection[str]) -> None:
        if "diagnosis" not in targets:
            raise InputError("the cohort has no diagnosis; add `diagnosis: {file: ..., column: stage}` to it")

    def score(self, block: Block, training: Training) -> np.ndarray:
        self.check_targets(training.targets)
        stage = training.targets["diagnosis"].astype(np.float32)
        known = ~np.isnan(stage)
        same = (block.values[known] == stage[known, None]).all(0)
        if not known.any() or not same.any():
            raise InputError("no column of the input holds the diagnosis; list it among the cohort's clinical columns")
        return np.where(same, 1.0, np.nan)
