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
from fusionkit.evaluation.splits import Folds, Split, given_splits, overlap_of, random_splits
from fusionkit.evaluation.verdict import Overlap
from fusionkit.graph.compiler import compile_plan
from fusionkit.graph.plan import Plan
from fusionkit.graph.wires import Layout
from fusionkit.plugin.registry import Registry
from fusionkit.plugin.sources import package_digest
from fusionkit.recipe.recipe import Recipe, load_recipes
from fusionkit.recipe.spaces import Candidate
from fusionkit.storage import digest
from fusionkit.trials.controls import MAX_SHUFFLES, Control
from fusionkit.trials.search import candidate_count, search_method

# The shipped recipe that every run with clinical columns includes.
BASELINE = CLINICAL


@dataclass(eq=False)
class Study:
    cohort: Cohort
    recipes: dict[str, Recipe]
    splits: list[Split]
    seed: int
    # Those of the `recipes` that only test another.
    controls: dict[str, Control] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)
    _plans: dict[str, Plan] = field(default_factory=dict, init=False)

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_plans": {}}

    @cached_property
    def layout(self) -> Layout:
        return Layout.of(self.cohort)

    @cached_property
    def overlap(self) -> Overlap:
        return overlap_of(self.splits)

    @property
    def models(self) -> list[str]:
        return [name for name in self.recipes if name not in self.controls]

    def cohort_of(self, model: str) -> Cohort:
        return self.controls[model].shuffled(self.cohort, self.seed) if model in self.controls else self.cohort

    def data_key_of(self, model: str) -> str:
        """A control that only lacks an input can share the others' fitted steps."""
        shuffle = self.controls[model].shuffle if model in self.controls else None
        return self.data_key if shuffle is None else digest(self.data_key, shuffle)

    def add_controls(self, contributions: bool, shuffles: int) -> None:
        if not 0 <= shuffles <= MAX_SHUFFLES:
            raise InputError(f"--shuffled takes a number of shuffles up to {MAX_SHUFFLES:,}, not {shuffles:,}")
        for model in (name for name in self.models if name != BASELINE and self.plan(name).predicts_survival):
            for name in self.plan(model).blocks_read(self.cohort.blocks) if contributions else ():
                self._add(Control(model, without=name))
            for number in range(1, shuffles + 1):
                self._add(Control(model, shuffle=number))

    def _add(self, control: Control) -> None:
        self.controls[control.name], self.recipes[control.name] = control, self.recipes[control.model]
        try:
            for probe in self.recipes[control.name].probes():
                self.plan(control.name, probe)
        except InputError:
            del self.controls[control.name], self.recipes[control.name]
            self.notices.append(f"{control.model} cannot do without {control.without}, so what it adds is not measured")

    def plan(self, model: str, candidate: Candidate | None = None) -> Plan:
        recipe = self.recipes[model]
        candidate = recipe.first_candidate if candidate is None else candidate
        key = digest(model, candidate)
        if key not in self._plans:
            layout = self.layout.without(self.controls[model].without if model in self.controls else None)
            self._plans[key] = compile_plan(recipe.filled(candidate), layout, recipe.registry)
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
        recipe, final = self.recipes[model], model not in self.controls
        searches = len(self.splits) + (final and search_method(recipe) == "optuna")
        return searches * candidate_count(recipe) * recipe.settings.evaluate.inner_folds + len(self.splits) + final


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
