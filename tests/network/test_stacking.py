"""Stacked training gives each member what it would get alone."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from fusionkit import Fusion, Registry
from fusionkit.network.fitting import NetworkTask, fit_networks, network_outputs
from fusionkit.recipe.recipe import load_recipes
from fusionkit.trials.study import prepare_study
from helpers import mean_c, quick_run, simulated_cohort

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=needs_gpu)]
WIDTHS = {"expression": 6, "cna": 5, "pathology": 4}
ENCODED = {"encoded": {"encode": "mlp", "inputs": "modalities", "with": {"widths": [8], "batch_norm": True}}}
FUSIONS = ["mafb", "cafb", "concat", "add", "kronecker", "kronecker_pairs", "low_rank", "gated", "token_attention"]


class Peeking(Fusion):
    """Reads a tensor's value, which can be neither stacked nor recorded."""

    name = "peeking"

    def __init__(self, options, widths):
        super().__init__(options, widths)
        self.width = 4
        self.linear = nn.Linear(sum(widths.values()), 4)

    def forward(self, features):
        joined = torch.cat(list(features.values()), 1)
        return self.linear(joined) if joined.sum().item() < 1e9 else joined[:, :4]


def tasks_of(fusion="mafb", head="cox", device="cpu", dropout=0.0, **train):
    """Three members, each with its own patients, seed and learning rate."""
    registry = Registry.installed()
    registry.register(Peeking)
    model = ENCODED | {
        "fused": {"fuse": fusion, "inputs": "encoded"},
        "hidden": {"encode": "mlp", "inputs": "fused", "with": {"widths": [8], "dropout": dropout}},
        "risk": {"head": head, "inputs": "hidden"},
    }
    recipe = {"model": model, "train": {"epochs": 12, "l1": 0.01, "l2": 0.1, "precision": "float32"} | train}
    study = prepare_study(
        load_recipes([recipe], registry), registry, simulated_cohort(180, WIDTHS, absent=0.2), None, 0
    )
    stage, cohort, tasks = study.plan("model").stages[-1], study.cohort, []
    for index, rows in enumerate(np.arange(180).reshape(3, 60)):
        blocks = {f"in:{name}": cohort.blocks[name].take(rows) for name in WIDTHS}
        training = replace(cohort.outcomes.take(rows), seed=index, device=device, notes={})
        settings = stage.train.model_copy(update={"learning_rate": 1e-3 * 2**index})
        tasks.append(NetworkTask(stage.steps, settings, blocks, training))
    return tasks


def risks(tasks, stack):
    wire = tasks[0].steps[-1].writes[0]
    pairs = zip(tasks, fit_networks(tasks, stack), strict=True)
    return np.array([network_outputs(task.steps, state, task.blocks, [wire])[wire].values for task, state in pairs])


def assert_stacks_like_solo(device, **settings):
    tasks = tasks_of(device=device, **settings)
    stacked, solo = risks(tasks, True), risks(tasks_of(**settings), False)
    assert not any(task.training.notes for task in tasks)
    assert np.abs(solo - risks(tasks_of(**settings | {"epochs": 1}), False)).max() > 0.02
    np.testing.assert_allclose(stacked, solo, atol=2e-3)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("fusion", FUSIONS)
def test_every_fusion_stacks(fusion, device):
    assert_stacks_like_solo(device, fusion=fusion)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "settings", [{"head": "hazard"}, {"batch_size": 16}, {"patience": 3}, {"ensemble": 2}], ids=str
)
def test_other_ways_of_training_stack(settings, device):
    assert_stacks_like_solo(device, **settings)


@pytest.mark.parametrize("device", DEVICES)
def test_dropout_and_bfloat16_stack(device):
    settings = {"dropout": 0.25, "modality_dropout": 0.2, "precision": "bfloat16", "epochs": 40}
    tasks = tasks_of(device=device, **settings)
    stacked, solo = risks(tasks, True), risks(tasks_of(**settings), False)
    assert not any(task.training.notes for task in tasks)
    assert min(np.corrcoef(a.ravel(), b.ravel())[0, 1] for a, b in zip(stacked, solo, strict=True)) > 0.9


@pytest.mark.parametrize("device", DEVICES)
def test_a_module_that_cannot_stack_is_trained_alone_and_says_so(device):
    tasks = tasks_of("peeking", device=device)
    np.testing.assert_allclose(risks(tasks, True), risks(tasks_of("peeking"), False), atol=2e-3)
    assert all("trained_unstacked" in task.training.notes for task in tasks)


@needs_gpu
def test_a_whole_run_on_cuda_scores_as_on_the_cpu():
    options = {"data": simulated_cohort(300, absent=0.2), "set": {"evaluate.repeats": 3, "train.epochs": 30}}
    on_cpu, on_gpu = (quick_run("hfbsurv", device=device, out=device, **options) for device in ("cpu", "cuda"))
    assert set(on_gpu.trials["device"]) == {"cuda:0"}
    assert mean_c(on_gpu, "hfbsurv") == pytest.approx(mean_c(on_cpu, "hfbsurv"), abs=0.02)
