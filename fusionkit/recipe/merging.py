"""Laying one recipe over another, for `extends` and `--set`."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from fusionkit.documents import MAX_DEPTH, Document, KeyPath, parse_document, plain
from fusionkit.errors import InputError
from fusionkit.recipe.schema import VERBS
from fusionkit.recipe.spaces import is_space

Overrides = Iterable[str] | Mapping[str, Any]
_VERBS = (*VERBS, "graph")


def overlay(base: Document, changes: Document) -> Document:
    """Mappings merge key by key; any other value, and a search space, replaces the old one."""
    # Each changed value takes its own place, since a path starts at the file that it is written in.
    moved = {path: changes.place(path) for path in _leaves(changes.data, ())}
    merged = Document(changes.name, None, base.places | changes.places | moved, base.problems + changes.problems)
    merged.data = _merge(base.data, changes.data, ())
    return merged


def parse_overrides(overrides: Overrides) -> list[Document]:
    """Each `key.path=value`, or each item of a dict, as a small recipe of its own."""
    if isinstance(overrides, Mapping):
        return [
            _nest(path, value if path == "data" else plain(value, f"set '{path}'")) for path, value in overrides.items()
        ]
    documents = []
    for text in [overrides] if isinstance(overrides, str) else overrides:
        path, equals, value = text.partition("=")
        if not equals or not path.strip():
            raise InputError(f"--set {text}: write it as key.path=value")
        documents.append(_nest(path.strip(), parse_document(value, f"--set {path}").data))
    return documents


def _nest(path: str, value: Any) -> Document:
    keys = tuple(path.split("."))
    if len(keys) > MAX_DEPTH:
        raise InputError(f"--set: a path has more than {MAX_DEPTH} parts")
    for key in reversed(keys):
        value = {key: value}
    return Document("--set", value, {keys: "--set"})


def _leaves(value: Any, path: KeyPath) -> Iterator[KeyPath]:
    if isinstance(value, dict) and not is_space(value):
        for key, item in value.items():
            yield from _leaves(item, (*path, key))
    else:
        yield path


def _merge(base: Any, changes: Any, path: KeyPath) -> Any:
    if (
        isinstance(base, list)
        and isinstance(changes, dict)
        and all(key in map(str, range(len(base))) for key in changes)
    ):
        return [_merge(item, changes[str(i)], (*path, i)) if str(i) in changes else item for i, item in enumerate(base)]
    if not isinstance(base, dict) or not isinstance(changes, dict) or is_space(base) or is_space(changes):
        return changes
    merged = {key: value for key, value in base.items() if key not in _outdated(base, changes, path)}
    for key, value in changes.items():
        if value is None and key in merged and _is_graph(path):
            del merged[key]
        else:
            merged[key] = _merge(merged.get(key), value, (*path, key))
    return merged


def _is_graph(path: KeyPath) -> bool:
    return path[:1] == ("model",) and len(path) % 2 == 1 and all(key == "graph" for key in path[2::2])


def _outdated(base: dict[str, Any], changes: dict[str, Any], path: KeyPath) -> set[str]:
    """Keys of the base that belong to a choice which the changes make differently."""
    if path == ("evaluate",):
        if changes.get("folds") and "holdout" in base:
            return {"holdout", "repeats"}
        return {"folds"} if changes.get("holdout") else set()
    if _is_graph(path[:-1]):
        for verb in set(_VERBS).intersection(changes):
            if verb not in base:
                return set(base) - {"inputs"}
            if verb != "graph" and base[verb] != changes[verb]:
                return {"with"}
    return set()
