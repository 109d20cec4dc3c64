"""Bounds given many small fixed effects, which move the instrument and the outcome, against known effects."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import ivbits

ROLES = {"instrument": "z", "treatment": "x", "outcome": "y", "fixed_effects": "block", "repeats": 1}


def blocks(count, size):
    rng, block = np.random.default_rng(0), np.repeat(np.arange(count), size)
    return rng, block, rng.normal(size=count)[block]


def test_the_propensity_score_is_each_blocks_share():
    rng, block, level = blocks(200, 5)
    z = (level + rng.normal(size=1000) > [[-0.5], [0.5]]).sum(axis=0)
    study = ivbits.adjust(pd.DataFrame({"block": block, "z": z, "x": z > 0, "y": level > 0}), **ROLES)
    rows = study.sample
    shares = pd.get_dummies(rows.z).groupby(rows.levels["block"]).transform("mean")
    np.testing.assert_allclose(study.fit_instrument().predict(rows, 0), shares, atol=1e-8)


def test_in_pairs_it_is_the_chance_given_that_one_is_in_each_arm():
    rng, block, level = blocks(3000, 2)
    v = rng.normal(size=6000) + level
    z = rng.random(6000) < expit(level + np.abs(v) - 1)
    study = ivbits.adjust(
        pd.DataFrame({"block": block, "v": v, "z": z, "x": z, "y": z}), **ROLES, covariates="v"
    )
    rows = study.sample
    odds = pd.DataFrame({"odds": np.exp(np.abs(rows.numbers["v"])), "z": rows.z})
    totals = odds.groupby(rows.levels["block"]).transform("sum")
    truth = np.where(totals.z == 1, odds.odds / totals.odds, totals.z / 2)
    assert np.abs(study.fit_instrument().predict(rows, 0)[:, 1] - truth)[totals.z == 1].mean() < 0.04


@pytest.mark.parametrize("size", [3, 12])
def test_bounds_meet_at_the_effect_when_every_block_has_both_arms(size):
    rng, block, level = blocks(12_000 // size, size)
    z = np.arange(12_000) % size < rng.binomial(size, expit(1.5 * level[::size])).clip(1, size - 1)[block]
    chances = expit(2 * level + np.outer([0, 1], level**2))
    frame = pd.DataFrame(
        {"block": block, "z": z, "x": z, "y": rng.random(12_000) < np.where(z, *chances[::-1])}
    )
    lower, upper = ivbits.bounds(ivbits.adjust(frame, **ROLES)).interval
    assert lower < np.diff(chances.mean(axis=1)).item() < upper < lower + 0.08


def test_blocks_that_do_nothing_cost_little_under_a_limit():
    rng, block, _ = blocks(150, 20)
    z, x, y = rng.random((3, 3000))
    frame = pd.DataFrame({"block": block, "z": z < 0.5, "x": x < 0.2 + 0.6 * (z < 0.5), "y": y < 0.5})
    lower, upper = ivbits.bounds(ivbits.adjust(frame, **ROLES), influence=0, budget=0.3).interval
    assert lower < 0 < upper < lower + 0.18


def test_a_mean_allows_for_effects_that_differ_between_blocks():
    rng, block, level = blocks(400, 6)
    z = rng.random(2400) < expit(level)
    x, gain = rng.random(2400) < expit(1.2 * level + 2 * z - 1), 1.5 * np.minimum(level**2, 3)
    frame = pd.DataFrame({"block": block, "z": z, "x": x, "y": level + gain * x + rng.normal(size=2400)})
    lower, upper = ivbits.bounds(
        ivbits.adjust(frame, **ROLES), influence=0, estimand="mean_difference"
    ).interval
    assert lower < gain.mean() < upper
