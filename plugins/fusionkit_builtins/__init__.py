"""The operators and recipes that ship with fusionkit. They register like any plugin."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from fusionkit import hookimpl

_PACKAGES = ("readers", "transforms", "selectors", "encoders", "fusions", "heads", "estimators")


@hookimpl
def register_operators(register: Callable[..., None]) -> None:
    register(*(import_module(f"{__name__}.{package}") for package in _PACKAGES))


@hookimpl
def register_recipes(register: Callable[[Path], None]) -> None:
    register(Path(import_module(f"{__name__}.recipes").__path__[0]))


@hookimpl
def example_cohort() -> dict[str, Any]:
    from fusionkit_builtins.example import breast_cancer

    return breast_cancer()


@hookimpl
def process_slides(paths: list[Path], out: Path, options: dict[str, Any]) -> Any:
    from fusionkit_builtins.slides.settings import read_settings

    # First, because it says what to install if the pipeline cannot be imported.
    settings = read_settings(options)
    from fusionkit_builtins.slides.pipeline import process

    return process(paths, out, settings)
