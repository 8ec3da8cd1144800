"""`fusionkit list` and `fusionkit show`."""

import inspect
import json
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

from fusionkit.commands.display import aligned
from fusionkit.documents import read_document, read_text
from fusionkit.errors import InputError, hint
from fusionkit.network.layers import extra_ports
from fusionkit.plugin.registry import KINDS, Registry
from fusionkit.recipe.schema import VERBS

RECIPE = "recipe"
Plugins = Iterable[str | PathLike[str]]


def catalog(
    kind: str | None = None, *, plugins: Plugins = (), registry: Registry | None = None
) -> dict[str, dict[str, str]]:
    """By kind, the name and one-line description of every recipe and operator, or of those of one kind."""
    registry = (registry or Registry.installed()).with_files(map(Path, plugins))
    entries = {
        RECIPE: {name: read_document(path).data.get("description", "") for name, path in registry.recipes.items()}
    }
    for each in KINDS:
        operators = sorted(registry.operators[each].items())
        entries[each] = {name: " ".join(_doc(operator).split("\n\n")[0].split()) for name, operator in operators}
    return entries if kind is None else {_kind(kind): entries[_kind(kind)]}


def show(name: str, *, plugins: Plugins = (), registry: Registry | None = None) -> str:
    """A shipped recipe's text, ready to copy, or an operator's manual. `kind/name` picks among several of one name."""
    registry = (registry or Registry.installed()).with_files(map(Path, plugins))
    kind, _, name = name.rpartition("/")
    kinds = [_kind(kind)] if kind else [RECIPE, *KINDS]
    operators = [registry.operators[each][name] for each in kinds if name in registry.operators.get(each, ())]
    manuals = "\n\n".join(map(manual, operators))
    if RECIPE in kinds and name in registry.recipes:
        # As comments, the operators of the same name leave the text a valid recipe.
        commented = "".join(f"\n# {line}".rstrip() for line in manuals.splitlines())
        return f"{read_text(registry.recipes[name])}{commented}".rstrip()
    if not operators:
        names = [*registry.recipes, *(known for table in registry.operators.values() for known in table)]
        raise InputError(f"there is no {kind or 'recipe or operator'} '{name}'. {hint(name, names)}")
    return manuals


def manual(operator: Any) -> str:
    verb = {kind: verb for verb, kind in VERBS.items()}.get(operator.kind, operator.kind)
    parts = [f"{verb}: {operator.name}", _doc(operator)]
    if ports := extra_ports(operator):
        parts.append(
            "Further inputs: " + ", ".join(port + " (optional)" * (not needed) for port, needed in ports.items())
        )
    if outputs := getattr(operator, "outputs", None):
        parts.append(f"Further outputs: {', '.join(outputs)}")
    if rows := option_rows(operator.Options):
        parts.append(aligned([["option", "default", "meaning"], *rows]))
    return "\n\n".join(parts)


def option_rows(options: Any) -> list[list[str]]:
    """Each option's name, default and meaning, with its allowed values where they are few."""
    rows = []
    for name, schema in options.model_json_schema().get("properties", {}).items():
        allowed = f" ({', '.join(map(str, schema['enum']))})" if "enum" in schema else ""
        default = json.dumps(schema["default"]).strip('"') if "default" in schema else "required"
        rows.append([name, default, (schema.get("description", "") + allowed).strip()])
    return rows


def _doc(operator: Any) -> str:
    return inspect.cleandoc(operator.__doc__ or "")


def _kind(word: str) -> str:
    """Accepts a kind, its plural or its verb."""
    kind = VERBS.get(word.lower(), word.lower().removesuffix("s"))
    if kind not in (RECIPE, *KINDS):
        raise InputError(f"there is no kind '{word}'. {hint(word, [RECIPE, *KINDS])}")
    return kind
