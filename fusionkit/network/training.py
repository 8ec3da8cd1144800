"""The training loop."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from fusionkit.network.replay import Replayed
from fusionkit.network.stack import Member, Stack

History = dict[str, list[float]]
_ADAM: dict[str, Any] = {
    "beta1": 0.9,
    "beta2": 0.999,
    "eps": 1e-8,
    "weight_decay": 0,
    "amsgrad": False,
    "maximize": False,
}


def train_together(members: Sequence[Member]) -> list[History]:
    """Trains members that differ only in their data, starting weights, learning rate and penalties."""
    train, stack = members[0].train, Stack(members)
    optimiser = Adam(stack)
    stopper = EarlyStopping(stack, train.patience) if train.patience else None
    patients = len(next(iter(members[0].fitting["known"].values())))
    # Batches are equal to within a patient, so that none is left with a single one.
    batches = max(1, patients // train.batch_size) if train.batch_size else 1
    shufflers = [torch.Generator().manual_seed(member.seed) for member in members]
    # Once it has freed a block this large, glibc keeps each step's memory instead of faulting it in afresh.
    torch.empty(30 << 20, dtype=torch.uint8)

    def epoch() -> Tensor:
        total = torch.zeros(len(members), device=stack.device)
        for rows in _shuffled(patients, batches, shufflers, stack.device):
            loss, gradient = stack.gradient(rows)
            # Scaled up to the whole training set, so that the penalties mean the same at any batch size.
            optimiser.step(gradient if batches == 1 else gradient.mul_(batches))
            total += loss
        return total

    losses = []
    run_epoch = Replayed(epoch, stack.device) if stack.device != "cpu" and batches == 1 else epoch
    with torch.random.fork_rng(devices=[] if stack.device == "cpu" else [torch.device(stack.device)]):
        torch.manual_seed(members[0].seed)
        for _ in range(train.epochs):
            losses.append(run_epoch())
            if stopper and stopper.all_done():
                break
    histories = [{"loss": curve} for curve in torch.stack(losses, dim=1).tolist()]
    if stopper:
        stopper.restore_best(histories)
    stack.write_back()
    return histories


def _shuffled(patients: int, batches: int, shufflers: list[torch.Generator], device: str) -> Sequence[Tensor | None]:
    if batches == 1:
        return [None]
    orders = torch.stack([torch.randperm(patients, generator=shuffler) for shuffler in shufflers])
    return orders.to(device).tensor_split(batches, dim=1)


class Adam:
    """torch's fused Adam on the penalised loss, with a learning rate for each member."""

    def __init__(self, stack: Stack) -> None:
        self.parameters = stack.parameters
        self.l1, self.l2 = stack.per_member("l1"), stack.per_member("l2")
        self.has_l1, self.has_l2 = bool(self.l1.any()), bool(self.l2.any())
        self.anchor = self.parameters.clone() if stack.members[0].train.anchored else None
        self.mean, self.square, self.signs = (torch.zeros_like(self.parameters) for _ in range(3))
        # A tensor, so that a recorded step counts too.
        self.steps = torch.zeros((), device=stack.device)
        self.rows_by_rate = defaultdict(list)
        for row, member in enumerate(stack.members):
            self.rows_by_rate[member.train.learning_rate].append(row)

    @torch.no_grad()
    def step(self, gradient: Tensor) -> None:
        self.steps += 1
        if self.has_l1:
            gradient.addcmul_(torch.sign(self.parameters, out=self.signs), self.l1)
        if self.has_l2:
            gradient.addcmul_(self.parameters if self.anchor is None else self.parameters - self.anchor, self.l2)
        for rate, rows in self.rows_by_rate.items():
            values, gradients, means, squares = (
                [matrix[row] for row in rows] for matrix in (self.parameters, gradient, self.mean, self.square)
            )
            # The kernel of torch.optim.Adam(fused=True), whose first use spends seconds importing the compiler.
            torch._fused_adam_(values, gradients, means, squares, [], [self.steps] * len(rows), lr=rate, **_ADAM)


class EarlyStopping:
    """Keeps each member's weights at its lowest held-out loss, until it has waited `patience` epochs for a lower."""

    def __init__(self, stack: Stack, patience: int) -> None:
        self.stack = stack
        self.patience = patience
        self.live = [stack.parameters, *stack.buffers.values()]
        self.best = [tensor.clone() for tensor in self.live]
        self.lowest = torch.full((len(stack.members),), torch.inf, device=stack.device)
        self.best_epoch = torch.zeros_like(self.lowest, dtype=torch.long)
        self.losses: list[Tensor] = []

    def all_done(self) -> bool:
        loss = self.stack.stopping_losses()
        self.losses.append(loss)
        epoch = len(self.losses)
        better = (loss < self.lowest) & (epoch - self.best_epoch <= self.patience)
        self.lowest = torch.where(better, loss, self.lowest)
        self.best_epoch[better] = epoch
        for best, live in zip(self.best, self.live, strict=True):
            best[better] = live[better]
        return bool((epoch - self.best_epoch >= self.patience).all())

    def restore_best(self, histories: list[History]) -> None:
        # A member that never had a finite loss keeps its last weights, so that its failure shows.
        found = self.best_epoch > 0
        for best, live in zip(self.best, self.live, strict=True):
            live[found] = best[found]
        curves = torch.stack(self.losses, dim=1).tolist()
        for history, curve, epoch in zip(histories, curves, self.best_epoch.tolist(), strict=True):
            history |= {
                "loss": history["loss"][: epoch + self.patience],
                "held_out_loss": curve[: epoch + self.patience],
            }
