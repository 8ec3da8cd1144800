"""The options of `fusionkit slides`, and the packages that they need."""

from importlib.util import find_spec
from pathlib import Path
from re import Pattern
from typing import Literal

from pydantic import Field, ValidationError

from fusionkit import InputError, Options

# Microns a pixel: from 100x to 10x. Below 10x nuclei are too few pixels wide to measure.
FINEST, COARSEST = 0.1, 1.1
_EXTRAS = {"slides": ("cv2", "openslide", "cp_measure", "skimage"), "embeddings": ("transformers",)}


class Settings(Options):
    mpp: float | None = Field(ge=FINEST, le=COARSEST)
    features: frozenset[Literal["nuclei", "cellprofiler"]]
    model: str | None = Field(min_length=1)
    tiles: int = Field(ge=1)
    tile_microns: float = Field(ge=50, le=1000)
    normalize: bool
    masks: bool
    patients: Path | None
    patient_pattern: Pattern[str] | None
    workers: int | None = Field(ge=0)
    device: str = Field(pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    quiet: bool


def read_settings(options: dict[str, object]) -> Settings:
    try:
        settings = Settings.model_validate(options)
    except ValidationError as error:
        problems = ((str(found["loc"][0]).replace("_", "-"), found["msg"], found["input"]) for found in error.errors())
        raise InputError(
            *(f"--{flag}: {message.removeprefix('Input ')}, not {given!r}" for flag, message, given in problems)
        ) from None
    if settings.patients and settings.patient_pattern:
        raise InputError("give --patients or --patient-pattern, not both")
    if not (settings.features or settings.model):
        raise InputError("there is nothing to measure; name --features or a --model")
    extra = "embeddings" if settings.model else "slides"
    if absent := [module for module in dict.fromkeys(_EXTRAS["slides"] + _EXTRAS[extra]) if not find_spec(module)]:
        raise InputError(
            f"this needs packages that are not installed ({', '.join(absent)}). Install fusionkit with its "
            f"`{extra}` extra; in a checkout: pip install '.[{extra}]'"
        )
    return settings
