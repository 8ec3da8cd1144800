"""Choosing a penalty by inner cross-validation: what the lasso selector and the penalised estimators share."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from pydantic import Field

from fusionkit import Block, Estimator, InputError, Options, State, Training
from fusionkit_builtins.solvers.design import Design
from fusionkit_builtins.solvers.path import CoxPath
from fusionkit_builtins.solvers.risk_sets import Fits

# Each penalty of a path is at least this share of the one before.
_STEP = 0.9


class PathOptions(Options):
    penalty: float | None = Field(
        None, ge=1e-9, le=0.99, description="As a share of the smallest that selects nothing; by default it is chosen"
    )
    smallest: float = Field(0.01, ge=1e-9, le=0.99, description="The smallest share to try; they fall in steps of 10%")
    patience: int = Field(6, ge=1, description="Stop after this many penalties that do no better on held-out patients")
    folds: int = Field(5, ge=2, le=100, description="Inner folds that choose the penalty")
    ties: Literal["efron", "breslow"] = Field("efron", description="The rule for events at the same time")
    unpenalised: list[str] = Field([], description="Inputs that bear no penalty; one ending in ? may be absent")


@dataclass(frozen=True)
class Choice:
    """The model at one penalty: its `coefficients`, and the `risks` and held-out `loss` of all its fits."""

    coefficients: np.ndarray
    risks: np.ndarray
    loss: float
    notes: dict[str, Any]


class PenalisedCox:
    """Penalised Cox models of one set of training patients, all judged on the same inner folds."""

    def __init__(
        self, blocks: Mapping[str, Block], training: Training, options: PathOptions, compares: bool = False
    ) -> None:
        """`compares` asks for held-out losses even if the penalty is given."""
        self.options = options
        self.fits = Fits.of(blocks, training, options.folds if compares or options.penalty is None else 0, options.ties)
        self.design = Design.of(blocks, self.fits.order)
        self.penalised = ~np.isin(np.arange(len(blocks)), positions(options.unpenalised, blocks, "unpenalised"))

    def fit(
        self,
        l1_ratio: float = 1.0,
        input_factors: np.ndarray | float = 1.0,
        features: slice = slice(None),
        offsets: np.ndarray | None = None,
        may_be_empty: bool = False,
    ) -> Choice:
        """The penalty with the lowest held-out loss, among those that leave the model a feature, or the given one."""
        options, factors = self.options, (self.penalised * input_factors)[self.design.owner[features]]
        path = CoxPath(self.design.columns[features], self.fits, l1_ratio, factors, offsets)
        best, fixed = self._choice(path, 1.0), options.penalty is not None
        if not path.start_converged:
            best.notes["converged"] = False
        if path.largest < 1e-6:
            return best
        empty = not may_be_empty and not best.coefficients.any()
        empty_loss, waited, shares = best.loss, 0, _shares(options.penalty or options.smallest)
        for step, share in enumerate(shares):
            if not path.move_to(share * path.largest):
                if fixed:
                    raise InputError(f"the model does not converge at a `penalty` of {share:.2g} or less; raise it")
                best.notes["skipped_penalties"] = shares[step:].tolist()
                break
            here, waited = self._choice(path, share), waited + 1
            if fixed or here.loss < best.loss or (empty and not best.coefficients.any()):
                best, waited = here, 0
            if waited >= options.patience:
                break
        if empty and not fixed and empty_loss <= best.loss and best.coefficients.any():
            best.notes["fallback"] = "no feature helped on held-out patients; this is the best model that has one"
        return best

    def state(self, coefficients: np.ndarray, risks: np.ndarray) -> State:
        means = self.design.by_input(self.design.mean)
        inputs = {
            name: {"columns": np.flatnonzero(own), "weights": own[own != 0], "mean": means[name][own != 0]}
            for name, own in self.design.by_input(coefficients * self.design.factor).items()
        }
        return {"inputs": inputs, "held_out_risk": self.fits.held_out_risk(risks)}

    def _choice(self, path: CoxPath, share: float) -> Choice:
        coefficients = path.coefficients[0].copy()
        notes = {"penalty": float(share), "features": int(np.count_nonzero(coefficients))}
        return Choice(coefficients, path.risks.copy(), self.fits.held_out_loss(path.risks), notes)


class LinearEstimator(Estimator):
    """Predicts from a `PenalisedCox.state`. An absent input adds nothing to the risk."""

    def predict(self, blocks: Mapping[str, Block], state: State) -> np.ndarray:
        parts = [
            np.einsum("pf,f->p", blocks[name].values[:, own["columns"]] - own["mean"], own["weights"])
            * blocks[name].present
            for name, own in state["inputs"].items()
        ]
        return np.sum(parts, axis=0)


def positions(names: Iterable[str], blocks: Mapping[str, Block], option: str) -> list[int]:
    """Where the inputs that an option names are among the blocks."""
    inputs = list(blocks)
    for name in names:
        if name not in inputs and not name.endswith("?"):
            raise InputError(f"`{option}` names '{name}', which is not an input; they are {', '.join(inputs)}")
    return [inputs.index(bare) for name in names if (bare := name.removesuffix("?")) in inputs]


def _shares(smallest: float) -> np.ndarray:
    return np.geomspace(1, smallest, 1 + int(np.ceil(np.log(smallest) / np.log(_STEP))))[1:]
