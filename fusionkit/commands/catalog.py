"""`fusionkit list` and `fusionkit show`."""

import inspect
import json
import re
import sys
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from fusionkit.commands.display import aligned
from fusionkit.documents import read_document, read_text
from fusionkit.errors import InputError, hint
from fusionkit.network.layers import extra_ports
from fusionkit.plugin.registry import KINDS, Registry
from fusionkit.recipe.schema import VERBS

RECIPE = "recipe"
Plugins = Iterable[str | PathLike[str]]
_VERB_OF = {kind: verb for verb, kind in VERBS.items()}
_HEADINGS = ["option", "default", "values", "meaning"]
_TYPES = {"integer": "whole number", "string": "text", "boolean": "true, false", "object": "mapping"}
_BOUNDS = {"minimum": ">=", "exclusiveMinimum": ">", "maximum": "<=", "exclusiveMaximum": "<"}


def registry_with(plugins: Plugins, registry: Registry | None) -> Registry:
    """The registry for a command that is not a run. Plugins that were left out are named on standard error."""
    registry = (registry or Registry.installed()).with_files(map(Path, plugins))
    for notice in registry.notices:
        print(notice, file=sys.stderr)
    return registry


def catalog(
    kind: str | None = None, *, plugins: Plugins = (), registry: Registry | None = None
) -> dict[str, dict[str, str]]:
    """By kind, the name and one-line description of every recipe and operator, or of those of one kind."""
    registry = registry_with(plugins, registry)
    return {each: _summaries(each, registry) for each in _kinds(kind)}


def show(name: str, *, plugins: Plugins = (), registry: Registry | None = None) -> str:
    """A shipped recipe's text, ready to copy, or an operator's manual. `kind/name` picks among several of one name."""
    registry = registry_with(plugins, registry)
    kind, _, name = name.rpartition("/")
    kinds = _kinds(kind or None)
    operators = [registry.operators[each][name] for each in kinds if name in registry.operators.get(each, ())]
    manuals = "\n\n".join(map(_manual, operators))
    if RECIPE in kinds and name in registry.recipes:
        # As comments, the operators of the same name leave the text a valid recipe.
        commented = "".join(f"\n# {line}".rstrip() for line in manuals.splitlines())
        return f"{read_text(registry.recipes[name])}{commented}".rstrip()
    if not operators:
        names = [known for each in kinds for known in registry.operators.get(each, registry.recipes)]
        raise InputError(f"there is no {kind or 'recipe or operator'} '{name}'. {hint(name, names)}")
    return manuals


def reference(kind: str | None = None, *, plugins: Plugins = (), registry: Registry | None = None) -> str:
    """Every recipe's description and every operator's manual, as one page of Markdown."""
    registry = registry_with(plugins, registry)
    parts = [
        "# Operators",
        "`fusionkit list --markdown > docs/operators.md` writes this page from the code. `fusionkit show NAME` prints "
        "one entry, or a recipe's text. Options go under a node's `with`.",
    ]
    for each in _kinds(kind):
        rows = [[f"`{name}`", _escaped(summary)] for name, summary in _summaries(each, registry).items()]
        parts += [f"## {each.title()}s", _markdown_table([["name", "summary"], *rows])]
        for name, operator in sorted(registry.operators.get(each, {}).items()):
            paragraphs = [*_doc(operator).split("\n\n"), *_facts(operator)]
            parts.append(f"### `{_VERB_OF.get(each, each)}: {name}`")
            parts += [text if text.startswith("    ") else _escaped(text) for text in paragraphs]
            if options := [[f"`{row[0]}`", f"`{row[1]}`", *map(_escaped, row[2:])] for row in _options(operator)]:
                parts.append(_markdown_table([_HEADINGS, *options]))
    return "\n\n".join(parts)


def summary_of(operator: Any) -> str:
    return " ".join(_doc(operator).split("\n\n")[0].split())


def option_schemas(operator: Any, **settings: Any) -> dict[str, Any]:
    """The JSON Schema of an operator's options. For types that JSON Schema cannot describe, only their names."""
    try:
        return operator.Options.model_json_schema(**settings)
    except Exception:
        return {"properties": {field.alias or name: {} for name, field in operator.Options.model_fields.items()}}


def _summaries(kind: str, registry: Registry) -> dict[str, str]:
    if kind == RECIPE:
        return {name: _description(path) for name, path in sorted(registry.recipes.items())}
    return {name: summary_of(operator) for name, operator in sorted(registry.operators[kind].items())}


def _description(recipe: Path) -> str:
    try:
        keys = read_document(recipe).data
    except InputError as error:
        return f"(broken) {error}"
    return str(keys.get("description", "")) if isinstance(keys, dict) else f"(broken) {recipe}: is not a mapping"


def _manual(operator: Any) -> str:
    parts = [f"{_VERB_OF.get(operator.kind, operator.kind)}: {operator.name}", _doc(operator), *_facts(operator)]
    if rows := _options(operator):
        parts.append(aligned([_HEADINGS, *rows]))
    return "\n\n".join(parts)


def _facts(operator: Any) -> list[str]:
    """What the class declares about itself, where that is not the usual."""
    facts = [
        {"bag": "Takes bags.", "either": "Takes tables and bags."}.get(operator.takes),
        {"keep": "Accepts missing values.", "fill": "Fills in missing values."}.get(operator.missing),
        getattr(operator, "joint", False) and "Sees all its inputs together.",
    ]
    if ports := [f"`{port}`" + " (optional)" * (not needed) for port, needed in extra_ports(operator).items()]:
        facts.append(f"Further inputs: {', '.join(ports)}.")
    if outputs := [f"`{output}`" for output in getattr(operator, "outputs", ())]:
        facts.append(f"Further outputs: {', '.join(outputs)}.")
    return [" ".join(map(str, filter(None, facts)))] if any(facts) else []


def _options(operator: Any) -> list[list[str]]:
    schemas, rows = option_schemas(operator).get("properties", {}), []
    for name, field in operator.Options.model_fields.items():
        name = field.alias or name
        default = "required"
        if not field.is_required():
            default = json.dumps(to_jsonable_python(field.get_default(call_default_factory=True), fallback=str))
        rows.append([name, default.strip('"') or '""', _values(schemas.get(name, {})), field.description or ""])
    return rows


def _values(schema: dict[str, Any]) -> str:
    if "anyOf" in schema:
        return " or ".join(filter(None, map(_values, schema["anyOf"])))
    if "enum" in schema or "const" in schema:
        return ", ".join(json.dumps(value).strip('"') for value in schema.get("enum") or [schema["const"]])
    if schema.get("type") == "array":
        return f"list of {_values(schema.get('items', {})) or 'values'}"
    bounds = " and ".join(f"{sign} {schema[key]:.10g}" for key, sign in _BOUNDS.items() if key in schema)
    kind = schema.get("type", "")
    return f"{_TYPES.get(kind, kind)} {bounds}".strip()


def _doc(operator: Any) -> str:
    return inspect.cleandoc(operator.__doc__ or "")


def _escaped(text: str) -> str:
    """Equations stay as they are written, in place of turning into emphasis and tags."""
    return re.sub(r"(`[^`]*`)|[*<]", lambda match: match[1] or f"\\{match[0]}", text)


def _markdown_table(rows: list[list[str]]) -> str:
    lines = [rows[0], ["---"] * len(rows[0]), *rows[1:]]
    return "\n".join(f"| {' | '.join(cell.replace('|', '&#124;') for cell in line)} |" for line in lines)


def _kinds(word: str | None) -> list[str]:
    """All, or the one that a kind, its plural or its verb names."""
    if word is None:
        return [RECIPE, *KINDS]
    kind = VERBS.get(word.lower(), word.lower().removesuffix("s"))
    if kind not in (RECIPE, *KINDS):
        raise InputError(f"there is no kind '{word}'. {hint(word, [RECIPE, *KINDS])}")
    return [kind]
