"""Everything that a run's fits depend on, checked before any of them starts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import fusionkit
from fusionkit.cohort.cohort import Cohort
from fusionkit.cohort.loading import Data, load_cohort
from fusionkit.cohort.spec import CLINICAL
from fusionkit.errors import InputError, Problems
from fusionkit.evaluation.splits import Folds, Split, given_splits, random_splits
from fusionkit.graph.compiler import compile_plan
from fusionkit.graph.plan import Plan
from fusionkit.graph.wires import Layout
from fusionkit.plugin.registry import Registry
from fusionkit.plugin.sources import package_digest
from fusionkit.recipe.recipe import Recipe, load_recipes
from fusionkit.recipe.spaces import Candidate
from fusionkit.storage import digest
from fusionkit.trials.search import candidate_count, search_method

# The shipped recipe that every run with clinical columns includes.
BASELINE = CLINICAL


@dataclass(eq=False)
class Study:
    cohort: Cohort
    recipes: dict[str, Recipe]
    splits: list[Split]
    seed: int
    _plans: dict[str, Plan] = field(default_factory=dict, init=False)

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_plans": {}}

    @cached_property
    def layout(self) -> Layout:
        return Layout.of(self.cohort)

    def plan(self, model: str, candidate: Candidate | None = None) -> Plan:
        recipe = self.recipes[model]
        candidate = recipe.first_candidate if candidate is None else candidate
        key = digest(model, candidate)
        if key not in self._plans:
            self._plans[key] = compile_plan(recipe.filled(candidate), self.layout, recipe.registry)
        return self._plans[key]

    @cached_property
    def data_key(self) -> str:
        """Changes with the data, the seed or the engine's code."""
        return digest(self.cohort.hashes, self.cohort.modalities, self.seed, package_digest(fusionkit.__name__))

    @cached_property
    def model_keys(self) -> dict[str, str]:
        """For each model, a key that changes with anything that could change its results."""
        splits = digest([[split.repeat, split.fold, split.train, split.test] for split in self.splits])
        keys = {}
        for name, recipe in self.recipes.items():
            steps = [[step.signature for step in self.plan(name, probe).steps] for probe in recipe.probes()]
            keys[name] = digest(self.data_key, splits, name, recipe.document.data, steps)
        return keys

    def fits(self, model: str) -> int:
        """How many times the model is fitted, the refit on all patients included."""
        recipe = self.recipes[model]
        searches = len(self.splits) + (search_method(recipe) == "optuna")
        return searches * candidate_count(recipe) * recipe.settings.evaluate.inner_folds + len(self.splits) + 1


def prepare_study(
    recipes: Sequence[Recipe], registry: Registry, data: Data | None, folds: Folds | None, seed: int
) -> Study:
    """Loads the cohort, splits it as the first recipe says, and compiles every recipe against it."""
    cohort = _cohort(recipes, data)
    named = {recipe.name: replace(recipe, data=None) for recipe in recipes}
    if CLINICAL in cohort.blocks and BASELINE in registry.recipes:
        (baseline,) = load_recipes([{"name": BASELINE, "extends": BASELINE}], registry)
        if BASELINE in named and named[BASELINE].document.data["model"] != baseline.document.data["model"]:
            raise InputError(f"'{BASELINE}' is the name of the baseline; give your recipe's file another name")
        named.setdefault(BASELINE, baseline)
    study, problems = Study(cohort, named, [], seed), Problems()
    if folds is not None:
        with problems.gathering():
            study.cohort, study.splits = given_splits(cohort, folds, registry)
    for name, recipe in named.items():
        for probe in recipe.probes():
            with problems.gathering():
                study.plan(name, probe)
    problems.raise_any()
    for recipe in named.values():
        candidate_count(recipe)
    study.splits = study.splits or random_splits(cohort, recipes[0].settings.evaluate, seed)
    return study


def describe_splits(splits: Sequence[Split]) -> str:
    repeats = len({split.repeat for split in splits})
    if repeats == len(splits):
        share = len(splits[0].test) / (len(splits[0].test) + len(splits[0].train))
        return f"{repeats} random {math.floor(100 * share + 0.5)}% holdout{'s' * (repeats > 1)}"
    return f"{len(splits) // repeats} folds" + f", {repeats} repeats" * (repeats > 1)


def _cohort(recipes: Sequence[Recipe], data: Data | None) -> Cohort:
    # Any recipe's plugins may hold a reader that the cohort needs.
    files = dict.fromkeys(Path(file.path) for recipe in recipes[1:] for file in recipe.registry.local_files)
    registry = recipes[0].registry.with_files(files)
    if data is not None:
        return load_cohort(data, registry)
    cohorts = [load_cohort(recipe.data, registry, recipe.data_folder) for recipe in recipes if recipe.data is not None]
    if any(other.hashes != cohorts[0].hashes for other in cohorts[1:]):
        raise InputError("the recipes name different cohorts under `data`; choose one for all with --data")
    return cohorts[0] if cohorts else load_cohort(registry.service("example_cohort")(), registry)
