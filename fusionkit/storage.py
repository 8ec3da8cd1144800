"""Nested plain data and arrays on disk, without pickle, and their fingerprints."""

import hashlib
import json
import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

DRAFT = ".draft-"
_ARRAY = "$array"
_TREE = "tree"


def split_arrays(tree: Any) -> tuple[Any, dict[str, np.ndarray]]:
    """Separates a tree into JSON-ready data and the numeric arrays it points to."""
    arrays: dict[str, np.ndarray] = {}

    def visit(value: Any) -> Any:
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            key = str(len(arrays))
            arrays[key] = np.asarray(value, order="C")
            return {_ARRAY: key}
        if isinstance(value, np.generic):
            return value.item()
        if isinstance(value, dict) and all(isinstance(key, str) for key in value):
            return {key: visit(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [item if isinstance(item, str) else visit(item) for item in value]
        if value is None or isinstance(value, str | int | float):
            return value
        raise TypeError(f"a {type(value).__name__} cannot be stored: use numeric arrays, text, lists and text keys")

    return visit(tree), arrays


def join_arrays(tree: Any, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(tree, dict):
        if _ARRAY in tree:
            return arrays[tree[_ARRAY]]
        return {key: join_arrays(item, arrays) for key, item in tree.items()}
    if isinstance(tree, list):
        return [item if isinstance(item, str) else join_arrays(item, arrays) for item in tree]
    return tree


def pack(tree: Any) -> bytes:
    plain, arrays = split_arrays(tree)
    return safetensors.numpy.save({**arrays, _TREE: np.frombuffer(json.dumps(plain).encode(), np.uint8)})


def unpack(data: bytes) -> Any:
    arrays = safetensors.numpy.load(data)
    return join_arrays(json.loads(arrays.pop(_TREE).tobytes()), arrays)


def read_packed(path: Path) -> Any:
    """What was packed into the file, or None if it is absent or damaged."""
    try:
        return unpack(path.read_bytes())
    except (OSError, ValueError, KeyError, safetensors.SafetensorError):
        return None


def write_whole(path: Path, data: bytes | str) -> None:
    """Writes a file that only its owner can read, and that appears complete or not at all."""
    handle, draft = tempfile.mkstemp(dir=path.parent, prefix=DRAFT)
    try:
        with os.fdopen(handle, "wb") as stream:
            stream.write(data.encode() if isinstance(data, str) else data)
            stream.flush()
            # Otherwise a power cut could keep the name and lose the content.
            os.fsync(handle)
        Path(draft).replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        Path(draft).unlink(missing_ok=True)


def digest(*parts: Any) -> str:
    plain, arrays = split_arrays(parts)
    hashed = hashlib.sha256(json.dumps(plain).encode())
    for array in arrays.values():
        hashed.update(f"{array.dtype}{array.shape}".encode())
        hashed.update(array.reshape(-1).view(np.uint8).data)
    return hashed.hexdigest()


def derive_seed(*parts: Any) -> int:
    return int(digest(*parts)[:8], 16)
