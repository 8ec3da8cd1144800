from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import product
from typing import Annotated

import numpy as np
import torch
from pydantic import Field

from fusionkit import Block, InputError, Selector, Training
from fusionkit_builtins.columns import fit_scale
from fusionkit_builtins.solvers.design import Design
from fusionkit_builtins.solvers.multitask import Solution, solve
from fusionkit_builtins.solvers.multitask_objective import Settings, Tasks, relation
from fusionkit_builtins.solvers.validation import right_pairs, usable_folds

MAX_SETTINGS = 20_000
_WIDE = 2000
# Ranking the settings takes less precision than telling which weights are zero.
_INNER_SLACK = 10
_USE_M2FS = "use the recipe m2fs (the option `diagnosis: false`), which needs none"
Weights = Annotated[list[Annotated[float, Field(ge=0)]], Field(min_length=1)]
Shares = Annotated[list[Annotated[float, Field(gt=0, lt=1)]], Field(min_length=1)]


class DGM2FS(Selector):
    """Diagnosis-guided multi-modal feature selection (Shao et al., MICCAI 2019).

    Two sparse linear models on all inputs, W = [w_S, w_D], predict the time t and the stage y. They minimise

        mean_i c_i (x_i w_S - t_i)^2 + mean_i (x_i w_D - y_i)^2
          + alpha sum_k sum_(j < l) mean_i (x_i^j w_k^j - x_i^l w_k^l)^2      tasks k; inputs j and l
          + sum_k sum_j beta_k^j |w_k^j|_1 + gamma tr((W'W + 1e-4 I) M^-1),   M positive definite, tr M = 1

    where c_i is 1 for an event, 0 for a censored patient predicted to outlive t_i, and otherwise `sigma`. Features with
    a non-zero w_S are kept, scored by its size; an input may keep none. Only training patients' stages are read.

    Where the paper is silent: features and both targets are standardised, and each task has an intercept. Its sums over
    patients are means here, since against sums its gammas do nothing. Each beta is a share of the smallest that selects
    nothing from its input for its task. A patient with no stage adds nothing to the diagnosis loss; an absent input
    counts as its mean, and adds nothing to alpha's term.

    The whole grid (729 settings for two inputs, or 81 with tied betas) is solved as one batch, on the run's device, in
    each inner fold, and the setting whose w_S has the best held-out C is used. The summary gives it, and the
    `task_correlation` in M, with the paper's sign: positive when a later stage goes with a shorter life.
    """

    name = "dgm2fs"
    joint = True

    class Options(Selector.Options):
        top: int | None = Field(None, ge=1, description="Most features to keep from each input; null for no limit")
        diagnosis: bool = Field(True, description="false leaves out the diagnosis task and gamma's term: M2FS")
        alpha: Weights = Field([0.5, 1, 1.5], description="Weights of agreement between inputs to try; [0] is DGFS")
        beta: Shares = Field([0.3, 0.5, 0.7], description="L1 weights to try, as shares of one that selects nothing")
        gamma: Weights = Field([1, 1.5, 2], description="Weights of the relation between the tasks to try")
        tie_betas: bool | None = Field(
            None, description="One beta a task for all inputs; by default with over two inputs or 2,000 features"
        )
        sigma: float = Field(1.5, ge=0, description="The weight of a censored patient who is predicted to die earlier")
        folds: int = Field(5, ge=2, le=100, description="Inner folds that choose the setting")
        tolerance: float = Field(1e-3, ge=1e-6, le=0.01, description="Of optimality; inner folds allow ten times more")
        rounds: int = Field(5000, ge=1, description="Most rounds; settings that need more are counted in the summary")

    options: Options

    def check_targets(self, targets: Collection[str]) -> None:
        if self.options.diagnosis and "diagnosis" not in targets:
            raise InputError(
                "dgm2fs is guided by a diagnosis, and the cohort has none. Add `diagnosis: {file: ..., column: stage}` "
                f"to the cohort, or {_USE_M2FS}"
            )

    def score(self, block: Mapping[str, Block], training: Training) -> dict[str, np.ndarray]:
        self.check_targets(training.targets)
        if self.options.diagnosis and np.isfinite(np.unique(training.targets["diagnosis"])).sum() < 2:
            raise InputError(f"the training patients of one split have no two different diagnoses; {_USE_M2FS}")
        design = Design.of(block)
        grid = self.grid(design, training.device)
        chosen = grid.take(self._choose(design, grid, training))
        solution = self.solve(self.tasks(design, training), chosen)
        self._note(design, chosen, solution, training)
        weights = np.zeros(len(design.owner))
        weights[solution.features.cpu().numpy()] = solution.weights[0, 0, :-1].cpu().numpy()
        return design.scores(weights)

    def grid(self, design: Design, device: str = "cpu") -> Settings:
        """Every setting, the sparsest first, with each beta as a share."""
        options, tasks, inputs = self.options, 1 + self.options.diagnosis, len(design.names)
        alphas, gammas = options.alpha if inputs > 1 else [0], options.gamma if options.diagnosis else [0]
        tied = inputs > 2 or len(design.owner) > _WIDE if options.tie_betas is None else options.tie_betas
        free = tasks * (1 if tied else inputs)
        if (size := len(alphas) * len(gammas) * len(options.beta) ** free) > MAX_SETTINGS:
            raise InputError(f"the grid has {size:,} settings, over the limit of {MAX_SETTINGS:,}; try fewer values")
        rows = list(product(*[sorted(options.beta, reverse=True)] * free, alphas, gammas))
        table = torch.tensor(rows, dtype=torch.float64, device=device)
        return Settings(table[:, -2], table[:, :free].reshape(size, tasks, -1).expand(-1, -1, inputs), table[:, -1])

    def tasks(self, design: Design, training: Training, rows: np.ndarray | slice = slice(None)) -> Tasks:
        """The problem on some of the training patients."""
        event = training.event[rows]
        targets, over, under = [training.time[rows]], [event], [np.where(event, 1, self.options.sigma)]
        if self.options.diagnosis:
            stage = training.targets["diagnosis"][rows]
            targets, over, under = [*targets, stage], [*over, ~np.isnan(stage)], [*under, ~np.isnan(stage)]
        scale = fit_scale(np.column_stack(targets))
        standard = np.nan_to_num((np.column_stack(targets) - scale["mean"]) * scale["factor"]).T
        numbers = design.present[:, rows].sum(0), standard, np.divide(over, len(event)), np.divide(under, len(event))
        return Tasks(
            torch.as_tensor(design.columns[:, rows], device=training.device),
            torch.as_tensor(design.owner, device=training.device),
            *(torch.tensor(np.ascontiguousarray(values, float), device=training.device) for values in numbers),
        )

    def solve(self, tasks: Tasks, grid: Settings, slack: float = 1) -> Solution:
        settings = replace(grid, beta=grid.beta * tasks.emptying_beta(grid.beta.shape[2]))
        return solve(tasks, settings, slack * self.options.tolerance, self.options.rounds)

    def _choose(self, design: Design, grid: Settings, training: Training) -> slice:
        right, unsettled = np.zeros(len(grid.alpha)), 0
        for fitting, held in usable_folds(training, self.options.folds) if len(right) > 1 else ():
            solution = self.solve(self.tasks(design, training, fitting), grid, _INNER_SLACK)
            columns = design.columns[np.ix_(solution.features.cpu().numpy(), held)]
            right += right_pairs(training.take(held), -solution.weights[:, 0, :-1].cpu().numpy() @ columns)
            unsettled += int((~solution.converged).sum())
        if unsettled:
            training.note(unconverged_inner_fits=unsettled)
        return slice(best := int(right.argmax()), best + 1)

    def _note(self, design: Design, chosen: Settings, solution: Solution, training: Training) -> None:
        shares = zip(("survival", "diagnosis"), chosen.beta[0].tolist(), strict=False)
        beta = {task: dict(zip(design.names, values, strict=True)) for task, values in shares}
        setting = {"alpha": float(chosen.alpha), "beta": beta, "gamma": float(chosen.gamma)}
        training.note(setting=setting, converged=bool(solution.converged))
        if self.options.diagnosis:
            m = relation(solution.weights)[0]
            training.note(task_correlation=float(-m[0, 1] / (m[0, 0] * m[1, 1]).sqrt()))
