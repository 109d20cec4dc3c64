"""What a bracket promises: it starts from what is known, says when it stopped, and hides no contradiction."""

import math

import numpy as np
import pytest
from scipy.optimize import minimize

import ivbits
from ivbits import simulate
from ivbits.core.arrays import normalised
from ivbits.core.contrast import Contrast
from ivbits.optimize import highs, relaxation
from ivbits.optimize.work import Work
from ivbits.tables.entropy.bracket import bracket
from ivbits.tables.fraction import least_fraction
from ivbits.tables.model.assumptions import EntropyLimit, ModelClass
from ivbits.tables.model.evidence import Evidence
from ivbits.tables.model.goal import Effort, Goal, Least
from ivbits.tables.model.mixture import Mixture

DIFFERENCE = np.array([[0.0, -1], [0, 1]])
EFFECT = Goal(Least.CONTRAST, Contrast(DIFFERENCE))
ON_TREATED = Contrast(DIFFERENCE, 1), Contrast(np.array([[0.0, 0], [1, 1]]), 1), -1.0
RISK_SHARE = Contrast(np.array([[0.0, 0], [0, 1]])), Contrast(np.array([[0.0, 1], [0, 1]])), 0.0


def limited(bits):
    return ModelClass(entropy=EntropyLimit(bits))


def solve(question, evidence, allowed, work, effort, seeds=()):
    if isinstance(question, Goal):
        return bracket(question, evidence, allowed, work, effort, seeds)
    return least_fraction(bracket, *question, evidence, allowed, work, effort, seeds)


@pytest.fixture(scope="module")
def problem():
    model = simulate.valid(confounding=(0.5, 0.9), rng=4)
    return Evidence(model.table.mass), limited(model.confounding)


@pytest.mark.parametrize("question", [EFFECT, ON_TREATED, RISK_SHARE])
def test_stopped_means_that_more_work_narrows(problem, question):
    starved, fed = (solve(question, *problem, Work(units), Effort(gap=2e-3)) for units in (5, 3e4))
    assert starved.stopped and not fed.stopped
    assert starved.lower < fed.lower


@pytest.mark.parametrize("strata", [1, 6])
@pytest.mark.parametrize("question", [EFFECT, ON_TREATED])
def test_a_linear_program_is_never_stopped(strata, question):
    evidence = Evidence(simulate.valid(strata=strata, rng=0).table.mass)
    starved, fed = (solve(question, evidence, ModelClass(), Work(units), Effort()) for units in (0, 1e5))
    assert not starved.stopped and starved.lower == pytest.approx(fed.upper, abs=1e-8)


@pytest.mark.parametrize("question", [EFFECT, ON_TREATED, RISK_SHARE])
def test_a_known_bound_is_kept_and_saves_work(problem, question):
    cold, warm = Work(3e4), Work(3e4)
    first = solve(question, *problem, cold, Effort(gap=1e-3))
    effort = Effort(gap=4e-3, known=first.lower)
    assert solve(question, *problem, Work(0), effort).lower >= first.lower - 1e-12
    assert not solve(question, *problem, warm, effort, [first.model]).stopped
    assert 3e4 - warm.left < (3e4 - cold.left) / 2


@pytest.mark.parametrize("question", [EFFECT, Goal(Least.ENTROPY), ON_TREATED, RISK_SHARE])
def test_a_wrong_known_bound_is_caught(problem, question):
    evidence, allowed = problem[0], ModelClass()
    found = solve(question, evidence, allowed, Work(3e4), Effort())
    with pytest.raises(ivbits.ProofError):
        solve(question, evidence, allowed, Work(3e4), Effort(known=found.upper + 0.02), [found.model])


def test_a_wrong_certificate_is_caught(monkeypatch):
    honest = relaxation.certify

    def inflated(*arguments):
        bound, reduced = honest(*arguments)
        return bound + 0.01, reduced

    monkeypatch.setattr(relaxation, "certify", inflated)
    with pytest.raises(ivbits.ProofError):
        bracket(
            EFFECT, Evidence(simulate.valid(strata=4, rng=0).table.mass), ModelClass(), Work(1e4), Effort()
        )


def test_a_witness_may_differ_where_the_table_says_almost_nothing():
    """One person in 10¹⁰ is treated. That fixes the effect with no confounding, but a witness can ignore them."""
    uptake = np.array([[[[1 - 1e-10, 1e-10]] * 2]])
    truth, witness = (
        Mixture.without_leak(np.ones((1, 1)), uptake, np.array([[[[0.5, 0.5], [1 - risk, risk]]]]))
        for risk in (0.9, 0.1)
    )
    evidence = Evidence(truth.cells() / 2)
    found = bracket(EFFECT, evidence, limited(0.0), Work(1e3), Effort(known=0.4), [witness])
    assert found.lower == found.upper == pytest.approx(-0.4)


def test_a_witness_may_differ_where_the_minimum_jumps():
    """Just under 7.7497e-5 bits, the main state must explain the rare untreated, which fixes its risk at zero."""
    evidence = Evidence(np.array([[[[2, 0], [85_722, 414_276]], [[0, 0], [85_722, 414_278]]]]) / 1e6)
    least = bracket(Goal(Least.ENTROPY), evidence, ModelClass(), Work(300), Effort())
    for question in (EFFECT, ON_TREATED, RISK_SHARE):
        found = solve(question, evidence, limited(least.upper), Work(60), Effort(), [least.model])
        assert found.lower <= found.upper < 1


def extreme_model(rng, strata=1):
    """Draw a model whose chances span many orders of magnitude, some of them zero."""

    def draw(*shape):
        chances = rng.dirichlet(np.ones(shape[-1]), shape[:-1]) ** rng.choice([1, 8, 25])
        return normalised(np.where(chances < chances.max(-1, keepdims=True) * 1e-11, 0, chances), -1)

    weight = -np.sort(-draw(strata, 2)) / strata
    return Mixture.without_leak(
        weight, weight[..., None, None] * draw(strata, 2, 2, 2), draw(strata, 2, 2, 2)
    )


@pytest.mark.parametrize("seed", range(12))
def test_no_alarm_on_nearly_deterministic_tables(seed):
    model = extreme_model(np.random.default_rng(seed))
    evidence = Evidence(model.cells() / 2)
    least = bracket(Goal(Least.ENTROPY), evidence, ModelClass(), Work(500), Effort())
    assert least.lower <= model.entropy + 1e-12
    seeds = [] if least.model is None else [least.model]
    for bits in (min(least.upper, model.entropy), math.inf):
        for question in (EFFECT, RISK_SHARE):
            found = solve(question, evidence, limited(bits), Work(300), Effort(), seeds)
            assert found.lower <= found.upper


def test_the_effect_on_the_treated_is_sharp_over_a_region_with_strata():
    """With no treated in the first arm the effect is identified, so a general optimiser can search the region."""
    random = np.random.default_rng(0)
    counts = np.array([[[350, 150], [0, 0]], [[105, 45], [140, 210]]]) * random.uniform(
        0.6, 1.4, (6, 2, 2, 2)
    )
    possible, radius = counts[0] > 0, 14.0
    n = counts[:, possible].ravel()

    def joint(steps):
        cells = np.zeros(counts.shape)
        cells[:, possible] = (n * np.exp(steps / np.sqrt(n))).reshape(6, -1)
        return cells / cells.sum()

    def effect(steps):
        cells = joint(steps)
        untreated_risk = cells.sum(axis=(1, 2, 3)) @ normalised(cells[:, 0, 0], 1)[:, 1]
        return (cells[..., 1].sum() - untreated_risk) / cells[:, :, 1].sum()

    def room(steps):
        return radius - 2 * n @ np.log(n / n.sum() / joint(steps)[:, possible].ravel())

    sharp = minimize(
        effect, 0 * n + 0.1, method="SLSQP", constraints={"type": "ineq", "fun": room}, tol=1e-10
    ).fun
    region = Evidence(counts / counts.sum(), counts, radius, possible)
    found = solve(ON_TREATED, region, ModelClass(), Work(9000), Effort(gap=3e-3, stages=2))
    assert sharp - 0.005 < found.lower <= sharp


def test_many_strata_with_no_limit_need_one_linear_program(monkeypatch):
    calls, honest = [], highs.solve
    monkeypatch.setattr(highs, "solve", lambda *given, **named: calls.append(1) or honest(*given, **named))
    model = simulate.valid(strata=300, rng=0)
    found = bracket(EFFECT, Evidence(model.table.mass), ModelClass(), Work(1e5), Effort())
    assert len(calls) == 1 and found.upper - 1e-6 < found.lower <= model.effect
