"""The closed forms of docs/proofs/means.md, against brute force and against sharp values."""

import numpy as np
import pytest
from scipy.special import rel_entr

from ivbits.studies.means.charges import Coin, Design, Duals, chained, jointly, within_arms
from ivbits.studies.means.fits import Fitted
from ivbits.studies.means.rules import charged
from ivbits.studies.means.tuning import Chooser, Problem, Weighting


def test_a_coins_line_lies_above_every_state_and_touches_their_hull() -> None:
    rng = np.random.default_rng(0)
    chance = np.r_[0.5, 1e-9, 1 - 1e-9, rng.beta(0.4, 0.4, 300)][:, None]
    curvature = 2 + np.exp(rng.uniform(-20, 9, chance.shape)) * rng.choice([-1e-4, 1], chance.shape)
    line = Coin(chance).line(curvature, np.ones(1))
    a = np.hstack([np.linspace(0, 1, 4001) + 0 * chance, chance])
    value = curvature * (a - chance) ** 2 - rel_entr(a, chance) - rel_entr(1 - a, 1 - chance)
    slack = line.height + line.slope * (a - chance) - value
    assert slack.min() > -1e-10
    assert line.height.max() > 1
    for side in (a <= chance, a >= chance):
        assert np.where(side, slack, np.inf).min(axis=1).max() < 1e-3


@pytest.mark.parametrize("route", [within_arms, chained, jointly])
@pytest.mark.parametrize(("arms", "levels"), [(1, 2), (2, 2), (2, 3), (5, 3)])
def test_no_state_gains_more_than_it_is_charged(route, arms: int, levels: int) -> None:
    """Climb from random states by best responses, and compare each state on the way with its charge."""
    rng, n = np.random.default_rng(arms + levels), 2000
    share = rng.dirichlet(np.ones(arms), n).T
    taken = rng.dirichlet(np.full(levels, 0.7), (arms, n)).transpose(2, 0, 1)
    taken[:, 0, ::3] = np.eye(levels)[0][:, None]
    weights = rng.normal(size=(2, arms, n))
    first, second, *variance = np.exp(rng.normal(-1, 1, (4, 1, 1, n)))
    duals = Duals(first, second, np.concatenate(variance), np.ones((2, 1, 1)))
    level, slope = route(weights, Design(share[None], Coin(taken[:2])), duals)
    shift, closest = 5 * rng.normal(size=(2, 1, n)), np.full(n, np.inf)
    for _ in range(25):
        gain = np.concatenate([weights * shift - slope, np.zeros((levels - 2, arms, n))])
        a = taken * np.exp(
            (np.where(taken > 0, gain, -np.inf) - np.where(taken > 0, gain, -np.inf).max(0)) / second
        )
        a /= a.sum(axis=0)
        divergence = rel_entr(a, taken).sum(axis=0)
        charge = level[0] + (slope * (a - taken)[:2]).sum(axis=0)
        worth = (weights * shift * a[:2]).sum(axis=0) - second[0] * divergence - charge
        pi = share if route is within_arms else share * np.exp((worth - worth.max(axis=0)) / first[0])
        pi = pi / pi.sum(axis=0)
        bias = (weights * (pi * a[:2] - share * taken[:2])).sum(axis=1, keepdims=True)
        shift = bias / (2 * duals.variance)
        spent = first[0] * rel_entr(pi, share) + pi * (second[0] * divergence + charge)
        closest = np.minimum(closest, spent.sum(axis=0) - (bias * shift / 2).sum(axis=(0, 1)))
    assert closest.min() > -1e-9
    if arms == 1:
        assert np.median(closest) < 1e-6


def solve(joint, means, bits: float, variances) -> list[float]:
    """Return the mean score of each end over the cells of a known table."""
    joint, means = np.array(joint).T, np.array(means).T
    x, z = np.nonzero(joint)
    arms, each = joint.sum(axis=0)[None, :, None], np.ones(len(x))
    took = x == np.arange(2)[:, None]
    cells = Fitted(
        arms * each,
        joint[..., None] / arms * each,
        means[..., None] * each,
        joint[..., None] * each,
        z,
        took,
        means[x, z],
    )
    design, limits, ends = (
        Design(arms, Coin(cells.chances[..., :1])),
        np.r_[0, bits * np.log(2), variances],
        [],
    )
    for sign in (1, -1):
        weighting = Weighting.of(
            joint[..., None], design.taken.chance, sign * np.array([-1.0, 1.0])[:, None, None], np.True_
        )
        pooled, lean = ((part[..., 0] * joint * means).sum(axis=1) for part in weighting)
        mean = np.r_[pooled.sum(), lean, limits]
        choice = Chooser(exchangeable=True).choose(
            Problem(design, weighting, np.ones(1), mean, np.zeros((7, 7)), 0.0, 0.0)
        )
        weights = weighting.at(choice.tilt) * each
        centre, charge = charged(cells, Design(cells.arms, Coin(cells.chances)), weights, choice)
        scores = (
            sign * (centre[1] - centre[0])
            + (cells.own(weights) * took * (cells.outcome - centre)).sum(0)
            - charge
        )
        ends.append(sign * (joint[x, z] @ scores - limits @ choice.multipliers))
    return ends


def test_the_bounds_are_sharp_where_the_treatment_varies_in_one_way() -> None:
    # Half of people have a = 0.7 and half 0.3, which moves each mean by 0.4 of the deviation of d.
    bits = 0.1187091007693073
    assert solve([[0.25, 0.25]] * 2, [[0, 1]] * 2, bits, [0.25, 0.25]) == pytest.approx([0.6, 1.4], abs=1e-3)
    one_sided = solve([[0.5, 0], [0.25, 0.25]], [[0, 0], [-0.1, 2]], bits / 2, [0.25, 1])
    assert one_sided == pytest.approx([1.6, 2.4], abs=1e-3)


def test_with_two_sided_compliance_they_hold_the_sharp_bounds_with_little_to_spare() -> None:
    # A conic program over a fine grid of states gives [0.805, 1.415].
    lower, upper = solve([[0.48, 0.12], [0.12, 0.28]], [[0, 1.3], [-0.2, 1.1]], 0.1, [0.3, 0.5])
    assert 0.775 < lower <= 0.805
    assert 1.415 <= upper < 1.425
