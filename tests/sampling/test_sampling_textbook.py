"""The interval at and near a limit of zero, and the parts of alpha where regions meet."""

from itertools import pairwise

import numpy as np
import pytest
from scipy import optimize, stats
from scipy.special import kl_div, softmax

import ivbits
from benchmarks.calibration.rates import error, misses, sampling_of
from benchmarks.calibration.textbook import cases, exact_miss, normal_limit, wald_width
from benchmarks.calibration.truths import binary, plain
from ivbits import Table
from ivbits.tables.effects import solved
from ivbits.tables.pooled import bias_share
from ivbits.tables.proofs import Proofs

RARE = np.round(150_000 * plain(risks=(0.001, 0.002))().joint[0])
TEN_EVENTS = np.round(1000 * plain(risks=(0.02, 0.04))().joint[0])


def posed(counts, estimand="risk_difference", region="profile", **assumed):
    problem = Proofs(Table.from_counts(counts), ivbits.Assumptions(**assumed), region=region)
    asked = ivbits.Estimand.of(problem.table, estimand=estimand)
    return problem, asked, problem.scope("interval", asked)


def interval(counts, estimand="risk_difference", **assumed):
    problem, asked, scope = posed(counts, estimand, **assumed)
    return solved(problem, asked, problem.allowed, scope).outer


def region(counts, estimand="risk_difference", **assumed):
    problem, _, scope = posed(counts, estimand, **assumed)
    return problem.evidence(scope, problem.allowed)


@pytest.mark.parametrize("counts", [RARE, TEN_EVENTS, RARE.sum(axis=0, keepdims=True)])
@pytest.mark.parametrize(
    "estimand", ["risk_difference", "risk_ratio", "odds_ratio", "effect_on_treated", "risk"]
)
def test_a_point_gets_the_textbook_interval_from_either_limit(counts, estimand):
    ends = interval(counts, estimand, confounding=0)
    assert interval(counts, estimand, influence=0) == pytest.approx(ends, rel=1e-4)
    assert 1 < np.ptp(np.log(ends) if "ratio" in estimand else ends) / wald_width(counts, estimand) < 1.15


@pytest.mark.parametrize("estimand", ["risk_difference", "effect_on_treated"])
@pytest.mark.parametrize(
    "cells", [[4, 1, 10, 11, 3, 3, 8, 6, 2, 7, 4, 1], [18, 29, 5, 78, 3, 31, 0, 11, 14, 2, 21, 88]]
)
def test_strata_get_the_profile_likelihood_interval(cells, estimand):
    counts = np.reshape(cells, (3, 1, 2, 2))
    radius = region(counts, estimand, confounding=0).pooled.radius

    def effect(logs):
        joint = softmax(logs).reshape(3, 2, 2)
        weights = (joint if estimand == "risk_difference" else joint[:, 1:]).sum(axis=(1, 2))
        return np.average(np.diff(joint[..., 1] / joint.sum(axis=2))[:, 0], weights=weights)

    within = {
        "type": "ineq",
        "fun": lambda logs: radius - 2 * kl_div(cells, sum(cells) * softmax(logs)).sum(),
    }
    least = optimize.minimize(effect, np.log(np.add(cells, 0.5)), constraints=within, tol=1e-10).fun
    assert interval(counts, estimand, confounding=0)[0] == pytest.approx(least, abs=1e-3)


@pytest.mark.parametrize("limit", ["confounding", "influence"])
def test_a_small_limit_grows_from_zero(limit):
    found = [interval(RARE, **{limit: bits}) for bits in (0, 1e-7, 1e-5, 1e-3)]
    assert all(wide[0] <= narrow[0] and narrow[1] <= wide[1] for narrow, wide in pairwise(found))
    assert np.ptp(found[1]) < 1.01 * np.ptp(found[0]) and np.ptp(found[2]) < 1.25 * np.ptp(found[0])


def test_a_rare_outcome_has_the_usual_margin_under_a_larger_influence():
    counts = RARE.sum(axis=0, keepdims=True)
    found = ivbits.bounds(Table.from_counts(counts), influence=3e-4)
    assert np.ptp(found.interval) < np.ptp(found.attained) + 1.3 * wald_width(counts, "risk_difference")


def test_the_breakdown_is_where_the_interval_reaches_no_effect():
    counts = np.round(1000 * plain(risks=(0.3, 0.375))().joint[0])
    found = ivbits.sensitivity(
        Table.from_counts(counts), influence_values=0, confounding_values=0, leakage_values=0
    )
    for limit, bits in (("influence", found.by_influence.bits), ("confounding", found.by_confounding.bits)):
        assert interval(counts, **{limit: 0.99 * bits})[0] > 0 > interval(counts, **{limit: 1.05 * bits})[0]


def test_no_model_has_more_bias_than_its_limit_allows():
    random, closest = np.random.default_rng(0), 0.0
    for _ in range(200):
        weights = random.dirichlet([10 ** random.uniform(0, 3), 0.5, 0.5])
        model = binary(weights, random.beta(0.3, 0.5, (3, 2)).clip(1e-4, 0.99), random.beta(0.3, 0.3, (3, 2)))
        cells = model.table.joint.sum(axis=0)
        shares = np.abs(model.potential[:, 1] * cells.sum(axis=1) - cells[:, 1])
        parts = ivbits.Influence(treatment=model.influence.treatment)
        for limit in (
            {"confounding": model.confounding},
            {"influence": model.influence},
            {"influence": parts},
        ):
            closest = max(closest, shares.max() / bias_share(posed(RARE, **limit)[0].allowed))
    assert 0.5 < closest <= 1


def test_arms_that_barely_fit_do_not_narrow_the_interval():
    counts, seen = np.full((2, 2, 2), 500), set()
    whole = interval(counts, confounding=0)
    for shift in (20, 27, 30, 60):
        moved = counts + shift * np.array([[[1, -1], [0, 0]], [[-1, 1], [0, 0]]])
        falsified = ivbits.falsify(Table.from_counts(moved), 0).falsified
        assert interval(moved, confounding=0) == (None if shift == 60 else pytest.approx(whole))
        seen.add(falsified)
    assert seen == {True, False}


@pytest.mark.parametrize("estimand", ["risk_difference", "risk_ratio", "odds_ratio", "risk"])
def test_ten_events_keep_the_level_exactly(estimand):
    assert 0.02 < exact_miss(np.array([400, 900]), np.array([14 / 400, 10 / 900]), estimand, 0.0475) < 0.05


def test_the_level_holds_near_zero():
    assert max(row["worst"] for row in normal_limit(quick=True)) < 0.05 + 2 * error(0.05, 2000)
    name, random = "confounding, 2 arms, 6 cross over", np.random.default_rng(0)
    _, truth, n, draw = next(case for case in cases() if case[0] == name)
    drawn = (sampling_of(truth, draw(truth.joint, n, random)) for _ in range(200))
    assert np.mean([misses(truth, sampling, "interval") for sampling in drawn]) < 0.05 + 2 * error(0.05, 200)


def test_the_regions_that_meet_spend_alpha_once():
    counts = np.full((2, 2, 2, 2), 10**10)
    seconds = [
        region(counts, **one).radius
        for one in ({"no_defiers": True}, {"prevalence": 0.1}, {"response": "helps"})
    ]
    assert len(set(seconds)) == 1
    # Dependence and the effect have 5 degrees of freedom, no defiers 1.2, and the response 0.6.
    spent = stats.chi2.sf(region(counts).radius, 5) + stats.chi2.sf(seconds[0], 6.8)
    assert spent == pytest.approx(0.05, rel=1e-3)


@pytest.mark.parametrize("method", ["chi2", "finite"])
@pytest.mark.parametrize("assumed", [{"no_defiers": True}, {"influence": 0.01}])
def test_a_region_of_the_whole_table_serves_every_class_that_is_joined(method, assumed):
    problem, _, scope = posed(TEN_EVENTS, region=method, **assumed)
    own, wider = (problem.evidence(scope, one) for one in (problem.allowed, *problem.allowed.relaxations()))
    assert own.radius == wider.radius
