"""Enrichment, and following modules across splits."""

import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control, fisher_exact

from fusionkit.report.enrichment import GeneSets
from fusionkit.report.modules import Modules
from helpers import quick_run, simulated_cohort


def test_enrichment_matches_fisher_s_test_and_scipy_s_discovery_rate():
    random, genes = np.random.default_rng(0), [f"G{number}" for number in range(400)]
    sets = {f"set{number}": list(random.choice(genes, 25, replace=False)) for number in range(30)}
    measured = genes[:300]
    lists = {"rich": sets["set0"][:12] + genes[:5], "plain": genes[100:120]}
    given = {name: ([f"{g.lower()}|7" for g in own], [f"{g}|7" for g in measured]) for name, own in lists.items()}
    found, tests = GeneSets(sets | {"unmeasured": ["X"]}).enrichment(given)
    background, expected = set(measured) & set().union(*sets.values()), {}
    for label, own in lists.items():
        for name, members in sets.items():
            counts = pd.crosstab([gene in own for gene in background], [[gene in members for gene in background]])
            expected[label, name] = fisher_exact(counts, alternative="greater").pvalue
    p = pd.Series(expected)
    q = pd.Series(false_discovery_control(p.clip(upper=1)), p.index)
    found = found.set_index(["list", "gene_set"])
    assert (tests, found.index[0]) == (60, ("rich", "set0")) and len(found) < 60
    np.testing.assert_allclose(found[["p", "q"]], np.column_stack([p[found.index], q[found.index]]), rtol=1e-8)


def test_modules_are_matched_by_their_genes_and_not_by_their_names():
    modules = Modules()
    modules.add({("rna", "m1"): set("abcd"), ("rna", "m2"): set("wxyz")}, "fold 0")
    modules.add({("rna", "m1"): set("wxyq"), ("rna", "m2"): set("aklm")}, "fold 1")
    modules.add({("rna", "m7"): set("wxyz")}, "fold 2")
    assert [modules.name(1, "rna", name)[1] for name in ("m1", "m2", "gene")] == ["m2", "m2 (fold 1)", "gene"]
    assert modules.genes(("rna", "m2")) == list("wxyz")


def test_a_filter_s_taste_is_not_mistaken_for_enrichment(tmp_path):
    cohort = simulated_cohort(200, {"expression": 100}, lambda x: x["expression"][:, :4].sum(1))
    cohort["modalities"]["expression"].iloc[:, :10] *= 5
    sets = {"variable": range(10), "rest": range(10, 100)}
    lines = ("\t".join([name, "", *(f"expression{gene}" for gene in genes)]) for name, genes in sets.items())
    (tmp_path / "sets.gmt").write_text("\n".join(lines))
    model = {
        "varied": {"select": "variance", "inputs": "modalities", "with": {"top": 10}},
        "kept": {"select": "univariate", "inputs": "varied", "with": {"top": 4}},
        "risk": {"fit": "cox", "inputs": "kept"},
    }
    figures = quick_run({"model": model}, data=cohort, gene_sets="sets.gmt", report=True).out / "figures/model"
    (found,) = pd.read_csv(figures / "enrichment.csv").itertuples()
    assert (found.gene_set, found.overlap, found.background, found.p) == ("variable", 4, 10, 1)
    assert [path.name for path in figures.glob("selection-*.csv")] == ["selection-kept.csv"]


def test_a_planted_module_is_steady_and_enriched(tmp_path):
    shared = np.random.default_rng(1).normal(size=(200, 3))
    cohort = simulated_cohort(200, {"expression": 60}, lambda _: 1.5 * shared[:, 1])
    cohort["modalities"]["expression"] += 2 * shared.repeat(20, axis=1)
    lines = [[f"part{part}", "", *(f"expression{20 * part + gene}" for gene in range(20))] for part in range(3)]
    (tmp_path / "sets.gmt").write_text("\n".join(map("\t".join, lines)))
    model = {
        "modules": {"transform": "eigengenes", "inputs": "modalities"},
        "kept": {"select": "rsf", "inputs": "modules", "with": {"top": 1, "trees": 20}},
        "risk": {"fit": "cox", "inputs": "kept"},
    }
    run = quick_run({"model": model}, data=cohort, gene_sets="sets.gmt", report=True)
    (steady,) = pd.read_csv(run.out / "figures/model/steady-kept.csv").itertuples()
    genes = set(steady.genes.split())
    assert steady.splits == 5 and len(genes) >= 15 and genes <= set(lines[1])
    (best,) = pd.read_csv(run.out / "figures/model/enrichment.csv").itertuples()
    assert (best.gene_set, best.overlap) == ("part1", len(genes))
