"""python -m benchmarks.absent [RECIPE]: training on all patients beside training on complete cases alone.

Both models score the same test patients. hancock lacks modalities as it is; elsewhere each modality is deleted for a
random 30% of the patients.
"""

import sys
from dataclasses import replace

import numpy as np

from benchmarks.accuracy import DEVELOPMENT
from benchmarks.timing import DATA
from fusionkit import Registry
from fusionkit.cohort.cohort import Cohort
from fusionkit.cohort.loading import load_cohort
from fusionkit.evaluation.verdict import difference_text, paired_difference
from fusionkit.plugin.training import SURVIVAL
from fusionkit.recipe.recipe import load_recipes
from fusionkit.survival import harrell_c
from fusionkit.trials.jobs import Bench, Job, run_jobs
from fusionkit.trials.study import Study, prepare_study


def thinned(cohort: Cohort) -> Cohort:
    random, blocks = np.random.default_rng(0), dict(cohort.blocks)
    for name in cohort.modalities:
        kept = blocks[name].present & (random.random(len(cohort)) >= 0.3)
        blocks[name] = blocks[name].take(np.flatnonzero(kept)).spread(kept)
    return replace(cohort, blocks=blocks)


def scores(study: Study, complete: np.ndarray) -> np.ndarray:
    """(splits, 2): C on all test patients, and on the complete ones."""
    model, found = study.models[0], []
    for index, split in enumerate(study.splits):
        (result,) = run_jobs(study, [Job(model, index, study.recipes[model].first_candidate)], Bench())
        risk, test = result.predictions[SURVIVAL][:, 0], study.cohort.outcomes.take(split.test)
        found.append([harrell_c(test.time[r], test.event[r], risk[r]) for r in (slice(None), complete[split.test])])
    return np.array(found)


def compare(recipe: str, name: str) -> str:
    registry = Registry.installed()
    cohort = load_cohort(DATA / "cohorts" / name, registry)
    cohort = thinned(cohort) if name in DEVELOPMENT else cohort
    study = prepare_study(
        load_recipes([recipe], registry, ["evaluate={folds: 5, repeats: 2}"]), registry, cohort, None, 0
    )
    complete = np.logical_and.reduce([block.present for block in cohort.blocks.values()])
    narrow = replace(study, splits=[replace(split, train=split.train[complete[split.train]]) for split in study.splits])
    everyone, only = scores(study, complete), scores(narrow, complete)
    gain = difference_text(paired_difference(everyone[:, 0], only[:, 0], study.overlap))
    means = f"{everyone[:, 0].mean():.3f} | {only[:, 0].mean():.3f}"
    return f"| {name} | {complete.mean():.0%} | {means} | {gain} | {(everyone - only)[:, 1].mean():+.3f} |"


if __name__ == "__main__":
    print("| Cohort | Complete | C, trained on all | C, on complete cases | Gain | Gain on complete test patients |")
    print("|---" * 6 + "|")
    for each in ("hancock", *DEVELOPMENT):
        print(compare([*sys.argv[1:], "auto"][0], each), flush=True)
