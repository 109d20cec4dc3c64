"""Dual certificates, and the scores that they give to rows.

A certificate is a number m, dual variables u on the cells, and a share of each arm, such that every state s has

    c(s) ≥ m + Σ u·q(s) + Σ λ·(the entropy of each part of s).

That mentions no fitted table, so any row may use any certificate. Each row takes the one that its own table favours.
A *block* is a set of cells over which q sums to one: an arm if the instrument is exchangeable, or else the whole table.
"""

from dataclasses import dataclass
from functools import partial
from itertools import chain, repeat, starmap
from typing import Any, NamedTuple

import numpy as np

from ivbits.core.arrays import Floats, Indices, normalised
from ivbits.core.parallel import share_out
from ivbits.studies.events.groups import Chances, Groups
from ivbits.studies.events.search import Setting, mix
from ivbits.tables.influence.pricing import Costs, least_cost, log, tables_last
from ivbits.tables.model.assumptions import MonotoneResponse

# A cell counts as if it held this many more people, since one that looks empty may not be.
_UNSEEN_PEOPLE = 2.0
# Certificates are sought, and proven, to this share of the margin of error.
_GAP = 0.015
_CELLS_AT_ONCE, _TABLES_AT_ONCE = 2**17, 10


class Proposal(NamedTuple):
    """Dual variables for some groups, not yet proven.

    Attributes:
        shares: How much of each arm each group may use. Axes (group, z).
        cells: What a state pays in each cell, with the dual variables. Axes (group, z, x, y).
        spent: The best mixture's three parts of influence, and then the part of c that falls on the treated. Axes
            (part, group, z).
        values: What each group's search reached.
    """

    shares: Floats
    cells: Floats
    spent: Floats
    values: Floats


@dataclass(frozen=True, eq=False)
class Objective:
    """What the certificates are for.

    Attributes:
        cost: The goal is cost[0]·P(Y₀ = 1) + cost[1]·P(Y₁ = 1). Or else those are zero, and it is the mean of
            cost[2]·Y₀ − min(cost[2], 0) over the treated, times their share.
        caution: τ. Certificates maximise the scores' mean less τ times their variance.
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
        """Whether a state's cost in an arm is weighted by the arm's chance, which must then not be overstated."""
        return bool(multipliers[1:].any() or self.cost[2])

    def propose(self, groups: Groups, multipliers: Floats) -> Proposal:
        """Find dual variables for each group. The first multiplier is infinite for an exchangeable instrument."""
        centres, exchangeable = groups.centres, multipliers[0] == np.inf
        shares = centres.z
        if exchangeable:
            shares = groups.least if self.by_shares(multipliers) else centres.z * (groups.least > 0)
        tables = shares[..., None, None] * centres.within
        softness = (centres.y * shares[..., None, None] > 0) / (tables + _UNSEEN_PEOPLE / self.people)
        setting = Setting(self.cost, self.direction, np.maximum(multipliers, 1e-12), self.gap)
        cells, (count, arms, treatments) = centres.surprisal(multipliers), centres.x.shape
        # Axes (group, state, z, x).
        people = np.zeros((count, cells[0].size + 3, arms, treatments))
        chances, weights = people[:, :, 0].copy(), people[:, :, 0, 0].copy()
        each = [*zip(tables, softness / (2 * self.caution), cells, repeat(setting), people, chances, weights)]
        some: list[Any] = [
            partial(list, starmap(mix, each[at : at + _TABLES_AT_ONCE]))
            for at in range(0, count, _TABLES_AT_ONCE)
        ]
        values = [*chain(*share_out(some))]
        (for_z, for_x, for_y), whole = centres.logs, log(people.sum(axis=3, keepdims=True))
        response = np.stack([1 - chances, chances], axis=3)[:, :, None]
        parts = (
            whole - for_z[:, None, :, None],
            log(people) - whole - for_x[:, None],
            (response * (log(response) - for_y[:, None])).sum(axis=4),
            (self.cost[2] * chances[..., None, :1] - min(self.cost[2], 0)) * (np.arange(treatments) == 1),
        )
        people *= normalised(weights, 1)[..., None, None]
        return Proposal(
            shares, cells, np.array([(people * part).sum(axis=(1, 3)) for part in parts]), np.array(values)
        )

    def certify(self, groups: list[Groups], multipliers: Floats) -> list["Certificates"]:
        """Return certificates for each set of groups. Each m is proven by a global search over the states."""
        shares, cells, spent, _ = self.propose(Groups.joined(groups), multipliers)
        scores, finite = np.zeros(cells.shape[2:]), np.nan_to_num(multipliers, posinf=0)
        scores[:2, 1] = self.cost[:2]
        scores[0] += self.cost[2] * np.arange(2) - min(self.cost[2], 0)
        if multipliers[0] == np.inf:
            arms, spent = (
                tables_last(shares),
                np.tensordot([*finite, 1.0], spent, 1) / np.where(shares > 0, shares, 1),
            )
        else:
            arms, shares, spent = None, np.ones((len(cells), 1)), np.zeros((len(cells), 1))
        among, order = 1 if self.cost[2] else None, MonotoneResponse.of_two(self.direction)
        lowest = least_cost(Costs(tables_last(cells), arms, scores, finite, among, order), self.gap)[0]
        arrays = lowest, -cells.reshape(*shares.shape, -1) * shares[..., None], shares, spent
        edges = np.cumsum([len(part.mass) for part in groups])[:-1]
        parts = zip(*(np.split(one, edges) for one in arrays), strict=True)
        return [Certificates(self, multipliers, *part) for part in parts]


class Scores(NamedTuple):
    """Each row's score, and how far below its fitted mean the worst cell would put it."""

    values: Floats
    drops: Floats


@dataclass(frozen=True, eq=False)
class Certificates:
    """Certificates that share their multipliers λ.

    Attributes:
        lowest: m, for each.
        duals: u, with axes (certificate, block, cell).
        shares: What multiplies λ in each block. Axes (certificate, block).
        spent: λ times the influence that the best states spend on a person in each block.
    """

    objective: Objective
    multipliers: Floats
    lowest: Floats
    duals: Floats
    shares: Floats
    spent: Floats

    def scores(self, tables: Chances, cells: Indices) -> Scores:
        """Score rows with these fitted tables, who are in these cells of the flattened (z, x, y).

        The mean, less λ times the limits, is at most the goal.
        """
        step = max(_CELLS_AT_ONCE // len(self.lowest), 1)
        parts = [
            self._scores(tables.take(slice(at, at + step)), cells[at : at + step])
            for at in range(0, len(cells), step)
        ]
        return Scores(*map(np.concatenate, zip(*parts, strict=True)))

    def _scores(self, tables: Chances, cells: Indices) -> Scores:
        shape, row = (len(tables), *self.duals.shape[1:]), np.arange(len(tables))
        if self.multipliers[0] == np.inf:
            arms, within = tables.z, tables.within.reshape(shape)
        else:
            arms, within = np.ones((len(tables), 1)), tables.joint.reshape(shape)
        surprisal = tables.surprisal(self.multipliers).reshape(shape)
        natural = np.broadcast_to(_natural(self.objective, tables.x.shape[2]), tables.y.shape).reshape(shape)
        inverse = np.divide(1, arms, out=np.zeros_like(arms), where=arms > 0)
        chosen, part = self._choose(arms, inverse, within, surprisal, natural)

        duals = self.duals[chosen] + self.shares[chosen][..., None] * surprisal
        means = (duals * within).sum(axis=2)
        spent = self.spent[chosen] - (self.spent[chosen] * arms).sum(axis=1, keepdims=True)
        certified = (duals - means[..., None]) * inverse[..., None] + spent[..., None]
        certified += (self.lowest[chosen] + means.sum(axis=1))[:, None, None]
        scores = (natural + part[:, None, None] * (certified - natural)).reshape(len(tables), -1)
        chances = normalised((arms[..., None] * within).reshape(scores.shape), 1)
        drops = (chances * scores).sum(axis=1) - np.where(chances > 0, scores, np.inf).min(axis=1)
        return Scores(scores[row, cells], np.maximum(drops, 0))

    def _choose(
        self, arms: Floats, inverse: Floats, within: Floats, surprisal: Floats, natural: Floats
    ) -> tuple[Indices, Floats]:
        """Return each row's best certificate, and the part of its score that may come from it. The rest is `natural`.

        A row pays for influence in an arm by its own chance of that arm, so it cannot use a greater share.
        """
        worth, part = np.tile(self.lowest, (len(arms), 1)), np.ones((len(arms), len(self.lowest)))
        limited = self.objective.by_shares(self.multipliers)
        for block, share in enumerate(self.shares.T):
            duals, chance, surprise = self.duals[:, block].T, within[:, block], surprisal[:, block]
            moments = np.column_stack([chance, (chance * surprise).sum(axis=1)])
            mean = moments @ np.vstack([duals, share])
            moments = np.column_stack([chance, chance * surprise, (chance * surprise**2).sum(axis=1)])
            square = moments @ np.vstack([duals**2, 2 * duals * share, share**2])
            worth += mean - (square - mean**2) * (self.objective.caution * inverse[:, block, None])
            room = arms[:, block, None] if limited else np.ceil(arms[:, block, None])
            np.minimum(part, np.where(share > 0, room, 1) / np.where(share > 0, share, 1), out=part)
        chances = normalised(arms[..., None] * within, 1, 2)
        mean, square = ((chances * natural**power).sum(axis=(1, 2)) for power in (1, 2))
        gain = part * (worth - (mean - self.objective.caution * (square - mean**2))[:, None])
        chosen, row = gain.argmax(axis=1), np.arange(len(arms))
        return chosen, np.where(gain[row, chosen] > 0, part[row, chosen], 0.0)


def _natural(objective: Objective, treatments: int) -> Floats:
    """Return the score that needs no instrument: each outcome that is not seen is the worst it can be. Axes (x, y)."""
    pairs = np.array([pair for pair in np.ndindex(2, 2) if objective.direction * (pair[1] - pair[0]) >= 0])
    costs = pairs @ objective.cost[:2]
    scores = np.full((treatments, 2), costs.min())
    scores[:2] = [[costs[pairs[:, x] == y].min() for y in range(2)] for x in range(2)]
    return scores
