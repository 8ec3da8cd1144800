from typing import Literal

import numpy as np
from pydantic import Field

from fusionkit import Block, InputError, State, Training, Transform
from fusionkit_builtins.columns import fit_scale, z_scores
from fusionkit_builtins.components import first_component, group_scores, member_names, pack_groups
from fusionkit_builtins.transforms.lmqcm import edge_weights, grow_modules, merge_modules


class Eigengenes(Transform):
    """One feature for each module of co-expressed genes, found by lmQCM (Zhang and Huang 2014) in training patients.

    A module starts from an edge that is the heaviest at both its ends. With n members it takes the outside gene most
    tied to them, while that gene's mean weight is at least 1 - 1 / (2 lambda (n + t)) times the module's own.
    Modules that overlap are merged. The eigengene is the first singular vector of the module's z-scored genes; new
    patients are projected on the training loadings.

    Decisions: a missing value counts as the training mean, and constant genes are left out. Modules differ between
    folds, so each is named after the gene on its heaviest edge, as in `module_COL1A2`, and not by its rank.
    """

    name = "eigengenes"
    missing = "fill"

    class Options(Transform.Options):
        gamma: float = Field(0.55, gt=0, le=1, description="The lightest seed, as a share of the heaviest edge")
        t: float = Field(1.0, ge=0, description="Larger values stop a module's growth sooner")
        lambda_: float = Field(1.0, gt=0, alias="lambda", description="Larger values give smaller, denser modules")
        beta: float = Field(0.4, gt=0, le=1, description="Modules merge if they share this much of the smaller")
        min_size: int = Field(10, ge=2, description="Smaller modules are dropped before merging")
        correlation: Literal["pearson", "spearman"] = Field("pearson", description="The weight of an edge")
        absolute: bool = Field(False, description="Count negative correlations as ties too")
        normalize: bool = Field(False, description="Divide absolute weights by the root of both genes' summed weights")
        genes: int = Field(
            20_000, ge=2, le=60_000, description="Use this many of the most variable genes; needs 4 x genes^2 bytes"
        )

    options: Options

    def fit(self, block: Block, training: Training) -> State:
        scale = fit_scale(block.values)
        varying = np.flatnonzero(scale["factor"])
        used = np.sort(varying[np.argsort(scale["factor"][varying], kind="stable")[: self.options.genes]])
        scale = {key: values[used] for key, values in scale.items()}
        scores, block = z_scores(block.values.take(used, axis=1), **scale), block.columns(used)
        modules = self._modules(scores, block.features) if len(used) >= self.options.min_size else {}
        if not modules:
            raise InputError(
                f"found no module of {self.options.min_size} or more among {len(used):,} varying genes in "
                f"{len(block):,} patients; lower `min_size`, `gamma` or `lambda`"
            )
        training.note(members=member_names(block, modules))
        weights = [first_component(scores[:, members]) for members in modules.values()]
        return {"used": used, "scale": scale, "groups": pack_groups(modules, weights)}

    def apply(self, block: Block, state: State) -> Block:
        scores = z_scores(block.values.take(state["used"], axis=1), **state["scale"])
        return group_scores(block, scores, state["groups"])

    def width(self, input_width: int) -> int:
        return max(1, min(input_width, self.options.genes) // self.options.min_size)

    def _modules(self, scores: np.ndarray, genes: tuple[str, ...]) -> dict[str, np.ndarray]:
        options = self.options
        if options.correlation == "spearman":
            from scipy.stats import rankdata

            scores = rankdata(scores, axis=0).astype(np.float32)
        # Scaled again, since filling in missing values narrows a column.
        weights = edge_weights(z_scores(scores, **fit_scale(scores)), options.absolute, options.normalize)
        grown = grow_modules(weights, options.gamma, options.t, options.lambda_)
        heaviest, named = weights.max(1), dict[str, np.ndarray]()
        for module in merge_modules([module for module in grown if len(module) >= options.min_size], options.beta):
            names = (
                f"module_{genes[gene]}" for gene in sorted(module, key=lambda gene: (-heaviest[gene], genes[gene]))
            )
            named[next((name for name in names if name not in named), f"module_{len(named) + 1}")] = np.array(module)
        return named
