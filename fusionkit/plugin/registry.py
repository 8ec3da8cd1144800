"""The operators and recipes that a run can use."""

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
from fusionkit.plugin.operators import Operator
from fusionkit.plugin.sources import LocalFile, operators_in

KINDS = ("reader", "transform", "selector", "encoder", "fusion", "head", "estimator")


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
        points = sorted(entry_points(group=hooks.PROJECT), key=lambda point: (point.name != "builtins", point.name))
        for point in points:
            extended = deepcopy(registry)
            try:
                extended.add_plugin(point.load())
            except Exception as error:
                registry.notices.append(f"Plugin '{point.name}' ({point.value}) was left out: {error}")
            else:
                registry = extended
        return registry

    def register(self, *sources: type[Operator] | ModuleType) -> None:
        for source in sources:
            for operator in operators_in(source) if isinstance(source, ModuleType) else [source]:
                owner = self.operators[operator.kind].setdefault(operator.name, operator)
                if owner is not operator:
                    raise InputError(f"the {operator.kind} name '{operator.name}' is taken by {owner.__module__}")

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
        """A copy that also holds the operators of local plugin files."""
        extended = deepcopy(self)
        for path in paths:
            file = LocalFile(str(path), read_text(path))
            module = file.load()
            with located(file.path):
                extended.add_plugin(module)
            extended.local_files.append(file)
        return extended

    def find(self, kind: str, name: str) -> Any:
        if name in self.operators[kind]:
            return self.operators[kind][name]
        others = [other for other in KINDS if name in self.operators[other]]
        advice = f"It is the name of: {', '.join(others)}." if others else hint(name, sorted(self.operators[kind]))
        raise InputError(f"there is no {kind} '{name}'. {advice}")

    def service(self, hook: str) -> Any:
        """The first implementation of a hook that only one plugin can answer."""
        if hook not in self._services:
            raise InputError(f"no installed plugin implements `{hook}`")
        return self._services[hook]

    def _add_recipes(self, folder: Path) -> None:
        for path in sorted(folder.glob("*.yaml")):
            if self.recipes.setdefault(path.stem, path) != path:
                raise InputError(f"the recipe name '{path.stem}' is taken by {self.recipes[path.stem]}")
