"""The keys of a cohort file."""

from os import PathLike, fspath
from os.path import expanduser
from pathlib import Path
from typing import Annotated, Any, Literal

import pandas as pd
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

COHORT_FILE = "cohort.yaml"
CLINICAL = "clinical"


def _source(value: Any) -> str | pd.DataFrame:
    if isinstance(value, pd.DataFrame):
        return value
    if isinstance(value, str | PathLike) and "\0" not in fspath(value):
        return fspath(value)
    raise ValueError(f"should be a file name, not {value!r:.60}")


def user_path(path: str | PathLike[str]) -> Path:
    """With `~` expanded. Unlike `Path.expanduser`, this takes a name such as `~old.csv`."""
    return Path(expanduser(path))  # noqa: PTH111


def _file_alone(value: Any) -> Any:
    return value if isinstance(value, dict) else {"file": value}


def _listed(value: Any) -> list[str]:
    return [str(item) for item in (value if isinstance(value, list) else [value])]


Words = Annotated[list[str], BeforeValidator(_listed)]


class Keys(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, defer_build=True)


class TableSpec(Keys):
    file: Annotated[Any, AfterValidator(_source)] = Field(description="Relative to the cohort file; or a DataFrame")
    id: str | None = Field(None, description="The column of patient IDs; the first by default")
    reader: str | None = Field(None, description="A reader's name; chosen from the file by default")
    options: dict[str, Any] = Field({}, alias="with", description="The reader's options")
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark, where the file leaves it open")
    patients_in: Literal["rows", "columns"] | None = Field(None, description="Found from the IDs by default")
    where: dict[str, Words] = Field({}, description="Use only the rows that have these values in these columns")
    leave_out: dict[str, Words] = Field({}, description="Leave out the rows that have these values in these columns")


class OutcomeSpec(TableSpec):
    time: str = Field("time", description="The column of times to the event, or to the last follow-up")
    event_time: str | None = Field(None, description="The column of times for those with an event, if it is another")
    event: str | None = Field(None, description="The column that is 1 for an event; `event` by default")
    censored: str | None = Field(None, description="In place of `event`: a column that is 1 for no event")
    event_value: Words | None = Field(None, description="The value, or list of values, that means an event")
    unit: str | None = None
    min_follow_up: float | None = Field(None, ge=0, description="Leave out patients with a shorter time")


class ColumnSpec(TableSpec):
    column: str


class ModalitySpec(TableSpec):
    kind: str | None = Field(None, description="What `only:` matches; the modality's name by default")
    columns: list[str] | None = Field(None, min_length=1, description="The columns to use; all by default")
    drop: list[str] = Field([], description="Columns not to use")
    categorical: list[str] = Field([], description="Columns whose values are labels, even if they look like numbers")
    samples: ColumnSpec | None = Field(None, description="A table of sample or slide IDs; `column` has their patients")
    tissue: Literal["tumour", "normal", "any"] = Field(
        "tumour", description="Which samples to use, where that is known"
    )
    repeated: Literal["error", "mean"] | None = Field(None, description="What to do with several rows for one patient")
    bag: bool | None = Field(None, description="Each row is one tile or nucleus, and a patient has many")


class ClinicalSpec(ModalitySpec):
    modality: bool = Field(False, description="Also count these columns among `modalities`")
    also: list[ModalitySpec] = Field([], description="Further tables that hold clinical columns")


class CohortSpec(Keys):
    name: str | None = None
    outcome: Annotated[OutcomeSpec, BeforeValidator(_file_alone)]
    clinical: Annotated[ClinicalSpec, BeforeValidator(_file_alone)] | None = None
    diagnosis: ColumnSpec | None = None
    group: ColumnSpec | None = Field(None, description="Patients who share its value never span a split")
    targets: dict[str, ColumnSpec] = {}
    modalities: dict[str, Annotated[ModalitySpec, BeforeValidator(_file_alone)]] = {}

    @model_validator(mode="after")
    def _has_inputs(self) -> "CohortSpec":
        if not self.modalities and not self.clinical:
            raise ValueError("names no inputs: add `modalities`, `clinical` or both")
        return self


class NewCohortSpec(CohortSpec):
    """Patients to predict for, whose outcomes may be unknown."""

    outcome: Annotated[OutcomeSpec, BeforeValidator(_file_alone)] | None = None  # type: ignore[assignment]
