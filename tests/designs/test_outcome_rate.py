"""Samples that were drawn on the outcome."""

import numpy as np
import pandas as pd
import pytest
from response_types import ResponseTypes
from scipy.optimize import minimize

import ivbits
from ivbits import InputError, Table
from ivbits.tables.proofs import Proofs

COUNTS = np.array([[[330, 170], [150, 230]], [[140, 90], [380, 510]]])
SAMPLE = Table.from_counts(COUNTS)


def population(rate, within=COUNTS / 1000):
    return within * [1 - rate, rate]


def test_one_rate_matches_the_linear_program():
    rows = pd.DataFrame([(*cell, n) for cell, n in np.ndenumerate(COUNTS)], columns=[*"zxyn"])
    rows["y"] = rows.y.map({0: "control", 1: "case"})
    table = ivbits.tabulate(
        rows,
        instrument="z",
        treatment="x",
        outcome="y",
        count="n",
        levels={"y": ["control", "case"]},
        outcome_rate=0.02,
    )
    found = ivbits.bounds(table)
    assert found.outer == pytest.approx(ResponseTypes(population(0.02)).difference(), abs=1e-6)
    assert "in which 2% have y = case" in " ".join(str(found).split())
    known = Table.from_probabilities(population(0.02))
    assert ivbits.complier_effect(table).estimate == pytest.approx(ivbits.complier_effect(known).estimate)
    assert ivbits.strength(table).shift == pytest.approx(ivbits.strength(known).shift)


def test_the_rate_is_the_events_wherever_it_stands():
    turned = Table.from_counts(COUNTS[..., ::-1], labels={"z": [0, 1], "x": [0, 1], "y": ["yes", "no"]})
    first, second = (ivbits.bounds(table.drawn_on_outcome((0.02, 0.05))) for table in (SAMPLE, turned))
    assert first.interval == pytest.approx(second.interval, abs=1e-3)


@pytest.mark.parametrize("estimand", ["risk_difference", "effect_on_treated"])
def test_a_range_is_the_union_over_its_rates(estimand):
    table, ends = Table.from_probabilities(COUNTS / 2000), []
    for rate in np.linspace(0.2, 0.8, 13):
        types = ResponseTypes(population(rate))
        among = types.treated / population(rate)[:, 1].sum() if estimand == "effect_on_treated" else 1
        ends.append(types.range((types.risk(1) - types.risk(0)) * among))
    found = ivbits.bounds(table.drawn_on_outcome((0.2, 0.8)), estimand=estimand)
    assert 0 <= np.min(ends) - found.lower < 4e-3 and 0 <= found.upper - np.max(ends) < 4e-3


@pytest.mark.parametrize("limit", [{"confounding": 0.3}, {"influence": 0.03}])
def test_a_range_holds_each_rate_under_a_limit(limit):
    table = Table.from_probabilities(COUNTS / 2000)
    found = ivbits.bounds(table.drawn_on_outcome((0.04, 0.06)), budget=0.1, **limit)
    for rate in (0.04, 0.06):
        least, most = ivbits.bounds(table.drawn_on_outcome(rate), budget=0.1, **limit).attained
        assert found.lower <= least and most <= found.upper


def test_the_interval_is_that_of_the_designs_own_region():
    """The natural bound is the sharp one here, and a general optimiser finds its least over the same region."""
    problem = Proofs(SAMPLE.drawn_on_outcome(0.02), ivbits.Assumptions())
    radius = problem.evidence(problem.scope("interval"), problem.allowed).radius

    def within(logs):
        return np.exp(logs.reshape(COUNTS.shape)) / np.exp(logs.reshape(COUNTS.shape)).sum(axis=(0, 1))

    def least_risk(logs):
        arm = population(0.02, within(logs))[1]
        return 100 * arm[1, 1] / arm.sum()

    spare = {
        "type": "ineq",
        "fun": lambda logs: radius - 2 * (COUNTS * np.log(COUNTS / 1000 / within(logs))).sum(),
    }
    sharp = minimize(least_risk, np.log(COUNTS).ravel(), constraints=spare).fun / 100
    assert sharp - 2e-4 < ivbits.bounds(problem.table, estimand="risk").interval[0] <= sharp


def test_refusals():
    for rate, message in ((2, "between 0 and 1"), ((0.2, 0.1), "the least and then the greatest")):
        with pytest.raises(InputError, match=message):
            SAMPLE.drawn_on_outcome(rate)
    with pytest.raises(InputError, match="needs two levels"):
        Table.from_counts(np.ones((2, 2, 3))).drawn_on_outcome(0.1)
    with pytest.raises(InputError, match="drawn on the outcome"):
        ivbits.bounds(SAMPLE.losing([[1, 1], [1, 1]]).drawn_on_outcome(0.1), attrition=True)
    for analysis in (ivbits.strength, ivbits.complier_effect):
        with pytest.raises(InputError, match="must be one number"):
            analysis(SAMPLE.drawn_on_outcome((0.1, 0.2)))
