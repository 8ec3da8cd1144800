"""The operators and recipes that a run can use."""

import re
from collections.abc import Iterable
from copy import deepcopy
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

import pluggy

from fusionkit.documents import read_text
from fusionkit.errors import InputError, hint, located
from fusionkit.plugin import hooks
from fusionkit.plugin.operators import Operator, Options
from fusionkit.plugin.sources import LocalFile, operators_in, plugin_of

KINDS = ("reader", "transform", "selector", "encoder", "fusion", "head", "estimator")
BUILTINS = "fusionkit_builtins"


class Registry:
    """Operators by kind and name, and recipes by name. `Registry()` is empty; most code wants `installed()`."""

    def __init__(self) -> None:
        self.operators: dict[str, dict[str, Any]] = {kind: {} for kind in KINDS}
        self.recipes: dict[str, Path] = {}
        self.local_files: list[LocalFile] = []
        self.notices: list[str] = []
        self._services: dict[str, Any] = {}

    @classmethod
    def installed(cls) -> "Registry":
        """All that the `fusionkit` entry points offer. A broken or clashing package is left out, with a notice."""
        registry = cls()
        # Ours go first, so that another package cannot change what a built-in name means.
        points = sorted(entry_points(group=hooks.PROJECT), key=lambda point: (point.value != BUILTINS, point.name))
        for point in points:
            extended = deepcopy(registry)
            try:
                extended.add_plugin(point.load())
            except (Exception, SystemExit) as error:
                cause = error if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
                package = point.dist.name if point.dist else point.value
                registry.notices.append(f"The plugin '{point.name}' of the package {package} was left out: {cause}")
            else:
                registry = extended
        return registry

    def register(self, *sources: type[Operator] | ModuleType) -> None:
        for source in sources:
            for operator in operators_in(source) if isinstance(source, ModuleType) else [source]:
                _check_definition(operator)
                owner = self.operators[operator.kind].setdefault(operator.name, operator)
                if owner is not operator:
                    raise InputError(f"the {operator.kind} name '{operator.name}' is taken by {plugin_of(owner)}")

    def add_plugin(self, module: ModuleType) -> None:
        """Calls a module's hooks. Without a `register_operators` hook, the operators it defines are registered."""
        manager = pluggy.PluginManager(hooks.PROJECT)
        manager.add_hookspecs(hooks)
        manager.register(module)
        manager.check_pending()
        if manager.hook.register_operators.get_hookimpls():
            manager.hook.register_operators(register=self.register)
        else:
            self.register(module)
        manager.hook.register_recipes(register=self._add_recipes)
        for name in ("example_cohort", "process_slides"):
            for hook in getattr(manager.hook, name).get_hookimpls():
                self._services.setdefault(name, hook.function)

    def with_files(self, paths: Iterable[Path]) -> "Registry":
        """A copy that also holds the operators of local plugin files.

        A file takes the place of an installed module of the same name, so that its author can go on editing it.
        """
        extended = deepcopy(self)
        for path in paths:
            file = LocalFile(str(path), read_text(path))
            module = file.load()
            for named in extended.operators.values():
                for name in [name for name, operator in named.items() if operator.__module__ == path.stem]:
                    del named[name]
            with located(file.path):
                try:
                    extended.add_plugin(module)
                except InputError:
                    raise
                except Exception as error:
                    raise InputError(f"its hooks failed: {type(error).__name__}: {error}") from None
            extended.local_files.append(file)
        return extended

    def find(self, kind: str, name: str) -> Any:
        if name in self.operators[kind]:
            return self.operators[kind][name]
        others = [other for other in KINDS if name in self.operators[other]]
        advice = f"It is the name of: {', '.join(others)}." if others else hint(name, sorted(self.operators[kind]))
        raise InputError(f"there is no {kind} '{name}'. {advice}", *self.notices)

    def service(self, hook: str) -> Any:
        """The first implementation of a hook that only one plugin can answer."""
        if hook not in self._services:
            raise InputError(f"no installed plugin implements `{hook}`", *self.notices)
        return self._services[hook]

    def _add_recipes(self, folder: Path) -> None:
        for path in sorted(Path(folder).glob("*.yaml")):
            if self.recipes.setdefault(path.stem, path) != path:
                raise InputError(f"the recipe name '{path.stem}' is taken by {self.recipes[path.stem]}")


def _check_definition(operator: Any) -> None:
    """Mistakes that would otherwise surface far from their cause, in a listing or in someone else's recipe."""
    if (
        not (isinstance(operator, type) and issubclass(operator, Operator))
        or getattr(operator, "kind", "") not in KINDS
    ):
        raise InputError(f"{operator!r} is not a subclass of one of {', '.join(map(str.title, KINDS))}")
    name, title = getattr(operator, "name", None), operator.__qualname__
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w+-]*", name):
        raise InputError(f"{title} needs a `name` of letters, digits, _, + and -, not {name!r}")
    base = next(base for base in reversed(operator.__mro__) if "kind" in vars(base))
    if not (isinstance(operator.Options, type) and issubclass(operator.Options, Options)) or (
        operator.kind == "selector" and not issubclass(operator.Options, base.Options)  # type: ignore[attr-defined]
    ):
        raise InputError(f"{title}.Options must be a subclass of {base.__name__}.Options")
    for attribute, allowed in {"takes": ("table", "bag", "either"), "missing": ("refuse", "keep", "fill")}.items():
        if (value := getattr(operator, attribute)) not in allowed:
            raise InputError(f"{title}.{attribute} cannot be {value!r}. {hint(value, allowed)}")
