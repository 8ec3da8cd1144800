"""YAML files read as plain data that remembers its lines, so that every mistake can name its place."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from fusionkit.errors import InputError, hint

KeyPath = tuple[str | int, ...]
Schema = TypeVar("Schema", bound=BaseModel)

MAX_BYTES = 1 << 20
MAX_VALUES = 200_000
MAX_DEPTH = 100


@dataclass
class Document:
    name: str
    data: Any
    places: dict[KeyPath, str] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)

    def place(self, path: KeyPath) -> str:
        """The file and line of the value at `path`, or of the nearest value around it."""
        while path and path not in self.places:
            path = path[:-1]
        return self.places.get(path, self.name)

    def problem(self, path: KeyPath, message: str) -> str:
        return ": ".join(filter(None, [self.place(path), dotted(path), message]))

    def validate(self, schema: type[Schema], value: Any, path: KeyPath = ()) -> Schema:
        try:
            return schema.model_validate(value)
        except ValidationError as error:
            raise InputError(*(self._explain(schema, path, detail) for detail in error.errors())) from None

    def _explain(self, schema: type[BaseModel], path: KeyPath, detail: Any) -> str:
        *parents, key = detail["loc"] or [None]
        where = (*path, *detail["loc"])
        if detail["type"] == "extra_forbidden":
            return self.problem(where, f"unknown key. {hint(key, _keys_at(schema, parents))}")
        if detail["type"] == "missing":
            return self.problem(where[:-1], f"'{key}' is required")
        if detail["type"] == "value_error":
            return self.problem(where, str(detail["ctx"]["error"]))
        if detail["type"] in ("model_type", "dict_type"):
            return self.problem(where, f"should be a mapping of keys to values, not {detail['input']!r:.60}")
        return self.problem(where, f"{detail['msg'].removeprefix('Input ')}, not {detail['input']!r:.60}")


def dotted(path: KeyPath) -> str:
    return ".".join(map(str, path))


def read_text(path: Path, max_bytes: int = MAX_BYTES) -> str:
    try:
        if path.stat().st_size > max_bytes:
            raise InputError(f"{path}: is larger than the limit of {max_bytes >> 20} MiB")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: is not UTF-8 text; save it as UTF-8") from None


def read_document(path: Path) -> Document:
    return parse_document(read_text(path), str(path))


def parse_document(text: str, name: str) -> Document:
    reader = _Reader(Document(name, None))
    try:
        root = reader.yaml.compose(text)
        reader.document.data = None if root is None else reader.read(root, ())
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{name}, line {mark.line + 1}" if mark else name
        raise InputError(f"{place}: not valid YAML: {getattr(error, 'problem', error)}") from None
    except RecursionError:
        raise InputError(f"{name}: is nested more than {MAX_DEPTH} levels deep") from None
    return reader.document


class _Reader:
    def __init__(self, document: Document) -> None:
        self.yaml = YAML(typ="safe", pure=True)
        self.document = document
        self.values = 0

    def read(self, node: Node, path: KeyPath, depth: int = 0) -> Any:
        self.values += 1
        if self.values > MAX_VALUES:
            raise InputError(f"{self.document.name}: expands to more than {MAX_VALUES:,} values")
        if depth > MAX_DEPTH:
            raise RecursionError
        self.document.places.setdefault(path, self._place(node))
        if isinstance(node, MappingNode):
            return self._mapping(node, path, depth + 1)
        if isinstance(node, SequenceNode):
            return [self.read(item, (*path, index), depth + 1) for index, item in enumerate(node.value)]
        if str(node.tag).endswith(":timestamp"):
            return node.value
        return self.yaml.constructor.construct_object(node)

    def _mapping(self, node: MappingNode, path: KeyPath, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key_node, value in node.value:
            key = key_node.value
            if not isinstance(key, str):
                raise InputError(f"{self._place(key_node)}: a key must be plain text")
            if key == "<<" and isinstance(value, MappingNode):
                merged |= self.read(value, path, depth)
            elif key in own:
                first = self.document.place((*path, key))
                self.document.problems.append(f"{self._place(key_node)}: duplicate key '{key}' (first at {first})")
            else:
                self.document.places[(*path, key)] = self._place(key_node)
                own[key] = self.read(value, (*path, key), depth)
        return merged | own

    def _place(self, node: Node) -> str:
        return f"{self.document.name}, line {node.start_mark.line + 1}"


def _keys_at(schema: type[BaseModel], path: Iterable[str | int]) -> list[str]:
    """The keys allowed in the part of `schema` that `path` leads to."""
    for key in path:
        if key in schema.model_fields:
            annotation = schema.model_fields[str(key)].annotation
            inner = (annotation, *get_args(annotation))
            schema = next((kind for kind in inner if hasattr(kind, "model_fields")), schema)  # type: ignore[assignment]
    return [info.alias or name for name, info in schema.model_fields.items()]
