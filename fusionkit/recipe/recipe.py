"""A recipe with its parents and overrides merged in."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from fusionkit.documents import Document, plain, read_document
from fusionkit.errors import InputError, Problems, hint
from fusionkit.plugin.registry import Registry
from fusionkit.recipe.merging import Overrides, overlay, parse_overrides
from fusionkit.recipe.schema import VERBS, Settings
from fusionkit.recipe.spaces import Candidate, Space, fill, find_spaces

RecipeSource = str | PathLike[str] | Mapping[str, Any]
MAX_PARENTS = 50


@dataclass(frozen=True, eq=False)
class Recipe:
    """`data` is the cohort that the recipe names, if any, with relative paths starting at `data_folder`."""

    name: str
    document: Document
    spaces: list[Space]
    registry: Registry
    data: Any = None
    data_folder: Path = Path()

    @property
    def first_candidate(self) -> Candidate:
        return {space.name: space.probes()[0] for space in self.spaces}

    @property
    def settings(self) -> Settings:
        """For the parts that no search can change."""
        document = self.filled(self.first_candidate)
        return document.validate(Settings, document.data)

    def filled(self, candidate: Candidate) -> Document:
        return replace(self.document, data=fill(self.document.data, self.spaces, candidate))

    def probes(self) -> Iterator[Candidate]:
        """Candidates that between them use every choice and both ends of every range."""
        yield self.first_candidate
        for space in self.spaces:
            for value in space.probes()[1:]:
                yield self.first_candidate | {space.name: value}


def load_recipes(sources: Sequence[RecipeSource], registry: Registry, overrides: Overrides = ()) -> list[Recipe]:
    """An override of a node reaches only the recipes that have that node, unless none has."""
    changes, problems = parse_overrides(overrides), Problems()
    loaders = []
    for source in sources:
        with problems.gathering():
            loaders.append(_Loader(source, registry))
    problems.raise_any()
    for change in changes:
        for loader in [loader for loader in loaders if loader.has_nodes_of(change)] or loaders:
            loader.override(change)
    recipes = []
    for loader in loaders:
        with problems.gathering():
            recipes.append(loader.finish())
    names = [recipe.name for recipe in recipes]
    for name in sorted({name for name in names if names.count(name) > 1}):
        problems.add(f"two recipes are called '{name}'; a model takes its recipe's file name, so rename one")
    problems.raise_any()
    return recipes


def find_recipe(name: str, registry: Registry, folder: Path = Path(), child: Path | None = None) -> Path:
    """A file, or else a shipped recipe. A file may extend the shipped recipe whose name it shares."""
    for path in (_file(folder, name), child and _file(folder, f"{name}.yaml")):
        if path and path.resolve() != child:
            return path
    if (shipped := name.removesuffix(".yaml").removeprefix("recipes/")) in registry.recipes:
        return registry.recipes[shipped]
    beside = (folder / name).parent
    nearby = [path.name for path in beside.glob("*.yaml")] if os.path.isdir(beside) else []  # noqa: PTH112
    raise InputError(
        f"'{name:.200}' is neither a file nor a shipped recipe. {hint(name, [*registry.recipes, *nearby])}"
    )


def _file(folder: Path, name: str) -> Path | None:
    """Unlike pathlib, `os.path` does not raise on a name that is too long or on an unknown ~user."""
    path = folder / os.path.expanduser(name.replace("\0", "\\0"))  # noqa: PTH111
    return path if os.path.isfile(path) else None  # noqa: PTH113


class _Loader:
    def __init__(self, source: RecipeSource, registry: Registry) -> None:
        self.registry = registry
        self.plugins: list[Path] = []
        self.data: tuple[Any, Path] = (None, Path())
        if isinstance(source, Mapping):
            self.name = str(source.get("name", "model"))
            title = f"recipe '{self.name}'"
            keys = plain({key: value for key, value in source.items() if key not in ("name", "data")}, title)
            self.document = self._with_parents(Document(title, keys | {"data": source.get("data")}), Path(), ())
        else:
            path = find_recipe(fspath(source), registry)
            self.name = path.stem
            self.document = self._with_parents(read_document(path), path.parent, (path.resolve(),))
        if not re.fullmatch(r"[^./\\\0][^/\\\0]{0,119}", self.name):
            raise InputError(
                f"{self.name!r:.60} cannot name a model's folder: at most 120 characters, no / or first dot"
            )

    def has_nodes_of(self, change: Document) -> bool:
        nodes, own = change.data.get("model"), self.document.data.get("model")
        return not isinstance(nodes, dict) or not isinstance(own, dict) or set(nodes) <= set(own)

    def override(self, change: Document) -> None:
        if not self.has_nodes_of(change):
            for name, node in change.data["model"].items():
                if not (isinstance(node, dict) and node.keys() & {*VERBS, "graph"}):
                    raise InputError(f"--set: there is no node '{name}'. {hint(name, self.document.data['model'])}")
        self.document = overlay(self.document, replace(self._take_files(change, Path()), name=self.document.name))

    def finish(self) -> Recipe:
        registry = self.registry.with_files(dict.fromkeys(self.plugins))
        return Recipe(self.name, self.document, find_spaces(self.document), registry, *self.data)

    def _with_parents(self, document: Document, folder: Path, lineage: tuple[Path, ...]) -> Document:
        if not isinstance(document.data, dict):
            raise InputError(f"{document.name}: a recipe is a mapping with a `model` key")
        parent = document.data.pop("extends", None)
        if parent is None:
            return self._take_files(document, folder)
        try:
            path = find_recipe(str(parent), self.registry, folder, lineage[-1] if lineage else Path())
        except InputError as error:
            raise InputError(document.problem(("extends",), str(error))) from None
        if path.resolve() in lineage or len(lineage) > MAX_PARENTS:
            circle = " -> ".join(file.name for file in (*lineage, path))
            raise InputError(document.problem(("extends",), f"recipes extend each other without end: {circle}"))
        base = self._with_parents(read_document(path), path.parent, (*lineage, path.resolve()))
        base.data.pop("description", None)
        return overlay(base, self._take_files(document, folder))

    def _take_files(self, document: Document, folder: Path) -> Document:
        """Removes `plugins` and `data`, whose paths are relative to the file that names them."""
        keys = dict(document.data)
        plugins = keys.pop("plugins", None) or []
        for name in plugins if isinstance(plugins, list) else [plugins]:
            if not (path := _file(folder, str(name))):
                raise InputError(document.problem(("plugins",), f"there is no file {folder / str(name)}"))
            self.plugins.append(path.resolve())
        if (data := keys.pop("data", None)) is not None:
            if not isinstance(data, str | PathLike | dict):
                raise InputError(document.problem(("data",), "should be a cohort, or the path of one"))
            self.data = (data, folder)
        return replace(document, data=keys)
