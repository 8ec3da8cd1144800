"""The pluggy hooks. A package implements them in a module named by its `fusionkit` entry point."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import pluggy

PROJECT = "fusionkit"
hookspec = pluggy.HookspecMarker(PROJECT)
hookimpl = pluggy.HookimplMarker(PROJECT)


@hookspec
def register_operators(register: Callable[..., None]) -> None:
    """Call `register` with operator classes, or with modules and packages that define them."""


@hookspec
def register_recipes(register: Callable[[Path], None]) -> None:
    """Call `register` with a folder of recipes, which can then be run by name."""


@hookspec(firstresult=True)
def example_cohort() -> dict[str, Any] | None:
    """The cohort to use when none is named: the keys of a cohort file, with DataFrames for files."""


@hookspec(firstresult=True)
def process_slides(paths: list[Path], out: Path, options: dict[str, Any]) -> Any:
    """Does the work of `fusionkit slides`: turns slides into feature tables in `out`."""
