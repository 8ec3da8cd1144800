"""python -m benchmarks.accuracy [RECIPE...]: the accuracy table. The runs are left under runs/accuracy."""

import sys

import numpy as np

import fusionkit
from benchmarks.timing import DATA

DEVELOPMENT = ("tcga-brca", "tcga-lusc", "tcga-luad", "tcga-gbmlgg", "tcga-kirc", "tcga-lihc")
UNTOUCHED = ("hancock", "tcga-ucec", "tcga-acc-wide")
RECIPES = (
    "auto",
    "hfbsurv-plus",
    "multiple-kernel",
    "stacking",
    "block-forest",
    "ipf-lasso",
    "priority-lasso",
    "hfbsurv",
)


def scores(recipes: list[str], cohort: str) -> dict:
    """On the cohort's own folds if it has any, and otherwise on five random ones."""
    folder = DATA / "cohorts" / cohort
    folds = folder / "folds.csv" if (folder / "folds.csv").exists() else None
    options = {"set": ["evaluate.folds=5"], "track": False, "report": False, "quiet": True, "overwrite": True}
    return fusionkit.run(*recipes, data=folder, folds=folds, out=f"runs/accuracy/{cohort}", **options).summary["models"]


def print_table(title: str, found: dict[str, dict], metric: str) -> None:
    print(f"\n| {title} | {' | '.join(name.removeprefix('tcga-') for name in found)} | Mean |")
    print("|---" * (len(found) + 2) + "|")
    for model in next(iter(found.values())):
        means = [models[model][metric]["mean"] for models in found.values()]
        print(f"| {model} | {' | '.join(f'{mean:.3f}' for mean in [*means, np.mean(means)])} |", flush=True)


if __name__ == "__main__":
    for cohorts in (DEVELOPMENT, UNTOUCHED):
        results = {cohort: scores(sys.argv[1:] or list(RECIPES), cohort) for cohort in cohorts}
        print_table("Harrell's C", results, "c_index")
        print_table("Integrated Brier score", results, "integrated_brier")
