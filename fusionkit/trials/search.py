"""Which settings to try in one split."""

import itertools
import math
from typing import Any, Protocol

import numpy as np

from fusionkit.errors import InputError
from fusionkit.recipe.recipe import Recipe
from fusionkit.recipe.spaces import Candidate, Space
from fusionkit.storage import derive_seed

MAX_GRID = 10_000


class Searcher(Protocol):
    def ask(self) -> list[Candidate]:
        """The candidates that can be tried now."""

    def tell(self, score: float | None) -> None: ...


def search_method(recipe: Recipe) -> str:
    choices_only = all(space.kind == "choice" for space in recipe.spaces)
    return (recipe.spaces and recipe.settings.search.method) or ("grid" if choices_only else "random")


def candidate_count(recipe: Recipe) -> int:
    """How many candidates each split tries on its inner folds."""
    if not recipe.spaces:
        return int(recipe.settings.evaluate.calibrate)
    if search_method(recipe) != "grid":
        return recipe.settings.search.trials
    for space in recipe.spaces:
        if space.kind != "choice":
            raise InputError(recipe.document.problem(space.path, f"a grid search needs `choice`, not `{space.kind}`"))
    count = math.prod(len(space.values) for space in recipe.spaces)
    if count > MAX_GRID:
        advice = "use `search: {method: random}`"
        raise InputError(f"{recipe.document.name}: a grid of {count:,} exceeds the limit of {MAX_GRID:,}; {advice}")
    return count


def make_searcher(recipe: Recipe, seed: int, split: int | None) -> Searcher:
    count, method, names = candidate_count(recipe), search_method(recipe), [space.name for space in recipe.spaces]
    if method == "optuna":
        return _Optuna(recipe.spaces, count, derive_seed(seed, "optuna", split))
    if method == "grid":
        grid = itertools.product(*(space.values for space in recipe.spaces))
        return _Listed([dict(zip(names, values, strict=True)) for values in grid][:count])
    random = np.random.default_rng(derive_seed(seed, "random search"))
    return _Listed([{space.name: space.sample(random) for space in recipe.spaces} for _ in range(count)])


class _Listed:
    """The same candidates in every split."""

    def __init__(self, candidates: list[Candidate]) -> None:
        self.waiting = candidates

    def ask(self) -> list[Candidate]:
        candidates, self.waiting = self.waiting, []
        return candidates

    def tell(self, score: float | None) -> None:
        pass


class _Optuna:
    """One candidate at a time, so that the order in which workers finish cannot change what is tried."""

    def __init__(self, spaces: list[Space], count: int, seed: int) -> None:
        import optuna

        optuna.logging.set_verbosity(optuna.logging.WARNING)
        sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=min(10, max(2, count // 3)))
        self.study = optuna.create_study(direction="maximize", sampler=sampler)
        self.failed = optuna.trial.TrialState.FAIL
        self.spaces = spaces
        self.left = count
        self.trial: Any = None

    def ask(self) -> list[Candidate]:
        if not self.left:
            return []
        self.left -= 1
        self.trial = self.study.ask()
        return [{space.name: self._suggest(space) for space in self.spaces}]

    def tell(self, score: float | None) -> None:
        self.study.tell(self.trial, score, self.failed if score is None else None)

    def _suggest(self, space: Space) -> Any:
        if space.kind == "choice":
            return space.values[self.trial.suggest_categorical(space.name, range(len(space.values)))]
        if space.kind == "randint":
            return self.trial.suggest_int(space.name, *space.values)
        return self.trial.suggest_float(space.name, *space.values, log=space.kind == "loguniform")
