"""DGM2FS's 729-setting grid as one batch, against the same solver given one setting at a time."""

from dataclasses import replace

import numpy as np
import torch

from benchmarks.timing import Row, timed
from fusionkit import Block, Training
from fusionkit_builtins.selectors.dgm2fs import DGM2FS
from fusionkit_builtins.solvers.design import Design


def simulated(patients: int, widths: tuple[int, ...]) -> tuple[dict[str, Block], Training]:
    """Features that are correlated through ten shared factors, of which two set both stage and survival."""
    random = np.random.default_rng(0)
    factors, blocks = random.normal(size=(patients, 10)), {}
    for index, width in enumerate(widths):
        noise = random.normal(size=(patients, width))
        blocks[f"input{index}"] = Block.table(factors[:, np.arange(width) % 10] * random.random(width) + noise)
    log_hazard = 0.5 * factors[:, :2].sum(1)
    death, lost = random.exponential(np.exp(-log_hazard)), random.exponential(0.6, patients)
    stage = np.digitize(log_hazard + random.normal(size=patients), [-0.5, 0.3, 1.2]) + 1.0
    return blocks, Training(np.arange(patients), np.minimum(death, lost), death <= lost, {"diagnosis": stage})


def measure() -> list[Row]:
    return [compare(device) for device in ("cpu", "cuda")[: 1 + torch.cuda.is_available()]]


def compare(device: str) -> Row:
    """At the size of one training fold of the paper's kidney cohort."""
    blocks, training = simulated(328, (150, 15))
    training = replace(training, device=device)
    selector, design = DGM2FS(), Design.of(blocks)
    tasks, grid = selector.tasks(design, training), selector.grid(design, device)

    def objectives(settings: slice) -> torch.Tensor:
        return selector.solve(tasks, grid.take(settings)).history[-1].cpu()

    seconds, together = timed(lambda: objectives(slice(None)), repeats=3)
    peer_seconds, alone = timed(lambda: [objectives(slice(row, row + 1)) for row in range(len(together))])
    remark = f"objectives agree within {(together - torch.cat(alone)).abs().max():.0e}"
    return Row(f"DGM2FS's grid, 328 x 165, {device}", seconds, "one setting at a time", peer_seconds, 10, remark)
