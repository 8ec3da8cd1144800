"""Training HFBSurv beside a plain PyTorch loop: on one core, and 160 models on a GPU. Needs neither Ray nor MLflow."""

from dataclasses import replace
from functools import partial
from operator import itemgetter

import numpy as np
import torch

from benchmarks import simulated
from benchmarks.plain_hfbsurv import train_plain
from benchmarks.timing import Row, timed
from fusionkit import Block, Registry
from fusionkit.network.fitting import NetworkTask, fit_networks, network_outputs
from fusionkit.recipe.recipe import load_recipes
from fusionkit.survival import harrell_c
from fusionkit.trials.jobs import single_threaded
from fusionkit.trials.study import prepare_study

PATIENTS = 650
RATES = (1.2e-4, 6e-4, 3e-3)


class Problem:
    """650 training patients, and 2,000 more to score on, with three modalities of 80 features."""

    def __init__(self) -> None:
        registry, data = Registry.installed(), simulated.cohort(PATIENTS + 2000, dict.fromkeys("abc", 80))
        study = prepare_study(load_recipes(["hfbsurv"], registry), registry, data, None, 0)
        self.stage, outcomes = study.plan("hfbsurv").stages[-1], study.cohort.outcomes
        self.tables = [block.values for block in study.cohort.blocks.values()]
        self.training, self.test = outcomes.take(np.arange(PATIENTS)), outcomes.take(np.arange(PATIENTS, len(outcomes)))

    def ours(self, count: int, device: str) -> list[dict]:
        blocks = self._blocks(slice(PATIENTS))
        trains = [self.stage.train.model_copy(update={"learning_rate": RATES[seed % 3]}) for seed in range(count)]
        trainings = [replace(self.training, seed=seed, device=device) for seed in range(count)]
        tasks = [
            NetworkTask(self.stage.steps, *each[:1], blocks, each[1]) for each in zip(trains, trainings, strict=True)
        ]
        return fit_networks(tasks)

    def plain(self, count: int, device: str) -> list[torch.nn.Module]:
        data = [table[:PATIENTS] for table in self.tables], self.training.time, self.training.event
        return [train_plain(*data, RATES[seed % 3], seed, device) for seed in range(count)]

    def compare(self, states: list[dict], networks: list[torch.nn.Module]) -> str:
        blocks, wire = self._blocks(slice(PATIENTS, None)), self.stage.writes[-1]
        ours = [network_outputs(self.stage.steps, state, blocks, [wire])[wire].values for state in states]
        plain = [each([torch.tensor(b.values) for b in blocks.values()]).detach().numpy() for each in networks]
        means = [np.mean([harrell_c(self.test.time, self.test.event, risk) for risk in each]) for each in (ours, plain)]
        return "C {:.3f}, peer {:.3f}".format(*means)

    def _blocks(self, rows: slice) -> dict[str, Block]:
        return {wire: Block.table(table[rows]) for wire, table in zip(self.stage.reads, self.tables, strict=True)}


def measure() -> list[Row]:
    problem, rows = Problem(), []
    with single_threaded():
        for device, count, turn_count, target in [
            ("cpu", 3, 4, 2),
            *[("cuda", 160, 1, 20)] * torch.cuda.is_available(),
        ]:
            problem.ours(2, device), problem.plain(1, device)
            # In turns, so that both meet the same load on the machine.
            sides = [partial(side, count, device) for side in (problem.ours, problem.plain)]
            turns = [[timed(side) for side in sides] for _ in range(turn_count)]
            (seconds, states), (peer, networks) = (min(side, key=itemgetter(0)) for side in zip(*turns, strict=True))
            where = "one core" if device == "cpu" else torch.cuda.get_device_name()
            work = f"Training {count} HFBSurv networks, {where}"
            rows.append(Row(work, seconds, "plain loop", peer, target, problem.compare(states, networks)))
    return rows
