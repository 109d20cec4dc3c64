"""The program over mixtures of states, and the bound that any dual variables prove for it.

A model and its table fill in a ledger of a few totals. The cost and each row are linear in that ledger.
"""

import math
from collections.abc import Hashable
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ivbits.core.arrays import Floats, Mask
from ivbits.tables.influence.pricing import Chains, Costs, tables_last
from ivbits.tables.influence.region import ArmShares, Tables
from ivbits.tables.model.assumptions import ModelClass, MonotoneResponse, NoDefiers
from ivbits.tables.model.evidence import Evidence
from ivbits.tables.model.goal import Goal, Least

NATS = math.log(2)  # In a bit.
_MOST_OUTCOMES = 200
_ROUNDING = 1e-11  # As a share of the terms that a bound adds up.


class Entry(IntEnum):
    """The ledger. The first three are the states' divergences from the reference, in nats."""

    INSTRUMENT = 0
    TREATMENT = 1
    OUTCOME = 2
    CONTRAST = 3
    TOUCHED = 4
    DEVIANCE = 5  # As a fraction of the radius.
    MASS = 6
    DRIFT = 7  # The table's divergence from the reference, which the parts share as an allowance.


PARTS = slice(0, 3)
_UNIT = np.eye(len(Entry))


class Duals(NamedTuple):
    """What a state pays for each cell, with axes (v, z, x, y), and the multiplier of each row."""

    cells: Floats
    rows: Floats


@dataclass(frozen=True, eq=False)
class _Row:
    """weights·ledger ≤ limit. In a sample, `most` is the largest that an influence or a share can be in one arm."""

    weights: Floats
    limit: float
    most: float | None = None
    equal: bool = False


class Program:
    """Minimise weights[0]·ledger, with weights[1:]·ledger within `limits`.

    Attributes:
        drifting: The table is not fixed, so it drifts from the reference.
        is_merged: There are two outcomes, and any treatment after the second has the first of them, and no score.
        fixes_uptake: A pool fixes each state's a, which is then its smaller half, and not its b.
        arms: As in `Costs`.
        shares: The strata's, in the reference.
        is_provable: `least_cost` covers the states. If not, the program serves only to find witnesses.
        chains: The part of the order on the arms that is kept.
        order: The part of monotone response that is kept.
        equal: Which rows are equations.
        lowest, highest: The range of any model's cost. A bound above it proves that there is no model.
        unit: The cost of one unit of the goal.
    """

    def __init__(self, goal: Goal, evidence: Evidence, allowed: ModelClass) -> None:
        self.goal, self.evidence, self.allowed = goal, evidence, allowed
        self.tables = tables = Tables.of(evidence, allowed.assignment)
        self.sampled, self.drifting = evidence.counts is not None, tables.knots.shape[4] > 1
        self.leaks = bool(allowed.leak) or goal.least is Least.TOUCHED
        self.scores = np.zeros(evidence.joint.shape[2:]) if goal.contrast is None else goal.contrast.scores
        self.among = None if goal.contrast is None else goal.contrast.among
        _, arms, treatments, outcomes = evidence.joint.shape
        self.is_merged = outcomes == 2 and not tables.knots[:, :, 2:, 1].any() and not self.scores[2:].any()
        self.order = allowed.response
        if self.is_merged:
            self.order = MonotoneResponse.of_two(self.order.direction(0, 1, np.arange(2.0)))
        self.arms = None if tables.arms is None else tables_last(tables.arms)
        self.shares = np.maximum(tables.reference.sum(axis=(1, 2, 3)), 1e-300)
        plain = tables.arms is not None and not (self.leaks or self.order or evidence.lost)
        has_two_chances = plain and treatments == 2 and arms <= 2
        self.is_provable = self.is_merged or (has_two_chances and outcomes <= _MOST_OUTCOMES)
        self.fixes_uptake = has_two_chances or (
            plain and arms < outcomes and not (self.is_merged or allowed.no_defiers)
        )
        ordered = tables.arms is not None and (treatments == 2 or not self.is_provable)
        self.chains = chains_of(allowed.no_defiers) if ordered else ()
        uncertain_arms = self.sampled and tables.arms is not None and arms > 1
        self._arm_shares = ArmShares(evidence) if uncertain_arms else None

        self.unit = NATS if goal.least is Least.INFLUENCE else 1.0
        self._rows = self._pose()
        self.lowest = self._contrast_range()[0] if goal.least is Least.CONTRAST else 0.0
        self.highest = self._level = self._rows[0].limit
        self.weights = np.array([row.weights for row in self._rows])
        self.limits = np.array([row.limit for row in self._rows[1:]])
        self.equal = np.array([row.equal for row in self._rows[1:]], bool)

    @cached_property
    def form(self) -> Hashable:
        """What two programs must share for one to start from the other's solution."""
        arrays = self.tables.knots, self.weights, np.sign(self.scores)
        return *(array.tobytes() for array in arrays), self.among, self.chains, self.order, self.leaks

    @cached_property
    def implied(self) -> Mask:
        """The cells that the others fix, since each arm holds the same states: the largest of each arm but one."""
        table, arms = self.tables.reference, self.tables.arms
        implied = np.zeros(table.shape, bool)
        if arms is not None and self.evidence.counts is None:
            flat = implied.reshape(*arms.shape, -1)
            flat[:] = table.reshape(flat.shape).argmax(axis=2)[..., None] == np.arange(flat.shape[2])
            flat[np.arange(len(arms)), arms.argmax(axis=1)] = False
        return implied

    def recentre(self, table: Floats, share: float) -> None:
        """Move the reference a `share` of the way to a table. Any reference gives valid bounds."""
        self.tables = replace(self.tables, reference=(1 - share) * self.tables.reference + share * table)

    def settle_level(self, cost: float, gap: float) -> bool:
        """Keep the level just above the cost. Say whether it was there already."""
        cost = min(max(cost, 0.0), self.highest)
        if (
            self._arm_shares is None
            or self._rows[0].most is None
            or cost <= self._level <= 1.1 * cost + 2 * gap
        ):
            return True
        self._level = min(1.05 * cost + gap, self.highest)
        return False

    def _pose(self) -> list[_Row]:
        """Return the cost, with its largest value as its limit, and then the rows."""
        goal, limit, shape = self.goal, self.allowed.influence, self.evidence.joint.shape
        parts = _UNIT[PARTS] * np.array([self.tables.arms is None, 1, 1])[:, None]
        most = parts.sum(axis=1) * np.log(shape[1:])
        total, largest = parts.sum(axis=0), float(most.sum())
        rows = [
            {
                Least.CONTRAST: _Row(_UNIT[Entry.CONTRAST], self._contrast_range()[1]),
                Least.INFLUENCE: _Row(total, largest, largest),
                Least.TOUCHED: _Row(_UNIT[Entry.TOUCHED], 1.0, 1.0),
                Least.DEVIANCE: _Row(_UNIT[Entry.DEVIANCE], float(self.sampled)),
            }[goal.least]
        ]
        limits = (limit.instrument, limit.treatment, limit.outcome, limit.total)
        for weights, bits, top in zip((*parts, total), limits, (*most, largest), strict=True):
            if bits * NATS < top:
                rows.append(_Row(weights, bits * NATS, top))
        if goal.contrast is not None and goal.least is not Least.CONTRAST:
            rows.append(_Row(_UNIT[Entry.CONTRAST], goal.ceiling))
        if self.allowed.leak:
            rows.append(_Row(_UNIT[Entry.TOUCHED], self.allowed.leak.touched, 1.0))
        if self.sampled or self.evidence.drawn:
            rows += [_Row(_UNIT[Entry.DEVIANCE], 1 + 1e-9), _Row(_UNIT[Entry.MASS], 1.0, equal=True)]
        return rows

    def _contrast_range(self) -> tuple[float, float]:
        low, high = float(self.scores.min(axis=1).sum()), float(self.scores.max(axis=1).sum())
        return (low, high) if self.among is None else (min(low, 0.0), max(high, 0.0))

    def arm_steps(self) -> Floats:
        """Return what each step of the arms' deviance adds to the cost and to each row. Axes (1 + row, step).

        Where the cost is an influence or a share, this holds for the models that cost at most the level.
        """
        shares, level = self._arm_shares, self._level
        if shares is None:
            return np.zeros((len(self._rows), 1))
        low, high = self._contrast_range()
        shift = np.zeros(len(shares.deviances))
        if self.among is not None:
            shift = min(high - low, shares.spread(self.scores, self.among)) * shares.variation()
        elif self.leaks:
            shift = (high - low) * shares.moved(
                level if self.goal.least is Least.TOUCHED else self.allowed.leak.touched
            )
        steps = (
            self.weights[:, [Entry.DEVIANCE]] * shares.deviances - self.weights[:, [Entry.CONTRAST]] * shift
        )
        for step, row, limit in zip(steps, self._rows, (level, *self.limits), strict=True):
            if row.most is not None:
                step -= shares.inflated(limit, row.most) - limit
        return np.asarray(steps)

    def costs(self, duals: Duals) -> Costs:
        """Return what a state pays in each stratum."""
        rates = self._multipliers(duals) @ self.weights
        return Costs(
            tables_last(duals.cells + np.tensordot(rates[PARTS], self.tables.surprisals, 1)),
            self.arms,
            rates[Entry.CONTRAST] * self.scores,
            rates[PARTS],
            self.among,
            self.order,
            self.chains if len(self.scores) == 2 else (),
            rates[Entry.TOUCHED] if self.leaks else None,
        )

    def bound(self, duals: Duals, least: Floats) -> float:
        """Return the lower bound that a dual certificate proves, given one on a state's cost in each stratum."""
        multipliers, tables = self._multipliers(duals), self.tables
        rates = multipliers @ self.weights
        worth = least[:, None, None, None] - duals.cells + rates[Entry.MASS]
        terms = (
            worth[..., None] * tables.knots,
            rates[Entry.DEVIANCE] * tables.deviances,
            -rates[PARTS].max() * tables.drifts,
        )
        spent, steps = multipliers[1:] * self.limits, multipliers @ self.arm_steps()
        size = np.abs(terms).max(axis=-1).sum() + np.abs(spent).sum() + np.abs(steps).max()
        cells = tables.by_unit(np.sum(terms, axis=0)).sum(axis=2).min(axis=-1).sum()
        bound = float(cells - spent.sum() + steps.min() - _ROUNDING * size)
        if math.isnan(bound):
            return -math.inf
        return min(bound, self._level) if self._level < self.highest else bound

    def _multipliers(self, duals: Duals) -> Floats:
        return np.concatenate([[1.0], np.where(self.equal, duals.rows, np.maximum(duals.rows, 0))])


def chains_of(order: NoDefiers) -> Chains:
    """Cover the arms with disjoint chains of the order's pairs. Pairs that fall between chains are given up."""
    chains: list[list[int]] = []
    used: set[int] = set()
    above = {low: {high for other, high in order.pairs if other == low} for low, _ in order.pairs}
    below = {low: sum(high == low for _, high in order.pairs) for low in above}
    for start in sorted(above, key=lambda arm: (below[arm], -len(above[arm]))):
        chain = [] if start in used else [start]
        while chain and (free := above.get(chain[-1], set()) - used - set(chain)):
            chain.append(max(sorted(free), key=lambda arm: len(above.get(arm, ()))))
        if len(chain) > 1:
            chains.append(chain)
            used.update(chain)
    return tuple(map(tuple, chains))
