"""The contracts of encoders, fusions and heads."""

from collections.abc import Mapping
from copy import deepcopy
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fusionkit.network.layers import Form, build_layer, call_layer, extra_ports, probe_layer
from fusionkit.network.network import Batch, map_batch, take_rows, to_batch
from fusionkit.plugin.blocks import Block
from fusionkit.plugin.layers import Bag
from fusionkit.plugin.training import DIAGNOSIS, Training
from fusionkit.plugin.wiring import FEATURES, MAIN, Step
from fusionkit.storage import pack, unpack
from fusionkit.testing.clauses import Breach, Contract, global_seed, require, require_ranking, same
from fusionkit.testing.samples import with_absences


class _Wired(nn.Module):
    """A layer that is called as the engine calls it, and gives all its outputs."""

    def __init__(self, step: Step, layer: Any) -> None:
        super().__init__()
        self.step = step
        self.layer = layer

    def forward(self, batch: Batch, settle: Training | None = None) -> dict[str, Tensor]:
        values, present = dict(batch["values"]), {wire: batch["present"].get(wire) for wire in batch["values"]}
        call_layer(self.step, self.layer, values, present, settle)
        return {wire: values[wire] for wire in self.step.writes}


class LayerContract(Contract):
    classes = 0

    def __init__(self, operator: Any, options: Any, blocks: dict[str, Block], outcomes: Training, stackable: bool):
        if operator.kind != "fusion":
            blocks = dict([next(iter(blocks.items()))])
        if getattr(operator, "combines_risks", False):
            blocks = {name: block.columns(np.arange(1)) for name, block in blocks.items()}
        self.step = _step(operator, options, list(blocks))
        self.forms = {name: Form(block.width, block.is_bag) for name, block in blocks.items()}
        self.complete, self.batch = to_batch(blocks), to_batch(with_absences(blocks))
        self.outcomes = outcomes
        self.stackable = stackable and not any(form.is_bag for form in self.forms.values())

    def build(self) -> _Wired:
        return _Wired(self.step, build_layer(self.step, self.forms, self.classes))

    def loss(self, wired: _Wired, batch: Batch) -> Tensor:
        return torch.stack([value.float().sin().sum() for value in wired(batch).values()]).sum()

    def train(self, steps: int) -> _Wired:
        wired = self.build()
        weights = [weight for weight in wired.parameters() if weight.requires_grad]
        for _ in range(steps if weights else 0):
            gradients = torch.autograd.grad(self.loss(wired, deepcopy(self.batch)), weights, materialize_grads=True)
            for weight, gradient in zip(weights, gradients, strict=True):
                weight.data -= 0.01 * gradient.sign()
        with torch.no_grad():
            wired.eval()(deepcopy(self.batch), deepcopy(self.outcomes))
        return wired

    @cached_property
    def trained(self) -> _Wired:
        return self.train(3)

    @torch.no_grad()
    def results(self, wired: _Wired, batch: Batch) -> dict[str, np.ndarray]:
        return {wire: value.numpy() for wire, value in wired.eval()(deepcopy(batch)).items()}

    def check_width(self) -> None:
        probe_layer(self.step, self.build().layer, self.forms)
        for wire, values in self.results(self.build(), self.batch).items():
            rows = values.ndim == 2 and len(values) == len(self.outcomes)
            require(rows, f"its output '{wire}' has shape {values.shape} for {len(self.outcomes)} patients")

    def check_gradients(self) -> None:
        self._require_gradients(self.complete, "ordinary inputs")
        self._require_gradients(_changed(self.complete, torch.zeros_like), "inputs of zeros")

    def check_masks(self) -> None:
        self._require_gradients(self.batch, "patients who lack an input")
        nobody = np.arange(len(self.outcomes)) > 0
        blocks = {}
        for name, form in self.forms.items():
            rows = np.ones((nobody.sum(), form.width), np.float32)
            offsets = np.arange(len(rows) + 1) if form.is_bag else None
            blocks[name] = Block(rows, (), nobody[1:], offsets=offsets).spread(nobody)
        self._require_gradients(to_batch(blocks), "a patient who lacks every input")

    def check_bfloat16(self) -> None:
        """Training uses it on processors that have it."""
        with torch.autocast("cpu", torch.bfloat16):
            self._require_gradients(self.batch, "bfloat16")

    def check_test_patients(self) -> None:
        together = self.results(self.trained, self.batch)
        require(same(self.results(self.trained, self.batch), together), "it is random or changes after `eval()`")
        for rows in (*np.arange(8)[:, None], np.arange(len(self.outcomes))[::-2].copy()):
            apart = self.results(self.trained, take_rows(self.batch, torch.from_numpy(rows)))
            require(
                same(apart, {wire: values[rows] for wire, values in together.items()}),
                "after `eval()`, a patient's result depends on the others passed with it",
            )

    def check_inputs_unchanged(self) -> None:
        batch = deepcopy(self.batch)
        with torch.no_grad():
            self.build()(batch)
        require(same(_tensors(batch), _tensors(self.batch)), "it writes to its inputs, which other layers share")

    def check_save_and_load(self) -> None:
        saved = unpack(pack({name: value.numpy() for name, value in self.trained.state_dict().items()}))
        with global_seed(1):
            loaded = self.build()
        loaded.load_state_dict({name: torch.tensor(value) for name, value in saved.items()})
        require(
            same(self.results(loaded, self.batch), self.results(self.trained, self.batch)),
            "results differ after loading; hold layers in nn.ModuleList or nn.ModuleDict, and other tensors in buffers",
        )

    def check_stacking(self) -> None:
        if not self.stackable:
            return
        members = [self.build().eval(), self.build().eval()]
        alone = [self.results(member, self.batch) for member in members]

        def call(tensors: Any, batch: Batch) -> dict[str, Tensor]:
            return torch.func.functional_call(members[0], tensors, (batch,))

        try:
            tensors = torch.func.stack_module_state(members)
            stacked = torch.func.vmap(call, randomness="different")(
                tensors, map_batch(lambda value: torch.stack([value, value]), self.batch)
            )
        except RuntimeError as error:
            cause = str(error).partition(". ")[0]
            raise Breach(f"it cannot run under vmap ({cause}); change that, or pass `stackable=False`") from None
        second = {wire: value[1].detach().numpy() for wire, value in stacked.items()}
        require(same(second, alone[1]), "stacked with another model, it gives other results than alone")

    def _require_gradients(self, batch: Batch, case: str) -> None:
        wired, batch = self.build(), _changed(batch, lambda values: values.clone().requires_grad_())
        loss = self.loss(wired, _changed(batch, torch.clone))
        require(loss.isfinite(), f"its output is not finite for {case}")
        inputs = list(_tensors(batch).values())
        weights = [weight for weight in wired.parameters() if weight.requires_grad]
        require(loss.requires_grad, "no gradient flows through it")
        gradients = torch.autograd.grad(loss, inputs + weights, allow_unused=True)
        require(any(each is not None for each in gradients[: len(inputs)]), "no gradient reaches its inputs")
        require(
            all(each.isfinite().all() for each in gradients if each is not None), f"a gradient is not finite for {case}"
        )


class HeadContract(LayerContract):
    def __init__(self, operator: Any, options: Any, blocks: dict[str, Block], outcomes: Training, stackable: bool):
        super().__init__(operator, options, blocks, outcomes, stackable)
        self.task, self.everyone = operator.task, torch.ones(len(outcomes), dtype=torch.bool)
        if self.task == "survival":
            self.target = {"time": torch.tensor(outcomes.time), "event": torch.tensor(outcomes.event)}
        elif self.task == "regression":
            self.target = {"value": torch.tensor(outcomes.targets[DIAGNOSIS], dtype=torch.float32)}
        else:
            classes, codes = np.unique(outcomes.targets[DIAGNOSIS], return_inverse=True)
            self.classes, self.target = len(classes), {"value": torch.tensor(codes)}

    def build(self) -> _Wired:
        wired = super().build()
        wired.layer.prepare(self.target)
        return wired

    def loss(self, wired: _Wired, batch: Batch) -> Tensor:
        raw = wired(batch)[self.step.writes[0]].float()
        with torch.autocast("cpu", enabled=False):
            loss = wired.layer.loss(raw, self.target, next(iter(batch["present"].values()), self.everyone))
        require(loss.ndim == 0, f"its loss has shape {tuple(loss.shape)}, and should be one number")
        return loss

    def check_prepared_state(self) -> None:
        """A loaded head is never prepared, so what `prepare` learns must be in buffers."""
        prepared, loaded = self.build(), super().build()
        loaded.load_state_dict(prepared.state_dict())
        require(same(*({"": self._predict(each)} for each in (prepared, loaded))), "`prepare` must fill buffers only")

    def check_unusable_patients(self) -> None:
        wired, usable = self.build().eval(), torch.arange(len(self.outcomes)) % 3 > 0
        raw = wired(self.complete)[self.step.writes[0]].detach()
        masked = wired.layer.loss(raw, self.target, usable)
        kept = wired.layer.loss(raw[usable], {key: value[usable] for key, value in self.target.items()}, usable[usable])
        require(torch.isclose(masked, kept, rtol=1e-4), "patients who are not `usable` change its loss")

    def check_no_events(self) -> None:
        wired = self.build()
        raw = wired(self.complete)[self.step.writes[0]]
        censored = self.target | {"event": ~self.everyone} if self.task == "survival" else self.target
        for usable in (self.everyone, ~self.everyone):
            require(wired.layer.loss(raw, censored, usable).isfinite(), "its loss is not finite with no usable events")

    def check_direction(self) -> None:
        predicted = self._predict(self.train(30))
        if self.task == "survival":
            require(predicted.shape[1] == 1, "`predict` must give one risk a patient")
            require_ranking(self.outcomes.time, self.outcomes.event, predicted[:, 0])
            return
        if self.task == "classification":
            require(predicted.min() >= 0 and np.allclose(predicted.sum(1), 1, atol=1e-4), "`predict` must give chances")
            predicted = predicted @ np.arange(self.classes)[:, None]
        require(np.corrcoef(predicted[:, 0], self.target["value"].numpy())[0, 1] > 0.3, "it does not learn its target")

    @torch.no_grad()
    def _predict(self, wired: _Wired) -> np.ndarray:
        return wired.layer.predict(wired.eval()(self.complete)[self.step.writes[0]]).numpy()


def _step(operator: Any, options: Any, names: list[str]) -> Step:
    """A further input that is required gets the same blocks as the main one."""
    ports = [FEATURES, *(port for port, required in extra_ports(operator).items() if required)]
    outputs = {MAIN: {"result": "result"}}
    for port, form in getattr(operator, "outputs", {}).items():
        outputs[port] = {name: f"{port}[{name}]" for name in names} if form == "each" else {port: port}
    return Step(
        "checked", "checked", operator, options, {port: {name: name for name in names} for port in ports}, outputs
    )


def _tensors(batch: Batch) -> Mapping[str, Tensor]:
    return {wire: value.values if isinstance(value, Bag) else value for wire, value in batch["values"].items()}


def _changed(batch: Batch, change: Any) -> Batch:
    def one(value: Tensor | Bag) -> Tensor | Bag:
        return value._replace(values=change(value.values)) if isinstance(value, Bag) else change(value)

    return batch | {"values": map_batch(one, batch["values"])}
