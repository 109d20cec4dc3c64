import math
import subprocess
import sys
from functools import partial

import numpy as np
import pytest

import ivbits
from benchmarks.information import cvxpy_bounds
from ivbits import simulate
from ivbits.optimize import clarabel
from ivbits.tables.classical import natural_bounds, no_assumption_bounds
from ivbits.tables.paper.theorem import information_bounds

FAMILIES = {
    "valid": (simulate.valid, True),
    "confounded": (simulate.confounded, False),
    "invalid": (simulate.invalid, True),
    "weak": (partial(simulate.weakly_invalid, mediator_depends_on_confounder=True), True),
    "both": (partial(simulate.weakly_invalid, exchangeable=False), False),
}


def bounds(joint, scores, confounding, leakage=0.0, exchangeable=True, treatment=1, solve=information_bounds):
    limits = {"confounding": confounding, "leakage": leakage, "exchangeable": exchangeable}
    return solve(joint, treatment, np.array(scores, float), **limits)


def effect(joint, *limits):
    control, treated = (bounds(joint, [0, 1], *limits, treatment=x) for x in (0, 1))
    return treated[0] - control[1], treated[1] - control[0]


# Theorem 4.2 as solved by general conic solvers, to four places.
@pytest.mark.parametrize(
    ("name", "limits", "expected"),
    [
        ("vitamin_a", (0.1,), (-0.038, 0.0054)),
        ("vitamin_a", (0.3,), (-0.1066, 0.0054)),
        ("lipid", (0.5,), (0.3942, 0.7792)),
        ("homocysteine", (0.5,), (-0.3101, 0.4622)),
        ("flu", (0.3,), (-0.2062, 0.4515)),
        ("drug", (0.85,), (0.0816, 0.5308)),
        ("drug", (math.inf, 0.01), (-0.0300, 0.5923)),
        ("drug", (math.inf, 0.1), (-0.2552, 0.6360)),
        ("asia", (0.3073,), (0.2446, 0.808)),
        ("asia", (0.3073, 0.0, False), (0.0499, 0.8412)),
    ],
)
def test_published_tables(name, limits, expected):
    assert effect(ivbits.example(name).joint, *limits) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("levels", [2, 3, (2, 4, 5), (30, 2, 3)])
def test_agrees_with_the_program_as_printed(family, levels):
    draw, exchangeable = FAMILIES[family]
    model = draw(levels=levels, states=3, confounding=(0.03, 0.3), rng=5)
    joint = model.table.joint
    problem = (joint, np.sqrt(np.arange(joint.shape[2])), model.confounding, model.leakage, exchangeable)
    assert bounds(*problem) == pytest.approx(bounds(*problem, solve=cvxpy_bounds), abs=1e-4)


@pytest.mark.parametrize("seed", range(20))
def test_one_outcome_of_several_agrees_with_the_program_as_printed(seed):
    model = simulate.valid(levels=3 + seed % 2, confounding=(0.05, 0.5), rng=seed)
    problem = (model.table.joint, np.eye(3 + seed % 2)[1], model.confounding)
    assert bounds(*problem) == pytest.approx(bounds(*problem, solve=cvxpy_bounds), abs=1e-5)


def test_infeasible_exactly_when_the_printed_program_is():
    verdicts = []
    for seed in range(40):
        joint = simulate.invalid(levels=3, rng=seed).table.joint
        problem = (joint, [0, 1, 3], 0.1, 0.02 * (seed % 2), seed % 3 > 0)
        verdicts.append(bounds(*problem) is None)
        assert verdicts[-1] == (bounds(*problem, solve=cvxpy_bounds) is None)
    assert 5 < sum(verdicts) < 35


@pytest.mark.parametrize("family", FAMILIES)
def test_the_truth_is_never_outside(family):
    draw, exchangeable = FAMILIES[family]
    rng = np.random.default_rng(1)
    for trial in range(120):
        model = draw(
            levels=tuple(rng.integers(2, 5, 3)),
            states=rng.integers(1, 4),
            near_deterministic=trial % 2,
            empty_cells=trial % 3 == 0,
            rng=rng,
        )
        joint = np.insert(model.table.joint, 1, 0, axis=0)
        scores = rng.normal(size=joint.shape[2])
        lower, upper = bounds(joint, scores, model.confounding, model.leakage, exchangeable)
        assert lower - 1e-15 <= model.potential[1] @ scores <= upper + 1e-15


@pytest.mark.parametrize("exchangeable", [True, False])
@pytest.mark.parametrize("levels", [2, 4])
def test_no_confounding_gives_a_point(levels, exchangeable):
    for seed in range(10):
        model = simulate.valid(levels=levels, states=1, empty_cells=seed % 2, rng=seed)
        truth = model.potential[1] @ np.arange(levels)
        found = bounds(model.table.joint, range(levels), 0.0, 0.0, exchangeable)
        assert found == pytest.approx((truth, truth), abs=1e-9)


@pytest.mark.parametrize("levels", [2, 3])
def test_vanishing_leakage_reaches_the_valid_bounds(levels):
    model = simulate.valid(levels=levels, confounding=(0.05, 0.2), rng=0)
    problem = (model.table.joint, range(levels), model.confounding)
    assert bounds(*problem, 1e-12) == pytest.approx(bounds(*problem, 0.0), abs=1e-4)


def test_without_limits_the_classical_bounds_return():
    joint, scores = simulate.valid(levels=4, rng=0).table.joint, np.array([3.0, -1, 0, 7])
    assert bounds(joint, scores, math.inf) == pytest.approx(natural_bounds(joint, 1, scores))
    for exchangeable in (True, False):
        found = bounds(joint, scores, math.inf, math.inf, exchangeable)
        assert found == pytest.approx(no_assumption_bounds(joint, 1, scores))


@pytest.mark.parametrize("levels", [2, 3])
def test_a_table_on_the_boundary_is_not_called_infeasible(levels):
    # Y = U, and arm z treats exactly those with U = z: the natural floors sum to one.
    rng = np.random.default_rng(0)
    for _ in range(30):
        weights, arms = rng.dirichlet(np.ones(levels), 2)
        joint = np.einsum("z,u,zux->zxu", arms, weights, np.eye(2)[np.eye(levels, dtype=int)])
        joint *= 1 + 2e-16 * rng.integers(-1, 2, joint.shape)
        needed = max(-p * math.log2(p) - (1 - p) * math.log2(1 - p) for p in weights)
        truth = weights @ np.arange(levels)
        for confounding in (needed, math.inf):
            assert bounds(joint, range(levels), confounding) == pytest.approx((truth, truth), abs=1e-9)
        assert bounds(joint, range(levels), needed - 1e-6) is None


@pytest.mark.parametrize("fault", ["noise", "nan", "crash"])
def test_a_faulty_solver_only_widens_the_bounds(monkeypatch, fault):
    model = simulate.weakly_invalid(levels=3, confounding=(0.05, 0.2), leakage=(0.01, 0.05), rng=3)
    problem = (model.table.joint, [0, 1, 2], model.confounding, model.leakage)
    sharp, solve, rng = bounds(*problem), clarabel._solve, np.random.default_rng(0)

    def misreport(*arguments):
        point, multipliers, _ = solve(*arguments)
        error = np.nan if fault == "nan" else rng.normal(size=len(multipliers)) * 10 ** rng.uniform(-7, 0)
        return point, multipliers + error, False

    def crash(*_):
        raise RuntimeError("no factorisation")

    if fault == "crash":
        monkeypatch.setattr(clarabel.clarabel, "DefaultSolver", crash)
    else:
        monkeypatch.setattr(clarabel, "_solve", misreport)
    widest = no_assumption_bounds(model.table.joint, 1, np.arange(3.0))
    for _ in range(20):
        lower, upper = bounds(*problem)
        assert widest[0] - 1e-10 <= lower <= sharp[0] + 1e-7
        assert sharp[1] - 1e-7 <= upper <= widest[1] + 1e-10


def test_a_binary_table_loads_no_solver():
    script = (
        "import sys, numpy, ivbits; from ivbits.tables.paper.theorem import information_bounds as solve\n"
        "solve(ivbits.example('flu').joint, 1, numpy.arange(2.),"
        "confounding=0.3, leakage=0, exchangeable=True)\n"
        "sys.exit('scipy' in sys.modules or 'clarabel' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
