"""The analyses on simulated models, whose effects and entropies are known."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest

import ivbits
from benchmarks.soundness import FAMILIES, misses
from ivbits import Table, simulate
from ivbits.core.information import conditional_information, entropy


def conditional(table):
    return table.joint / table.joint.sum(axis=(1, 2), keepdims=True)


def reproduced(witness):
    return np.einsum("u,uzx,uxy->zxy", witness.weights, witness.treatment, witness.outcome)


def holds(pair, value):
    return pair[0] - 1e-9 <= value <= pair[1] + 1e-9


@pytest.mark.parametrize("family", FAMILIES)
def test_the_effect_is_inside_the_bounds(family):
    assert not any(misses(family, seed, 0.05) for seed in range(12))


@pytest.mark.parametrize("seed", range(18))
def test_chain_of_entropies(seed):
    levels = 2 + seed % 3
    model = simulate.valid(
        levels=levels, near_deterministic=seed % 4 == 1, empty_cells=seed % 5 == 0, rng=seed
    )
    plain, found = (ivbits.common_entropy(model.table, exchangeable=e, budget=0.15) for e in (False, True))
    assert conditional_information(model.table.joint) - 1e-9 <= plain.lower <= found.upper + 1e-9
    assert found.lower <= min(model.confounding, found.upper)
    assert np.abs(reproduced(found.witness) - conditional(model.table)).max() <= 1e-9
    assert entropy(found.witness.weights) == pytest.approx(found.upper, abs=1e-12)
    assert found.upper - found.lower <= (1e-3 if levels == 2 else 0.2)


def test_eight_levels_have_a_witness():
    model = simulate.valid(levels=8, confounding=(0.3, 0.9), rng=0)
    found = ivbits.common_entropy(model.table)
    assert np.abs(reproduced(found.witness) - conditional(model.table)).max() <= 1e-9
    assert found.lower <= model.confounding and found.upper - found.lower < 0.3


@pytest.mark.parametrize("size", [2, 3, 4])
def test_common_entropy_of_two_copies_is_their_entropy(size):
    weights = np.arange(1, size + 1) / (size * (size + 1) / 2)
    found = ivbits.common_entropy(np.diag(weights))
    assert (
        entropy(weights) - 2e-3
        <= found.lower
        <= entropy(weights)
        <= found.upper + 1e-9
        <= entropy(weights) + 1e-6
    )


def test_the_floor_passes_one_bit():
    """X is Z plus U, modulo 4, and Y is U. So the table shows U, which has two bits."""
    joint = np.zeros((4, 4, 4))
    for z, u in np.ndindex(4, 4):
        joint[z, (z + u) % 4, u] = 1 / 16
    found = ivbits.common_entropy(Table.from_probabilities(joint))
    assert 1.99 < found.lower <= 2 and found.upper == pytest.approx(2, abs=1e-6)


def test_no_confounding_identifies_the_effect():
    model = simulate.valid(levels=3, states=1, rng=0)
    assert ivbits.common_entropy(model.table).upper < 1e-9
    assert ivbits.bounds(model.table, 0).outer == pytest.approx((model.effect,) * 2, abs=1e-7)


def test_a_stage_whose_optimum_is_at_a_kink_leaves_work_for_the_next():
    model = simulate.valid(states=2, confounding=(0.05, 0.9), rng=10_055)
    assert ivbits.bounds(model.table, model.confounding).gap <= 0.0025


@pytest.mark.parametrize("seed", range(4))
def test_witnesses_attain_their_ends(seed):
    model = simulate.valid(confounding=(0.1, 0.9), rng=seed)
    found = ivbits.bounds(model.table, model.confounding)
    for witness, end in zip(found.witnesses, found.attained, strict=True):
        assert np.abs(reproduced(witness) - conditional(model.table)).max() <= 1e-9
        assert entropy(witness.weights) <= model.confounding + 1e-12
        assert witness.weights @ (witness.outcome[:, 1, 1] - witness.outcome[:, 0, 1]) == pytest.approx(end)
    assert found.gap <= 0.0025


@pytest.mark.parametrize("seed", range(3))
def test_bounds_grow_with_the_limits(seed):
    model = simulate.valid(confounding=(0.1, 0.5), rng=seed)
    limits = [
        (model.confounding, 0),
        (model.confounding, 1e-7),
        (model.confounding, 0.05),
        (0.7, 0.05),
        (None, 0.05),
    ]
    found = [ivbits.bounds(model.table, theta, leakage=phi, budget=0.5) for theta, phi in limits]
    for tight, loose in itertools.pairwise(found):
        assert loose.lower <= tight.lower + tight.gap and tight.upper - tight.gap <= loose.upper
    assert found[1].outer == pytest.approx(found[0].outer, abs=2e-3)


@pytest.mark.parametrize("family", ["valid", "not exchangeable", "leakage", "no defiers", "three strata"])
def test_every_estimand(family):
    draw, assumed = FAMILIES[family]
    model = draw(levels=(2, 3, 3), confounding=(0.1, 0.6), rng=7)
    risks, treated = model.potential, model.counterfactual[:, 2, 0] / model.counterfactual[0, 2].sum()
    means = risks @ np.arange(3)
    truths = {
        "risk": risks[2, 0],
        "risk_difference": risks[2, 0] - risks[1, 0],
        "risk_ratio": risks[2, 0] / risks[1, 0],
        "effect_on_treated": treated[2] - treated[1],
        "mean": means[2],
        "mean_difference": means[2] - means[1],
    }
    for estimand, truth in truths.items():
        asked = {"estimand": estimand, "treated": 2, "control": 1} | (
            {} if "mean" in estimand else {"event": 0}
        )
        found = ivbits.bounds(
            model.table, model.confounding, leakage=model.leakage, budget=0.05, **asked, **assumed
        )
        assert holds(found.outer, truth)
        assert np.ptp(found.outer) < np.ptp(found.estimand.extremes)


def test_a_ratio_with_no_upper_limit():
    found = ivbits.bounds(
        Table.from_counts([[[60, 0], [10, 30]], [[30, 0], [20, 50]]]), estimand="risk_ratio"
    )
    assert found.upper == math.inf and found.lower == pytest.approx(0.5 / 0.4, abs=1e-3)
    assert "unbounded" in str(found) and found.to_dict()["upper"] == "inf"


def test_knowing_the_states_says_more_than_their_entropy():
    model = simulate.valid(levels=3, states=2, confounding=(0.5, 0.9), rng=2)
    one_bit, two_states = ivbits.bounds(model.table, 1, budget=0.2), ivbits.bounds(model.table, states=2)
    rare = model.confounder.min()
    known = ivbits.bounds(model.table, prevalence=rare)
    assert all(holds(found.outer, model.effect) for found in (one_bit, two_states, known))
    # Models with one bit reach effects that two states are proven not to, and likewise for a known prevalence.
    assert one_bit.attained[1] > two_states.upper + 0.1 and two_states.attained[1] > known.upper + 0.1
    assert np.ptp(known.outer) < np.ptp(two_states.outer) < np.ptp(one_bit.outer)
    assert known.outer == ivbits.bounds(model.table, marginal=[rare, 1 - rare]).outer


@pytest.mark.parametrize("seed", range(4))
def test_too_few_states_are_falsified_and_enough_are_not(seed):
    table = simulate.valid(levels=3, confounding=(1.0, 1.6), rng=seed).table
    assert ivbits.falsify(table, states=2, budget=0.02).falsified
    assert not ivbits.falsify(table, states=3, budget=0.02).falsified


def test_strata_share_one_budget():
    model = simulate.valid(strata=6, confounding=(0.2, 0.6), rng=4)
    cells = model.sample(20_000, rng=0).cells.copy()
    cells[0, 1] = 0
    for table, side in ((model.table, "bounds"), (Table.from_counts(cells), "interval")):
        found = ivbits.bounds(table, model.confounding, budget=0.3)
        assert holds(found.interval or found.outer, model.effect) and len(found.strata) == 6
        for part, weights, outcome in zip(found.strata, model.confounder, model.outcome, strict=True):
            assert holds(getattr(part, side), weights @ (outcome[:, 0, 1, 1] - outcome[:, 0, 0, 1]))


def test_breakdown_is_where_the_bounds_reach_the_threshold():
    table = Table.from_probabilities(ivbits.example("lipid").joint)
    found = ivbits.sensitivity(table, 0.5, threshold=0.55, confounding_values=0, leakage_values=0)
    assert ivbits.bounds(table, found.breakdown - 0.005).lower > 0.55
    assert ivbits.bounds(table, found.breakdown + 0.02).attained[0] < 0.55
    assert ivbits.bounds(table, 0.5, leakage=found.leakage_breakdown - 0.01).lower > 0.55
    assert ivbits.bounds(table, 0.5, leakage=found.leakage_breakdown + 0.02).lower < 0.55


def test_a_sign_that_always_holds_or_never_does():
    few = {"confounding_values": 0, "leakage_values": 0}
    always = ivbits.sensitivity(ivbits.example("lipid"), **few)
    assert always.breakdown == math.inf and "at any amount" in str(always)
    never = ivbits.sensitivity(Table.from_counts(np.full((2, 2, 2), 50)), **few)
    assert never.breakdown is None and "not proven" in str(never)


def test_least_leakage_is_below_the_true_leak():
    needed = []
    for seed in range(6):
        model = simulate.weakly_invalid(confounding=(0.0, 0.02), leakage=(0.3, 0.8), rng=seed)
        found = ivbits.sensitivity(model.table, model.confounding, confounding_values=0, leakage_values=0)
        plain = ivbits.common_entropy(model.table, exchangeable=False).lower
        assert plain - model.confounding - 1e-9 <= found.least_leakage[0] <= model.leakage
        needed.append(found.least_leakage[0])
    assert max(needed) > 0.02


def test_curves_nest_and_hold_the_truth():
    model = simulate.valid(confounding=(0.2, 0.4), rng=1)
    found = ivbits.sensitivity(
        model.table, model.confounding, confounding_values=[0.4, 0.6, 1], leakage_values=[0, 0.1], grid=True
    )
    assert len(found.grid) == 6 and len(found.to_frame()) == 11 + len(found.influence_curve)
    for curve in (found.confounding_curve, found.leakage_curve, found.grid[::2], found.grid[:2]):
        pairs = np.array([point.bounds for point in curve])
        assert (np.diff(pairs, axis=0) * [-1, 1] >= 0).all() and holds(pairs[0], model.effect)


def test_a_continuous_outcome():
    rng, n = np.random.default_rng(0), 40_000
    z, u = rng.integers(2, size=n), rng.random(n) < 0.03
    x = rng.random(n) < np.where(u, 0.9, 0.1 + 0.7 * z)
    untreated = np.where(u, 6, 0) + rng.uniform(0, 2, n)
    rows = pd.DataFrame({"z": z, "x": x, "y": untreated + 2 * x})
    table = ivbits.tabulate(rows, instrument="z", treatment="x", outcome="y", bins={"y": [1.2, 2, 2.8, 4]})
    mean = ivbits.bounds(table, 0.2, estimand="mean_difference", outcome_range=(0, 10), budget=0.1)
    assert 0 < mean.interval[0] <= 2 <= mean.interval[1]
    found = ivbits.potential_outcomes(table, 0.2, treatments=[1], quantiles=[0.5], budget=0.2)
    assert all(holds(entry.band, (untreated + 2 <= entry.at).mean()) for entry in found.distribution)
    assert found.quantiles[0].band == (2.8, 4)
    with pytest.raises(ivbits.InputError, match="cover the values"):
        ivbits.bounds(table, 0.2, estimand="mean", outcome_range=(0, 5))


def test_point_estimates_and_strength():
    trial = ivbits.example("vitamin_a")
    values = {one.name: one.value for one in ivbits.bounds(trial).comparisons}
    intention = 12048 / 12094 - 11514 / 11588
    assert values["intention to treat"] == pytest.approx(intention)
    assert values["Wald estimate"] == pytest.approx(intention / (9675 / 12094))
    assert values["naive difference"] == pytest.approx(9663 / 9675 - 13899 / 14007)
    assert ivbits.strength(trial).shift == pytest.approx(9675 / 12094)
    assert "no link" in str(ivbits.strength(Table.from_counts(np.full((2, 2, 2), 50))))
