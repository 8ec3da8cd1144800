"""Three k-means groups on the selected features, formed without the test patients."""

import warnings
from collections.abc import Mapping, Sequence

import numpy as np

from fusionkit.graph.fitting import Fitting
from fusionkit.graph.scaling import Scale
from fusionkit.plugin.blocks import Block, join_blocks
from fusionkit.storage import derive_seed
from fusionkit.survival import PartialLikelihood

GROUPS = 3
_STARTS = 5


def cluster_groups(fitting: Fitting, test: Mapping[str, Block], wires: Sequence[str]) -> np.ndarray | None:
    """Each test patient's group, from 0, in which training patients did best, to 2. None if there are not three.

    The centres, and their order by observed over expected events, come from the training patients, whose outcomes
    also chose the features. So the groups' test outcomes can be compared fairly.
    """
    from scipy.cluster.vq import kmeans2, vq

    parts = {wire: fitting.value(wire) for wire in wires if test[wire].width and not test[wire].is_bag}
    if not parts:
        return None
    scales = {wire: Scale.of(block.only_present().values) for wire, block in parts.items()}

    def points(blocks: Mapping[str, Block]) -> np.ndarray:
        scored = {w: blocks[w].with_values(s.scores(blocks[w].values, blocks[w].present)) for w, s in scales.items()}
        return join_blocks(scored).values.astype(float)

    known, training = points(parts), fitting.training
    if len(np.unique(known, axis=0)) < GROUPS:
        return None
    random = np.random.default_rng(derive_seed(training.seed, "k-means"))
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # A start that leaves a group empty loses.
        starts = [kmeans2(known, GROUPS, iter=20, minit="++", seed=random)[0] for _ in range(_STARTS)]
    centres = min(starts, key=lambda start: (vq(known, start)[1] ** 2).sum())
    group = vq(known, centres)[0]
    expected = PartialLikelihood(training.time, training.event).expected(np.zeros(len(group)))
    excess = np.bincount(group, training.event, GROUPS) / np.maximum(np.bincount(group, expected, GROUPS), 1e-9)
    return vq(points(test), centres[np.argsort(excess, kind="stable")])[0]
