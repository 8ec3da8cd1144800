from collections.abc import Mapping
from typing import Literal

import numpy as np
import torch
from pydantic import Field, PositiveFloat
from torch import Tensor

from fusionkit import Fusion, InputError, Training
from fusionkit.survival import PartialLikelihood


class Decision(Fusion):
    """Late fusion: combines the risks of heads or estimators, each standardised on the training patients.

    `mean` averages the risks that a patient has. `vote` counts those above their training median, and breaks ties by
    the mean. `fitted` is stacking: non-negative Cox coefficients, shrunk towards the given weights. The risks of an
    estimator, or of a graph with its own `train`, are cross-fitted for this; those of heads in one network are not.
    """

    name = "decision"
    combines_risks = True

    class Options(Fusion.Options):
        method: Literal["mean", "vote", "fitted"] = Field("mean", description="How risks are combined")
        weights: dict[str, PositiveFloat] = Field({}, description="By input; 1 for those not named")
        shrinkage: float = Field(
            20.0, gt=0, description="For `fitted`: about how many events the given weights count for"
        )

    mean: Tensor
    median: Tensor
    factor: Tensor
    weights: Tensor

    def __init__(self, options: Options, widths: Mapping[str, int]) -> None:
        super().__init__(options, widths)
        if unknown := set(options.weights) - set(widths):
            raise InputError(f"`weights` names {', '.join(sorted(unknown))}, but the inputs are {', '.join(widths)}")
        self.width = 1
        self.register_buffer("weights", torch.tensor([options.weights.get(name, 1.0) for name in widths]))
        for name, start in (("mean", 0.0), ("median", 0.0), ("factor", 1.0)):
            self.register_buffer(name, torch.full((len(widths),), start))

    def forward(self, features: Mapping[str, Tensor], present: Mapping[str, Tensor]) -> Tensor:
        risks, has = _columns(features, present)
        weights, scores = self.weights * has, (risks - self.mean) * self.factor
        if self.options.method == "vote":
            scores = torch.sign(risks - self.median) + 1e-3 * scores.tanh()
        total = (weights * scores).sum(1, keepdim=True)
        return total if self.options.method == "fitted" else total / weights.sum(1, keepdim=True).clamp(min=1e-12)

    def settle(self, features: Mapping[str, Tensor], present: Mapping[str, Tensor], training: Training) -> None:
        risks, has = _columns(features, present)
        known = torch.where(has, risks, torch.nan)
        self.mean, self.median = known.nanmean(0).nan_to_num(), known.nanmedian(0).values.nan_to_num()
        sd = ((known - self.mean) ** 2).nanmean(0).sqrt()
        self.factor = torch.where(sd > 1e-7, 1 / sd, 0)
        if self.options.method == "fitted":
            scores = ((known - self.mean) * self.factor).nan_to_num().double().numpy()
            fitted = _stack(scores, training, self.weights.double().numpy(), self.options.shrinkage)
            self.weights = torch.tensor(fitted, dtype=torch.float32)
            training.note(weights=dict(zip(features, fitted.round(4).tolist(), strict=True)))


def _columns(features: Mapping[str, Tensor], present: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
    return torch.cat(list(features.values()), dim=1), torch.stack(list(present.values()), dim=1)


def _stack(scores: np.ndarray, training: Training, given: np.ndarray, shrinkage: float) -> np.ndarray:
    """Only the coefficients' departure from a multiple of the given weights is penalised."""
    from scipy.optimize import minimize

    likelihood, given = PartialLikelihood(training.time, training.event), given / np.linalg.norm(given)
    penalty = shrinkage * (np.eye(len(given)) - np.outer(given, given)) + 0.01 * np.eye(len(given))

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        risk, pull = scores @ weights, penalty @ weights
        return likelihood.loss(risk) + 0.5 * weights @ pull, likelihood.gradient(risk) @ scores + pull

    # The floor keeps the given ranking when no input shows any signal.
    bounds = [(1e-3 * weight, None) for weight in given]
    return minimize(objective, 0.3 * given, jac=True, bounds=bounds, options={"ftol": 1e-12}).x
