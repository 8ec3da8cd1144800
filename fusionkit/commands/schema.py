"""`fusionkit schema`."""

import json
from os import PathLike
from pathlib import Path
from typing import Any

from fusionkit.commands.catalog import Plugins, option_schemas, registry_with, summary_of
from fusionkit.plugin.registry import Registry
from fusionkit.recipe.schema import KEYWORDS, VERBS, Node, Settings

Schema = dict[str, Any]
_TEXTS = {"type": ["string", "array"], "items": {"type": "string"}, "minItems": 1}
_NULL = {"type": "null"}
_NOTES = ("description", "default")


def schema(
    out: str | PathLike[str] | None = None, *, plugins: Plugins = (), registry: Registry | None = None
) -> Schema:
    """A JSON Schema of recipes, with every operator and option, with which editors complete and check them."""
    result = _Builder(registry_with(plugins, registry)).recipe()
    if out is not None:
        Path(out).write_text(json.dumps(result, indent=1) + "\n", encoding="utf-8")
    return result


class _Builder:
    """A graph is checked in three passes, since each of the last two is waived for some recipes.

    `graph` checks keys and values. `whole` checks that each node has all it needs, which under `extends` it may
    inherit. `known` checks operators' names, to which `plugins` may add.
    """

    def __init__(self, registry: Registry) -> None:
        self.registry = registry
        self.definitions: dict[str, Schema] = {}

    def recipe(self) -> Schema:
        settings = Settings.model_json_schema()
        keys = {name: settings["$defs"][name.title()] for name in ("evaluate", "search")}
        keys = {name: section | {"type": ["object", "null"]} for name, section in keys.items()}
        self.definitions["train"] = _searchable(settings["$defs"]["Train"] | {"type": ["object", "null"]})
        self.definitions |= {
            "graph": _graph("graph", self._node()),
            "whole": _graph("whole", self._whole()),
            "known": _graph("known", self._known()),
        }
        keys |= {
            "extends": {"type": "string", "examples": sorted(self.registry.recipes)},
            "plugins": _TEXTS | {"minItems": 0},
            "data": {"type": ["string", "object"]},
            "model": _to("graph"),
            "output": _searchable({"type": ["string", "null"]}),
            "train": _to("train"),
        }
        return {
            "$schema": "https://json-schema.org/draft/2020-12/schema",
            "title": "fusionkit recipe",
            "type": "object",
            "properties": settings["properties"] | keys,
            "additionalProperties": False,
            "allOf": [
                {
                    "if": {"required": ["extends"]},
                    "else": {"required": ["model"], "properties": {"model": _to("whole")}},
                },
                {"if": {"required": ["plugins"]}, "else": {"properties": {"model": _to("known")}}},
            ],
            "$defs": self.definitions,
        }

    def _node(self) -> Schema:
        declared = Node.model_json_schema()["properties"]
        keys = {name: _searchable(key) for name, key in declared.items()}
        inputs = {"anyOf": [_TEXTS, {"type": "object", "additionalProperties": _TEXTS}, _NULL]}
        keys |= {
            "graph": _to("graph"),
            "train": _to("train"),
            "inputs": _searchable(inputs),
            **{
                key: _searchable({"anyOf": [_TEXTS, _NULL], "description": declared[key]["description"]})
                for key in ("only", "skip")
            },
        }
        options = [
            {"if": {"required": [verb], "properties": {verb: {"const": name}}}, "then": self._options(operator)}
            for verb, kind in VERBS.items()
            for name, operator in self.registry.operators[kind].items()
        ]
        return {"type": ["object", "null"], "properties": keys, "additionalProperties": False, "allOf": options}

    def _options(self, operator: Any) -> Schema:
        prefix = f"{operator.kind}.{operator.name}."
        options = option_schemas(operator, ref_template=f"#/$defs/{prefix}{{model}}")
        self.definitions |= {prefix + name: _searchable(inner) for name, inner in options.pop("$defs", {}).items()}
        return {"type": ["object", "null"], "properties": {"with": _searchable(options)}}

    def _whole(self) -> Schema:
        verbs = [{"required": [verb]} for verb in (*VERBS, "graph")]
        inputs = [{"required": ["inputs"]}, {"required": ["graph"]}]
        return {"type": "object", "oneOf": verbs, "anyOf": inputs, "properties": {"graph": _to("whole")}}

    def _known(self) -> Schema:
        keys = {"graph": _to("known")}
        for verb, kind in VERBS.items():
            names = dict(sorted(self.registry.operators[kind].items()))
            # Editors built on VS Code's language services show `enumDescriptions` beside each name.
            keys[verb] = _or_choice({"enum": [*names], "enumDescriptions": [*map(summary_of, names.values())]})
        return {"properties": keys}


def _to(definition: str) -> Schema:
    return {"$ref": f"#/$defs/{definition}"}


def _graph(name: str, node: Schema) -> Schema:
    nodes = {
        "type": "object",
        "propertyNames": {"not": {"enum": [*KEYWORDS]}},
        "additionalProperties": _or_choice(node),
    }
    choice = {"properties": {"choice": {"type": "array", "minItems": 1, "items": _to(name)}}}
    return {"if": _is_space("choice"), "then": choice, "else": nodes}


def _is_space(kind: str) -> Schema:
    return {"type": "object", "required": [kind], "maxProperties": 1}


def _or_choice(value: Schema) -> Schema:
    choice = {"properties": {"choice": {"type": "array", "minItems": 1, "items": value}}}
    return {"if": _is_space("choice"), "then": choice, "else": value}


def _searchable(declared: Schema) -> Schema:
    """Allows a search space in place of the value, and of every value inside it."""
    notes = {key: declared[key] for key in _NOTES if key in declared}
    value = {key: part for key, part in declared.items() if key not in (*_NOTES, "title", "required")}
    result = _or_choice(_inside(value))
    for form in value.get("anyOf", [value]):
        ranges = {"number": ("uniform", "loguniform", "randint"), "integer": ("randint",)}.get(
            str(form.get("type")), ()
        )
        for kind in ranges:
            ends = {"type": "array", "minItems": 2, "maxItems": 2, "items": form}
            result = {"if": _is_space(kind), "then": {"properties": {kind: ends}}, "else": result}
    return notes | result if value else notes


def _inside(value: Schema) -> Schema:
    inner: Schema = {}
    if "anyOf" in value:
        inner["anyOf"] = [_inside(form) for form in value["anyOf"]]
    if "properties" in value:
        inner["properties"] = {name: _searchable(part) for name, part in value["properties"].items()}
    for key in ("items", "additionalProperties"):
        if isinstance(value.get(key), dict):
            inner[key] = _searchable(value[key])
    return value | inner
