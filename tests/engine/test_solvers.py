"""The linear solver against SciPy's, and interval arithmetic against points that are feasible by construction."""

import numpy as np
import pytest
from scipy.optimize import Bounds, LinearConstraint, milp

from ivbits.optimize import highs
from ivbits.optimize.certificate import Constraints, certify
from ivbits.optimize.intervals import Intervals
from ivbits.optimize.program import Builder, least_entropy
from ivbits.optimize.work import Work


def random_program(rng):
    """Small whole numbers make many ties, repeated rows and empty ones. About a third have no solution."""
    rows, columns = rng.integers(1, 120, 2)
    matrix = rng.integers(-2, 3, (rows, columns)) * (rng.random((rows, columns)) < rng.uniform(0.03, 0.3))
    matrix = matrix[rng.integers(rows, size=rows)] * 1.0
    lower = rng.integers(-1, 1, columns) * 1.0
    upper = lower + rng.integers(0, 3, columns)
    at = matrix @ (lower + (upper - lower) * rng.integers(0, 3, columns) / 2)
    at += rng.normal(size=rows) * (rng.random() < 0.4)
    limits = at - rng.integers(0, 2, rows), at + rng.choice([0, 1, np.inf], rows)
    return rng.integers(-2, 3, columns) * 1.0, matrix, (lower, upper), limits


def solved(cost, matrix, box, limits, basis=None, cutoff=np.inf, most=np.inf):
    """Return the solver's answer, and the lower bound that its duals prove."""
    row, column = np.nonzero(matrix)
    one = Constraints(*box, row, column, matrix[row, column], *limits)
    answer = highs.solve(cost, one, Work(1e9, most), basis, objective_bound=cutoff)
    if answer.duals is None:
        return answer, -np.inf
    bound = float(certify(cost * (not answer.ray), one, answer.duals)[0])
    return answer, (np.inf if bound > 0 else -np.inf) if answer.ray else bound


def least(cost, matrix, box, limits):
    found = milp(cost, constraints=LinearConstraint(matrix, *limits), bounds=Bounds(*box))
    return found.fun if found.success else np.inf


def test_the_duals_prove_what_another_solver_finds():
    rng, empty = np.random.default_rng(0), 0
    for _ in range(150):
        cost, matrix, box, limits = program = random_program(rng)
        (answer, bound), expected = solved(*program), least(*program)
        assert bound == pytest.approx(expected, abs=1e-6) and bound <= expected + 1e-9
        empty += expected == np.inf
        assert (answer.point is None) == (expected == np.inf)
        if expected < np.inf:
            values = matrix @ answer.point
            assert cost @ answer.point == pytest.approx(expected, abs=1e-6)
            assert (limits[0] - 1e-8 <= values).all() and (values <= limits[1] + 1e-8).all()
        # With other numbers the old basis may be singular, and is still a start.
        changed = (cost, matrix * (rng.random(matrix.shape) < 0.9), box, (limits[0] - 2, limits[1] + 2))
        assert solved(*changed, answer.basis)[1] == pytest.approx(least(*changed), abs=1e-6)
    assert 20 < empty < 80


def test_a_solve_that_stops_early_still_proves_a_bound():
    rng, stopped = np.random.default_rng(1), 0
    for _ in range(60):
        program = random_program(rng)
        if (expected := least(*program)) < np.inf:
            answer, bound = solved(*program, cutoff=expected - 1)
            assert expected - 1 <= bound <= expected + 1e-9
            assert solved(*program, most=0.3)[1] <= expected + 1e-9
            stopped += answer.point is None
    assert stopped > 10


def test_tightening_keeps_a_feasible_point_and_drops_an_empty_box():
    rng = np.random.default_rng(2)
    for _ in range(40):
        builder = Builder()
        left, right = builder.variables((3,)), builder.variables((3,))
        product, bits = builder.product(left, right), builder.entropy(left, right, most=64.0)
        masses, caps = rng.random(3) * (rng.random(3) < 0.8), rng.choice([0.25, 1.0, rng.uniform(0.01, 1)], 3)
        point = np.r_[1, masses, caps, masses * caps, least_entropy(masses, caps)[0]]
        mixed = (left * rng.normal(size=(2, 3)) + product * rng.normal(size=(2, 3))).sum(1)
        builder.zero(mixed - mixed.at(point))
        builder.nonnegative(bits.sum().at(point) - bits.sum())
        program, cost = builder.build(), right.sum().coefficients(builder.size)
        whole, own = np.r_[-program.lower, program.upper], np.r_[-point, point]
        boxes = own + (whole - own) * rng.choice([0, 1e-3, 0.1, 1], (50, len(own)))
        boxes[0] = own
        boxes[0, [7, 7 + program.size]] += -0.01, 0.01
        before = boxes.sum()
        alive = Intervals(program, cost).tighten(boxes, cost @ point)
        assert not alive[0] and alive[1:].all()
        assert (boxes[1:] >= own).all() and boxes.sum() < before - 1
