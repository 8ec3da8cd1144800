from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import torch
from classical.patients import kept, make, simulate, standardised
from scipy.linalg import sqrtm
from scipy.optimize import minimize
from sksurv.metrics import concordance_index_censored

import fusionkit
from fusionkit import Block, InputError
from fusionkit_builtins.selectors.dgm2fs import DGM2FS
from fusionkit_builtins.solvers import multitask_objective
from fusionkit_builtins.solvers.design import Design
from fusionkit_builtins.solvers.multitask import solve
from fusionkit_builtins.solvers.multitask_objective import Settings, relation
from fusionkit_builtins.solvers.validation import right_pairs
from helpers import outcomes, quick_run, simulated_cohort

ALPHA, GAMMA, RIDGE = 0.7, 1.5, 1e-4
SMALL_GRID = {"alpha": [0.5, 1.5], "beta": [0.3, 0.7], "gamma": [1]}


def closed_form_m(w):
    root = sqrtm(w.T @ w + RIDGE * np.eye(2))
    return root / np.trace(root)


class Paper:
    """The paper's objective, term by term. `w` is (features, tasks), and `beta` is (tasks, inputs)."""

    def __init__(self, blocks, training, beta):
        self.blocks, self.training, self.beta = blocks, training, beta
        self.tables = [standardised(block) for block in blocks.values()]
        self.widths = [block.width for block in blocks.values()]
        self.l1 = np.repeat(beta.T, self.widths, axis=0)

    def smooth(self, w, intercepts, m):
        time, event, stage = self.training.time, self.training.event, self.training.targets["diagnosis"]
        time, stage = (time - time.mean()) / time.std(), (stage - np.nanmean(stage)) / np.nanstd(stage)
        fits = [x @ own for x, own in zip(self.tables, np.split(w, np.cumsum(self.widths)[:-1]), strict=True)]
        predicted = sum(fits) + intercepts
        c = np.where(event, 1, np.where(predicted[:, 0] >= time, 0, 1.5))
        total = (c * (predicted[:, 0] - time) ** 2).sum() + np.nansum((predicted[:, 1] - stage) ** 2)
        for (first, one), (second, other) in combinations(zip(fits, self.blocks.values(), strict=True), 2):
            total += ALPHA * ((first - second)[one.present & other.present] ** 2).sum()
        inverse = np.linalg.inv(m)
        return total / len(time) + GAMMA * (np.trace(w @ inverse @ w.T) + RIDGE * np.trace(inverse))

    def w_step(self, m):
        """By SLSQP, with W split into its positive and negative parts."""

        def value(point):
            positive, negative = point[2:].reshape(2, -1, 2)
            return self.smooth(positive - negative, point[:2], m) + (self.l1 * (positive + negative)).sum()

        bounds = [(None, None)] * 2 + [(0, None)] * 2 * self.l1.size
        found = minimize(value, np.zeros(len(bounds)), method="SLSQP", bounds=bounds, tol=1e-13)
        assert found.success
        return np.subtract(*found.x[2:].reshape(2, -1, 2)), found.fun

    def ours(self, **options):
        tasks = DGM2FS().tasks(Design.of(self.blocks), self.training)
        settings = Settings(*(torch.tensor(np.array([value])) for value in (ALPHA, self.beta, GAMMA)))
        solution = solve(tasks, settings, tolerance=1e-6, **options)
        assert solution.converged.all()
        return dense(solution, len(self.l1))[0].T, solution.weights[0, :, -1].numpy(), float(solution.history[-1])


def dense(solution, width):
    weights = np.zeros((*solution.weights.shape[:2], width))
    weights[..., solution.features.numpy()] = solution.weights[..., :-1].numpy()
    return weights


def whole_grid(blocks, training, **options):
    selector, design = make(DGM2FS, **options), Design.of(blocks)
    return selector, selector.tasks(design, training), selector.grid(design)


@pytest.fixture(params=[((4, 3), 0), ((3, 2, 2), 0.3)], ids=["two complete inputs", "three with gaps"])
def paper(request):
    widths, absent = request.param
    beta = np.random.default_rng(0).uniform(0.05, 0.25, (2, len(widths)))
    return Paper(*simulate(60, widths, absent=absent), beta)


def test_the_w_step_matches_a_general_convex_solver(paper):
    m = np.array([[0.4, -0.2], [-0.2, 0.6]])
    expected, lowest = paper.w_step(m)
    w, _, value = paper.ours(m_step=lambda _: torch.tensor(m[None]))
    assert 2 < np.count_nonzero(w) < w.size
    np.testing.assert_allclose(w, expected, atol=1e-5)
    assert value == pytest.approx(lowest, abs=1e-7)


def test_the_solution_is_a_fixed_point_of_the_papers_alternation(paper):
    w, intercepts, value = paper.ours()
    m = closed_form_m(w)
    assert value == pytest.approx(paper.smooth(w, intercepts, m) + (paper.l1 * np.abs(w)).sum(), abs=1e-7)
    np.testing.assert_allclose(w, paper.w_step(m)[0], atol=1e-5)


@pytest.mark.parametrize("second_task", [1, 0])
def test_the_m_step_is_the_normalised_matrix_root(second_task):
    weights = np.random.default_rng(0).normal(size=(2, 6)) * [[1], [second_task]]
    np.testing.assert_allclose(relation(torch.tensor(weights[None]))[0], closed_form_m(weights[:, :-1].T), atol=1e-12)


@pytest.mark.parametrize("widths", [(8, 5), (400, 20)])
def test_the_objective_never_rises(widths):
    blocks, training = simulate(50, widths, absent=0.2)
    beta = np.full((2, 2), 0.05)
    paper, tasks = Paper(blocks, training, beta), whole_grid(blocks, training)[1]
    settings, values = Settings(*(torch.tensor(np.array([value])) for value in (ALPHA, beta, GAMMA))), []
    # The solver is stopped ever later, and judged by the transcription, not by its own record.
    for rounds in range(1, 80, 5):
        solution = solve(tasks, settings, 1e-6, rounds)
        w = dense(solution, sum(widths))[0].T
        values.append(paper.smooth(w, solution.weights[0, :, -1].numpy(), closed_form_m(w)) + 0.05 * np.abs(w).sum())
    assert np.diff(values).max() < 1e-7 and values[-1] < values[0] - 1e-3


def test_every_setting_of_the_grid_falls_in_every_round_and_converges():
    selector, tasks, grid = whole_grid(*simulate(60, (20, 6)))
    solution = selector.solve(tasks, grid)
    history = torch.stack(solution.history)
    assert history.shape[1] == 729 and solution.converged.all()
    assert history.diff(dim=0).max() < 1e-12 and (history[-1] < history[0]).all()


def test_a_batch_gives_what_each_setting_gives_alone(monkeypatch):
    monkeypatch.setattr(multitask_objective, "_PREDICTIONS_AT_ONCE", 500)
    selector, tasks, grid = whole_grid(*simulate(50, (300, 10)), tolerance=1e-6, **SMALL_GRID)
    together = dense(selector.solve(tasks, grid), 310)
    for row in (0, 11, 22, 31):
        alone = dense(selector.solve(tasks, grid.take(slice(row, row + 1))), 310)
        np.testing.assert_allclose(together[row], alone[0], atol=1e-5)


def test_no_feature_outside_the_working_set_should_have_entered():
    blocks, training = simulate(50, (400, 20), absent=0.2)
    paper = Paper(blocks, training, np.full((2, 2), 0.04))
    w, intercepts, _ = paper.ours()
    m, left_out = closed_form_m(w), np.argwhere(w == 0)
    base = paper.smooth(w, intercepts, m)
    assert len(left_out) > 200 and w.any(1).sum() > 128
    for feature, task in left_out:
        nudged = w.copy()
        nudged[feature, task] = 1e-7
        assert abs(paper.smooth(nudged, intercepts, m) - base) / 1e-7 < 0.04 + 1e-4


def test_a_share_of_one_is_the_smallest_beta_that_selects_nothing():
    selector, tasks, grid = whole_grid(*simulate(), alpha=[1], beta=[0.5], gamma=[1], tolerance=1e-6)
    for task, source in np.ndindex(2, 2):
        shares = torch.full_like(grid.beta, 1.001)
        assert not dense(selector.solve(tasks, replace(grid, beta=shares)), 10).any()
        shares[0, task, source] = 0.99
        ((_, found_task, feature),) = np.argwhere(dense(selector.solve(tasks, replace(grid, beta=shares)), 10))
        assert (found_task, feature >= 6) == (task, source)


def test_the_setting_with_the_best_inner_c_is_chosen():
    blocks, training = simulate(80, (15, 8))
    selector, _, grid = whole_grid(blocks, training, **SMALL_GRID)
    design, right = Design.of(blocks), np.zeros(32)
    for fitting, held in training.folds(5):
        solution = selector.solve(selector.tasks(design, training, fitting), grid, slack=10)
        for row, life in enumerate(dense(solution, 23)[:, 0] @ design.columns[:, held]):
            _, concordant, _, tied, _ = concordance_index_censored(training.event[held], training.time[held], -life)
            right[row] += concordant + tied / 2
    selector.score(blocks, training)
    best, setting = right.argmax(), training.notes["setting"]
    assert best > 0 and setting["alpha"] == grid.alpha[best]
    assert [list(shares.values()) for shares in setting["beta"].values()] == grid.beta[best].tolist()


def test_right_pairs_are_harrells_with_tied_times_and_risks():
    held, risks = simulate(ties=True)[1], np.random.default_rng(0).integers(5, size=(3, 120))
    counts = [concordance_index_censored(held.event, held.time, risk) for risk in risks]
    assert right_pairs(held, risks).tolist() == [concordant + tied / 2 for _, concordant, _, tied, _ in counts]


def test_stage_helps_to_recover_the_causes_that_it_shares_with_survival():
    found = {True: [], False: []}
    for seed in range(6):
        random = np.random.default_rng(seed)
        image, genes = random.normal(size=(2, 150, 40))
        cause = image[:, :4].sum(1) + genes[:, :4].sum(1)
        stage = np.digitize(cause + random.normal(size=150), [-2, 0, 2]) + 1.0
        training = replace(outcomes(0.3 * cause, seed, censoring=2), targets={"diagnosis": stage})
        blocks = {"image": Block.table(image), "genes": Block.table(genes)}
        for diagnosis, hits in found.items():
            scores = make(DGM2FS, diagnosis=diagnosis, tie_betas=True).score(blocks, training)
            sizes = np.concatenate(list(scores.values()))
            best = np.argsort(-sizes)[: min(8, np.isfinite(sizes).sum())]
            hits.append((best % 40 < 4).sum())
    assert np.mean(found[True]) >= np.mean(found[False]) + 1.5


@pytest.mark.parametrize("sign", [1, -1])
def test_the_task_correlation_is_positive_when_a_later_stage_means_a_shorter_life(sign):
    blocks, training = simulate(200)
    training = replace(training, targets={"diagnosis": sign * training.targets["diagnosis"]})
    make(DGM2FS, **SMALL_GRID).score(blocks, training)
    assert 0.3 < sign * training.notes["task_correlation"] <= 1


def test_m2fs_reads_no_stage():
    blocks, training = simulate()
    m2fs = make(DGM2FS, diagnosis=False)
    np.testing.assert_equal(m2fs.score(blocks, training), m2fs.score(blocks, replace(training, targets={})))


def test_a_test_patients_stage_and_outcome_do_not_reach_their_risk():
    cohort, risks = simulated_cohort(100), []
    clinical = cohort["outcome"]["file"]
    folds = pd.DataFrame({"patient_id": clinical.index, "fold": np.arange(100) % 2})
    folds.to_csv("folds.csv", index=False)
    for out in ("before", "after"):
        run = quick_run("dgm2fs", data=cohort, folds="folds.csv", out=out, set={"model.selected.with.tie_betas": True})
        rows = pd.read_csv(run.out / "predictions.csv").query("model == 'dgm2fs'")
        risks.append(rows.set_index("patient_id")["risk"].loc[clinical.index].to_numpy())
        clinical.loc[clinical.index[::2], "stage"] = 5 - clinical["stage"]
        clinical.loc[clinical.index[::2], "time"] = 1 / clinical["time"]
    np.testing.assert_array_equal(risks[0][::2], risks[1][::2])
    assert not np.allclose(risks[0][1::2], risks[1][1::2])


@pytest.mark.parametrize(
    ("widths", "options", "size"),
    [
        ((3, 3), {}, 729),
        ((3, 3), {"alpha": [0]}, 243),
        ((3, 3), {"diagnosis": False}, 27),
        ((3,), {}, 27),
        ((3, 3, 3), {}, 81),
        ((2000, 3), {}, 81),
        ((2000, 3), {"tie_betas": False}, 729),
    ],
)
def test_grid_sizes(widths, options, size):
    grid = whole_grid(*simulate(20, widths), **options)[2]
    assert len(torch.column_stack([grid.alpha, grid.beta.flatten(1), grid.gamma]).unique(dim=0)) == size


def test_too_large_a_grid_is_refused():
    with pytest.raises(InputError, match="59,049 settings, over the limit"):
        make(DGM2FS, tie_betas=False).score(*simulate(20, (2, 2, 2, 2)))


def test_running_out_of_rounds_is_reported():
    blocks, training = simulate()
    assert 0 in kept(make(DGM2FS, rounds=1, tolerance=1e-6, **SMALL_GRID).score(blocks, training))["a"]
    assert not training.notes["converged"] and training.notes["unconverged_inner_fits"] == 5 * 32


@pytest.mark.parametrize("stages", [[np.nan], [2.0, np.nan]])
def test_a_diagnosis_that_does_not_vary_is_refused(stages):
    blocks, training = simulate()
    with pytest.raises(InputError, match=r"no two different diagnoses.*m2fs"):
        DGM2FS().score(blocks, replace(training, targets={"diagnosis": np.resize(stages, 120)}))


def test_a_cohort_with_no_diagnosis_is_pointed_to_m2fs():
    cohort = simulated_cohort()
    del cohort["diagnosis"]
    with pytest.raises(InputError, match="use the recipe m2fs"):
        fusionkit.check("dgm2fs", data=cohort)
    assert fusionkit.check("m2fs", data=cohort).models["m2fs"]["fits"] == 6
