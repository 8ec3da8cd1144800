"""YAML files read as plain data that remembers its lines, so that every mistake can name its place."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from os import PathLike, fspath
from os.path import expanduser
from pathlib import Path
from stat import S_ISREG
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
MAX_CHARACTERS = 8 * MAX_BYTES
_PLAIN = {f"tag:yaml.org,2002:{name}" for name in ("map", "seq", "str", "int", "float", "bool", "null")}
# Dates, a lone = and a lone << are only ever meant as text here.
_TEXT = {f"tag:yaml.org,2002:{name}" for name in ("timestamp", "value", "merge")}


@dataclass
class Document:
    name: str
    data: Any
    places: dict[KeyPath, str] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    # What was read from the files that options name. It travels to workers, which may lack the files.
    files: dict[tuple[str, str], Any] = field(default_factory=dict)

    def place(self, path: KeyPath) -> str:
        """The file and line of the value at `path`, or of the nearest value around it."""
        while path and path not in self.places:
            path = path[:-1]
        return self.places.get(path, self.name)

    def problem(self, path: KeyPath, message: str) -> str:
        return ": ".join(filter(None, [self.place(path), dotted(path), message]))

    def validate(self, schema: type[Schema], value: Any, path: KeyPath = ()) -> Schema:
        """A validator reads a file that the value names with `info.context["read"](name, parse)`."""
        try:
            return schema.model_validate(value, context={"read": partial(self._read_named, value, path)})
        except ValidationError as error:
            raise InputError(*(self._explain(schema, path, detail) for detail in error.errors())) from None

    def _read_named(self, value: Any, path: KeyPath, name: str, parse: Callable[[Path], Any]) -> Any:
        """A path starts at the file that it is written in, or else at the working folder."""
        keys = [key for key, item in value.items() if item == name] if isinstance(value, dict) else []
        written_in, _, _ = self.place((*path, *keys[:1])).rpartition(", line ")
        folder = Path(written_in).parent
        key = (str(folder / name), parse.__qualname__)
        if key not in self.files:
            self.files[key] = parse(folder / expanduser(name))  # noqa: PTH111
        return self.files[key]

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
        found = path.stat()
        # A device or a pipe has no size, and may have no end.
        if not S_ISREG(found.st_mode):
            raise InputError(f"{path}: is not a file")
        if found.st_size > max_bytes:
            raise InputError(f"{path}: is larger than the limit of {max_bytes >> 20} MiB")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: is not UTF-8 text; save it as UTF-8") from None
    except ValueError as error:
        raise InputError(f"{str(path)!r}: {error}") from None


def read_document(path: Path) -> Document:
    return parse_document(read_text(path), str(path))


def parse_document(text: str, name: str) -> Document:
    reader = _Reader(Document(name, None))
    try:
        with warnings.catch_warnings(action="ignore"):
            root = reader.yaml.compose(text)
        reader.document.data = None if root is None else reader.read(root, ())
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{name}, line {mark.line + 1}" if mark else name
        raise InputError(f"{place}: not valid YAML: {getattr(error, 'problem', error)}") from None
    except RecursionError:
        raise InputError(f"{name}: is nested more than {MAX_DEPTH} levels deep") from None
    except InputError:
        raise
    except (ValueError, OverflowError, AssertionError) as error:
        raise InputError(f"{name}: not valid YAML: {error}") from None
    return reader.document


def plain(value: Any, name: str, depth: int = 0) -> Any:
    """Data given from Python, as a file would have given them: tuples, arrays and paths become lists and text."""
    if depth > MAX_DEPTH:
        raise InputError(f"{name}: is nested more than {MAX_DEPTH} levels deep")
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return {str(key): plain(item, name, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(item, name, depth + 1) for item in value]
    if value is None or isinstance(value, str | int | float | PathLike):
        return fspath(value) if isinstance(value, PathLike) else value
    raise InputError(f"{name}: holds a {type(value).__name__}; use numbers, text, lists and dicts")


class _Reader:
    def __init__(self, document: Document) -> None:
        self.yaml = YAML(typ="safe", pure=True)
        self.document = document
        self.values = 0
        self.characters = 0

    def read(self, node: Node, path: KeyPath, depth: int = 0) -> Any:
        self._count(node)
        if depth > MAX_DEPTH:
            raise RecursionError
        if str(node.tag) not in _PLAIN | _TEXT:
            raise InputError(f"{self._place(node)}: the tag {node.tag} is not allowed; write plain values")
        self.document.places.setdefault(path, self._place(node))
        if isinstance(node, MappingNode):
            return self._mapping(node, path, depth + 1)
        if isinstance(node, SequenceNode):
            return [self.read(item, (*path, index), depth + 1) for index, item in enumerate(node.value)]
        try:
            return node.value if str(node.tag) in _TEXT else self._scalar(node)
        except (ValueError, LookupError):
            kind = str(node.tag).rpartition(":")[2]
            raise InputError(f"{self._place(node)}: {node.value!r:.60} cannot be read as {kind}") from None

    def _scalar(self, node: Node) -> Any:
        value = self.yaml.constructor.construct_object(node)
        if isinstance(value, int) and value.bit_length() > 63:
            raise ValueError
        if isinstance(value, str):
            # An escape such as \ud800 makes text that can be neither printed nor saved.
            value.encode()
        return value

    def _count(self, node: Node) -> None:
        """Aliases let a small file stand for a huge one."""
        self.values += 1
        self.characters += len(node.value) if isinstance(node.value, str) else 0
        if self.values > MAX_VALUES or self.characters > MAX_CHARACTERS:
            limits = f"{MAX_VALUES:,} keys and values, or {MAX_CHARACTERS:,} characters"
            raise InputError(f"{self.document.name}: expands to more than the limit of {limits}")

    def _mapping(self, node: MappingNode, path: KeyPath, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key_node, value in node.value:
            key = key_node.value
            if not isinstance(key, str):
                raise InputError(f"{self._place(key_node)}: a key must be plain text")
            self._count(key_node)
            parents = value.value if isinstance(value, SequenceNode) else [value]
            if key == "<<" and all(isinstance(parent, MappingNode) for parent in parents):
                for parent in parents:
                    merged = self.read(parent, path, depth) | merged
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
