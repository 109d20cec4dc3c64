"""The pricing step: the least cost of a state of the confounder, for many tables at once.

A state is s = (π(z), a(x|z), b(y|x)), and puts mass q = π·a·b on the cells. In nats, it costs

    Σ scores·b + Σ cells·q - λ_z·H(π) - λ_x·Σ π·H(a) - λ_y·Σ π·a·H(b).

For a fixed b the best π and a have closed forms, and for a fixed π and a so has the best b. So where either b or a
is two numbers, `least_cost` searches a square. That is the one global step of a proof.

Every array ends with the axes (state, table), which the docstrings leave out.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from ivbits.core.arrays import Floats, Indices
from ivbits.tables.model.assumptions import MonotoneResponse

Chains = tuple[tuple[int, ...], ...]

_COLDEST = 1e-12  # Raising a λ to this lowers every cost, so a lower bound stays one.
_ROUNDING = 1e-13  # As a share of the largest term in a cost.
_BLOCKS, _SPLIT = 3, 4  # Along each side: of the square, and of a box. Each block's best point is reported.
_DEEPEST = 9
_BATCH = 1 << 17  # Numbers in one array, few enough to stay in the cache.


class Costs(NamedTuple):
    """What a state pays. Only `cells` and `arms` differ between the tables.

    Attributes:
        cells: Axes (z, x, y).
        arms: π, with axis (z), or None if the state chooses it. It need not sum to one.
        scores: Axes (x, y).
        entropies: λ_z, λ_x and λ_y, none negative.
        among: The scores count only for those who take this treatment.
        order: What b must obey. For `least_cost`, it is about two outcomes and the first two treatments.
        chains: Disjoint lists of arms, along which the second of two treatments may not grow rarer.
        touch: The cost of touching someone with a leak, or None if there is none. It needs two outcomes.
    """

    cells: Floats
    arms: Floats | None
    scores: Floats
    entropies: Floats
    among: int | None = None
    order: MonotoneResponse = MonotoneResponse()
    chains: Chains = ()
    touch: float | None = None

    def take(self, tables: Indices) -> Self:
        arms = None if self.arms is None else self.arms[..., tables]
        return self._replace(cells=self.cells[..., tables], arms=arms)

    def people(self, uptake: Floats) -> Floats:
        """Return π·a."""
        return uptake if self.arms is None else uptake * self.arms[:, None]


class States(NamedTuple):
    """States of the confounder.

    Attributes:
        uptake: a(x|z) where π is fixed, or else π·a. Axes (z, x).
        response: b(y|x). Axes (x, y).
        shift: What a leak adds to b. Axes (z, x, y), of which the first has length one if there is no leak.
        touched: The chance of being touched by the leak. Axes (z, x), likewise.
    """

    uptake: Floats
    response: Floats
    shift: Floats
    touched: Floats

    @classmethod
    def sealed(cls, uptake: Floats, response: Floats, arms: int = 1) -> Self:
        """Return states that no leak touches."""
        shift = np.zeros((arms, *response.shape))
        return cls(uptake, response, shift, shift[:, :, 0])

    def take(self, states: Indices) -> "States":
        """Keep each table's own choice of states."""
        return States(*(part[..., states, np.arange(states.shape[1])] for part in self))

    def first(self, count: int) -> "States":
        return States(*(part[..., :count, :] for part in self))

    def joined(self, *others: "States") -> "States":
        return States(*(np.concatenate(parts, axis=-2) for parts in zip(self, *others, strict=True)))


def tables_last(array: Floats) -> Floats:
    """Turn axes (table, …) into (…, state, table), with one state."""
    return np.ascontiguousarray(np.moveaxis(array[..., None], 0, -1))


def least_cost(costs: Costs, tolerance: float, most_boxes: int = 2000) -> tuple[Floats, Floats, int]:
    """Return a proven lower bound on each table's least cost, the b of some cheap states, and how many were tried.

    With two outcomes, any treatment after the second always gives the first. With more, there must be two
    treatments, at most two arms, a fixed π and no leak.
    """
    arms, treatments, outcomes, _, count = costs.cells.shape
    weight = np.ones(count) if costs.arms is None else costs.arms.sum(axis=(0, 1))
    direction = costs.order.direction(0, 1, np.arange(2.0))

    def by_response(part: Costs, first: Floats, second: Floats) -> Floats:
        cost = _respond(part, _laws(first, second, treatments))[0]
        # A box on the diagonal is cut to a triangle, whose points are mixtures of the three corners that are left.
        return np.where(direction * (second - first) < 0, math.inf, cost) if direction else cost

    def by_uptake(part: Costs, first: Floats, second: Floats) -> Floats:
        uptake = _stacked(_laws(first, second, 2))[:arms]
        people = part.people(uptake)
        cost = best_response(part, people)[0] + part.entropies[1] * (people * log(uptake)).sum(axis=(0, 1))
        for low, high in (pair for chain in costs.chains for pair in pairwise(chain)):
            cost = np.where(uptake[low, 1] > uptake[high, 1], math.inf, cost)
        return np.asarray(cost)

    search = partial(_branch_and_bound, costs, tolerance, most_boxes)
    if outcomes == 2:
        lower, points, tried = search(by_response, weight * costs.entropies[2])
        response = _stacked(_laws(points[0], points[1], treatments))
    else:
        assert treatments == 2 and arms <= 2 and costs.arms is not None and costs.touch is None
        lower, points, tried = search(by_uptake, weight * costs.entropies[1])
        response = best_response(costs, costs.people(_stacked(_laws(points[0], points[1], arms))))[1]
    size = np.abs(costs.scores).sum() + costs.entropies.sum() + abs(costs.touch or 0.0)
    return lower - _ROUNDING * arms * (size + np.abs(costs.cells).max(axis=(0, 1, 2, 3))), response, tried


def _branch_and_bound(
    costs: Costs,
    tolerance: float,
    most_boxes: int,
    evaluate: Callable[[Costs, Floats, Floats], Floats],
    curvature: Floats,
) -> tuple[Floats, Floats, int]:
    """Bound each table's minimum over two chances, each written as sin² of an angle, to within `tolerance`.

    On a box whose sides span an angle Δ, the function must be nowhere below its least corner by more than
    curvature·sin²Δ. At most `most_boxes` are split at one depth, on average for a table.
    """
    count, cells, tried = len(curvature), _BLOCKS, 0
    first = np.indices((_BLOCKS, _BLOCKS, count)).reshape(3, -1)
    corner, block = first[:2], np.arange(first.shape[1])
    lower, values, points = np.full(count, math.inf), np.full(len(block), math.inf), np.zeros(corner.shape)
    step = _BATCH // (costs.cells[:, 0, :, 0, 0].size * (_SPLIT + 1) ** 2) + 1
    for depth in reversed(range(_DEEPEST)):
        corner, cells, table = corner * _SPLIT, cells * _SPLIT, block % count
        rows, columns = (
            np.sin((corner[:, None] + np.arange(_SPLIT + 1)[:, None]) * (math.pi / 2 / cells)) ** 2
        )
        batches = (slice(start, start + step) for start in range(0, len(block), step))
        nodes = np.dstack(
            [evaluate(costs.take(table[None, at]), rows[:, None, at], columns[None, :, at]) for at in batches]
        )
        tried += nodes.size
        found = nodes.min(axis=(0, 1))
        np.minimum.at(values, block, found)
        row, column, box = np.nonzero((nodes == values[block]) & (found < math.inf))
        points[:, block[box]] = rows[row, box], columns[column, box]

        edges = np.minimum(nodes[1:], nodes[:-1])
        bounds = (
            np.minimum(edges[:, 1:], edges[:, :-1]) - curvature[table] * math.sin(math.pi / 2 / cells) ** 2
        )
        shortfall = values.reshape(-1, count).min(axis=0)[table] - bounds
        needed = tolerance if depth else math.inf
        if np.count_nonzero(shortfall > needed) > most_boxes * count:
            needed = np.sort(shortfall, axis=None)[-most_boxes * count]
        unsettled = shortfall > needed
        np.minimum.at(lower, table, np.where(unsettled, math.inf, bounds).min(axis=(0, 1)))
        *place, box = np.nonzero(unsettled)
        if not len(box):
            break
        block, corner = block[box], corner[:, box] + place
    return np.where(np.isnan(lower), -math.inf, lower), points.reshape(2, -1, count), tried


def descend(costs: Costs, response: Floats, steps: int) -> tuple[Floats, States]:
    """Alternate between the best π and a for b, and the best b for them. Return the states and what they cost."""
    for_arm, for_treatment, _ = np.maximum(costs.entropies, _COLDEST)
    for left in reversed(range(steps + 1 if costs.touch is None else 1)):
        response = in_order(costs.order, response)
        cost, options, by_arm = _respond(costs, response)
        uptake = _choose(_stacked(options), for_treatment)[1].swapaxes(0, 1)
        if costs.arms is None:
            uptake = uptake * _choose(by_arm, for_arm)[1][:, None]
        if left:
            response = best_response(costs, costs.people(uptake))[1]
    if costs.touch is None:
        return cost, States.sealed(uptake, response)
    shift, touched, _ = zip(*(_leak(costs, x, b) for x, b in enumerate(response)), strict=True)
    return cost, States(uptake, response, np.stack(shift, 1), np.stack(touched, 1))


def in_order(order: MonotoneResponse, response: Floats) -> Floats:
    """Make each b obey monotone response."""
    return order.mended(response.transpose(2, 3, 0, 1)).transpose(2, 3, 0, 1)


def _respond(costs: Costs, response: Sequence[Floats] | Floats) -> tuple[Floats, list[Floats], Floats]:
    """Return the least cost of a state with each b, what each treatment costs in each arm, and each arm's cost."""
    for_arm, for_treatment, for_outcome = np.maximum(costs.entropies, _COLDEST)
    score = sum(map(partial(np.einsum, "y,y..."), costs.scores, response))
    options = []
    for x, clean in enumerate(response):
        shift, _, extra = (0.0, None, 0.0) if costs.touch is None else _leak(costs, x, clean)
        seen = clean[None] + shift
        option = ((costs.cells[:, x] + for_outcome * log(seen)) * seen).sum(axis=1) + extra
        options.append(option + score if x == costs.among else option)
    if costs.chains and costs.arms is not None:
        options[1] = options[0] - _rising(options[0] - options[1], costs.arms, costs.chains)
    by_arm = reduce(partial(_soft_minimum, for_treatment), options)
    cost = _choose(by_arm, for_arm)[0] if costs.arms is None else (costs.arms * by_arm).sum(axis=0)
    return cost + score if costs.among is None else cost, options, by_arm


def best_response(costs: Costs, people: Floats) -> tuple[Floats, Floats]:
    """Given π·a and no leak, return the least of the costs that depend on b, and that b."""
    takers = people.sum(axis=0)
    group = np.ones_like(takers[0]) if costs.among is None else takers[costs.among]
    linear = np.multiply.outer(costs.scores.T, group) + np.einsum("zxy...,zx...->yx...", costs.cells, people)
    cost, response = _choose(linear, np.maximum(costs.entropies[2] * takers, _COLDEST))
    return cost.sum(axis=0), response.swapaxes(0, 1)


def unseen_swing(scores: Floats) -> Floats:
    """Return how far a leak can move the score of one who takes each treatment, through the outcomes not seen."""
    spans = np.ptp(scores, axis=1)
    return np.asarray(spans.sum() - spans)


def _leak(costs: Costs, x: int, clean: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the best shift in b, the chance of being touched, and the cost of the touch, for those who take x."""
    counted = costs.among in (None, x)
    net = costs.touch - unseen_swing(costs.scores)[x] * counted
    own = (costs.scores[x, 1] - costs.scores[x, 0]) * counted
    slope, heat = costs.cells[:, x, 1] - costs.cells[:, x, 0] + own, max(costs.entropies[2], _COLDEST)
    least, most = ((1 - np.tanh((slope + sign * max(net, 0)) / (2 * heat))) / 2 for sign in (1, -1))
    shift = np.clip(clean[1], least, most) - clean[1]
    touched = np.where(net < 0, 1.0, np.abs(shift))
    return np.stack([-shift, shift], axis=1), touched, net * touched + own * shift


def _rising(gains: Floats, arms: Floats, chains: Chains) -> Floats:
    """Return the isotonic regression of `gains` along each chain: the max over s ≤ z of the min over t ≥ z of means."""
    fitted = gains.copy()
    for chain in map(list, chains):
        weights = np.maximum(arms[chain], 1e-15)
        weighted = weights * gains[chain]
        best = np.full(weighted.shape, -math.inf)
        for start in range(len(chain)):
            means = weighted[start:].cumsum(axis=0) / weights[start:].cumsum(axis=0)
            best[start:] = np.maximum(best[start:], np.minimum.accumulate(means[::-1], axis=0)[::-1])
        fitted[chain] = best
    return fitted


def _laws(first: Floats, second: Floats, count: int) -> list[Floats]:
    """Return so many laws on two levels: two with these chances of the second level, and the rest with none."""
    return [np.array([1 - chance, chance]) for chance in [first, second, *[0 * first] * (count - 2)][:count]]


def _stacked(parts: list[Floats]) -> Floats:
    return np.array(np.broadcast_arrays(*parts))


def log(chances: Floats) -> Floats:
    """Return a logarithm that is finite at zero."""
    return np.asarray(np.log(np.maximum(chances, 1e-300)))


def _soft_minimum(heat: float, one: Floats, other: Floats) -> Floats:
    distance = np.maximum(np.abs(one - other) * (-1 / heat), -50.0)
    return np.asarray(np.minimum(one, other) - heat * np.log1p(np.exp(distance)))


def _choose(options: Floats, heat: Floats) -> tuple[Floats, Floats]:
    """Minimise Σ p·options - heat·H(p) over distributions p along the first axis. Return the minimum and p."""
    least = options.min(axis=0)
    odds = np.exp(np.maximum((least - options) / heat, -100.0))
    total = odds.sum(axis=0)
    return least - heat * np.log(total), odds / total
