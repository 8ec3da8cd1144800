"""`fusionkit check`."""

from dataclasses import dataclass
from typing import Any

from fusionkit.cohort.loading import Data
from fusionkit.commands.display import aligned, study_text
from fusionkit.errors import InputError
from fusionkit.evaluation.splits import Folds
from fusionkit.graph.outline import outline
from fusionkit.plugin.registry import Registry
from fusionkit.recipe.merging import Overrides
from fusionkit.recipe.recipe import RecipeSource, load_recipes
from fusionkit.results.outputs import describe_cohort
from fusionkit.trials.study import prepare_study


@dataclass(frozen=True)
class Checked:
    """What a run would do. `models` gives each recipe's `parameters`, `flops_per_patient` and `fits`."""

    cohort: dict[str, Any]
    models: dict[str, dict[str, int]]
    text: str

    def __repr__(self) -> str:
        return self.text


def check(
    *recipes: RecipeSource,
    data: Data | None = None,
    folds: Folds | None = None,
    seed: int = 0,
    set: Overrides = (),
    registry: Registry | None = None,
) -> Checked:
    """Does all that `run` does before training, and raises the same `InputError`."""
    if not recipes:
        raise InputError("name at least one recipe")
    registry = registry or Registry.installed()
    loaded = load_recipes(recipes, registry, set)
    study = prepare_study(loaded, registry, data, folds, seed)
    models, parts = {}, [study_text(study)]
    for name in (recipe.name for recipe in loaded):
        plan, fits = study.plan(name), study.fits(name)
        models[name] = {"parameters": plan.size.parameters, "flops_per_patient": plan.size.flops, "fits": fits}
        size = f"{plan.size.parameters:,} parameters, {plan.size.flops:,} FLOPs a patient, " * plan.trains_network
        rows = [["node", "operator", "reads", "widths (at most)"]]
        for box in outline(plan):
            widths = ", ".join(f"{block} {width:,}" for block, width in box.widths.items())
            rows.append([box.node, box.operator, ", ".join(box.reads), widths.removeprefix(f"{box.node} ")])
        searched = [f"  searches {space.name}: {space.kind} {space.values}" for space in study.recipes[name].spaces]
        parts.append("\n".join([f"{name}: {size}{fits:,} fits", aligned(rows, "  "), *searched]))
    return Checked(describe_cohort(study.cohort), models, "\n\n".join(parts))
