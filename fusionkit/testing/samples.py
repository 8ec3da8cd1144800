"""Simulated patients to try operators on."""

import numpy as np

from fusionkit.plugin.blocks import Block
from fusionkit.plugin.training import DIAGNOSIS, Training

INPUTS = ("first", "second", "third")
WIDTH = 24


def sample_patients(
    patients: int = 127, *, bags: bool = False, counts: bool = False, seed: int = 0
) -> tuple[dict[str, Block], Training]:
    """Three inputs, `first`, `second` and `third`, and outcomes with a diagnosis.

    Each input has the features x0 to x23, in two correlated halves, and its first half is harmful. The values are about
    standard normal or, with `counts`, whole numbers around 20; but x23 is the diagnosis, a stage from 1 to 4. With
    `bags`, a patient has one to six rows.
    """
    random = np.random.default_rng(seed)
    severity, blocks = random.normal(size=patients), {}
    stage = np.digitize(severity + random.normal(size=patients), [-1, 0, 1]) + 1.0
    for name in INPUTS:
        sizes = random.integers(1, 7, patients) if bags else np.ones(patients, int)
        factors = np.column_stack([severity, np.zeros(patients)]) + random.normal(0, [0.3, 1], (patients, 2))
        values = factors.repeat(WIDTH // 2, axis=1).repeat(sizes, axis=0)
        values = 0.9 * values + 0.4 * random.normal(size=values.shape)
        values = (20 + 4 * values).round().clip(1) if counts else values
        values[:, -1] = stage.repeat(sizes)
        offsets = np.append(0, sizes.cumsum()) if bags else None
        features = tuple(f"x{index}" for index in range(WIDTH))
        blocks[name] = Block(values.astype(np.float32), features, np.ones(patients, bool), name, offsets)
    death, lost = random.exponential(np.exp(-2 * severity)), random.exponential(4, patients)
    ids = np.array([f"P{number:04}" for number in range(patients)], object)
    return blocks, Training(ids, np.minimum(death, lost), death <= lost, {DIAGNOSIS: stage}, seed=seed)


def with_absences(blocks: dict[str, Block]) -> dict[str, Block]:
    """Each input but the first is taken from another fifth of the patients, and all of those from every seventh."""
    changed = {}
    for index, (name, block) in enumerate(blocks.items()):
        rows = np.arange(len(block))
        present = block.present & ((index == 0) | ((rows % 5 != index % 5) & (rows % 7 != 0)))
        changed[name] = block.take(np.flatnonzero(present)).spread(present)
    return changed


def with_gaps(block: Block) -> Block:
    """One value in fifty of the patients who have the block is missing, but none in the last column."""
    gaps = np.random.default_rng(0).random(block.values.shape) < 0.02
    gaps[:, -1] = False
    return block.with_values(np.where(gaps if block.is_bag else gaps & block.present[:, None], np.nan, block.values))
