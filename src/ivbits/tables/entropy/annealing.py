"""Witnesses for larger tables, by `Cooling` from many starts, with its axes. What is found is checked afterwards.

The local minima differ mostly in what the light states do at one treatment level or another, so most starts are the
best states so far with two levels drawn afresh.
"""

import math
from collections.abc import Iterator

import numpy as np

from ivbits.core.arrays import Floats, normalised
from ivbits.optimize.work import Work
from ivbits.tables.entropy.cooling import Cooling, links
from ivbits.tables.entropy.vertices import heaviest_products
from ivbits.tables.model.assumptions import ModelClass
from ivbits.tables.model.evidence import Evidence
from ivbits.tables.model.goal import Goal
from ivbits.tables.model.mixture import Mixture

_EXTRA_STATES, _MOST_STARTS = 3, 4
_LEAST_HOT, _MOST_HOT = 5e-4, 3e-2  # Each start draws its first temperature from this range.
_STEPS, _FEWEST_STEPS, _COOLING = 50, 20, 1000  # While τ falls by that factor.
# Where a step takes more work than this, a search has few rounds. So they are shorter, to make room for another.
_DEAR_STEP, _DEAR_STEPS = 50, 30
_QUENCH, _COLDEST = 12, 1e-10
_EASE, _FROM_PRODUCT = 0.93, 1e-2  # The share of the heaviest product table in a start, and its temperature.
_BLUR, _LEVELS_REDRAWN = 0.1, 2
_SPARE = 30  # The share given to states that can correct any one cell, over the misfit.
_PER_STEP, _OVERDRAFT = 8, 3


class Annealing:
    """The search for one goal, among the models with no leak that give the evidence's own table."""

    def __init__(self, goal: Goal, evidence: Evidence, allowed: ModelClass) -> None:
        self._goal, self._allowed = goal, allowed
        self._people = allowed.assignment.arm_weights(evidence.joint)
        # An arm with no one in it is given the others' mean, which any model of them fits.
        table, known = allowed.assignment.table(evidence.joint), allowed.assignment.known_arms(evidence.joint)
        mean = normalised((table * known[..., None, None]).sum(axis=1, keepdims=True), 2, 3)
        mean *= evidence.stratum_shares[:, None, None, None]
        self._table = np.where(known[..., None, None], table, mean).swapaxes(1, 2) + 1e-20
        strata, arms, treatments, outcomes = table.shape
        self._count = int(min(min(arms, outcomes) + _EXTRA_STATES, allowed.entropy.most_states))
        rows = self._count * (links(allowed, np.zeros((1, treatments, arms + outcomes)), arms)[0].size + 2)
        # Larger matrices are multiplied faster.
        self._per_start = strata * (table[0].size * (arms * outcomes + rows) ** 2 + rows**3) ** 0.72 / 9000
        self._starts = int(np.clip(_PER_STEP / self._per_start, 1, _MOST_STARTS))
        self._per_step = _PER_STEP + self._starts * self._per_start
        self._rng = np.random.default_rng(0)  # The starts are part of the method, and must never vary.
        self._best: tuple[float, Floats | None] = math.inf, None

    def steps(self, work: Work) -> int:
        """Return how many steps of cooling the work covers, or 0 if they are too few to be of use."""
        steps = min(work.most, _OVERDRAFT * max(work.left, 1000)) / self._per_step - 2 * _QUENCH
        most = _DEAR_STEPS if self._per_step > _DEAR_STEP else _STEPS
        return int(min(steps, most)) if steps >= _FEWEST_STEPS else 0

    def rounds(self, work: Work, lead: Mixture | None) -> Iterator[Mixture]:
        """Yield the best model from each batch of starts. The first start has the heaviest states of `lead`."""
        cooling, rng = Cooling(self._goal, self._table, self._people, self._allowed), self._rng
        while steps := self.steps(work):
            hottest = np.exp(rng.uniform(math.log(_LEAST_HOT), math.log(_MOST_HOT), self._starts))
            uptake, response = self._fresh()
            if (best := self._best[1]) is not None:
                redrawn = rng.random(self._starts) < 0.75
                for new, old in zip((uptake, response), self._redrawn(*cooling.split(best)), strict=True):
                    new[redrawn] = old[redrawn]
            if lead is not None:
                heavy = lead.select(np.flatnonzero(lead.weights > 1e-5)[: self._count - 1])
                self._lead(uptake[0], response[0], 0.98 * heavy.uptake.mT, heavy.response)
                lead, hottest[0] = None, _LEAST_HOT
            elif best is None and self._count > 1:
                masses, chances = heaviest_products(self._table + 1e-13)
                self._lead(uptake[0], response[0], _EASE * masses[:, None], chances[:, None])
                hottest[0] = _FROM_PRODUCT
            cold = hottest / _COOLING
            schedule = np.r_[np.geomspace(hottest, cold, steps), np.geomspace(cold, _COLDEST, _QUENCH)]
            work.spend(self._per_step * len(schedule))
            with np.errstate(all="ignore"):
                try:
                    states, merits = cooling.cool(cooling.joined(uptake, response, 1e-4), schedule)
                    states = states[[merits.argmin()]]
                    if merits.min() < self._best[0]:
                        self._best = merits.min(), states
                    states, repairs = cooling.repair(self._with_spares(cooling, states))
                except np.linalg.LinAlgError:
                    return
            work.spend(repairs * (_PER_STEP + 2 * self._per_start))
            if not np.isfinite(states).all():
                return
            uptake, response = cooling.split(states[0])
            weight = np.einsum("vuxz,vz->vu", uptake, self._people)
            yield Mixture.without_leak(weight, uptake.mT, response).tidied(self._allowed.assignment)

    def _fresh(self) -> tuple[Floats, Floats]:
        """Return one heavy state that is like the whole table, and light ones that are scattered around it."""
        table, rng, rank = self._table[:, None], self._rng, np.arange(self._count)[:, None, None]
        each = self._starts, len(table), self._count, table.shape[2]
        weights = np.where(rank, rng.uniform(0.1, 0.8, (self._starts, 1, 1, 1, 1)) * 0.5**rank, 1.0)
        evenness = np.where(rank, 2.0, 100.0)
        uptake = (table.sum(axis=4) + 1e-4) * rng.gamma(evenness, size=(*each, table.shape[3]))
        uptake = (
            normalised(uptake, 3, 4) * normalised(weights, 2) * table.sum(axis=(2, 3, 4))[..., None, None]
        )
        response = normalised(table.sum(axis=3), 3) + np.where(rank, 0.2, 1e-4)
        return uptake, response * rng.gamma(evenness, size=(*each, table.shape[4]))

    def _lead(self, uptake: Floats, response: Floats, first_uptake: Floats, first_response: Floats) -> None:
        """Give one start its first states. Its others share what those leave."""
        led = first_uptake.shape[1]
        uptake[:, :led], response[:, :led] = first_uptake + 1e-3 * uptake[:, -1:], first_response + 1e-4
        rest = np.maximum(self._table.sum(axis=3) - uptake[:, :led].sum(axis=1), 1e-3 * uptake[:, -1])
        uptake[:, led:] = rest[:, None] * normalised(uptake[:, led:], 1)

    def _redrawn(self, uptake: Floats, response: Floats) -> tuple[Floats, Floats]:
        """Return starts that are these states, blurred, with new outcomes for the light ones at some treatments."""
        weights, outcomes = uptake.sum(axis=(1, 3, 4), keepdims=True), response.shape[4]
        light = weights < weights.max()
        levels = self._rng.random((self._starts, 1, 1, uptake.shape[3], 1)).argsort(axis=3) < _LEVELS_REDRAWN
        blur = np.where(levels & light, 0.5, _BLUR)
        uptake = (1 - blur) * uptake + blur * uptake.mean(axis=3, keepdims=True)
        uptake *= np.maximum(1, _BLUR / 3 * (weights.sum() - weights.max()) / weights)
        drawn = self._rng.dirichlet(np.ones(outcomes), uptake.shape[:4])
        return uptake, np.where(levels & light, drawn, response + _BLUR * light * (1 / outcomes - response))

    def _with_spares(self, cooling: Cooling, states: Floats) -> Floats:
        """Add light states that between them reach every cell, unless the number of states is limited."""
        table, (_, treatments, _, outcomes) = self._table, self._table.shape
        if self._count + outcomes > self._allowed.entropy.most_states:
            return states
        missed = np.abs(np.einsum("svuxz,svuxy->vxzy", *cooling.split(states)) - table).sum() / table.sum()
        masses = min(_SPARE * missed + 1e-8, 0.01) * np.sqrt(table * table.mean())
        response = np.eye(outcomes)[:, None] + np.zeros((1, len(table), 1, treatments, 1))
        return np.concatenate(
            [states, cooling.joined(np.moveaxis(masses, 3, 1)[None], response, 0.0)], axis=2
        )
