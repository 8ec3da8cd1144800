import pytest

from helpers import quick_run, simulated_cohort

RECIPES = [
    {
        "name": "linear",
        "model": {
            "scaled": {"transform": "standardize", "inputs": ["modalities", "clinical"]},
            "risk": {"fit": "cox", "inputs": "scaled"},
        },
    },
    {
        "name": "selecting",
        "model": {
            "kept": {"select": "rsf", "inputs": "modalities", "with": {"top": 2, "trees": 100}},
            "risk": {"fit": "cox", "inputs": "kept"},
        },
    },
    {
        "name": "network",
        "model": {
            "scaled": {"transform": "standardize", "inputs": "modalities"},
            "encoded": {"encode": "mlp", "inputs": "scaled", "with": {"widths": [4], "batch_norm": True}},
            "fused": {"fuse": "mafb", "inputs": "encoded", "with": {"width": 2, "rank": 2}},
            "risk": {"head": "cox", "inputs": "fused"},
        },
        "train": {"epochs": 25, "learning_rate": 0.03},
    },
]


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """The `models` folder of one run on `simulated_cohort(300)`. Tests must not change it."""
    out = tmp_path_factory.mktemp("trained")
    quick_run(*RECIPES, data=simulated_cohort(300), out=out, set=["evaluate.folds=3"])
    return out / "models"
