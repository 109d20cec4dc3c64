"""Regions and tests that pay only for the directions that matter: merged tables, weights and clusters."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import ivbits
from benchmarks.calibration.cases import DESIGNS, NEARLY_INDEPENDENT
from benchmarks.calibration.designs import independent
from benchmarks.calibration.rates import CONTRAST, leaking, misses, sampling_of
from benchmarks.calibration.truths import unconfounded
from ivbits import Table
from ivbits.core.estimand import Estimand
from ivbits.tables.effects import solved
from ivbits.tables.model.assumptions import ModelClass, NoDefiers
from ivbits.tables.proofs import Proofs
from ivbits.tables.regions.design_effect import dependence_unit
from ivbits.tables.regions.independence import obliqueness
from ivbits.tables.regions.merging import merged_for
from ivbits.tables.regions.region import Sampling

ROLES = {"instrument": "z", "treatment": "x", "outcome": "y"}


def region_of(table, allowed=None, region="profile", **asked):
    estimand = Estimand.of(table, **(asked or CONTRAST))
    return Sampling(table, allowed or ModelClass(), region=region, estimand=estimand).evidence("interval")


def interval_of(table, confounding):
    """Return the interval alone, without the costlier bounds for the table as given."""
    problem, estimand = Proofs(table, ivbits.Assumptions(confounding)), Estimand.of(table, **CONTRAST)
    return solved(problem, estimand, problem.allowed, problem.scope("interval", estimand)).outer


def test_the_two_regions_share_alpha():
    found = region_of(Table.from_counts(np.full((4, 4, 4), 10**9)))
    assert found.merged.evidence.radius == pytest.approx(stats.chi2.isf(0.045, 2 * 3 + 1), rel=1e-4)
    assert found.radius == pytest.approx(stats.chi2.isf(0.005, 4 * 3 * 3 + 1), rel=1e-4)


def test_nothing_is_merged_where_that_saves_nothing_or_breaks_an_order():
    table = Table.from_counts(np.full((2, 3, 3), 50))
    assert region_of(ivbits.example("lipid"), estimand="risk").merged is None
    assert region_of(table.without_instrument()).merged is None
    assert region_of(table, region="finite").merged is None
    assert region_of(table, ModelClass(no_defiers=NoDefiers(any_order=True))).merged is None


def test_a_merged_table_is_that_of_the_merged_rows():
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.integers(4, size=(600, 4)), columns=list("vzxy"))
    rows = rows.assign(w=random.lognormal(size=600), g=random.integers(40, size=600))
    by_hand = rows.assign(x=rows.x.map({1: 0, 3: 1, 0: 2, 2: 2}), y=(rows.y % 2 == 0) & (rows.x % 2 == 1))
    whole, expected = (
        ivbits.tabulate(data, **ROLES, covariates="v", weight="w", cluster="g") for data in (rows, by_hand)
    )
    merged = merged_for(Estimand.of(whole, treated=3, control=1, event=[0, 2]), whole)[0]
    expected = replace(expected, empty_by_design=merged.empty_by_design)
    assert merged.empty_by_design[:, 2, 1].all() and merged.empty_by_design.sum() == 4
    first, second = (Sampling(table, ModelClass()).evidence("interval") for table in (merged, expected))
    assert first.counts == pytest.approx(second.counts) and first.radius == pytest.approx(second.radius)


@pytest.mark.parametrize("estimand", ["risk_difference", "effect_on_treated", "risk"])
def test_a_huge_sample_without_confounding_finds_the_levels_asked_for(estimand):
    joint = unconfounded(4).joint[0]
    risks = joint.sum(axis=0)[:, [0, 2]].sum(axis=1) / joint.sum(axis=(0, 2))
    control = {} if estimand == "risk" else {"control": 3}
    table = Table.from_counts(np.round(joint * 1e8))
    asked = Estimand.of(table, estimand=estimand, treated=2, event=[0, 2], **control)
    merged = Sampling(table, ModelClass(), estimand=asked).evidence("interval").merged
    cells = merged.evidence.joint.sum(axis=(0, 1))
    top = merged.contrast(asked.fraction(0)[0])
    assert (top.scores * cells / cells.sum(axis=1, keepdims=True)).sum() == pytest.approx(
        risks[2] - risks[3] * bool(control), abs=1e-6
    )
    assert top.among is None or cells[top.among].sum() == pytest.approx(joint[:, 2].sum())


def test_four_levels_cost_less_than_twice_the_textbook_interval():
    table = independent(unconfounded(4).joint, 1000, np.random.default_rng(0))
    sizes = table.counts.sum(axis=(0, 2))[:2]
    risks = table.counts.sum(axis=0)[:2, 1] / sizes
    effect, margin = risks[1] - risks[0], 1.96 * np.sqrt((risks * (1 - risks) / sizes).sum())
    lower, upper = interval_of(table, 0.01)
    assert lower < effect - margin and effect + margin < upper < lower + 4 * margin


def test_a_large_sample_keeps_what_merging_loses():
    model = ivbits.simulate.valid(levels=3, confounding=(0.2, 0.8), rng=3)
    table = Table.from_counts(np.round(model.table.joint * 1e8))
    merged = merged_for(Estimand.of(table, **CONTRAST), table)[0]
    lower, upper = interval_of(table, model.confounding)
    alone = ivbits.bounds(merged, model.confounding, **CONTRAST, budget=0.3).attained
    assert lower <= model.effect <= upper < lower + np.ptp(alone) - 0.02


def test_an_interval_exists_when_only_the_merged_table_looks_confounded():
    counts = np.full((4, 4, 4), 100)
    counts[0, 1] += [-15, 45, -15, -15]
    table = Table.from_counts(counts)
    merged = merged_for(Estimand.of(table, **CONTRAST), table)[0]
    assert ivbits.falsify(merged, 0).p_value < 0.02
    found = ivbits.bounds(table, 0, **CONTRAST, budget=0.3)
    assert not found.falsification.falsified and found.interval[0] < 0.028 < found.interval[1]


def test_the_unit_of_dependence_is_that_of_a_cluster_robust_score_test():
    random = np.random.default_rng(0)
    g = np.repeat(np.arange(30), 20)
    z, y = g % 2, (random.random(600) < random.uniform(0.1, 0.9, 30)[g]).astype(int)
    # Only one treatment is in both arms, so there is one direction.
    rows = pd.DataFrame({"z": [*z, 1], "x": [0] * 600 + [1], "y": [*y, 0], "g": [*g, 1]})
    scores = np.bincount(g, (z - z.mean()) * (y - y.mean()))
    unit = dependence_unit(ivbits.tabulate(rows, **ROLES, cluster="g"))
    assert unit == pytest.approx((scores**2).sum() / (600 * z.var() * y.var()), rel=1e-6)


def test_a_table_on_the_instrumental_inequality_gets_the_noisiest_direction():
    assert obliqueness(unconfounded(3).joint) < 1e-12
    assert obliqueness(np.array([[[[98, 1], [1, 0]], [[50, 2], [48, 0]]]]) / 200) > 0.9
    assert obliqueness(NEARLY_INDEPENDENT[None]) > 0.05


@pytest.mark.parametrize(
    ("name", "power"), [("log-normal weights", 0.3), ("20 clusters, arm by cluster", 0.4)]
)
def test_designs_keep_their_level_and_find_a_leak(name, power):
    case, random = next(case for case in DESIGNS if case.name == name), np.random.default_rng(0)
    truth = case.truth()
    true, leaky = (
        np.mean(
            [misses(truth, sampling_of(truth, case.draw(joint, case.n, random)), "test") for _ in range(100)]
        )
        for joint in (truth.joint, leaking(truth.joint))
    )
    assert true <= 0.08 and leaky >= power


def test_the_finite_region_does_without_kitagawa():
    table = Table.from_counts([[[50, 10], [5, 35]], [[20, 10], [55, 15]]])
    default, finite = (ivbits.falsify(table, no_defiers=True, region=one) for one in ("profile", "finite"))
    assert default.monotonicity is not None and finite.monotonicity is None
