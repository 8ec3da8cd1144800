"""An example plugin. The entry point in pyproject.toml names this module, whose hooks say what it offers."""

from collections.abc import Callable
from pathlib import Path

from fusionkit import hookimpl
from fusionkit_example.strongest import Strongest


@hookimpl
def register_operators(register: Callable[..., None]) -> None:
    register(Strongest)


@hookimpl
def register_recipes(register: Callable[[Path], None]) -> None:
    register(Path(__file__).parent / "recipes")
