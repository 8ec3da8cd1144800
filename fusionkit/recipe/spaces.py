"""Search spaces written in place of values."""

import math
from collections.abc import Iterator, Mapping
from copy import copy, deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np

from fusionkit.documents import Document, KeyPath, dotted
from fusionkit.errors import InputError, Problems

KINDS = ("choice", "uniform", "loguniform", "randint")
# Every listed value is compiled once, to check it.
MAX_LISTED = 2000
Candidate = dict[str, Any]
"""One value for each search space of a recipe, by its dotted path."""


@dataclass(frozen=True)
class Space:
    """`values` lists a choice's options, or a range's two ends."""

    path: KeyPath
    kind: str
    values: list[Any]

    @property
    def name(self) -> str:
        return dotted(self.path)

    def sample(self, random: np.random.Generator) -> Any:
        if self.kind == "choice":
            return self.values[random.integers(len(self.values))]
        low, high = self.values
        if self.kind == "randint":
            return int(random.integers(low, high, endpoint=True))
        return random.uniform(low, high) if self.kind == "uniform" else _geometric(low, high, random.random())

    def probes(self) -> list[Any]:
        """Values which, if valid, show the whole space to be."""
        if self.kind in ("choice", "randint"):
            return self.values
        low, high = self.values
        return [low + (high - low) / math.pi, low, high]


def is_space(value: Any) -> bool:
    return isinstance(value, dict) and len(value) == 1 and next(iter(value)) in KINDS


def find_spaces(document: Document) -> list[Space]:
    spaces, problems = [], Problems()
    for path, written in _walk(document.data, ()):
        with problems.gathering():
            space = Space(path, *next(iter(written.items())))
            if mistake := _mistake(space):
                raise InputError(document.problem(path, mistake))
            spaces.append(space)
    if (listed := sum(len(space.values) for space in spaces)) > MAX_LISTED:
        problems.add(f"{document.name}: its search spaces list {listed:,} values; the limit is {MAX_LISTED:,}")
    if len({space.name for space in spaces}) < len(spaces):
        problems.add(f"{document.name}: two search spaces have the same dotted path; take the dots out of their keys")
    problems.raise_any()
    return spaces


def fill(data: dict[str, Any], spaces: list[Space], candidate: Mapping[str, Any]) -> dict[str, Any]:
    """Shares with `data` every part that has no search space in it."""
    filled = dict(data)
    for space in spaces:
        parent: Any = filled
        for key in space.path[:-1]:
            parent[key] = copy(parent[key])
            parent = parent[key]
        parent[space.path[-1]] = deepcopy(candidate[space.name])
    return filled


def _walk(value: Any, path: KeyPath) -> Iterator[tuple[KeyPath, dict[str, Any]]]:
    if path and is_space(value):
        yield path, value
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _walk(item, (*path, key))


def _mistake(space: Space) -> str | None:
    if space.path[0] not in ("model", "train", "output"):
        return "only values under `model`, `train` and `output` can be searched"
    if not isinstance(space.values, list) or not space.values:
        return f"`{space.kind}` takes a list"
    if space.kind == "choice":
        return "a choice cannot hold another search space" if any(_walk(space.values, space.path)) else None
    numbers = int if space.kind == "randint" else int | float
    if len(space.values) != 2 or not all(_is_end(end, numbers) for end in space.values):
        return f"`{space.kind}` takes [low, high], two {'whole ' * (space.kind == 'randint')}numbers"
    if not space.values[0] < space.values[1]:
        return "the low end must come first"
    return "`loguniform` needs ends above zero" if space.kind == "loguniform" and space.values[0] <= 0 else None


def _is_end(value: Any, numbers: Any) -> bool:
    return isinstance(value, numbers) and not isinstance(value, bool) and abs(value) < 2**63


def _geometric(low: float, high: float, share: float) -> float:
    return min(max(low ** (1 - share) * high**share, low), high)
