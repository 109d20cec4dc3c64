import itertools

import numpy as np
import pytest
from scipy.optimize import linprog

import ivbits
from ivbits import simulate
from ivbits.tables.classical import (
    heaviest_product,
    instrumental_inequality,
    natural_bounds,
    no_assumption_bounds,
)

EVENT = np.array([0.0, 1.0])


def test_the_drug_example_has_the_papers_bounds():
    # Jiang and Kocaoglu 2024, section 4.1.
    joint = ivbits.example("drug").joint
    assert no_assumption_bounds(joint, 0, EVENT) == pytest.approx((0.278, 0.560))
    assert no_assumption_bounds(joint, 1, EVENT) == pytest.approx((0.196, 0.914))


@pytest.mark.parametrize("seed", range(20))
def test_natural_bounds_match_a_linear_program(seed):
    rng = np.random.default_rng(seed)
    joint, scores = simulate.invalid(levels=(3, 3, 4), rng=rng).table.joint, rng.normal(size=4)
    floors = joint[:, 1] / joint.sum(axis=(1, 2))[:, None]
    rows = {
        "A_ub": -np.tile(np.eye(4), (3, 1)),
        "b_ub": -floors.ravel(),
        "A_eq": np.ones((1, 4)),
        "b_eq": [1],
    }
    low, high = linprog(scores, **rows), linprog(-scores, **rows)
    expected = pytest.approx((low.fun, -high.fun), abs=1e-7) if low.success else None
    assert natural_bounds(np.insert(joint, 1, 0, axis=0), 1, scores) == expected


def test_the_broken_inequality_is_named_by_the_tables_own_arms():
    joint = np.array([[[0, 0], [0, 0]], [[80, 5], [10, 5]], [[5, 80], [10, 5]]]) / 200
    found = instrumental_inequality(joint)
    assert (found.treatment, found.total, found.arms) == (0, pytest.approx(1.6), (1, 2))
    assert natural_bounds(joint, 0, EVENT) is None


def test_valid_instruments_pass_and_hold_the_truth():
    for seed in range(300):
        model = simulate.valid(levels=2 + seed % 3, near_deterministic=True, empty_cells=seed % 2, rng=seed)
        joint, scores = model.table.joint, np.arange(2.0 + seed % 3)
        assert instrumental_inequality(joint).total <= 1 + 1e-12
        for bounds in (natural_bounds, no_assumption_bounds):
            lower, upper = bounds(joint, 0, scores)
            assert lower <= upper
            assert lower - 1e-14 <= model.potential[0] @ scores <= upper + 1e-14


def test_no_product_on_a_grid_outweighs_the_heaviest():
    tables = [
        *np.random.default_rng(0).random((50, 2, 2)),
        *np.reshape(list(itertools.product([0.0, 1.0, 2.0], repeat=4)), (-1, 2, 2)),
    ]
    b = np.linspace(1e-9, 1 - 1e-9, 20_001)
    for table in tables:
        product = heaviest_product(table)
        assert np.all((product >= 0) & (product <= table))
        assert product[0, 0] * product[1, 1] == pytest.approx(product[0, 1] * product[1, 0], abs=1e-14)
        assert product.sum() >= np.minimum(table[:, :1] / (1 - b), table[:, 1:] / b).sum(axis=0).max() - 1e-12


def plain_entropy(joint):
    found = ivbits.common_entropy(ivbits.Table.from_probabilities(joint), exchangeable=False)
    assert found.upper - found.lower < 1e-9
    return found.lower


def test_plain_entropy_of_known_tables():
    # The paper prints 0.104 for Asia.
    assert plain_entropy(ivbits.example("asia").joint) == pytest.approx(0.1043, abs=5e-5)
    assert plain_entropy(np.stack([np.eye(2) / 4] * 2, axis=1)) == pytest.approx(1)
    assert plain_entropy(np.full((2, 2, 2), 0.125)) == 0


def test_plain_entropy_never_exceeds_the_true_confounders():
    for seed in range(300):
        model = simulate.confounded(levels=(2, 3, 2), states=1 + seed % 3, empty_cells=seed % 2, rng=seed)
        assert plain_entropy(model.table.joint) <= model.confounding
