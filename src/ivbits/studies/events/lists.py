"""Proven price lists, and the scores that they give to rows.

A list is a floor m, prices u on the cells, and a share of each arm, such that every state s has

    c(s) ≥ m + Σ u·q(s) + Σ λ·(the entropy of each part of s).

That mentions no fitted table, so any row may use any list. Each row takes the one that its own fitted table favours.
A *block* is a set of cells over which q sums to one: an arm if the instrument is exchangeable, or else the whole table.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ivbits.core.arrays import Floats, Indices, normalised
from ivbits.studies.events.groups import Chances, Groups
from ivbits.studies.events.search import propose
from ivbits.tables.influence.pricing import Costs, least_cost
from ivbits.tables.model.assumptions import MonotoneResponse

# A cell is priced as if it held this many more people, since one that looks empty may not be.
_UNSEEN_PEOPLE = 2.0
# Prices are sought, and proven, to this share of the margin of error.
_GAP = 0.015
_CELLS_AT_ONCE = 2**17


@dataclass(frozen=True, eq=False)
class Pricing:
    """What the prices are for.

    Attributes:
        cost: The goal is cost[0]·P(Y₀ = 1) + cost[1]·P(Y₁ = 1). Or else those are zero, and it is the mean of
            cost[2]·Y₀ − min(cost[2], 0) over the treated, times their share.
        caution: τ. Prices maximise the scores' mean less τ times their variance.
        margin: About how large the margin of error will be.
        people: The effective number of rows.
        direction: 1 if no one has Y₁ < Y₀, -1 if no one has Y₁ > Y₀, or else 0.
    """

    cost: Floats
    caution: float
    margin: float
    people: float
    direction: int = 0

    @property
    def gap(self) -> float:
        return _GAP * self.margin

    def by_shares(self, multipliers: Floats) -> bool:
        """Whether a state's cost in an arm is weighted by the arm's chance, which a list must then not overstate."""
        return bool(multipliers[1:].any() or self.cost[2])

    def propose(self, groups: Groups, multipliers: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """Return the share of each arm that each group may use, and then what `search.propose` does."""
        centres, exchangeable = groups.centres, multipliers[0] == np.inf
        shares = centres.z
        if exchangeable:
            shares = groups.floors if self.by_shares(multipliers) else centres.z * (groups.floors > 0)
        tables = shares[..., None, None] * centres.within
        softness = 1 / (2 * self.caution * (tables + _UNSEEN_PEOPLE / self.people))
        softness *= (centres.y > 0) * (shares[..., None, None] > 0)
        return shares, *propose(
            tables, softness, centres.logs, self.cost, multipliers, self.gap, self.direction
        )

    def lists(self, groups: list[Groups], multipliers: Floats) -> list["PriceLists"]:
        """Return proven lists for each set of groups."""
        exchangeable = multipliers[0] == np.inf
        proposed = zip(*(self.propose(part, multipliers)[:3] for part in groups), strict=True)
        shares, prices, spent = map(np.concatenate, proposed)
        z, x, y = (np.concatenate([getattr(part, axis) for part in groups]) for axis in "zxy")
        prices -= Chances(z, x, y).surprisal(multipliers)
        finite = np.nan_to_num(multipliers, posinf=0)
        floors = self._proven(prices, finite, shares if exchangeable else None)
        spent = np.einsum("p,gpz->gz", [*finite, 1.0], spent)
        if exchangeable:
            prices, spent = prices * shares[..., None, None], spent / np.where(shares > 0, shares, 1)
        else:
            shares, spent = np.ones((len(prices), 1)), np.zeros((len(prices), 1))
        arrays = floors, prices.reshape(*shares.shape, -1), shares, spent
        edges = np.cumsum([len(part.mass) for part in groups])[:-1]
        return [
            PriceLists(self, multipliers, *part)
            for part in zip(*(np.split(one, edges) for one in arrays), strict=True)
        ]

    def _proven(self, prices: Floats, multipliers: Floats, arms: Floats | None) -> Floats:
        """Return m for each list, by a global search over the states."""
        scores = np.zeros(prices.shape[2:])
        scores[:2, 1] = self.cost[:2]
        scores[0] += self.cost[2] * np.arange(2) - min(self.cost[2], 0)
        costs = Costs(
            np.moveaxis(-prices, 0, -1),
            np.repeat(scores[..., None], len(prices), axis=-1),
            np.repeat(multipliers[:, None], len(prices), axis=-1),
            None if arms is None else arms.T,
            among=1 if self.cost[2] else None,
            order=MonotoneResponse.of_two(self.direction),
        )
        return least_cost(costs, self.gap)[0].lower


class Scores(NamedTuple):
    """Each row's score, and how far below its fitted mean the worst cell would put it."""

    values: Floats
    drops: Floats


@dataclass(frozen=True, eq=False)
class PriceLists:
    """Lists that share their multipliers λ.

    Attributes:
        floors: m, for each list.
        prices: u, with axes (list, block, cell).
        shares: What multiplies λ in each block. Axes (list, block).
        spent: λ times the influence that the best states spend on a person in each block.
    """

    pricing: Pricing
    multipliers: Floats
    floors: Floats
    prices: Floats
    shares: Floats
    spent: Floats

    def scores(self, tables: Chances, cells: Indices) -> Scores:
        """Score rows with these fitted tables, who are in these cells of the flattened (z, x, y).

        The mean, less λ times the limits, is at most the goal.
        """
        step = max(_CELLS_AT_ONCE // len(self.floors), 1)
        parts = [
            self._scores(tables.take(slice(at, at + step)), cells[at : at + step])
            for at in range(0, len(cells), step)
        ]
        return Scores(*map(np.concatenate, zip(*parts, strict=True)))

    def _scores(self, tables: Chances, cells: Indices) -> Scores:
        shape, row = (len(tables), *self.prices.shape[1:]), np.arange(len(tables))
        if self.multipliers[0] == np.inf:
            arms, within = tables.z, tables.within.reshape(shape)
        else:
            arms, within = np.ones((len(tables), 1)), tables.joint.reshape(shape)
        surprisal = tables.surprisal(self.multipliers).reshape(shape)
        natural = np.broadcast_to(_natural(self.pricing, tables.x.shape[2]), tables.y.shape).reshape(shape)
        inverse = np.divide(1, arms, out=np.zeros_like(arms), where=arms > 0)
        chosen, part = self._choose(arms, inverse, within, surprisal, natural)

        prices = self.prices[chosen] + self.shares[chosen][..., None] * surprisal
        means = (prices * within).sum(axis=2)
        spent = self.spent[chosen] - (self.spent[chosen] * arms).sum(axis=1, keepdims=True)
        listed = (prices - means[..., None]) * inverse[..., None] + spent[..., None]
        listed += (self.floors[chosen] + means.sum(axis=1))[:, None, None]
        scores = (natural + part[:, None, None] * (listed - natural)).reshape(len(tables), -1)
        chances = normalised((arms[..., None] * within).reshape(scores.shape), 1)
        drops = (chances * scores).sum(axis=1) - np.where(chances > 0, scores, np.inf).min(axis=1)
        return Scores(scores[row, cells], np.maximum(drops, 0))

    def _choose(
        self, arms: Floats, inverse: Floats, within: Floats, surprisal: Floats, natural: Floats
    ) -> tuple[Indices, Floats]:
        """Return each row's best list, and the part of its score that may come from it. The rest is `natural`.

        A row pays for influence in an arm by its own chance of that arm, so it cannot use a greater share.
        """
        worth, part = np.tile(self.floors, (len(arms), 1)), np.ones((len(arms), len(self.floors)))
        limited = self.pricing.by_shares(self.multipliers)
        for block, share in enumerate(self.shares.T):
            prices, chance, surprise = self.prices[:, block].T, within[:, block], surprisal[:, block]
            moments = np.column_stack([chance, (chance * surprise).sum(axis=1)])
            mean = moments @ np.vstack([prices, share])
            moments = np.column_stack([chance, chance * surprise, (chance * surprise**2).sum(axis=1)])
            square = moments @ np.vstack([prices**2, 2 * prices * share, share**2])
            worth += mean - (square - mean**2) * (self.pricing.caution * inverse[:, block, None])
            room = arms[:, block, None] if limited else np.ceil(arms[:, block, None])
            np.minimum(part, np.where(share > 0, room, 1) / np.where(share > 0, share, 1), out=part)
        chances = normalised(arms[..., None] * within, 1, 2)
        mean, square = ((chances * natural**power).sum(axis=(1, 2)) for power in (1, 2))
        gain = part * (worth - (mean - self.pricing.caution * (square - mean**2))[:, None])
        chosen, row = gain.argmax(axis=1), np.arange(len(arms))
        return chosen, np.where(gain[row, chosen] > 0, part[row, chosen], 0.0)


def _natural(pricing: Pricing, treatments: int) -> Floats:
    """Return the score that needs no instrument: each outcome that is not seen is the worst it can be. Axes (x, y)."""
    pairs = np.array([pair for pair in np.ndindex(2, 2) if pricing.direction * (pair[1] - pair[0]) >= 0])
    costs = pairs @ pricing.cost[:2]
    scores = np.full((treatments, 2), costs.min())
    scores[:2] = [[costs[pairs[:, x] == y].min() for y in range(2)] for x in range(2)]
    return scores
