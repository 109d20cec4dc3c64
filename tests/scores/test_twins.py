"""`like` covers a hidden twin of its covariate."""

import math
import pickle
from dataclasses import astuple

import numpy as np
import pandas as pd
import pytest

import ivbits
from benchmarks.twins import Twins, exact
from ivbits.studies.benchmark import Twin
from ivbits.studies.twin import twin_limits

ROLES = {"instrument": "z", "treatment": "x", "outcome": "y", "repeats": 1, "folds": 3}
V, U, Z, X, Y = range(5)


def said(result):
    return " ".join(str(result).split())


@pytest.fixture(scope="module")
def study():
    return ivbits.adjust(
        Twins("binary", "strong", False, 1, False).draw(8000, 0), covariates=["v", "w"], **ROLES
    )


@pytest.mark.parametrize("exchangeable", [False, True])
@pytest.mark.parametrize("times", [0.5, 1, 3])
def test_the_limits_are_a_normal_twins_own(times, exchangeable):
    paths, both = np.zeros((5, 5)), np.array([1, math.sqrt(times)])
    paths[Z:, :Z] = np.outer([0.6, 0.8, -0.7], both)
    paths[Z, U] *= not exchangeable
    paths[X, Z], paths[Y, X] = 1.2, 0.4
    mixing = np.linalg.inv(np.eye(5) - paths)
    covariance = mixing @ mixing.T

    def slopes(target, *given):
        return np.linalg.solve(covariance[np.ix_(given, given)], covariance[given, target])

    def bits(factor, *given):
        def left(target, *known):
            return covariance[target, target] - (
                slopes(target, *known) @ covariance[known, target] if known else 0
            )

        orders = [(target, *given, *range(Z, target)) for target in (Z, X, Y)]
        return [math.log(left(*order) / left(*order, factor), 4) for order in orders]

    wanted = bits(U, V)
    # What v adds to the mean at one x is linear in v, once z is averaged out.
    full, less = slopes(Y, V, Z, X), slopes(Y, Z, X)
    added = (full[0] + (full[1] - less[0]) * slopes(Z, V, X)[0]) ** 2
    measured = np.array([*bits(V), added])
    if exchangeable:
        paths[Z, V] = 0.0
        mixing = np.linalg.inv(np.eye(5) - paths)
        covariance = mixing @ mixing.T
        measured[1:3] = bits(V)[1:]
    limits = twin_limits(measured, times, exchangeable, math.inf)
    assert limits[:3] == pytest.approx(wanted, abs=1e-12)
    assert added * times < 0.7**2 * times <= limits[3]


def test_a_twin_that_leaves_the_instrument_alone_keeps_the_tail_that_an_arm_lacks():
    twins = Twins("rare", "moderate", False, 1, True, push=6.0)
    law = twins.population()[0].sum(axis=5)
    seen = law.sum(axis=2, keepdims=True)
    chances = [one / one.sum(axis=4, keepdims=True) for one in (law, seen)]
    truth = (law * np.log2(chances[0] / chances[1])).sum()
    study = ivbits.adjust(twins.draw(60_000, 0), covariates=["v", "w"], **ROLES)
    found = ivbits.falsify(study, like="v", exchangeable=True, budget=0.1).assumptions
    assert 1.3 * found.benchmark.treatment < truth < found.twin.treatment < 2 * truth


def test_a_rare_twin_is_covered_in_its_population():
    found = exact(Twins("rare", "strong", True, 3, False))
    assert max(found["risk"], found["mean"]) < 1 < found["uncorrected"]


def test_a_twin_alone_makes_no_effect(study):
    found = ivbits.bounds(study, like="v")
    own = ivbits.bounds(study, influence=ivbits.Influence(*astuple(found.assumptions.benchmark)[:3]))
    assert found.lower < 0 < own.interval[0] and found.interval[1] < 0.6
    tipping = ivbits.sensitivity(study, like="v", budget=0.3)
    assert 0.5 < tipping.multiples["v"].times < 1
    assert tipping.twins["v"] == found.assumptions.twin


def test_the_limits_error_is_that_of_fresh_samples():
    """Without an instrument or other covariates, the influence is a plain mutual information."""
    rng, law = np.random.default_rng(0), Twins("binary", "strong", False, 1, False).population()[0]
    cells = law.sum(axis=(0, 2, 3))
    drawn = rng.multinomial(5000, cells.ravel(), 400).reshape(-1, 2, 2, 2) / 5000

    def told(joint):
        apart = joint.sum(axis=0) * joint.reshape(2, -1).sum(axis=1).reshape(2, *[1] * (joint.ndim - 1))
        return (joint * np.log2(joint / apart)).sum()

    limits = [twin_limits(np.diff([0, 0, told(one.sum(axis=2)), told(one)]), 1, True, 1) for one in drawn]
    places = np.repeat(np.argwhere(cells), np.rint(5000 * cells.ravel()).astype(int), axis=0)
    alone = ivbits.adjust(
        pd.DataFrame(places, columns=[*"vxy"]), covariates=["v"], **ROLES | {"instrument": None}
    )
    found = alone.mean(Twin(alone.benchmark("v"), 1, True).terms)
    assert found.value == pytest.approx(np.mean(limits, axis=0), rel=0.03)
    assert found.error == pytest.approx(np.std(limits, axis=0), rel=0.15)


def test_where_no_limit_follows_the_result_says_so(study):
    found = ivbits.bounds(study, like="v", times=20)
    assert not found.assumptions.twin and found.interval == ivbits.bounds(study, exchangeable=False).interval
    assert "No limit follows on the instrument or the treatment or the outcome: v tells so much" in said(
        found
    )
    frame = Twins("binary", "strong", False, 1, True).draw(1000, 0)
    amounts = ivbits.adjust(frame, covariates=["v"], **ROLES | {"instrument": None, "outcome": "amount"})
    mean = ivbits.bounds(amounts, like="v", times=20, estimand="mean_difference", budget=0.1)
    assert mean.unbounded == "open_limit" and "No limit follows on the treatment:" in said(mean)


@pytest.mark.parametrize(("law", "share"), [("normal", 1 - 0.7**2), ("binary", 4 * 0.1824 * 0.8176)])
def test_a_benchmark_says_how_much_of_it_is_its_own(law, share):
    frame = Twins(law, "strong", True, 1, False).draw(3000, 0)
    found = ivbits.falsify(ivbits.adjust(frame, covariates=["v", "w"], **ROLES), like="v", budget=0.1)
    (own,) = found.assumptions.benchmark.unexplained
    assert own == pytest.approx(share, abs=0.04) and f"unexplained ({own:.0%} of v)" in said(found)


def test_a_result_from_before_the_correction_does_not_claim_it(study):
    found = pickle.loads(pickle.dumps(ivbits.falsify(study, like="v", times=2)))
    del vars(found.assumptions)["twin"], vars(found.assumptions.benchmark)["unexplained"]
    assert "2 times the influence of v" in said(found) and "run this again" in said(found)
    assert "twin" not in said(found) and found.to_dict()["assumptions"]["twin"] is None
