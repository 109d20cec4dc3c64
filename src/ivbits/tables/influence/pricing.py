"""The least cost of a state of the confounder, for many tables at once. This is the one global step of a proof.

A state is s = (π(z), a(x|z), b(y|x)), and puts mass q = π·a·b on the cells. In nats, it costs

    Σ scores·b + Σ cells·q - λ_z·H(π) - λ_x·Σ π·H(a) - λ_y·Σ π·a·H(b).

For a fixed b the best π and a have closed forms, and for a fixed π and a so has the best b. So where either b or a
is two numbers, `least_cost` searches a square. The tables' axis comes last in every array but `cheapest_state`'s.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from ivbits.core.arrays import Floats, Indices, normalised
from ivbits.tables.influence.boxes import Minima, minimise
from ivbits.tables.model.assumptions import MonotoneResponse

Chains = tuple[tuple[int, ...], ...]

_COLDEST = 1e-12  # Raising a λ to this lowers every cost, so a floor stays a floor.
_UNSEEN = 1e-6  # Stands in for a chance of zero under a logarithm.
_ROUNDING = 1e-13  # As a share of the largest term in a cost.


@dataclass(frozen=True, eq=False)
class Costs:
    """What a state pays.

    Attributes:
        cells: Axes (z, x, y, table).
        scores: Axes (x, y, table).
        entropies: λ_z, λ_x and λ_y, none negative. Axes (part, table).
        arms: π, with axes (z, table), or None if the state chooses it.
        among: The scores count only for those who take this treatment.
        chains: Disjoint lists of arms, along which the second of two treatments may not grow rarer.
        touch: The price of touching someone with a leak, or None if there is none. It needs two outcomes.
        order: What b must obey. For `least_cost`, it is about two outcomes and the first two treatments.
    """

    cells: Floats
    scores: Floats
    entropies: Floats
    arms: Floats | None
    among: int | None = None
    chains: Chains = ()
    touch: float | None = None
    order: MonotoneResponse = field(default_factory=MonotoneResponse)

    def take(self, tables: Indices) -> Self:
        return replace(
            self,
            cells=self.cells[..., tables],
            scores=self.scores[..., tables],
            entropies=self.entropies[:, tables],
            arms=None if self.arms is None else self.arms[:, tables],
        )


class Cheapest(NamedTuple):
    """A proven floor under each table's least cost, and the cost and the b of the best state found."""

    lower: Floats
    value: Floats
    response: Floats


def cheapest_state(
    reference: Floats,
    prices: Floats,
    scores: Floats,
    multipliers: ArrayLike,
    arms: Floats | None,
    *,
    tolerance: float = 1e-4,
    among: int | None = None,
) -> Cheapest:
    """Minimise Σ scores·b - Σ prices·π·a·b + Σ λ·(a part's divergence from the reference, in nats).

    Here the tables' axis comes first. There are two outcomes, and any treatment after the second always gives the
    first of them.

    Args:
        reference: P(z, x, y), with axes (table, z, x, y). States avoid any cell where it is zero.
        prices: The same axes.
        scores: Axes (x, y) or (table, x, y).
        multipliers: λ for the instrument, the treatment and the outcome. Axes (part) or (table, part).
        arms: π for an exchangeable instrument, with axes (table, z). It need not sum to one. None frees π.
    """
    count = len(reference)
    entropies = np.broadcast_to(np.asarray(multipliers, float), (count, 3)).T.copy()
    if arms is not None:
        entropies[0] = 0.0
    cells = (surprisals(reference) * entropies[..., None, None, None]).sum(axis=0) - prices
    # At this cost a state does better to leave the cell, whatever that takes.
    barred = 1e3 * (1 + np.abs(cells).max(axis=(1, 2, 3), keepdims=True) + np.abs(scores).max())
    costs = Costs(
        np.moveaxis(np.where(reference > 0, cells, cells + barred), 0, -1),
        np.moveaxis(np.broadcast_to(scores, (count, *reference.shape[2:])), 0, -1),
        entropies,
        None if arms is None else arms.T,
        among,
    )
    found, responses = least_cost(costs, tolerance)
    best, table = found.values.argmin(axis=0), np.arange(count)
    return Cheapest(found.lower, found.values[best, table], np.moveaxis(responses[:, :, best, table], -1, 0))


def surprisals(reference: Floats) -> Floats:
    """Return -log of R(z), R(x|z) and R(y|x,z), with axes (part, table, z, x, y)."""
    arms, uptake = reference.sum(axis=(2, 3), keepdims=True), reference.sum(axis=3, keepdims=True)
    chances = np.broadcast_arrays(normalised(arms, 1), normalised(uptake, 2), normalised(reference, 3))
    return np.asarray(-np.log(np.where(np.stack(chances) > 0, chances, _UNSEEN)))


def least_cost(costs: Costs, tolerance: float, most_boxes: int = 2000) -> tuple[Minima, Floats]:
    """Bracket each table's least cost. Return too the b of each block's best state, with axes (x, y, block, table).

    With two outcomes, any treatment after the second always gives the first. With more, there must be two
    treatments, at most two arms, a fixed π and no leak.
    """
    arms, treatments, outcomes, _ = costs.cells.shape
    weight = 1.0 if costs.arms is None else costs.arms.sum(axis=0)
    direction = costs.order.direction(0, 1, np.arange(2.0))

    def by_response(tables: Indices, first: Floats, second: Floats) -> Floats:
        cost = respond(costs.take(tables), _responses(first, second, treatments)).cost
        # A box on the diagonal is cut to a triangle, whose points are mixtures of the three corners that are left.
        return np.where(direction * (second - first) < 0, math.inf, cost) if direction else cost

    def by_uptake(tables: Indices, first: Floats, second: Floats) -> Floats:
        part = costs.take(tables)
        uptake = _uptake(first, second, arms)
        assert part.arms is not None
        masses = uptake * part.arms[:, None, None, None]
        cost = best_response(part, masses)[0] - part.entropies[1] * _entropy(masses, uptake).sum(axis=(0, 1))
        for low, high in (pair for chain in costs.chains for pair in pairwise(chain)):
            cost = np.where(uptake[low, 1] > uptake[high, 1], math.inf, cost)
        return np.asarray(cost)

    if outcomes == 2:
        found = minimise(
            by_response, weight * costs.entropies[2], tolerance, most_boxes=most_boxes, width=arms
        )
        responses = np.stack(np.broadcast_arrays(*_responses(found.points[:1], found.points[1:], treatments)))
    else:
        assert treatments == 2 and arms <= 2 and costs.arms is not None and costs.touch is None
        found = minimise(
            by_uptake, weight * costs.entropies[1], tolerance, most_boxes=most_boxes, width=outcomes
        )
        masses = _uptake(found.points[:1], found.points[1:], arms) * costs.arms[:, None, None, None]
        responses = best_response(costs, masses)[1]
    size = np.abs(costs.cells).max(axis=(0, 1, 2)) + np.abs(costs.scores).sum(axis=(0, 1))
    size = size + costs.entropies.sum(axis=0) + abs(costs.touch or 0.0)
    return found._replace(lower=found.lower - _ROUNDING * arms * size), responses[:, :, 0]


class Reply(NamedTuple):
    """The best that a state can do with a given b. Each list runs over the treatments.

    Attributes:
        cost: Axes (k, k, table).
        options: What each treatment costs in each arm. Axes (z, k, k, table).
        by_arm: The cost in each arm, with the same axes.
        seen: b(y|x,z), which is b itself without a leak. Axes (z, y, k, k, table).
        touched: The chance of being touched by the leak. Axes (z, k, k, table).
    """

    cost: Floats
    options: list[Floats]
    by_arm: Floats
    seen: list[Floats]
    touched: list[Floats]


def respond(costs: Costs, response: Sequence[Floats] | Floats) -> Reply:
    """Choose all of a state but its b, which has for each treatment axes (y, k, k, table) that broadcast."""
    for_arm, for_treatment, for_outcome = np.maximum(costs.entropies, _COLDEST)
    score = sum((costs.scores[x][:, None, None] * b).sum(axis=0) for x, b in enumerate(response))
    options, seen, touched = [], [], []
    for x, clean in enumerate(response):
        b, share, extra = (clean[None], np.zeros(1), 0.0) if costs.touch is None else _leak(costs, x, clean)
        option = (costs.cells[:, x, :, None, None] * b).sum(axis=1) - for_outcome * _entropy(b, b).sum(axis=1)
        options.append(option + extra + score if x == costs.among else option + extra)
        seen.append(b)
        touched.append(share)
    if costs.chains and costs.arms is not None:
        options[1] = options[0] - _rising(options[0] - options[1], costs.arms, costs.chains)
    by_arm = reduce(lambda one, other: _soft_minimum(one, other, for_treatment), options)
    arms = costs.arms
    cost = _choose(by_arm, for_arm)[0] if arms is None else (arms[:, None, None] * by_arm).sum(axis=0)
    return Reply(cost + score if costs.among is None else cost, options, by_arm, seen, touched)


def best_uptake(costs: Costs, reply: Reply) -> tuple[Floats, Floats]:
    """Return the π and the a that achieve a reply's cost. Axes (z, 1, k, k, table) and (z, x, k, k, table)."""
    for_arm, for_treatment, _ = np.maximum(costs.entropies, _COLDEST)
    uptake = _choose(np.stack(np.broadcast_arrays(*reply.options)), for_treatment)[1]
    arms = _choose(reply.by_arm, for_arm)[1] if costs.arms is None else costs.arms[:, None, None]
    return arms[:, None], uptake.swapaxes(0, 1)


def best_response(costs: Costs, masses: Floats) -> tuple[Floats, Floats]:
    """Given π·a and no leak, return the least of the costs that depend on b, and that b: axes (x, y, k, k, table)."""
    takers = masses.sum(axis=0)
    group = 1.0 if costs.among is None else takers[costs.among]
    linear = costs.scores[:, :, None, None] * group
    for cells, mass in zip(costs.cells, masses, strict=True):
        linear = linear + cells[:, :, None, None] * mass[:, None]
    cost, response = _choose(linear.swapaxes(0, 1), np.maximum(costs.entropies[2] * takers, _COLDEST))
    return cost.sum(axis=0), response.swapaxes(0, 1)


def unseen_swing(scores: Floats, among: int | None) -> Floats:
    """Return how far a leak can move the score of one who takes each treatment, through the outcomes not seen."""
    spans = np.ptp(scores, axis=1)
    swing = spans.sum(axis=0) - spans
    return np.asarray(swing if among is None else (swing.T * (np.arange(len(spans)) == among)).T)


def _leak(costs: Costs, x: int, clean: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the best b(y|x,z), the chance of being touched, and the cost of the touch, for those who take x."""
    assert costs.touch is not None
    price = costs.touch - unseen_swing(costs.scores, costs.among)[x]
    own = (costs.scores[x, 1] - costs.scores[x, 0]) * (costs.among in (None, x))
    slope = (costs.cells[:, x, 1] - costs.cells[:, x, 0] + own)[:, None, None]
    heat = np.maximum(costs.entropies[2], _COLDEST)
    least, most = ((1 - np.tanh((slope + sign * np.maximum(price, 0)) / (2 * heat))) / 2 for sign in (1, -1))
    chance = np.clip(clean[1], least, most)
    touched = np.where(price < 0, 1.0, np.abs(chance - clean[1]))
    return np.stack([1 - chance, chance], axis=1), touched, price * touched + own * (chance - clean[1])


def _rising(gains: Floats, arms: Floats, chains: Chains) -> Floats:
    """Return the isotonic regression of `gains` along each chain: the max over s ≤ z of the min over t ≥ z of means."""
    fitted = gains.copy()
    for chain in map(list, chains):
        weights = np.maximum(arms[chain], 1e-15)[:, None, None]
        weighted = weights * gains[chain]
        best = np.full(weighted.shape, -math.inf)
        for start in range(len(chain)):
            means = weighted[start:].cumsum(axis=0) / weights[start:].cumsum(axis=0)
            best[start:] = np.maximum(best[start:], np.minimum.accumulate(means[::-1], axis=0)[::-1])
        fitted[chain] = best
    return fitted


def _responses(first: Floats, second: Floats, treatments: int) -> list[Floats]:
    chances = [first, second, *[np.zeros((1, 1, 1))] * (treatments - 2)]
    return [np.stack([1 - chance, chance]) for chance in chances[:treatments]]


def _uptake(first: Floats, second: Floats, arms: int) -> Floats:
    return np.stack([np.stack([1 - chance, chance]) for chance in np.broadcast_arrays(first, second)[:arms]])


def _entropy(mass: Floats, chance: Floats) -> Floats:
    return np.asarray(-mass * np.log(np.maximum(chance, 1e-300)))


def _soft_minimum(one: Floats, other: Floats, heat: Floats) -> Floats:
    distance = np.maximum(np.abs(one - other) * (-1 / heat), -50.0)
    return np.asarray(np.minimum(one, other) - heat * np.log1p(np.exp(distance)))


def _choose(options: Floats, heat: Floats) -> tuple[Floats, Floats]:
    """Minimise Σ p·options - heat·H(p) over distributions p along the first axis. Return the minimum and p."""
    least = options.min(axis=0)
    odds = np.exp(np.maximum((least - options) / heat, -100.0))
    total = odds.sum(axis=0)
    return least - heat * np.log(total), odds / total
