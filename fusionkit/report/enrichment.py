"""Over-representation of gene sets in lists of genes."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

COLUMNS = ["list", "gene_set", "overlap", "list_size", "set_size", "background", "p", "q", "genes"]


class GeneSets:
    """Genes are matched by symbol in any case; `TP53|7157` is TP53."""

    def __init__(self, sets: Mapping[str, Sequence[str]]) -> None:
        self.count = len(sets)
        self.sets_of: dict[str, list[str]] = defaultdict(list)
        for name, genes in sets.items():
            for gene in dict.fromkeys(map(_symbol, genes)):
                self.sets_of[gene].append(name)

    def known(self, features: Iterable[str]) -> set[str]:
        return {symbol for symbol in map(_symbol, features) if symbol in self.sets_of}

    def enrichment(self, lists: Mapping[str, tuple[Sequence[str], Sequence[str]]]) -> tuple[pd.DataFrame, int]:
        """The overlaps of each named (genes, measured genes) pair, best first, and the number of tests.

        The one-sided hypergeometric test has the measured genes that are in any set as its background. `q` is
        Benjamini and Hochberg's, over all pairs of a list and a set with a measured gene.
        """
        from scipy.stats import hypergeom

        records, tests = [], 0
        backgrounds: dict[Sequence[str], tuple[set[str], Counter[str]]] = {}
        for label, (genes, measured) in lists.items():
            if (key := tuple(measured)) not in backgrounds:
                known = self.known(measured)
                backgrounds[key] = known, Counter(name for gene in known for name in self.sets_of[gene])
            background, sizes = backgrounds[key]
            chosen, overlaps = sorted(self.known(genes) & background), defaultdict(list)
            for gene in chosen:
                for name in self.sets_of[gene]:
                    overlaps[name].append(gene)
            tests += len(sizes) * bool(chosen)
            records += [
                (label, name, len(shared), len(chosen), sizes[name], len(background), 1.0, 1.0, " ".join(shared))
                for name, shared in overlaps.items()
            ]
        table = pd.DataFrame(records, columns=COLUMNS)
        if records:
            counts = table[["overlap", "background", "set_size", "list_size"]].to_numpy()
            distinct, index = np.unique(counts, axis=0, return_inverse=True)
            table["p"] = hypergeom.sf(distinct[:, 0] - 1, *distinct[:, 1:].T)[index.ravel()]
            table = table.sort_values(["p", "list", "gene_set"], ignore_index=True)
            # The pairs that share no gene have p = 1, and would come after all of these.
            scaled = table["p"].to_numpy() * tests / np.arange(1, len(table) + 1)
            table["q"] = np.minimum.accumulate(scaled[::-1])[::-1].clip(max=1)
        return table, tests


def _symbol(name: str) -> str:
    return name.partition("|")[0].strip().upper()
