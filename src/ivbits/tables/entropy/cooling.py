"""Gauss-Newton steps on misfit/τ + cost as the temperature τ falls, for several starts at once.

The cost is H(U) or a contrast, and the other is held under its limit. Every mass moves in proportion to itself. A
step's linear system then has a small dense block for each treatment's cells. The blocks are joined only by the `links`.

Axes are s (start), v (stratum), u (state), k (row), z (arm), x (treatment) and y (outcome). *States* have the axes
(s, v, u, x, e), where e runs over a `Mixture`'s uptake in each arm and then its response for each outcome.
"""

import math
from typing import NamedTuple

import numpy as np

from ivbits.core.arrays import Floats
from ivbits.tables.model.assumptions import ModelClass
from ivbits.tables.model.goal import Goal, Least

_FIRST_STRIDE, _LONGEST_STRIDE, _BACKTRACKS = 0.3, 2.0, 4
_LIGHTEST = 0.03  # Times τ. A state this light costs little, and can still grow.
_DEAREST = 40.0  # The largest dual variable on the limit.
_NATS_PER_CONTRAST, _MARGIN = 1.5, 1e-7
_REPAIRS, _PRECISION = 20, 1e-11
_PRICE_OF_MISSING = 20.0  # On the misfit and the excess, in comparing starts.
_EACH = (..., *[None] * 4)  # Spreads one number for each start over its states.


def links(allowed: ModelClass, states: Floats, arms: int) -> tuple[Floats, int]:
    """Return the linear rows that each state (x, e) must meet, and how many are zero. The rest are not negative."""
    uptake = states[..., :arms].mT
    balance = np.diff(allowed.assignment.merge_arms(uptake.sum(axis=2), 1))
    rows = balance, *allowed.rises(uptake, states[..., arms:])
    return np.hstack([row.reshape(len(states), -1) for row in rows]), balance.shape[1]


class _Standing(NamedTuple):
    """How good each start is. The gradients are those of the cost and of the excess over the limit."""

    cost: Floats
    excess: Floats
    misfit: Floats
    missing: Floats
    gradients: Floats


class Cooling:
    """Fits states to a `table` (v, x, z, y), in which `people` (v, z) turns masses into shares of the population."""

    def __init__(self, goal: Goal, table: Floats, people: Floats, allowed: ModelClass) -> None:
        self._table, self._people, self._assignment = table, people[:, None, None], allowed.assignment
        _, treatments, self._arms, outcomes = table.shape
        self._scores, self._group = np.zeros((treatments, outcomes)), np.ones((treatments, 1))
        self._order, self._limit = 1, math.inf
        if contrast := goal.contrast:
            self._scores, self._limit = (
                _NATS_PER_CONTRAST * contrast.scores,
                _NATS_PER_CONTRAST * goal.ceiling,
            )
            if contrast.among is not None:
                self._group = np.eye(treatments)[:, [contrast.among]]
        if goal.least is Least.CONTRAST:
            self._order, self._limit = -1, allowed.entropy.bits * math.log(2)
        # A linear row's coefficients are its values at the unit vectors.
        shape = treatments, self._arms + outcomes
        rows, equations = links(allowed, np.eye(math.prod(shape)).reshape(-1, *shape), self._arms)
        self._links, self._has_slack = rows.T.reshape(-1, *shape), np.arange(rows.shape[1]) >= equations

    def cool(self, states: Floats, temperatures: Floats) -> tuple[Floats, Floats]:
        """Take a step at each temperature, with axes (step, s). Return the states, and costs that count the misfit."""
        stride, here = np.full(len(states), _FIRST_STRIDE), self._standing(states)
        for heat in temperatures:
            change, dual = self._step(states, here, heat / stride, stride, _DEAREST * stride)
            length = np.ones(len(states))
            for _ in range(_BACKTRACKS):
                moved = self._moved(states, length[_EACH] * change, _LIGHTEST * heat[_EACH])
                there = self._standing(moved)
                rise = (there.misfit - here.misfit) / (2 * heat) + there.cost - here.cost
                better = rise + dual / stride * (there.excess - here.excess) < 1e-3
                if better.all():
                    break
                length[~better] *= 0.35
            states, here = moved, there
            stride = np.minimum(np.maximum(1.5 * length, 0.4) * stride, _LONGEST_STRIDE)
        return states, here.cost + _PRICE_OF_MISSING * (np.sqrt(here.misfit) + np.maximum(here.excess, 0.0))

    def repair(self, states: Floats) -> tuple[Floats, int]:
        """Take Newton steps that bring one start onto the table and under the limit. Say how many."""
        for step in range(_REPAIRS):
            here = self._standing(states)
            broken = -np.einsum("kxe,svuxe->svuk", self._links, states).min(initial=0.0)
            worst = np.full(1, max(np.abs(here.missing).max(), broken))
            if worst < _PRECISION and here.excess < _MARGIN / 2:
                return states, step
            states = self._moved(states, self._step(states, here, 1e-4 * worst, 0 * worst, 1.0)[0], 0.0)
        return states, _REPAIRS

    def split(self, states: Floats) -> tuple[Floats, Floats]:
        """Return views of the uptake and the response."""
        return states[..., : self._arms], states[..., self._arms :]

    def joined(self, uptake: Floats, response: Floats, lightest: Floats | float) -> Floats:
        """Return states that have one weight in all arms, which is at least a share `lightest` of their stratum."""
        totals = self._assignment.merge_arms(uptake.sum(axis=3, keepdims=True), 4)
        weights = totals.sum(axis=4, keepdims=True) / totals.shape[4]
        uptake = uptake / totals * np.maximum(weights, lightest * weights.sum(axis=2, keepdims=True))
        return np.concatenate([uptake, response / response.sum(axis=4, keepdims=True)], axis=4)

    def _moved(self, states: Floats, change: Floats, lightest: Floats | float) -> Floats:
        uptake, response = self.split(states * (1 + change).clip(0.2, 4.0))
        least = np.minimum(lightest, 1e-9)
        return self.joined(uptake + least * uptake.sum(axis=3, keepdims=True), response + least, lightest)

    def _standing(self, states: Floats) -> _Standing:
        uptake, response = self.split(states)
        missing = self._table - np.einsum("svuxz,svuxy->svxzy", uptake, response)
        misfit = (missing**2 / (self._table + 1e-9)).sum(axis=(1, 2, 3, 4)) / self._table.sum()
        people = uptake * self._people
        weights = people.sum(axis=(1, 3, 4), keepdims=True)
        weights /= weights.sum(axis=2, keepdims=True)
        surprise = -np.log(weights)
        entropy = (weights * surprise).sum(axis=2, keepdims=True)
        sizes = (people * self._group).sum(axis=(3, 4), keepdims=True)
        values = (response * self._scores).sum(axis=(3, 4), keepdims=True)
        cost, limited = (entropy.ravel(), (sizes * values).sum(axis=(1, 2, 3, 4)))[:: self._order]
        gradients = np.zeros((2, *states.shape))
        by_uptake, by_response = self.split(gradients)
        by_uptake[0], by_uptake[1] = (surprise - entropy) * self._people, values * self._group * self._people
        by_response[1] = sizes * self._scores
        excess = np.maximum(limited - self._limit + _MARGIN, -1e3)
        return _Standing(cost, excess, misfit, missing, gradients[:: self._order])

    def _step(
        self, states: Floats, here: _Standing, damping: Floats, stride: Floats, dearest: Floats | float
    ) -> tuple[Floats, Floats]:
        """Return the relative change in the states, and the dual variable on the limit."""
        uptake, response = self.split(states)
        each, mass = states.shape[:3], self._table.sum()
        taken = uptake.sum(axis=4, keepdims=True)

        def relative(gradients: Floats) -> Floats:
            by_uptake, by_response = self.split(gradients)
            centred = by_response - (by_response * response).sum(axis=-1, keepdims=True)
            return np.concatenate([by_uptake, centred / taken], axis=-1)

        # Each state's rows k are the links, the cost and the limit. A row's dual variable changes the state.
        rows = np.concatenate([self._links[:, None, None, None] + 0 * states, mass * here.gradients])
        changes = relative(rows)
        by_arm, by_outcome = self.split(np.einsum("ksvuxe->svxuke", changes))
        tables = np.einsum("svuxz,svuxy->svxzyu", uptake, response, order="C")
        effects = np.moveaxis(by_arm, 5, 3)[:, :, :, :, None] + np.moveaxis(by_outcome, 5, 3)[:, :, :, None]
        cells = tables.reshape(*tables.shape[:3], -1, each[2])
        effects = (effects * tables[..., None]).reshape(*cells.shape[:4], -1)

        # So do the cells' dual variables, which are eliminated one treatment at a time.
        shares = cells / np.moveaxis(taken, 2, 4)
        blocks = -shares @ cells.mT
        by_cell = blocks.reshape(tables.shape[:5] + tables.shape[3:5])
        for pairs, left, right in (("svxzyzw->svxzyw", cells, response), ("svxzywy->svxzyw", shares, uptake)):
            np.einsum(pairs, by_cell)[:] += (left @ right.swapaxes(2, 3)).reshape(*tables.shape[:5], -1)
        diagonal = np.einsum("svxzyzy->svxzy", by_cell)
        diagonal += damping[_EACH] * (self._table + 1e-9) + 1e-14 * diagonal + 1e-20
        solved = np.linalg.solve(
            blocks, np.concatenate([effects, here.missing.reshape(*cells.shape[:4], 1)], 4)
        )
        reduced = effects.reshape(*each[:2], -1, effects.shape[4]).mT @ solved.reshape(
            *each[:2], -1, solved.shape[4]
        )
        system = -reduced[..., :-1].reshape(*each, len(rows), -1, len(rows))
        own = np.einsum("ksvuxe,lsvuxe->svukl", rows, changes * states)
        np.einsum("svukul->svukl", system)[:] += own

        # A link's slack also moves in proportion to itself, so none may vanish while it is warm.
        values, sizes = np.einsum("jkxe,svuxe->jsvuk", [self._links, np.abs(self._links)], states)
        slack = np.maximum(values, np.minimum(damping[:, None, None, None], 0.01) * sizes) * self._has_slack
        np.einsum("svukuk->svuk", system)[..., :-2] += (
            own.diagonal(0, 3, 4)[..., :-2] * (slack / (sizes + 1e-300) + 1e-13) + 1e-30
        )
        # There are two right sides: for the step itself, and for each unit of the limit's dual variable.
        by_goal = system[..., -2:].sum(axis=4)
        sides = by_goal * np.stack([stride, np.ones(each[0])], axis=1)[:, None, None, None]
        sides[..., 0] -= reduced[..., -1].reshape(*each, -1)
        sides[..., :-2, 0] += slack - values
        square = (*each[:2], *[each[2] * len(self._links)] * 2)
        on_links = np.linalg.solve(
            system[..., :-2, :, :-2].reshape(square), sides[..., :-2, :].reshape(*square[:3], 2)
        )
        on_links = on_links.reshape(*values.shape, 2)
        rise, slope = (
            np.einsum("svuk,svukj->js", by_goal[..., :-2, 1], on_links) - sides[..., -1, :].sum(axis=(1, 2)).T
        )
        dual = np.clip((mass * here.excess + rise) / np.maximum(-slope, 1e-13), 0.0, dearest)

        on_rows = np.empty(own.shape[:4])
        on_rows[..., :-2] = on_links[..., 0] + dual[:, None, None, None] * on_links[..., 1]
        on_rows[..., -2:] = -np.stack([stride, dual], axis=1)[:, None, None]
        on_cells = solved[..., -1:] - solved[..., :-1] @ on_rows.reshape(*each[:2], 1, -1, 1)
        on_cells = on_cells.reshape(here.missing.shape)
        pulls = (
            np.einsum("svxzy,svuxy->svuxz", on_cells, response),
            np.einsum("svxzy,svuxz->svuxy", on_cells, uptake),
        )
        return np.einsum("ksvuxe,svuk->svuxe", changes, on_rows) + relative(
            np.concatenate(pulls, axis=4)
        ), dual
