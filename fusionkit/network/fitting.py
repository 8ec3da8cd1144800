"""From blocks to trained weights, and from weights to predictions."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from fusionkit.errors import InputError
from fusionkit.network.layers import Form
from fusionkit.network.network import Batch, Network, map_batch, take_rows, to_batch
from fusionkit.network.stack import Member
from fusionkit.network.training import History, train_together
from fusionkit.plugin.blocks import Block
from fusionkit.plugin.layers import Fusion
from fusionkit.plugin.operators import State
from fusionkit.plugin.training import SURVIVAL, Training
from fusionkit.plugin.wiring import Step
from fusionkit.recipe.schema import Train
from fusionkit.storage import derive_seed, digest


@dataclass(frozen=True, eq=False)
class NetworkTask:
    """Steps to fit as one network on `blocks`, given by wire. With no head there is nothing to train."""

    steps: Sequence[Step]
    train: Train
    blocks: Mapping[str, Block]
    training: Training


def fit_networks(tasks: Sequence[NetworkTask], stack: bool | None = None) -> list[State]:
    """Networks of one shape are trained as one stack if `stack` is true, which by default it is on a GPU."""
    prepared = [_Prepared(task) for task in tasks]
    groups: dict[str, list[tuple[_Prepared, Member]]] = defaultdict(list)
    for each in prepared:
        for member in each.members if each.trains else []:
            together = member.device != "cpu" if stack is None else stack
            groups[_shape(member) if together and each.stackable else str(id(member))].append((each, member))
    histories: dict[Member, History] = {}
    for group in groups.values():
        histories |= _train(group)
    return [each.state([histories.get(member, {}) for member in each.members]) for each in prepared]


def network_outputs(
    steps: Sequence[Step], state: State, blocks: Mapping[str, Block], wires: Sequence[str]
) -> dict[str, Block]:
    """The given wires, averaged over the members of an ensemble. Always in float32 on the CPU."""
    with torch.random.fork_rng(devices=[]):
        network = Network(steps, _forms(blocks), state["classes"])
    batch, results = to_batch(blocks), []
    for weights in state["weights"]:
        network.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})
        values, present = network.outputs(batch)
        results.append({wire: values[wire] for wire in wires})
    names = _column_names(network)
    outputs = {}
    for wire in wires:
        mean = torch.stack([result[wire] for result in results]).mean(0).numpy()
        block, mask = Block.table(mean, names.get(wire)), present[wire]
        outputs[wire] = block if mask is None else replace(block, present=mask.numpy())
    return outputs


class _Prepared:
    def __init__(self, task: NetworkTask) -> None:
        self.task = task
        heads = [step for step in task.steps if step.kind == "head"]
        self.trains = bool(heads)
        self.stackable = not any(block.is_bag for block in task.blocks.values())
        self.classes = {
            step.id: _classes(step, task.training) for step in heads if step.operator.task == "classification"
        }
        targets = {step.id: _target(step, task.training, self.classes.get(step.id)) for step in heads}
        self.batch: Batch = {
            **to_batch(task.blocks),
            "targets": {head: target for head, (target, _) in targets.items()},
            "known": {head: known for head, (_, known) in targets.items()},
        }
        self.members = [self._member(index) for index in range(task.train.ensemble if heads else 1)]

    def _member(self, index: int) -> Member:
        task, seed = self.task, derive_seed(self.task.training.seed, index)
        with torch.random.fork_rng(devices=[]):
            torch.random.default_generator.manual_seed(seed)
            network = Network(task.steps, _forms(task.blocks), self.classes)
        fitting: Batch = self.batch
        stopping = None
        if task.train.patience and self.trains:
            split = replace(task.training, seed=seed).holdout(task.train.validation)
            _check_stopping(task, split[1])
            fitting, stopping = (take_rows(self.batch, torch.from_numpy(rows)) for rows in split)
        for step, head in network.heads:
            head.prepare({key: value[fitting["known"][step.id]] for key, value in fitting["targets"][step.id].items()})
        return Member(network, fitting, stopping, task.train, derive_seed(seed, "training"), task.training.device)

    def state(self, histories: list[History]) -> State:
        weights = []
        settles = any(step.kind == "fusion" and step.operator.settle is not Fusion.settle for step in self.task.steps)
        for member in self.members:
            if settles:
                member.network.outputs(self.batch, settle=self.task.training)
            weights.append({name: value.numpy() for name, value in member.network.state_dict().items()})
        return {"weights": weights, "classes": self.classes, "history": histories[0]}


def _check_stopping(task: NetworkTask, rows: np.ndarray) -> None:
    """With nothing to judge by, the first epoch's weights would pass for the best."""
    if not len(rows) or (any(step.target == SURVIVAL for step in task.steps) and not task.training.event[rows].any()):
        raise InputError(
            f"{task.steps[-1].place}: the {len(rows)} patients held out for `patience` have no event; "
            "raise `validation`, or leave `patience` out"
        )


def _train(group: list[tuple[_Prepared, Member]]) -> dict[Member, History]:
    members = [member for _, member in group]
    try:
        return dict(zip(members, train_together(members), strict=True))
    except RuntimeError as error:
        if len(group) == 1:
            raise
        if isinstance(error, torch.OutOfMemoryError):
            parts = [group[: len(group) // 2], group[len(group) // 2 :]]
        else:
            parts = [[pair] for pair in group]
            for each, _ in group:
                each.task.training.note(trained_unstacked=str(error).partition("\n")[0])
    return {member: history for part in parts for member, history in _train(part).items()}


def _shape(member: Member) -> str:
    """Equal for members that can share a stack: the first one's module, options included, serves them all."""
    steps = [[step.signature, step.reads] for step in member.network.steps]
    sizes = [map_batch(lambda tensor: list(tensor.shape), batch or {}) for batch in (member.fitting, member.stopping)]
    weights = [list(value.shape) for value in member.network.state_dict().values()]
    return digest(steps, sizes, weights, member.train.model_dump(exclude={"learning_rate", "l1", "l2"}))


def _forms(blocks: Mapping[str, Block]) -> dict[str, Form]:
    return {wire: Form(block.width, block.is_bag) for wire, block in blocks.items()}


def _classes(step: Step, training: Training) -> list[float]:
    values = training.targets[str(step.target)]
    return np.unique(values[~np.isnan(values)]).tolist()


def _target(step: Step, training: Training, classes: list[float] | None) -> tuple[dict[str, Any], torch.Tensor]:
    if step.target == SURVIVAL:
        target = {"time": torch.tensor(training.time, dtype=torch.float64), "event": torch.tensor(training.event)}
        return target, torch.ones(len(training), dtype=torch.bool)
    values = training.targets[str(step.target)]
    known = ~np.isnan(values)
    numbers = values.astype(np.float32) if classes is None else np.searchsorted(classes, values)
    return {"value": torch.tensor(np.where(known, numbers, 0))}, torch.tensor(known)


def _column_names(network: Network) -> dict[str, list[str] | None]:
    return {
        wire: layer.column_names(port)  # type: ignore[operator]
        for step, layer in zip(network.steps, network.layers, strict=True)
        if step.kind == "fusion"
        for port, wires in step.outputs.items()
        for wire in wires.values()
    }
