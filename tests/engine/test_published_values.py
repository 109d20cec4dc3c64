"""Values for the example tables from other solvers (SCIP, Clarabel, SLSQP) and from the R package bpbounds."""

import numpy as np
import pytest

import ivbits
from ivbits import Table

# Balke–Pearl bounds, and a bracket on the least confounding.
CLASSICAL = {
    "vitamin_a": ((-0.1946, 0.0054), (0.0201, 0.0202)),
    "lipid": ((0.3913, 0.7792), (0.3591, 0.3592)),
    "homocysteine": ((-0.3101, 0.4622), (0.2935, 0.2954)),
    "flu": ((-0.239, 0.642), (0.1, 0.1115)),
    "drug": ((0.0816, 0.5308), (0.7925, 0.7926)),
    "asia": ((0.108, 0.808), (0.1637, 0.1638)),
}
# θ, Theorem 4.2, the bounds with one explicit state, and effects that witnesses attain.
LIMITED = [
    ("vitamin_a", 0.1, (-0.038, 0.0054), (-0.0078, 0.0054), (-0.0078, 0.0054)),
    ("vitamin_a", 0.3, (-0.1066, 0.0054), (-0.048, 0.0054), (-0.048, 0.0054)),
    ("lipid", 0.5, (0.3942, 0.7792), (0.6059, 0.7246), (0.6139, 0.7159)),
    ("lipid", 0.8, (0.3913, 0.7792), (0.5032, 0.7792), (0.5249, 0.7462)),
    ("homocysteine", 0.5, (-0.3101, 0.4622), (0.0835, 0.4286), (0.1186, 0.3107)),
    ("homocysteine", 0.8, (-0.3101, 0.4622), (-0.2955, 0.4622), (0.0068, 0.4603)),
    ("flu", 0.3, (-0.2062, 0.4515), (-0.1092, 0.0325), (-0.1022, 0.0245)),
    ("drug", 0.85, (0.0816, 0.5308), (0.2019, 0.478), (0.2019, 0.478)),
    ("drug", 0.9, (0.0816, 0.5308), (0.1742, 0.4911), (0.1742, 0.4902)),
    ("asia", 0.3073, (0.2446, 0.808), (0.6401, 0.7287), (0.6493, 0.7225)),
    ("asia", 0.45, (0.1588, 0.808), (0.5951, 0.7576), (0.6128, 0.7465)),
]


def exact(name):
    return Table.from_probabilities(ivbits.example(name).joint)


def inside(inner, outer, slack=1e-4):
    return outer[0] - slack <= inner[0] and inner[1] <= outer[1] + slack


@pytest.mark.parametrize("name", CLASSICAL)
def test_classical_bounds_and_least_confounding(name):
    sharp, least = CLASSICAL[name]
    assert ivbits.classical(exact(name)).balke_pearl == pytest.approx(sharp, abs=1e-4)
    assert ivbits.bounds(exact(name)).outer == pytest.approx(sharp, abs=1e-4)
    found = ivbits.common_entropy(exact(name))
    assert inside((found.lower, found.upper), least, 2e-4)
    assert found.upper - found.lower <= 1e-3


@pytest.mark.parametrize(("name", "confounding", "information", "outer", "attained"), LIMITED)
def test_bounds_under_a_limit(name, confounding, information, outer, attained):
    found = ivbits.bounds(exact(name), confounding)
    assert found.information == pytest.approx(information, abs=2e-4)
    assert inside(found.outer, outer)
    assert inside(attained, found.outer)
    assert found.gap <= 0.0025


def test_asia():
    asia = ivbits.example("asia")
    plain = ivbits.common_entropy(asia, exchangeable=False)
    assert plain.lower == pytest.approx(0.1043, abs=1e-4)
    assert plain.upper - plain.lower < 1e-9
    verdict = ivbits.falsify(asia, 0.31)
    assert not verdict.falsified and verdict.witness.entropy <= 0.31
    assert ivbits.falsify(asia, 0.16).falsified
    found = ivbits.bounds(asia, 0.3073, exchangeable=False)
    assert inside(found.outer, (0.6263, 0.7381)) and found.lower < 0.6676 < found.upper
    assert found.information == pytest.approx((0.0499, 0.8412), abs=2e-4)


@pytest.mark.parametrize(
    ("leakage", "outer", "information"),
    [(0.01, (0.0798, 0.5326), (-0.0300, 0.5923)), (0.1, (0.0550, 0.5574), (-0.2552, 0.6360))],
)
def test_leaky_drug_trial(leakage, outer, information):
    found = ivbits.bounds(exact("drug"), leakage=leakage)
    assert found.outer == pytest.approx(outer, abs=1e-4)
    assert found.information == pytest.approx(information, abs=2e-4)


def test_no_assumptions():
    assert ivbits.classical(exact("drug")).no_assumption == pytest.approx((-0.364, 0.636))
    assert ivbits.bounds(exact("drug").without_instrument()).outer == pytest.approx((-0.364, 0.636))


@pytest.mark.parametrize(
    ("name", "ratio", "two_sample"),
    [
        ("vitamin_a", (0.8041, 1.0054), (-0.1974, 0.0064)),
        ("homocysteine", (0.3962, 2.0670), (-0.5720, 0.5942)),
    ],
)
def test_ratio_and_two_samples(name, ratio, two_sample):
    assert ivbits.bounds(exact(name), estimand="risk_ratio").outer == pytest.approx(ratio, abs=3e-4)
    counts = ivbits.example(name).counts
    found = ivbits.bounds(Table.from_two_samples(counts.sum(axis=2), counts.sum(axis=1)))
    assert found.outer == pytest.approx(two_sample, abs=1e-4)
    assert found.interval[0] < found.lower and found.upper < found.interval[1]


@pytest.mark.parametrize("name", ["flu", "homocysteine"])
def test_defiers_are_needed(name):
    assert ivbits.falsify(exact(name), no_defiers=True).falsified
    assert not ivbits.falsify(exact(name)).falsified


def test_broken_inequality_is_named():
    table = Table.from_counts([[[80, 5], [10, 5]], [[5, 80], [10, 5]]])
    found = ivbits.bounds(table, 0.5)
    assert found.empty and (found.lower, found.upper, found.interval) == (None, None, None)
    assert "P(x = 0, y = 0 | z = 0) + P(x = 0, y = 1 | z = 1) = 1.6" in found.reason
    assert ivbits.common_entropy(table).lower == np.inf
    assert ivbits.classical(table).compatible is False
    assert ivbits.falsify(table).falsified


def test_a_leak_that_touches_the_confounded_few():
    joint = np.zeros((2, 2, 2))
    joint[0, 0, 0], joint[1, 0, 0], joint[1, 1, 1] = 0.5, 0.475, 0.025
    found = ivbits.bounds(Table.from_probabilities(joint), 0.287, leakage=0.337)
    assert found.lower <= 0 <= found.upper


def test_a_leak_behind_merged_arms():
    import pandas as pd

    rows = pd.DataFrame({"z": [0, 1, 2], "x": [0, 0, 1], "y": [0, 0, 1], "n": [500, 450, 50]})
    table = ivbits.tabulate(rows, instrument="z", treatment="x", outcome="y", count="n", bins={"z": [0.5]})
    found = ivbits.bounds(table, 0, leakage=0.287)
    assert found.lower <= 0 <= found.upper and found.information is None
