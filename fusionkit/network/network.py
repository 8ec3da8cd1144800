"""Several steps' modules as one."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fusionkit.network.layers import Form, Present, build_layer, call_layer, probe_layer, zero_absent
from fusionkit.plugin.blocks import Block
from fusionkit.plugin.layers import Bag
from fusionkit.plugin.training import Training
from fusionkit.plugin.wiring import Step
from fusionkit.storage import digest

Batch = dict[str, dict[str, Any]]
"""Tensors with a row a patient: `values` and `present` by wire (a wire that everyone has needs no mask), and, for
training, `targets` and `known` by head."""
# The forms of a step's outputs depend only on the step and its inputs' forms, and a run builds it hundreds of times.
_PROBED: dict[str, list[Form]] = {}


class Network(nn.Module):
    """Calling it gives the heads' summed loss, the form in which torch.func can stack it."""

    def __init__(self, steps: Sequence[Step], inputs: Mapping[str, Form], classes: Mapping[str, Sequence[float]]):
        super().__init__()
        self.steps = steps
        self.layers = nn.ModuleList()
        forms = dict(inputs)
        for step in steps:
            self.layers.append(build_layer(step, forms, len(classes.get(step.id, ()))))
            key = digest(step.signature, [forms[wire] for wire in step.reads], len(classes.get(step.id, ())))
            if key not in _PROBED:
                with torch.random.fork_rng(devices=[]):
                    _PROBED[key] = list(probe_layer(step, self.layers[-1], forms).values())
            forms |= zip(step.writes, _PROBED[key], strict=True)

    @property
    def heads(self) -> list[tuple[Step, Any]]:
        return [(step, layer) for step, layer in self._pairs if step.kind == "head"]

    @property
    def _pairs(self) -> list[tuple[Step, Any]]:
        return list(zip(self.steps, self.layers, strict=True))

    def forward(self, batch: Batch) -> Tensor:
        values, present = self._inputs(batch)
        losses = []
        for step, layer in self._pairs:
            call_layer(step, layer, values, present)
            if step.kind == "head":
                raw, mask, known = values[step.writes[0]].float(), present[step.writes[0]], batch["known"][step.id]
                with torch.autocast(raw.device.type, enabled=False):
                    loss = layer.loss(raw, batch["targets"][step.id], known if mask is None else known & mask)
                    losses.append(step.weight * loss)
                    values[step.writes[0]] = zero_absent(layer.predict(raw), mask)
        return torch.stack(losses).sum()

    @torch.no_grad()
    def outputs(self, batch: Batch, settle: Training | None = None) -> tuple[dict[str, Tensor], dict[str, Present]]:
        """Every wire's value and mask, with heads giving predictions."""
        values, present = self._inputs(batch)
        for step, layer in self.eval()._pairs:
            call_layer(step, layer, values, present, settle)
            if step.kind == "head":
                wire = step.writes[0]
                values[wire] = zero_absent(layer.predict(values[wire]), present[wire])
        return values, present

    @staticmethod
    def _inputs(batch: Batch) -> tuple[dict[str, Any], dict[str, Present]]:
        return dict(batch["values"]), {wire: batch["present"].get(wire) for wire in batch["values"]}


def to_batch(blocks: Mapping[str, Block]) -> Batch:
    values: dict[str, Any] = {wire: torch.tensor(block.values) for wire, block in blocks.items()}
    for wire, block in blocks.items():
        if block.offsets is not None:
            owner = torch.arange(len(block)).repeat_interleave(torch.from_numpy(np.diff(block.offsets)))
            values[wire] = Bag(values[wire], owner, len(block))
    present = {wire: torch.tensor(block.present) for wire, block in blocks.items() if not block.present.all()}
    return {"values": values, "present": present}


def map_batch(change: Any, *batches: Any) -> Any:
    """Applies `change` to the matching tensors and bags of one or more batches."""
    if isinstance(batches[0], dict):
        return {key: map_batch(change, *(batch[key] for batch in batches)) for key in batches[0]}
    return change(*batches)


def take_rows(batch: Batch, rows: Tensor) -> Batch:
    def take(value: Tensor | Bag) -> Tensor | Bag:
        if not isinstance(value, Bag):
            return value[rows]
        position = value.owner.new_full((value.patients,), -1)
        position[rows] = torch.arange(len(rows), device=rows.device)
        owner = position[value.owner]
        return Bag(value.values[owner >= 0], owner[owner >= 0], len(rows))

    return map_batch(take, batch)


def move(batch: Batch, device: str) -> Batch:
    def to(value: Tensor | Bag) -> Tensor | Bag:
        if isinstance(value, Bag):
            return Bag(value.values.to(device), value.owner.to(device), value.patients)
        return value.to(device)

    return map_batch(to, batch)
