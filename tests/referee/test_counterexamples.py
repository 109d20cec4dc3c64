"""Explicit models on which a plausible shortcut gives a wrong answer."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import rel_entr

import ivbits
from ivbits import Table
from ivbits.core.estimand import Estimand
from ivbits.optimize.work import Work
from ivbits.simulate.model import Model
from ivbits.tables.extremes import extremes
from ivbits.tables.model.assumptions import Confounded, EntropyLimit, Exchangeable, ModelClass
from ivbits.tables.model.evidence import Evidence
from ivbits.tables.model.goal import Effort


def instrument(weights, treatment, outcome, arms=(0.5, 0.5)):
    """Build a model from P(u), P(x | u, z) and P(y | u, x)."""
    pairs = (1, len(weights), len(arms))
    return Model(
        strata=np.ones(1),
        confounder=np.array([weights], float),
        instrument=np.ones(pairs) * arms,
        mediator=np.ones((*pairs, 1)),
        treatment=np.array([treatment], float),
        outcome=np.array([outcome], float)[:, :, None],
    )


COMMON_EVENT = instrument([1.0], [[[0.8, 0.2], [0.2, 0.8]]], [[[0.2, 0.8], [0.05, 0.95]]])


@pytest.mark.parametrize("confounding", [0.0, 0.05])
@pytest.mark.parametrize(("treated", "ratio"), [(1, 0.95 / 0.8), (0, 0.8 / 0.95)])
def test_a_ratio_of_risks_that_sum_to_more_than_one_is_covered(confounding, treated, ratio):
    sample = Table.from_counts(np.round(COMMON_EVENT.table.joint * 20_000))
    found = ivbits.bounds(sample, confounding, estimand="risk_ratio", treated=treated, budget=0.1)
    margin = np.exp(1.96 * np.sqrt(0.2 / 8000 + 0.05 / 9500))  # Katz's.
    assert found.interval[0] < ratio / margin < ratio * margin < found.interval[1]


def test_the_effect_on_the_treated_needs_the_sizes_of_the_arms():
    factors = [0.5, 0.5], [[[1, 0], [0, 1]], [[0, 1], [0, 1]]], [[[1, 0], [0, 1]], [[0, 1], [0, 1]]]
    first, second = (instrument(*factors, arms) for arms in ((0.02, 0.98), (0.98, 0.02)))
    assert first.effect_on_treated - second.effect_on_treated > 0.4
    by_arm = 2 * instrument(*factors).table.joint
    table = Table.from_two_samples(by_arm.sum(axis=2), by_arm.sum(axis=1), exact=True)
    with pytest.raises(ivbits.InputError, match=r"depends on P\(z\)"):
        ivbits.bounds(table, estimand="effect_on_treated")


@pytest.mark.parametrize("tilt", [3.1098996336319867e-09, 1.0292153460967074e-09, 1e-6])
def test_rounding_in_an_entropy_of_almost_one_bit_does_not_empty_the_bounds(tilt):
    model = instrument(
        [0.5 + tilt, 0.5 - tilt], [[[1, 0], [0, 1]], [[0, 1], [1, 0]]], [[[1, 0], [1, 0]], [[0, 1], [0, 1]]]
    )
    found = ivbits.potential_outcomes(model.table, model.confounding, treatments=[1], budget=0.1)
    lower, upper = found.probabilities[1].bounds
    assert lower <= model.potential[1, 1] <= upper


def test_a_breakdown_value_names_the_limit_on_states_that_it_rests_on():
    table = instrument([1.0], [[[0.7, 0.3], [0.5, 0.5]]], [[[0.6, 0.4], [0.4, 0.6]]]).table
    assert ivbits.classical(table).balke_pearl[0] < 0
    found = ivbits.sensitivity(table, states=1, confounding_values=0, leakage_values=0, budget=0.1)
    assert "any amount of hidden confounding with at most 1 state" in " ".join(str(found).split())


def test_a_floor_in_bits_is_not_worded_as_a_floor_on_people():
    found = ivbits.common_entropy(
        ivbits.simulate.valid(levels=3, confounding=(0.3, 0.9), rng=4).table, budget=0.2
    )
    assert 1 - found.witness.weights[0] < found.to_dict()["lower_share"]
    assert "enough to set" in " ".join(str(found).split())


def test_a_stratum_with_no_rows_costs_no_more_than_an_empty_cell():
    counts = np.array([[[300, 100], [50, 50]], [[60, 40], [100, 300]]])
    alone, padded = (
        ivbits.bounds(Table.from_counts(cells), budget=0.2).interval
        for cells in (counts[None], np.stack([counts, 0 * counts]))
    )
    assert padded == pytest.approx(alone, abs=0.01)


def test_a_verdict_says_that_binning_a_covariate_can_cause_it():
    # Age sets the outcome and tilts the instrument, which does nothing at any one age.
    rows = [
        (age, z, x, y, (share if z else 100 - share) * (4, 1)[x])
        for age, share, y in ((20, 5, 0), (30, 95, 1), (60, 50, 0), (70, 50, 1))
        for z in (0, 1)
        for x in (0, 1)
    ]
    frame = pd.DataFrame(rows, columns=["age", "z", "x", "y", "n"])
    roles = {"instrument": "z", "treatment": "x", "outcome": "y", "covariates": ["age"], "count": "n"}
    exact, binned = (
        ivbits.falsify(ivbits.tabulate(frame, bins=bins, **roles), budget=0.1)
        for bins in (None, {"age": [45]})
    )
    assert (exact.falsified, binned.falsified) == (False, True)
    assert ["rest on bins" in found.summary() for found in (exact, binned)] == [False, True]


def test_bounds_on_a_mean_state_the_range_that_they_assume():
    # Those who never take the treatment would reach a level that no one is seen at.
    model = instrument(
        [0.5, 0.5], [[[1, 0], [0, 1]], [[1, 0], [1, 0]]], [[[1, 0, 0], [0, 1, 0]], [[1, 0, 0], [0, 0, 1]]]
    )
    found = ivbits.bounds(Table.from_probabilities(model.table.joint[..., :2]), estimand="mean", budget=0.1)
    assert found.upper < model.potential[1] @ np.arange(3)
    assert "taking y to lie between 0 and 1" in found.estimand.describe()


@pytest.mark.parametrize("seed", range(12))
def test_a_region_that_just_reaches_the_true_table_keeps_the_true_effect(seed):
    exchangeable = seed % 2 == 0
    draw = ivbits.simulate.valid if exchangeable else ivbits.simulate.confounded
    model = draw(strata=2, states=1 + seed % 3, rng=seed)
    counts, truth = model.sample((12, 300, 50_000)[seed // 4], rng=seed).cells, model.table.cells

    def deviance(*summed):
        return 2 * rel_entr(counts.sum(axis=summed), counts.sum() * truth.sum(axis=summed)).sum()

    # The region of an exchangeable instrument leaves P(z | v) out.
    radius = deviance() - exchangeable * (deviance(2, 3) - deviance(1, 2, 3))
    region = Evidence(counts / counts.sum(), counts, radius * (1 + 1e-9))
    limits = ModelClass(
        Exchangeable() if exchangeable else Confounded(), entropy=EntropyLimit(model.confounding)
    )
    lower, upper = extremes(
        Estimand.of(model.table), region, limits, lambda: Work(300), Effort(stages=1)
    ).outer
    assert lower <= model.effect <= upper
