"""The bounds under a limit on influence, against reference values, another program and models with a known truth."""

import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.optimize import brentq
from scipy.special import expit, logit, rel_entr
from scipy.stats import norm

import ivbits
from benchmarks import influence_cases
from benchmarks.influence_grid import gridded_minimum
from ivbits import simulate
from ivbits.core.contrast import Contrast
from ivbits.optimize.work import Work
from ivbits.tables.influence import master
from ivbits.tables.influence.bracket import bracket
from ivbits.tables.influence.generation import Generation
from ivbits.tables.influence.program import Program
from ivbits.tables.model.assumptions import (
    Confounded,
    Exchangeable,
    InfluenceLimit,
    Leak,
    ModelClass,
    NoDefiers,
)
from ivbits.tables.model.evidence import Evidence
from ivbits.tables.model.goal import Effort, Goal, Least

DIFFERENCE = np.array([[0.0, -1.0], [0.0, 1.0]])


def solve(goal, evidence, allowed, units=20_000, **effort):
    return bracket(goal, evidence, allowed, Work(units), Effort(**effort))


def given(table):
    return Evidence(table.mass / table.mass.sum())


def true_class(model, *, parts=False, ordered=False):
    truth = model.influence
    limit = InfluenceLimit(total=truth.total)
    if parts:
        limit = InfluenceLimit(truth.instrument or math.inf, truth.treatment, truth.outcome)
    arms = range(model.table.shape[0] - 1) if ordered else ()
    return ModelClass(
        Exchangeable() if truth.instrument is None else Confounded(),
        NoDefiers(tuple((arm, arm + 1) for arm in arms)),
        Leak(model.leakage),
        influence=limit,
    )


@pytest.mark.parametrize(("name", "exchangeable", "limit", "expected"), influence_cases.BOUNDS[::2])
def test_reference_bounds(name, exchangeable, limit, expected):
    table = ivbits.Table.from_probabilities(ivbits.example(name).joint)
    found = ivbits.bounds(table, influence=limit, exchangeable=exchangeable)
    assert (found.lower, found.upper) == pytest.approx(expected, abs=1e-3)
    assert found.attained == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(("name", "exchangeable", "expected"), influence_cases.LEAST[::3])
def test_reference_least_influence(name, exchangeable, expected):
    table = ivbits.Table.from_probabilities(ivbits.example(name).joint)
    found = ivbits.least_influence(table, exchangeable=exchangeable)
    assert (found.lower, found.upper) == pytest.approx((expected, expected), abs=3e-4)
    assert found.witness.influence.total == pytest.approx(found.upper)


@pytest.mark.parametrize(
    ("assumed", "limits", "points"),
    [
        ({}, {"total": 0.2}, 9),
        ({}, {"treatment": 0.05}, 9),
        ({"no_defiers": True}, {"outcome": 0.1, "total": 0.3}, 9),
        ({"among": 1}, {"total": 0.2}, 9),
        ({"exchangeable": False}, {"instrument": 0.1, "total": 0.4}, 8),
    ],
)
def test_a_gridded_program_comes_close_from_inside(assumed, limits, points):
    table = simulate.continuous(rng=3, strength=0.8, no_defiers=True).table
    allowed = ModelClass(
        Exchangeable() if assumed.get("exchangeable", True) else Confounded(),
        NoDefiers(((0, 1),) if assumed.get("no_defiers") else ()),
        influence=InfluenceLimit(**limits),
    )
    found = solve(Goal(Least.CONTRAST, Contrast(DIFFERENCE, assumed.get("among"))), given(table), allowed)
    gridded = gridded_minimum(table.joint, DIFFERENCE, points, **assumed, **limits)
    assert found.lower <= gridded < found.lower + 0.06
    assert found.upper - found.lower < 1e-3


SHARP = [
    (simulate.continuous, {}),
    (simulate.continuous, {"exchangeable": False, "levels": (3, 2, 2)}),
    (simulate.continuous, {"levels": (5, 2, 2), "no_defiers": True}),
    (simulate.continuous, {"levels": (2, 2, 4), "no_defiers": True}),
    (simulate.continuous, {"levels": (1, 2, 3)}),
    (simulate.continuous, {"strata": 6}),
    (simulate.valid, {"empty_cells": True, "confounding": (0.3, 1)}),
    (simulate.valid, {"near_deterministic": True, "confounding": (0.3, 1)}),
]
LOOSE = [
    (simulate.continuous, {"leakage": (0.02, 0.2)}),
    (simulate.continuous, {"levels": (3, 4, 3), "no_defiers": True}),
    (simulate.weakly_invalid, {"exchangeable": False, "levels": (2, 3, 3), "confounding": (0.3, 1)}),
]


@pytest.mark.parametrize("case", range(len(SHARP + LOOSE)))
def test_the_truth_is_within_the_bound_at_its_own_influence(case):
    draw, options = (SHARP + LOOSE)[case]
    model = draw(rng=case, **options)
    scores = np.random.default_rng(case).normal(size=model.potential.shape) / 2
    among = 1 if case % 3 == 2 else None
    truth = (scores * (model.potential if among is None else model.counterfactual[:, among])).sum()
    allowed = true_class(model, parts=case % 2 == 1, ordered=options.get("no_defiers", False))
    goal, sharp = Goal(Least.CONTRAST, Contrast(scores, among)), case < len(SHARP)
    found = solve(goal, given(model.table), allowed, witnesses=sharp)
    assert scores.min(axis=1).clip(max=0).sum() < found.lower <= truth
    assert not sharp or found.upper - found.lower < 1e-3


@pytest.mark.parametrize("levels", [(2, 2, 2), (3, 2, 3)])
def test_the_breakdown_value_is_where_the_bound_crosses(levels):
    model = simulate.continuous(rng=5, levels=levels, strength=0.5)
    values = np.linspace(0, 1, levels[2])
    contrast, evidence = Contrast(np.outer([-1, 1], values)), given(model.table)
    level = solve(
        Goal(Least.CONTRAST, contrast), evidence, ModelClass(influence=InfluenceLimit(total=0.1))
    ).lower
    found = solve(Goal(Least.INFLUENCE, contrast, level), evidence, ModelClass(), gap=1e-4, witnesses=False)
    assert found.lower == pytest.approx(0.1, abs=0.004)


def test_limits_below_the_least_are_proven_empty_and_those_above_have_a_witness():
    evidence = given(ivbits.example("flu"))
    for bits, fits in ((0.0, False), (0.032, False), (0.0325, True)):
        found = solve(
            Goal(Least.DEVIANCE), evidence, ModelClass(influence=InfluenceLimit(total=bits)), enough=0.0
        )
        assert (found.lower < math.inf, found.model is not None) == (fits, fits)
    broken = ivbits.Table.from_counts([[[80, 5], [10, 5]], [[5, 80], [10, 5]]])
    assert solve(Goal(Least.INFLUENCE), given(broken), ModelClass()).lower == math.inf


def test_with_no_influence_the_least_leak_has_a_closed_form():
    """One state: the clean b is one arm's, and the other arm's takers are touched at the rate of the difference."""
    joint = np.array([[[0.24, 0.06], [0.1, 0.1]], [[0.05, 0.05], [0.2, 0.2]]])[None]
    found = solve(Goal(Least.TOUCHED), Evidence(joint), ModelClass(influence=InfluenceLimit(total=0.0)))
    assert 0.1 * 0.3 - 2e-3 < found.lower <= 0.1 * 0.3


def test_with_no_influence_the_least_deviance_is_that_of_independence():
    counts = np.array([[[300.0, 100.0], [50.0, 50.0]], [[120.0, 80.0], [130.0, 170.0]]])
    expected = counts.sum(axis=2, keepdims=True) * (counts.sum(axis=0) / counts.sum(axis=(0, 2))[:, None])
    deviance = 2 * rel_entr(counts, expected).sum()
    evidence = Evidence(counts[None] / counts.sum(), counts[None], 40.0)
    found = solve(Goal(Least.DEVIANCE), evidence, ModelClass(influence=InfluenceLimit(total=0.0)), gap=1e-3)
    assert 0.8 * deviance < 40 * found.lower <= deviance


def test_an_empty_arm_an_empty_stratum_and_a_barred_cell_leave_a_witness():
    model = simulate.valid(rng=2, strata=3, empty_cells=True)
    joint = model.table.mass.copy()
    joint[1, 0], joint[2] = 0, 0
    possible = np.ones((2, 2, 2), bool)
    possible[0, 1] = False
    evidence, allowed = (
        Evidence(joint / joint.sum(), possible=possible),
        ModelClass(influence=InfluenceLimit(total=0.6)),
    )
    found = solve(Goal(Least.CONTRAST, Contrast(DIFFERENCE)), evidence, allowed)
    assert found.upper - found.lower < 1e-3
    assert found.model.cells()[:, 0, 1].max() <= 1e-9


def test_a_witness_has_no_more_states_for_more_strata():
    model = simulate.continuous(rng=0, strata=30)
    found = solve(Goal(Least.CONTRAST, Contrast(DIFFERENCE)), given(model.table), true_class(model), gap=5e-3)
    assert found.model.weight.shape[1] <= 10


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("sampled", [False, True])
def test_a_lying_solver_only_widens_the_bound(monkeypatch, sampled):
    model, honest = simulate.continuous(rng=1), master.minimise
    evidence, allowed = given(model.table), true_class(model)
    if sampled:
        evidence = replace(evidence, counts=1000 * evidence.joint, radius=6.0)
    goal = Goal(Least.CONTRAST, Contrast(DIFFERENCE))
    sharp = solve(goal, evidence, allowed, gap=2e-4).lower
    for scale in (0.01, 1.0, 1e6, math.nan):
        random = np.random.default_rng(0)

        def lie(blocks, duals, *arguments, scale=scale, random=random):
            steps = honest(blocks, duals, *arguments)[1]
            duals += scale * random.normal(size=duals.shape)
            blocks[0].masses *= random.uniform(0.5, 1.5, blocks[0].masses.shape)
            return -5.0, steps

        monkeypatch.setattr(master, "minimise", lie)
        found = solve(goal, evidence, allowed, units=100)
        assert -1 <= found.lower <= sharp + 3e-3
        assert found.model is None or found.model.meets(evidence, allowed)


def test_a_spent_budget_only_widens_the_bound():
    model = simulate.continuous(rng=1)
    goal = Goal(Least.CONTRAST, Contrast(DIFFERENCE))
    found = [solve(goal, given(model.table), true_class(model), units) for units in (0, 1, 15, 20_000)]
    assert [one.stopped for one in found] == [True, True, True, False]
    assert found[0].lower == -1 < found[1].lower <= found[2].lower <= found[3].lower <= model.effect


def test_a_witness_that_breaks_a_limit_is_refused():
    evidence = given(ivbits.example("flu"))
    model = solve(Goal(Least.INFLUENCE), evidence, ModelClass()).model
    _, treatment, outcome = model.influence(evidence, Exchangeable())
    for name, bits in (("treatment", treatment), ("outcome", outcome), ("total", treatment + outcome)):
        assert model.meets(evidence, ModelClass(influence=InfluenceLimit(**{name: bits})))
        assert not model.meets(evidence, ModelClass(influence=InfluenceLimit(**{name: bits - 1e-9})))


def test_the_continuous_simulator_matches_adaptive_quadrature():
    model = simulate.continuous(rng=4, strength=5, levels=(1, 2, 2))
    nodes = np.linspace(-7, 7, 113)
    line = np.polyfit(nodes[50:63], logit(model.treatment[0, 50:63, 0, 1]), 1)
    share = quad(lambda u: norm.pdf(u) * expit(np.polyval(line, u)), -9, 9)[0]

    def divergence(u):
        chance = expit(np.polyval(line, u))
        return norm.pdf(u) * rel_entr([chance, 1 - chance], [share, 1 - share]).sum() / math.log(2)

    assert model.table.joint[0, 1].sum() == pytest.approx(share, abs=1e-9)
    assert model.influence.treatment == pytest.approx(quad(divergence, -9, 9)[0], abs=1e-9)
    assert model.confounding == math.inf


@pytest.mark.parametrize("sampled", [False, True])
def test_starting_from_the_last_search_saves_work_and_changes_no_answer(sampled):
    counts, goal = ivbits.example("flu").mass, Goal(Least.CONTRAST, Contrast(DIFFERENCE))
    evidence = Evidence(counts / counts.sum(), counts if sampled else None, 6.0)
    lowers, spent = [], []
    for memory in (None, {}):
        work, effort = Work(1e4), Effort(witnesses=False, memory=memory)
        limits = (ModelClass(influence=InfluenceLimit(total=bits)) for bits in (0, 0.01, 0.05, 0.055, 0.06))
        lowers.append([bracket(goal, evidence, allowed, work, effort).lower for allowed in limits])
        spent.append(1e4 - work.left)
    assert lowers[1] == pytest.approx(lowers[0], abs=1e-3)
    assert spent[1] < 0.8 * spent[0]


@pytest.mark.parametrize(
    ("options", "among", "parts"),
    [
        ({}, None, False),
        ({}, None, True),
        ({}, 1, False),
        ({"strata": 3}, None, False),
        ({"exchangeable": False}, None, True),
    ],
)
def test_an_interval_holds_the_worst_table_in_its_region_and_little_more(options, among, parts):
    model = simulate.continuous(rng=2, **options)
    counts, allowed = model.sample(2000, rng=0).mass, true_class(model, parts=parts)
    allowed = replace(allowed, influence=replace(allowed.influence, total=2 * allowed.influence.total))
    goal = Goal(Least.CONTRAST, Contrast(DIFFERENCE, among))
    search = Generation(Program(goal, Evidence(counts / 2000, counts, 8.0), allowed), Effort())
    lower, estimate = search.run(Work(1e4)).lower, counts / 2000
    away = search.solution.table / search.solution.table.sum() - estimate
    worst = estimate + away * brentq(
        lambda far: 2 * rel_entr(counts, 2000 * (estimate + far * away)).sum() - 8, 0, 2
    )
    attained, centre = (solve(goal, Evidence(table), allowed).upper for table in (worst, estimate))
    # Among the treated, the arms' shares can move the contrast itself, and that allowance is not tight.
    assert 0 < (attained - lower) / (centre - lower) < (0.2 if among is None else 1)


def test_a_table_too_large_for_the_budget_gets_the_trivial_bound_at_once():
    model = simulate.continuous(rng=0, levels=(1000, 2, 2), no_defiers=True)
    found = solve(
        Goal(Least.CONTRAST, Contrast(DIFFERENCE)), given(model.table), true_class(model, ordered=True)
    )
    assert (found.lower, found.stopped) == (-1, True)
