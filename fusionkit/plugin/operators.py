"""Base classes of the operators that work on arrays: transforms, selectors and estimators."""

from collections.abc import Collection, Mapping
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from fusionkit.plugin.blocks import Block
from fusionkit.plugin.training import Training

State = dict[str, Any]
"""All that a step learned, as numeric arrays, numbers, text, lists and dicts, so that it can be cached and saved."""


class Options(BaseModel):
    """An operator's settings: what a recipe writes under `with`. Unknown keys are refused."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, validate_default=True, defer_build=True)


class Operator:
    """What every plugin class has: a `name`, a nested `Options` model and a docstring."""

    name: ClassVar[str]
    kind: ClassVar[str]
    options: Any

    class Options(Options):
        pass

    takes: ClassVar[Literal["table", "bag", "either"]] = "table"
    # What happens to missing values: the engine refuses them, or they pass through, or the operator fills them in.
    missing: ClassVar[Literal["refuse", "keep", "fill"]] = "refuse"


class Fitted(Operator):
    """An operator whose `fit` returns a `State`, and which keeps nothing on itself."""

    # False if the state holds objects that are not plain data: the model is then evaluated but not saved.
    saveable: ClassVar[bool] = True

    def __init__(self, options: Any = None) -> None:
        self.options = self.Options() if options is None else options

    def check_targets(self, targets: Collection[str]) -> None:
        """Raises `InputError` if the cohort lacks a target, such as "diagnosis", that the operator needs."""

    def stores_patients(self, state: State) -> bool:
        """Whether the state holds rows of training patients, which must not leave the machine unasked."""
        return False


class Transform(Fitted):
    """Learns from one block and rewrites it. Both methods see only the patients who have the block.

    With `joint = True` both get, and `apply` returns, a dict of all the node's blocks, absent patients included.
    """

    kind = "transform"
    joint: ClassVar[bool] = False
    # True if `apply` turns a bag into a table.
    pools: ClassVar[bool] = False

    def fit(self, block: Any, training: Training) -> State:
        return {}

    def apply(self, block: Any, state: State) -> Any:
        """The new block. One patient's result must not depend on the others passed with it."""
        raise NotImplementedError

    def width(self, input_width: int) -> int:
        """The expected output width, for `fusionkit check`."""
        return input_width


class Selector(Fitted):
    """Scores features; the engine keeps the `top` highest. A feature scored NaN is never kept.

    `score` sees only the patients who have the block. With `joint = True` it gets a dict of all the node's blocks,
    absent patients included, and returns a dict of scores.
    """

    kind = "selector"
    joint: ClassVar[bool] = False

    class Options(Fitted.Options):
        top: int | None = Field(80, ge=1, description="Most features to keep from each input; null for no limit")

    def score(self, block: Any, training: Training) -> Any:
        raise NotImplementedError


class Estimator(Fitted):
    """A survival model that is fitted by itself. Absent blocks arrive as zeros, with their masks."""

    kind = "estimator"

    def fit(self, blocks: Mapping[str, Block], training: Training) -> State:
        """The fitted model. It may add `held_out_risk`: out-of-bag or leave-one-out risks, to calibrate its curves."""
        raise NotImplementedError

    def predict(self, blocks: Mapping[str, Block], state: State) -> np.ndarray:
        """One risk a patient, best on the scale of a log hazard ratio. Higher risk, earlier event."""
        raise NotImplementedError
