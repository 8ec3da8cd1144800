"""One or more networks of one shape, held as a single matrix of parameters and stepped together."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from fusionkit.network.layers import zero_absent
from fusionkit.network.network import Batch, Network, map_batch, move, take_rows
from fusionkit.plugin.layers import Bag
from fusionkit.recipe.schema import Train


@dataclass(eq=False)
class Member:
    """A network to train, on `fitting`, while `stopping` decides when it is done."""

    network: Network
    fitting: Batch
    stopping: Batch | None
    train: Train
    seed: int
    device: str = "cpu"


class Stack:
    """`parameters` is (members, values). The members' own networks stay untouched until `write_back`."""

    def __init__(self, members: Sequence[Member]) -> None:
        self.members = members
        self.device = members[0].device
        precision = members[0].train.precision
        self.bfloat16 = precision == "bfloat16" or (precision == "auto" and _has_bfloat16(self.device))
        self.network = deepcopy(members[0].network).to(self.device).train()
        self.parameters = torch.stack([_flatten(member.network) for member in members]).to(self.device)
        self._gradient = torch.empty_like(self.parameters)
        trained = _trained(self.network)
        parts = self.parameters.split([parameter.numel() for parameter in trained.values()], dim=1)
        self._leaves = {
            name: part.view(len(members), *parameter.shape)
            for (name, parameter), part in zip(trained.items(), parts, strict=True)
        }
        fixed = [_fixed(member.network) for member in members]
        self.buffers = {name: torch.stack([each[name] for each in fixed]).to(self.device) for name in fixed[0]}
        if len(members) == 1:
            # Alone, the module is called directly, on views of the same memory.
            for name, tensor in (trained | _fixed(self.network)).items():
                tensor.data = (self._leaves | self.buffers)[name][0]
            self._leaves = trained
        else:
            self._leaves = {name: leaf.detach().requires_grad_() for name, leaf in self._leaves.items()}
        self.fitting = self._gather([member.fitting for member in members])
        self.stopping = self._gather([member.stopping for member in members]) if members[0].stopping else None

    def per_member(self, setting: str) -> Tensor:
        return torch.tensor([[getattr(member.train, setting)] for member in self.members], device=self.device)

    def gradient(self, rows: Tensor | None) -> tuple[Tensor, Tensor]:
        """Each member's loss on its own `rows` of the fitting patients, or on all, and the loss's gradient."""
        with torch.autocast(torch.device(self.device).type, torch.bfloat16, enabled=self.bfloat16, cache_enabled=False):
            losses = self._losses(self.fitting, rows)
        leaves = list(self._leaves.values())
        gradients = torch.autograd.grad(losses.sum(), leaves, allow_unused=True, materialize_grads=True)
        flat = [gradient.reshape(len(self.members), -1) for gradient in gradients]
        return losses.detach(), torch.cat(flat, dim=1, out=self._gradient)

    @torch.no_grad()
    def stopping_losses(self) -> Tensor:
        self.network.eval()
        losses = self._losses(self.stopping, None)
        self.network.train()
        return losses

    def write_back(self) -> None:
        parameters, buffers = self.parameters.cpu(), {name: value.cpu() for name, value in self.buffers.items()}
        for index, member in enumerate(self.members):
            torch.nn.utils.vector_to_parameters(parameters[index].clone(), _trained(member.network).values())
            for name, buffer in _fixed(member.network).items():
                buffer.data = buffers[name][index].clone()

    def _losses(self, data: Any, rows: Tensor | None) -> Tensor:
        if len(self.members) == 1:
            return self.network(self._batch(data, None if rows is None else rows[0]))[None]

        def loss(tensors: dict[str, Tensor], own: Batch, own_rows: Tensor | None) -> Tensor:
            return torch.func.functional_call(self.network, tensors, (self._batch(own, own_rows),))

        stacked = torch.func.vmap(loss, in_dims=(0, 0, None if rows is None else 0), randomness="different")
        return stacked(self._leaves | self.buffers, data, rows)

    def _batch(self, data: Batch, rows: Tensor | None) -> Batch:
        batch = data if rows is None else take_rows(data, rows)
        chance = self.members[0].train.modality_dropout
        return _hide_inputs(batch, chance) if chance and self.network.training else batch

    def _gather(self, batches: list[Any]) -> Batch:
        return move(
            batches[0] if len(batches) == 1 else map_batch(lambda *each: torch.stack(each), *batches), self.device
        )


def _has_bfloat16(device: str) -> bool:
    return (
        torch.cpu._is_avx512_bf16_supported() if device == "cpu" else torch.cuda.get_device_capability(device)[0] >= 8
    )


def _hide_inputs(batch: Batch, chance: float) -> Batch:
    """Modality dropout. A patient who would lose every input keeps them all."""
    everyone = torch.ones_like(next(iter(batch["known"].values())))
    had = torch.stack([batch["present"].get(wire, everyone) for wire in batch["values"]])
    kept = had & (torch.rand(had.shape, device=had.device) >= chance)
    present = dict(zip(batch["values"], torch.where(kept.any(0), kept, had), strict=True))
    values = {
        wire: value if isinstance(value, Bag) else zero_absent(value, present[wire])
        for wire, value in batch["values"].items()
    }
    return batch | {"values": values, "present": present}


def _trained(network: Network) -> dict[str, Tensor]:
    return {name: parameter for name, parameter in network.named_parameters() if parameter.requires_grad}


def _fixed(network: Network) -> dict[str, Tensor]:
    frozen = {name: parameter for name, parameter in network.named_parameters() if not parameter.requires_grad}
    return dict(network.named_buffers()) | frozen


def _flatten(network: Network) -> Tensor:
    return torch.cat([parameter.detach().reshape(-1) for parameter in _trained(network).values()])
