"""The keys of a cohort file."""

from os import PathLike, fspath
from typing import Annotated, Any, Literal

import pandas as pd
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

COHORT_FILE = "cohort.yaml"
CLINICAL = "clinical"


def _source(value: Any) -> str | pd.DataFrame:
    if isinstance(value, pd.DataFrame):
        return value
    if isinstance(value, str | PathLike):
        return fspath(value)
    raise ValueError(f"should be a file name, not {value!r:.60}")


def _file_alone(value: Any) -> Any:
    return value if isinstance(value, dict) else {"file": value}


class Keys(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, defer_build=True)


class TableSpec(Keys):
    file: Annotated[Any, AfterValidator(_source)] = Field(description="Relative to the cohort file; or a DataFrame")
    id: str | None = Field(None, description="The column of patient IDs; the first by default")
    reader: str | None = Field(None, description="A reader's name; chosen from the file by default")
    options: dict[str, Any] = Field({}, alias="with", description="The reader's options")
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark, where the file leaves it open")


class OutcomeSpec(TableSpec):
    time: str = "time"
    event: str | None = Field(None, description="The column that is 1 for an event; `event` by default")
    censored: str | None = Field(None, description="In place of `event`: a column that is 1 for no event")
    event_value: Any = Field(None, description="The value, or list of values, that means an event")
    unit: str | None = None
    min_follow_up: float | None = Field(None, ge=0, description="Leave out patients with a shorter time")


class ColumnSpec(TableSpec):
    column: str


class ModalitySpec(TableSpec):
    kind: str | None = Field(None, description="What `only:` matches; the modality's name by default")
    columns: list[str] | None = Field(None, min_length=1, description="The columns to use; all by default")
    categorical: list[str] = Field([], description="Columns whose values are labels, even if they look like numbers")
    repeated: Literal["error", "mean"] = Field("error", description="What to do with several rows for one patient")
    bag: bool = Field(False, description="Each row is one tile or nucleus, and a patient has many")


class ClinicalSpec(ModalitySpec):
    modality: bool = Field(False, description="Also count these columns among `modalities`")


class CohortSpec(Keys):
    name: str | None = None
    outcome: Annotated[OutcomeSpec, BeforeValidator(_file_alone)]
    clinical: Annotated[ClinicalSpec, BeforeValidator(_file_alone)] | None = None
    diagnosis: ColumnSpec | None = None
    group: ColumnSpec | None = Field(None, description="Patients who share its value never span a split")
    targets: dict[str, ColumnSpec] = {}
    modalities: dict[str, Annotated[ModalitySpec, BeforeValidator(_file_alone)]] = Field(min_length=1)


class NewCohortSpec(CohortSpec):
    """Patients to predict for, whose outcomes may be unknown."""

    outcome: Annotated[OutcomeSpec, BeforeValidator(_file_alone)] | None = None  # type: ignore[assignment]
