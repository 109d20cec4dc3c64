"""The lemmas of docs/proofs/influence.md, each against brute force."""

import numpy as np
import pytest
from scipy.special import entr, rel_entr

from ivbits import simulate
from ivbits.core.contrast import Contrast
from ivbits.tables.influence.merging import layers
from ivbits.tables.influence.pricing import Costs, descend, least_cost, tables_last
from ivbits.tables.influence.program import chains_of
from ivbits.tables.influence.region import ArmShares, Tables
from ivbits.tables.model.assumptions import Confounded, Exchangeable, ModelClass, NoDefiers
from ivbits.tables.model.evidence import Evidence
from ivbits.tables.model.goal import Goal, Least


@pytest.mark.parametrize("case", range(8))
def test_no_state_costs_less_than_the_lower_bound(case):
    random, count = np.random.default_rng(case), 60_000
    outcomes, free, among = 3 if case in (4, 5) else 2, case in (1, 7), 1 if case % 3 == 2 else None
    ordered, touch = case in (3, 5), 1.5 if case >= 6 else None
    cells, scores = random.normal(size=(2, 2, outcomes)), random.normal(size=(2, outcomes)) / 2
    rates, shares = random.uniform(0.5, 2, 3) * [free, 1, 1], np.array([0.3, 0.7])
    costs = Costs(
        tables_last(cells[None]),
        None if free else tables_last(shares[None]),
        scores,
        rates,
        among,
        chains=((0, 1),) if ordered else (),
        touch=touch,
    )
    (lower,), best, _ = least_cost(costs, 1e-4)

    arms = random.dirichlet([1, 1], count) if free else np.tile(shares, (count, 1))
    chances = random.beta(0.6, 0.6, (count, 2))
    chances = np.sort(chances) if ordered else chances
    uptake, clean = (
        np.stack([1 - chances, chances], -1),
        random.dirichlet(np.full(outcomes, 0.6), (count, 1, 2)),
    )
    touched = random.random((count, 2)) ** 4 * (touch is not None)
    seen = clean + touched[..., None, None] * (
        random.dirichlet(np.full(outcomes, 0.2), (count, 2, 2)) - clean
    )
    people = arms[..., None] * uptake
    group = arms if among is None else people[..., among]
    tried = (
        np.einsum("nz,nzxy,xy->n", group, seen, scores)
        + np.einsum("nzx,nzxy->n", people, seen * cells - rates[2] * entr(seen))
        - rates[1] * np.einsum("nz,nzx->n", arms, entr(uptake))
        - rates[0] * entr(arms).sum(axis=1)
        + (touch or 0) * (arms * touched).sum(axis=1)
    )
    assert descend(costs, best, 0)[0].min() - 1e-4 <= lower + 1e-9 <= tried.min()
    assert touch is not None or tried.min() < lower + 0.02 * outcomes


def test_a_search_cut_short_keeps_a_lower_bound():
    random = np.random.default_rng(0)
    costs = Costs(random.normal(size=(3, 2, 2, 1, 50)), None, random.normal(size=(2, 2)), np.full(3, 2.0))
    least = descend(costs, least_cost(costs, 1e-7)[1], 0)[0].min(axis=0)
    assert (least_cost(costs, 1e-7, most_boxes=1)[0] <= least).all()


def test_with_no_duals_the_cheapest_state_is_an_unconfounded_reference():
    uptake, response = np.array([[0.2, 0.3], [0.1, 0.4]]), np.array([[0.9, 0.1], [0.35, 0.65]])
    tables, rates = Tables.of(Evidence((uptake[..., None] * response)[None]), Confounded()), np.arange(1.0, 4)
    costs = Costs(tables_last(np.tensordot(rates, tables.surprisals, 1)), None, np.zeros((2, 2)), rates)
    (lower,), best, _ = least_cost(costs, 1e-7)
    assert -2e-7 < lower <= 0
    assert best[:, :, descend(costs, best, 0)[0].argmin(), 0] == pytest.approx(response, abs=1e-3)


@pytest.mark.parametrize("radius", [0.5, 8.0, 3000.0])
def test_the_knots_cover_the_region_from_below(radius):
    counts = np.array([0, 0.3, 1, 2, 10, 300, 5000, 1e6]).reshape(1, 2, 2, 2)
    tables = Tables.of(Evidence(counts / counts.sum(), counts, radius), Confounded())
    cells = (
        counts.ravel(),
        counts.sum() * tables.knots.reshape(8, -1),
        radius * tables.deviances.reshape(8, -1),
    )
    for count, knots, deviances in zip(*cells, strict=True):
        expected = np.concatenate(
            [np.geomspace(1e-12, counts.sum(), 4000), np.linspace(0, knots[-1], 4000)[1:]]
        )
        true = 2 * (rel_entr(count, expected) - count + expected)
        assert (expected[true <= radius] <= knots[-1]).all()
        assert (np.interp(expected, knots, deviances) <= true + 1e-8)[expected <= knots[-1]].all()


@pytest.mark.parametrize("rows", [[[40, 60]], [[30, 5], [200, 300], [2, 0]], [[50, 50], [0, 0]]])
def test_the_allowances_for_the_arms_shares_hold_across_the_region(rows):
    rows, radius, random = np.array(rows, float), 12.0, np.random.default_rng(0)
    counts = rows[..., None, None] * np.full((2, 2), 0.25)
    evidence = Evidence(counts / counts.sum(), counts, radius)
    shares, fixed = ArmShares(evidence), Tables.of(evidence, Exchangeable()).arms
    truths = random.gamma(rows / 5 + 0.3, size=(4000, *rows.shape))
    truths /= truths.sum(axis=(1, 2), keepdims=True)
    truths = truths[2 * rel_entr(rows, rows.sum() * truths).sum(axis=(1, 2)) <= radius][:300]
    assert len(truths) == 300
    for truth in truths:
        strata = truth.sum(axis=1, keepdims=True)
        used = 2 * rel_entr(rows, rows.sum(axis=1, keepdims=True) * truth / strata).sum() / radius
        step, assumed = np.searchsorted(shares.deviances, used, "right") - 1, strata * fixed
        chances = (assumed > truth) * random.random()  # All in the arms that the sample overstates.
        mean = (truth * chances).sum()
        assert (assumed * chances).sum() <= shares.inflated(mean, 1.0)[step] + 1e-12
        assert np.abs(assumed - truth).sum() / 2 <= shares.variation()[step]
        assert (np.abs(assumed - truth) * chances).sum() <= shares.moved(mean)[step] + 1e-12


def test_the_spread_covers_the_arms_of_every_model_in_the_region():
    scores, tightest = np.array([[0.0, -1.0], [-0.2, 0.8]]), np.inf
    for seed in range(40):
        model = simulate.valid(rng=seed, confounding=(0.5, 1))
        counts = model.sample(300, rng=seed).mass
        deviance = 2 * rel_entr(counts, 300 * model.table.joint).sum()
        by_arm = np.einsum(
            "u,uz,uxy,xy->z", model.confounder[0], model.treatment[0, :, :, 1], model.outcome[0, :, 0], scores
        )
        spread = ArmShares(Evidence(counts / 300, counts, deviance)).spread(scores, 1)
        assert np.ptp(by_arm) <= spread
        tightest = min(tightest, spread)
    assert tightest < 1


def test_layers_add_up_to_the_contrast():
    model = simulate.continuous(rng=0, levels=(2, 5, 4))
    scores = np.random.default_rng(0).integers(-2, 3, (5, 4)) * np.array([1.0, 0, 1, 1, 0])[:, None]
    # A table whose cells are the counterfactuals of those who took treatment 1 is merged as the contrast is.
    parts = layers(
        Goal(Least.CONTRAST, Contrast(scores)), Evidence(model.counterfactual[None, None, :, 1]), ModelClass()
    )
    total = sum((goal.contrast.scores * merged.joint[0, 0]).sum() for goal, merged, _ in parts)
    assert total == pytest.approx((scores * model.counterfactual[:, 1]).sum())


def test_chains_keep_only_pairs_of_the_order():
    assert chains_of(NoDefiers(((2, 0), (0, 1), (2, 1)))) == ((2, 0, 1),)
    assert chains_of(NoDefiers(((0, 1), (1, 0)))) == ((0, 1),)
    assert chains_of(NoDefiers(((0, 1), (0, 2), (1, 3), (2, 3)))) == ((0, 1, 3),)
