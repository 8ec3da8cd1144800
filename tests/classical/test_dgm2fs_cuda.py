from dataclasses import replace

import numpy as np
import pytest
import torch

from fusionkit import Block
from fusionkit_builtins.selectors.dgm2fs import DGM2FS
from helpers import outcomes


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
@pytest.mark.parametrize("diagnosis", [True, False])
def test_cuda_selects_what_the_cpu_does(diagnosis):
    random = np.random.default_rng(0)
    image, genes = random.normal(size=(2, 200, 150))
    log_hazard = image[:, :3].sum(1) / 2 + genes[:, :2].sum(1) / 2
    stage = np.digitize(log_hazard + random.normal(size=200), [-1, 0, 1]) + 1.0
    stage[::10] = np.nan
    blocks = {"image": Block.table(image), "genes": Block.table(genes)}

    def select(device):
        training = replace(outcomes(log_hazard), targets={"diagnosis": stage}, device=device)
        scores = DGM2FS(DGM2FS.Options(diagnosis=diagnosis, tolerance=1e-5)).score(blocks, training)
        return np.concatenate(list(scores.values())), training.notes["setting"]

    torch.cuda.reset_peak_memory_stats()
    (on_cpu, cpu_setting), (on_cuda, cuda_setting) = select("cpu"), select("cuda")
    assert torch.cuda.max_memory_allocated() > image.nbytes
    assert cuda_setting == cpu_setting
    assert 3 <= np.isfinite(on_cpu).sum() < 100
    np.testing.assert_allclose(on_cuda, on_cpu, atol=1e-4)
