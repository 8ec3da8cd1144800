import numpy as np
import pytest
from classical.patients import kept, make, simulate, standardised
from scipy.optimize import minimize

from fusionkit import Block, Training
from fusionkit_builtins.selectors import oscca
from fusionkit_builtins.selectors.oscca import OSCCA, ordered_direction, survival_groups
from helpers import outcomes


def by_general_solver(pull, beta, gaps):
    def joined(parts):
        return np.subtract(*parts.reshape(2, -1))

    return joined(
        minimize(
            lambda parts: beta * parts.sum() - pull @ joined(parts),
            np.full(2 * len(pull), 0.01),
            method="SLSQP",
            bounds=[(0, None)] * 2 * len(pull),
            constraints={"type": "ineq", "fun": lambda parts: [1 - (joined(parts) ** 2).sum(), *gaps @ joined(parts)]},
            tol=1e-12,
        ).x
    )


@pytest.mark.parametrize("seed", range(4))
def test_a_step_matches_a_general_convex_solver(seed):
    random = np.random.default_rng(seed)
    pull, gaps = random.normal(size=10), random.normal(size=(3, 10))
    gaps[0] -= pull / 2
    found = ordered_direction(pull, 0.3, gaps)
    assert np.abs(gaps @ found).min() < 1e-7
    np.testing.assert_allclose(found, by_general_solver(pull, 0.3, gaps), atol=1e-4)


def test_the_result_is_a_fixed_point_of_the_documented_step(monkeypatch):
    monkeypatch.setattr(oscca.Design, "scores", oscca.Design.by_input)
    blocks, training = simulate(150, (6, 5, 4), absent=0.2)
    weights, group = make(OSCCA, beta=0.3, separation=0.5).score(blocks, training), survival_groups(training, 4)
    tables = {name: standardised(block) for name, block in blocks.items()}
    for name, block in blocks.items():
        means = np.array([tables[name][block.present & (group == number)].mean(0) for number in range(4)])
        pull = 0.5 * (means[0] - means[-1])
        for other in blocks.keys() - {name}:
            projection, both = tables[other] @ weights[other], block.present & blocks[other].present
            pull += (projection / projection[blocks[other].present].std())[both] @ tables[name][both] / both.sum() / 2
        expected = by_general_solver(pull, 0.3 * np.abs(pull).max(), means[:-1] - means[1:])
        assert expected.any() and training.notes["converged"]
        np.testing.assert_allclose(weights[name], expected, atol=1e-3)


def test_a_censored_patient_is_grouped_only_if_followed_into_the_last_group():
    time, event = np.array([1, 2, 3, 4, 5, 6, 2.5, 9]), np.arange(8) < 6
    assert survival_groups(Training(np.arange(8), time, event), 3).tolist() == [0, 0, 1, 1, 2, 2, -1, 2]


def test_it_keeps_the_shared_factor_that_orders_survival_and_not_the_other():
    random = np.random.default_rng(0)
    factors = random.normal(size=(300, 2))
    shared = np.column_stack([factors.repeat(3, axis=1), np.zeros((300, 14))])
    blocks = {name: Block.table(shared + random.normal(size=(300, 20))) for name in "ab"}
    assert kept(OSCCA().score(blocks, outcomes(factors[:, 1]))) == {"a": [3, 4, 5], "b": [3, 4, 5]}
