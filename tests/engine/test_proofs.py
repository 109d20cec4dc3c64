"""The solvers against other solvers, and against a linear-program solver that lies."""

import itertools

import numpy as np
import pytest
from scipy.optimize import linprog

import ivbits
from benchmarks.scip import scip_effect
from benchmarks.speed import one_state_effect
from ivbits import Table, simulate
from ivbits.core.contrast import Contrast
from ivbits.core.information import dominant_share, entropy, entropy_bound
from ivbits.optimize import highs
from ivbits.optimize.branch_and_bound import BranchAndBound
from ivbits.optimize.decomposition import Decomposition
from ivbits.optimize.program import Builder
from ivbits.optimize.work import Work
from ivbits.tables.entropy.polytope import least_over_types
from ivbits.tables.entropy.programs import Outer, pose
from ivbits.tables.entropy.vertices import heaviest_state, product_vertices
from ivbits.tables.model.assumptions import EntropyLimit, Exchangeable, ModelClass
from ivbits.tables.model.evidence import Evidence
from ivbits.tables.model.goal import Goal, Least


def test_entropy_bound_is_a_floor_and_inverts():
    rng = np.random.default_rng(0)
    for _ in range(300):
        weights = rng.dirichlet(np.full(rng.integers(2, 9), rng.choice([0.1, 1, 30])))
        assert entropy(weights) >= entropy_bound(weights.max()) - 1e-12
        assert dominant_share(entropy(weights)) <= weights.max() + 1e-15
    assert dominant_share(0.3073) == pytest.approx(0.945, abs=1e-4)
    assert entropy_bound(0.25) == pytest.approx(2)


def test_search_finds_the_largest_rectangle():
    builder = Builder()
    width, height = builder.variables(()), builder.variables(())
    builder.nonnegative(1 - width - 2 * height)
    area = builder.product(width, height)
    program = builder.build()
    outcome = BranchAndBound(program, -area.coefficients(program.size)).run(Work(1e4), gap=1e-7)
    assert -0.125 - 1e-6 < outcome.bound <= -0.125


@pytest.mark.parametrize(("levels", "seed"), [(2, 0), (2, 1), (2, 2), ((3, 2, 2), 3), ((2, 3, 2), 4)])
def test_one_state_bounds_match_scip(levels, seed):
    model = simulate.valid(levels=levels, confounding=(0.1, 0.9), rng=seed)
    expected = scip_effect(model.table.joint, model.confounding, presolve=False)
    assert one_state_effect(model.table, model.confounding) == pytest.approx(expected, abs=3e-4)


def by_all_types(table, scores):
    """Solve Balke and Pearl's program with every type of person listed."""
    arms, treatments, outcomes = table.shape
    columns, costs = [], []
    for function in itertools.product(range(outcomes), repeat=treatments):
        for choice in itertools.product(range(treatments), repeat=arms):
            column = np.zeros(table.shape)
            column[range(arms), choice, [function[x] for x in choice]] = 1
            columns.append(column.ravel())
            costs.append(scores[range(treatments), function].sum())
    solved = linprog(costs, A_eq=np.array(columns).T, b_eq=table.ravel())
    return solved.fun if solved.success else np.inf


@pytest.mark.parametrize("shape", [(3, 2, 2), (2, 3, 4), (3, 3, 3), (2, 5, 3), (4, 2, 3)])
def test_polytope_matches_the_listed_program(shape):
    rng = np.random.default_rng(1)
    scores = np.zeros(shape[1:])
    scores[1, 1], scores[0, 1] = 1, -1
    for concentration in (0.08, 0.15, 0.3, 0.5, 2):
        table = rng.dirichlet(np.full(scores.size, concentration), shape[0]).reshape(shape)
        expected = by_all_types(table, scores)
        assert least_over_types(table, scores, Work(1e5))[0] == pytest.approx(expected, abs=1e-6)
        found = ivbits.classical(Table.from_probabilities(table / shape[0]), treated=1, control=0, event=1)
        assert found.compatible == (expected < np.inf)
        assert (found.balke_pearl or [np.inf])[0] == pytest.approx(expected, abs=1e-6)


def test_polytope_sees_more_than_the_inequality():
    """Bonet (2001) gives a further inequality for three arms. This table breaks it alone."""
    table = np.zeros((3, 2, 2))
    table[0, 0, 0] = table[0, 1, 0] = table[1, 0, 0] = table[1, 1, 1] = table[2, 0, 1] = table[2, 1, 0] = 0.5
    found = ivbits.classical(Table.from_probabilities(table / 3))
    assert found.inequality <= 1 and found.compatible is False


def test_sharp_bounds_on_a_table_with_too_many_response_functions():
    model = simulate.valid(levels=(3, 7, 5), rng=0)
    found = ivbits.bounds(model.table)
    assert found.lower <= model.effect <= found.upper and found.gap < 1e-6


@pytest.mark.parametrize("shape", [(2, 2), (4, 3), (3, 5), (5, 5)])
def test_no_product_table_beats_the_vertices(shape):
    rng = np.random.default_rng(2)
    table = rng.dirichlet(np.ones(np.prod(shape))).reshape(shape)
    vertices = product_vertices(table[None])[0]
    masses = (table / rng.dirichlet(np.ones(shape[1]), 20_000)[:, None]).min(axis=2)
    for prices in rng.dirichlet(np.ones(shape[0]), 20):
        best = (vertices @ prices).max()
        assert 0.85 * best < (masses @ prices).max() <= best


def test_vertex_program_bounds_the_heaviest_state():
    for seed in range(6):
        model = simulate.valid(levels=5, empty_cells=seed % 2, confounding=(0.2, 0.9), rng=seed)
        ceiling = heaviest_state(Evidence(model.table.mass), Exchangeable(), Work(1e4))
        assert model.confounder.max() <= ceiling < 1


def test_decomposition_comes_close_to_the_joint_search():
    model = simulate.valid(strata=3, confounding=(0.3, 0.6), rng=5)
    goal = Goal(Least.CONTRAST, Contrast(np.array([[0.0, -1], [0, 1]])))
    posed = pose(
        goal, Outer(Evidence(model.table.mass), ModelClass(entropy=EntropyLimit(model.confounding)), 1)
    )
    together = BranchAndBound(*posed).run(Work(1e5), gap=1e-4)
    assert (
        together.value - 0.01
        < Decomposition(*posed, 3).run(Work(1e5), gap=1e-4).bound
        <= together.value + 1e-7
    )


@pytest.mark.parametrize("lie", ["infeasible", "fails", "noise"])
@pytest.mark.parametrize("options", [{}, {"levels": 4}, {"strata": 4}], ids=["binary", "large", "strata"])
def test_a_lying_solver_only_widens(monkeypatch, lie, options):
    honest, rng, lies = highs.solve, np.random.default_rng(0), []

    def spoilt(answer, columns, rows):
        if rng.random() < 0.4:
            return answer
        lies.append(1)
        duals = rng.normal(size=rows)
        if lie == "noise" and answer.point is not None:
            return highs.Solution(answer.point + 0.01 * rng.normal(size=columns), answer.duals + 0.01 * duals)
        return highs.Solution(None, None if lie == "fails" else duals, None, ray=lie == "infeasible")

    def solve(cost, constraints, *rest, **options):
        return spoilt(honest(cost, constraints, *rest, **options), len(cost), len(constraints.row_upper))

    monkeypatch.setattr(highs, "solve", solve)
    for seed in range(2):
        model = simulate.valid(confounding=(0.05, 0.9), rng=seed, **options)
        assert not ivbits.falsify(model.table, model.confounding, budget=0.03).falsified
        found = ivbits.bounds(model.table, model.confounding, budget=0.03)
        assert lies and found.lower <= model.effect <= found.upper


@pytest.mark.parametrize("dual", [1e35, -1e35, 1e308])
def test_huge_duals_from_a_stopped_solve_shrink_no_box(monkeypatch, dual):
    builder = Builder()
    sides = builder.variables((2,))
    builder.zero(sides.sum() - 1)
    area, honest = builder.product(sides[0], sides[1]), highs.solve

    def stopped(cost, batch, work, *rest, **options):
        work.spend(1)
        monkeypatch.setattr(highs, "solve", honest)
        return highs.Solution(None, dual * np.eye(len(batch.row_upper))[0])

    monkeypatch.setattr(highs, "solve", stopped)
    search = BranchAndBound(builder.build(), -area.coefficients(builder.size))
    assert -0.251 < search.run(Work(1e3), gap=1e-4, cutoff=0.0).bound <= -0.25


def test_a_spent_budget_only_widens():
    model = simulate.valid(levels=3, confounding=(0.4, 0.9), rng=3)
    starved, fed = (ivbits.bounds(model.table, model.confounding, budget=b) for b in (1e-9, 0.2))
    assert starved.lower <= fed.lower <= model.effect <= fed.upper <= starved.upper
    assert not ivbits.falsify(model.table, model.confounding, budget=1e-9).falsified


def test_the_same_input_gives_the_same_output():
    sample = simulate.valid(levels=(2, 3, 4), confounding=(0.3, 0.9), rng=1).sample(5000, rng=0)
    first = ivbits.bounds(sample, 0.8, budget=0.1).to_dict()
    ivbits.bounds(ivbits.example("flu"), 0.3)
    assert ivbits.bounds(sample, 0.8, budget=0.1).to_dict() == first
