import re
from collections import defaultdict
from typing import Any, Literal

import numpy as np
from pydantic import Field, ValidationInfo, model_validator

from fusionkit import Block, InputError, State, Training, Transform, read_gene_sets
from fusionkit_builtins.columns import fit_scale, z_scores
from fusionkit_builtins.components import first_component, group_scores, member_names, pack_groups

# A saved model holds the sets, and its description has a limit of its own.
MAX_MEMBERS = 2_000_000


class Pathways(Transform):
    """One score for each gene set of a GMT file, from genes z-scored on the training patients.

    `zscore` is the sum of a set's z-scores over the root of its size (Lee et al. 2008). `pca` is the set's first
    principal component in the training patients, with unit variance (Tomfohr et al. 2005).

    Genes match whatever their case, by either half of `TP53|7157`, and without an Ensembl version. A missing value
    counts as the training mean. The file is read once, into `sets`, so a saved model does not need it.
    """

    name = "pathways"
    missing = "fill"

    class Options(Transform.Options):
        file: str | None = Field(None, exclude=True, description="A GMT file")
        sets: dict[str, tuple[str, ...]] = Field({}, repr=False, description="In place of `file`: genes by set name")
        method: Literal["zscore", "pca"] = Field("zscore", description="How a set's genes are combined")
        min_size: int = Field(5, ge=1, description="Drop sets with fewer genes that vary in the data")

        @model_validator(mode="before")
        @classmethod
        def _read_file(cls, given: Any, info: ValidationInfo) -> Any:
            if not isinstance(given, dict):
                return given
            if bool(given.get("file")) == bool(given.get("sets")):
                raise ValueError("needs either `file`, the name of a GMT file, or `sets`")
            if not given.get("file"):
                return given
            name, read = str(given["file"]), (info.context or {}).get("read")
            sets = read(name, read_gene_sets) if read else read_gene_sets(name)
            if (members := sum(map(len, sets.values()))) > MAX_MEMBERS:
                raise ValueError(f"{name} lists {members:,} genes over all its sets; the limit is {MAX_MEMBERS:,}")
            return given | {"file": name, "sets": sets}

    options: Options

    def fit(self, block: Block, training: Training) -> State:
        scale = fit_scale(block.values)
        sets = self._matched(block.features, np.flatnonzero(scale["factor"]))
        training.note(members=member_names(block, sets), dropped_sets=len(self.options.sets) - len(sets))
        if self.options.method == "pca":
            scores = z_scores(block.values, **scale)
            weights = [first_component(scores[:, genes]) * np.sqrt(len(block)) for genes in sets.values()]
        else:
            weights = [np.full(len(genes), len(genes) ** -0.5) for genes in sets.values()]
        return {"scale": scale, "groups": pack_groups(sets, weights)}

    def apply(self, block: Block, state: State) -> Block:
        return group_scores(block, z_scores(block.values, **state["scale"]), state["groups"])

    def width(self, input_width: int) -> int:
        return len(self.options.sets)

    def _matched(self, features: tuple[str, ...], varying: np.ndarray) -> dict[str, np.ndarray]:
        columns = defaultdict(list)
        for column in varying:
            for spelling in features[column].split("|"):
                columns[_plain(spelling)].append(column)
        plain = {gene: _plain(gene) for gene in set().union(*self.options.sets.values())}
        matched = {}
        for name, genes in self.options.sets.items():
            found = sorted({column for gene in genes for column in columns.get(plain[gene], ())})
            if len(found) >= self.options.min_size:
                matched[name] = np.array(found)
        if not matched:
            raise InputError(
                f"no gene set has {self.options.min_size} genes that vary in the data. The sets name genes like "
                f"{', '.join(sorted(plain)[:3])}, and the data like {', '.join(features[:3])}; use one naming for both"
            )
        return matched


def _plain(gene: str) -> str:
    """Without case, an Ensembl version, or the number that a repeated column gets."""
    return re.sub(r"^(ens[a-z]*\d+)\.\d+$", r"\1", re.sub(r" #\d+$", "", gene).strip().casefold())
