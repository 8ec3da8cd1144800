"""Plugin code: loading a local file, finding its operators, and fingerprinting it."""

import inspect
import linecache
import pkgutil
import sys
import traceback
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from fusionkit.errors import InputError
from fusionkit.plugin.operators import Operator
from fusionkit.storage import digest

_LOCAL = "fusionkit_local__"


class LocalFile(NamedTuple):
    """A plugin file as text, so that workers without the disk can load it too."""

    path: str
    source: str

    def load(self) -> ModuleType:
        name = _LOCAL + digest(self.source)[:16]
        if name in sys.modules:
            return sys.modules[name]
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = self.path
        linecache.cache[self.path] = (len(self.source), None, self.source.splitlines(keepends=True), self.path)
        try:
            exec(compile(self.source, self.path, "exec"), module.__dict__)
        except (Exception, SystemExit) as error:
            del sys.modules[name]
            lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == self.path]
            line = lines[-1] if lines else getattr(error, "lineno", 1)
            raise InputError(f"{self.path}, line {line}: {type(error).__name__}: {error}") from None
        return module


def operators_in(module: ModuleType) -> Iterator[type[Operator]]:
    """The named operators that a module defines, or that the modules of a package do."""
    for value in list(vars(module).values()):
        defined_here = isinstance(value, type) and value.__module__ == module.__name__
        if defined_here and issubclass(value, Operator) and "name" in vars(value):
            yield value
    for child in pkgutil.iter_modules(getattr(module, "__path__", []), f"{module.__name__}."):
        yield from operators_in(import_module(child.name))


def plugin_of(operator: type) -> str:
    """The package that defines an operator, or the name of its local file."""
    package = operator.__module__.partition(".")[0]
    return Path(str(sys.modules[package].__file__)).name if package.startswith(_LOCAL) else package


@cache
def code_digest(operator: type) -> str:
    """Changes when the code behind an operator does: its whole package, its local file, or its own methods."""
    package = operator.__module__.partition(".")[0]
    if package.startswith(_LOCAL):
        return package
    methods = [_function_digest(value) for value in vars(operator).values() if inspect.isfunction(value)]
    return digest(package_digest(package), operator.__qualname__, methods)


@cache
def package_digest(package: str) -> str:
    file = getattr(sys.modules.get(package), "__file__", None)
    if file is None or not Path(file).is_file():
        return package
    files = sorted(Path(file).parent.rglob("*.py")) if Path(file).name == "__init__.py" else [Path(file)]
    return digest([path.read_bytes().hex() for path in files])


def _function_digest(function: object) -> str:
    """Covers classes defined in a notebook, which have no file."""
    code = getattr(function, "__code__", function)
    if not inspect.iscode(code):
        return repr(sorted(map(repr, code)) if isinstance(code, frozenset) else code)
    return digest(code.co_code.hex(), code.co_names, [_function_digest(constant) for constant in code.co_consts])
