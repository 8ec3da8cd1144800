import numpy as np
import pytest

from helpers import quick_run, simulated_cohort

SCALED = {"scaled": {"transform": "standardize", "inputs": "modalities"}}
HOSTILE = ['<script>alert("x")</script>', "=1+1", " ".join(["a very long name"] * 12), "bell\x07 & </svg>"]


@pytest.fixture(scope="session")
def hostile():
    return HOSTILE


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    """A selector, a network and a search. The strongest features and a clinical column have hostile names."""
    folder = tmp_path_factory.mktemp("report")
    cohort = simulated_cohort(
        240,
        {"expression": 30, "pathology": 8, "cna": 6},
        lambda x: x["expression"][:, :4] @ [0.9, -0.9, 0.7, 0.7] + 0.7 * x["pathology"][:, 0],
        absent=0.1,
    )
    genes = cohort["modalities"]["expression"]
    genes.columns = [*HOSTILE, *genes.columns[4:]]
    clinical = cohort["outcome"]["file"]
    clinical["=ward<b>"] = np.where(np.arange(240) % 3, "<i>east", "@west")
    clinical.iloc[:12, clinical.columns.get_loc("age")] = np.nan
    clinical.iloc[-1, clinical.columns.get_loc("time")] = np.nan
    cohort["clinical"]["columns"].append("=ward<b>")
    sets = {"<u>planted": [*HOSTILE[:2], "expression4"], "rest": [f"expression{n}" for n in range(4, 30)]}
    (folder / "sets.gmt").write_text("\n".join("\t".join([name, "", *genes]) for name, genes in sets.items()))
    selecting = SCALED | {
        "kept": {
            "select": "dgm2fs",
            "inputs": "scaled",
            "with": {"top": 4, "alpha": [0.5], "beta": [0.2], "gamma": [1]},
        },
        "risk": {"fit": "cox", "inputs": "kept", "with": {"ridge": {"choice": [1, 10]}}},
    }
    network = SCALED | {
        "encoded": {"encode": "mlp", "inputs": "scaled", "with": {"widths": [4]}},
        "low": {"fuse": "mafb", "inputs": "encoded", "with": {"width": 2, "rank": 2}},
        "high": {"fuse": "cafb", "inputs": "low.each", "with": {"width": 2, "rank": 2}},
        "risk": {"head": "cox", "inputs": ["low", "high"]},
    }
    return quick_run(
        {"name": "selecting", "model": selecting, "evaluate": {"inner_folds": 2, "fit_steps": "per_split"}},
        {"name": "network", "model": network, "train": {"epochs": 6, "patience": 3}},
        data=cohort,
        out=folder / "out",
        gene_sets=folder / "sets.gmt",
        report=True,
    )
