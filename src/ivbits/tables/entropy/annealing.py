"""Witnesses for tables with more than two levels, by lowering the temperature τ in misfit/τ + cost from many starts.

The cost is H(U) or a contrast, and the other is held under its limit. The local minima differ mostly in what the light
states do at one treatment level or another, so most starts are the best model so far with two levels drawn afresh.
Arrays have the axes of `cooling`, which takes the steps. What is found is checked afterwards.
"""

import math
from functools import partial

import numpy as np

from ivbits.core.arrays import Floats, normalised
from ivbits.core.parallel import share_out
from ivbits.optimize.work import Work
from ivbits.tables.entropy.vertices import heaviest_products
from ivbits.tables.model.assumptions import EntropyLimit, Exchangeable, ModelClass
from ivbits.tables.model.evidence import Evidence
from ivbits.tables.model.goal import Goal, Least
from ivbits.tables.model.mixture import TOLERANCE, Mixture

_EXTRA_STATES = 3
_LEAST_HOT, _MOST_HOT = 5e-4, 3e-2  # Each start draws its first temperature from this range.
_FROM_LEAD, _FROM_PEELED = 5e-4, 1e-2
_PEELED, _EASE = 3, 0.93  # The heaviest product tables to start from, and the share of each.
_STEPS, _FEWEST_STEPS, _COOLING = 70, 20, 1000  # While τ falls by that factor.
_QUENCH, _COLDEST, _REPAIRS = 20, 1e-10, 20
_BLUR, _LEVELS_REDRAWN = 0.1, 2
_SPARE = 30  # The share given to states that can correct any one cell, over the misfit.
_NATS_PER_CONTRAST, _MARGIN, _TINY = 1.5, 1e-7, 1e-13
_PRICE_OF_MISSING = 20.0  # On the misfit and the excess, in choosing a model to start from.
_ENTRIES_PER_UNIT, _OPERATIONS_PER_UNIT, _PER_RUN, _OVERDRAFT = 700, 6e5, 25, 3
_FULL_PRICE, _DISCOUNTED_PER_UNIT = 20, 4e6  # Without this discount, ten levels would get no witness at all.

States = tuple[Floats, Floats]  # The uptake and the response.


class Annealing:
    """The search for one goal, on a table that is known in full, with no limit but that on H(U)."""

    def __init__(self, goal: Goal, evidence: Evidence, allowed: ModelClass) -> None:
        from ivbits.tables.entropy.cooling import CONTRAST, ENTROPY, Target

        self._assignment, contrast = allowed.assignment, goal.contrast
        # An arm with no one in it is given the others' mean, which any model of them fits.
        table, known = allowed.assignment.table(evidence.joint), allowed.assignment.known_arms(evidence.joint)
        known = known[..., None, None]
        self._table = (
            np.where(known, table, table.mean(axis=1, keepdims=True, where=known)).swapaxes(1, 2).copy()
        )
        strata, treatments, arms, outcomes = self._table.shape
        exchangeable, lowered = allowed.assignment == Exchangeable(), goal.least is Least.CONTRAST
        ceiling = math.inf if contrast is None else _NATS_PER_CONTRAST * goal.ceiling
        self._target = Target(
            self._table,
            np.ascontiguousarray(allowed.assignment.arm_weights(evidence.joint)),
            exchangeable,
            np.zeros((treatments, outcomes))
            + (0.0 if contrast is None else _NATS_PER_CONTRAST * contrast.scores),
            np.ones(treatments)
            if contrast is None or contrast.among is None
            else np.eye(treatments)[contrast.among],
            CONTRAST if lowered else ENTROPY,
            (allowed.entropy.bits * math.log(2) if lowered else ceiling) - _MARGIN,
        )
        self._states = min(arms, outcomes) + _EXTRA_STATES
        cells, rows = arms * outcomes, (arms - 1) * exchangeable * self._states
        operations = treatments * cells * (cells + rows) ** 2 + rows**3
        entries = treatments * (cells + 8) * self._states
        solving = min(operations / _OPERATIONS_PER_UNIT, _FULL_PRICE + operations / _DISCOUNTED_PER_UNIT)
        self._per_step = strata * (entries / _ENTRIES_PER_UNIT + solving)
        self._rng = np.random.default_rng(0)  # The starts are part of the method, and must never vary.
        self._rounds = 0
        self._best: tuple[float, States] | None = None

    @staticmethod
    def applies(goal: Goal, evidence: Evidence, allowed: ModelClass) -> bool:
        """Say whether the search knows all that is assumed."""
        plain = ModelClass(allowed.assignment, entropy=EntropyLimit(allowed.entropy.bits))
        return bool(
            evidence.whole
            and evidence.stratum_shares.all()
            and allowed == plain
            and goal.least is not Least.TOUCHED
        )

    def steps(self, work: Work) -> int:
        """Return how many steps of cooling the work covers, or 0 if they are too few to be of use."""
        steps = min(work.most, _OVERDRAFT * max(work.left, 1000)) / (2 * self._per_step) - _QUENCH - _REPAIRS
        return int(min(steps, _STEPS)) if steps >= _FEWEST_STEPS else 0

    def run(self, work: Work, lead: Mixture | None = None) -> list[Mixture]:
        """Return the models from two more starts. One begins with the heaviest states of `lead`, if there is one."""
        hottest = np.exp(self._rng.uniform(math.log(_LEAST_HOT), math.log(_MOST_HOT), 2))
        if self._best is None:
            starts, hottest[1] = [self._fresh(), self._led(*self._peeled())], _FROM_PEELED
        else:
            starts = [self._redrawn(), self._fresh() if self._rounds % 2 == 0 else self._redrawn()]
        if lead is not None:
            heavy = lead.select(np.flatnonzero(lead.weights > 1e-5)[: self._states - 1])
            starts[0] = self._led(0.98 * heavy.uptake.transpose(0, 3, 2, 1), heavy.response.swapaxes(1, 2))
            hottest[0] = _FROM_LEAD
        steps, models = max(self.steps(work), _FEWEST_STEPS), []
        self._rounds += 1
        for merit, states, model, taken in share_out(
            [partial(self._annealed, *start, steps) for start in zip(starts, hottest, strict=True)]
        ):
            work.spend(_PER_RUN + self._per_step * taken)
            if np.isfinite(model.cells()).all():
                models.append(model.tidied(self._assignment))
                if self._best is None or merit < self._best[0]:
                    self._best = merit, states
        return models

    def _annealed(self, start: States, hottest: float, steps: int) -> tuple[float, States, Mixture, int]:
        """Return how good the cooled states are, those states, the model made from them, and the steps taken."""
        from ivbits.tables.entropy.cooling import cool, repair, standing

        target, cold = self._target, hottest / _COOLING
        schedule = np.append(np.geomspace(hottest, cold, steps), np.geomspace(cold, _COLDEST, _QUENCH))
        cooled = cool(target, start[0].copy(), start[1].copy(), schedule)
        cost, excess, misfit, _ = standing(target, *cooled)
        uptake, response, repairs = repair(
            target, *self._with_spares(*cooled), _REPAIRS, TOLERANCE / 100, _MARGIN / 2
        )
        weight = (uptake * target.arms[:, None, :, None]).sum(axis=(1, 2))
        model = Mixture.without_leak(weight, uptake.transpose(0, 3, 2, 1), response.swapaxes(1, 2))
        merit = cost + _PRICE_OF_MISSING * (math.sqrt(misfit) + max(excess, 0.0))
        return merit, cooled, model, len(schedule) + repairs

    def _fresh(self) -> States:
        """Return one heavy state that is like the whole table, and light ones that are scattered around it."""
        table, rng, light = self._table, self._rng, np.arange(self._states) > 0
        weights = normalised(np.where(light, rng.uniform(0.1, 0.8) * 0.5 ** np.arange(self._states), 1.0), 0)
        evenness = np.where(light, 2.0, 100.0)
        uptake = (table.sum(axis=3)[..., None] + 1e-4) * rng.gamma(
            evenness, size=(*table.shape[:3], len(light))
        )
        uptake = normalised(uptake, 1, 2) * weights * table.sum(axis=(1, 2, 3), keepdims=True)
        response = normalised(table.sum(axis=2), 2)[:, :, None] + np.where(light, 0.2, 1e-4)[:, None]
        return self._balanced(uptake, 0.0), normalised(
            response * rng.gamma(evenness[:, None], size=response.shape), 3
        )

    def _peeled(self) -> States:
        """Return most of the heaviest product table, then of the heaviest in what that leaves, and so on."""
        rest, states = self._table + _TINY, []
        for _ in range(_PEELED):
            uptake, response = heaviest_products(rest)
            states.append((_EASE * uptake, response))
            rest = np.maximum(rest - _EASE * uptake[..., None] * response[:, :, None], (1 - _EASE) * rest)
        uptakes, responses = zip(*states, strict=True)
        return np.stack(uptakes, axis=3), np.stack(responses, axis=2)

    def _led(self, first_uptake: Floats, first_response: Floats) -> States:
        """Return the first states, and fresh ones that share what they leave."""
        (uptake, response), led = self._fresh(), first_uptake.shape[3]
        uptake[..., :led] = first_uptake + 1e-3 * uptake[..., 1:2]
        response[:, :, :led] = normalised(first_response + 1e-4, 3)
        rest = np.maximum(self._table.sum(axis=3) - uptake[..., :led].sum(axis=3), 1e-3 * uptake[..., -1])
        uptake[..., led:] = rest[..., None] * normalised(uptake[..., led:], 3)
        return self._balanced(uptake, 1e-4), response

    def _redrawn(self) -> States:
        """Return the best states, blurred, with new outcomes for the light ones at some treatment levels."""
        assert self._best is not None
        uptake, response = self._best[1]
        weights, outcomes = normalised(uptake.sum(axis=(0, 1, 2)), 0), response.shape[3]
        light = np.arange(self._states) != weights.argmax()
        levels = self._rng.permutation(uptake.shape[1]) < _LEVELS_REDRAWN
        redrawn = (levels[:, None] & light)[..., None]
        blur = np.where(redrawn.swapaxes(1, 2), 0.5, _BLUR)
        uptake = (1 - blur) * uptake + blur * uptake.mean(axis=1, keepdims=True)
        response = response + _BLUR * light[:, None] * (1 / outcomes - response)
        response = np.where(redrawn, self._rng.dirichlet(np.ones(outcomes), response.shape[:3]), response)
        return self._balanced(uptake, _BLUR * (1 - weights.max()) / 3), response

    def _with_spares(self, uptake: Floats, response: Floats) -> States:
        """Add light states that between them reach every cell."""
        table, (_, treatments, _, outcomes) = self._table, self._table.shape
        spare = min(_SPARE * np.abs(uptake @ response - table).sum() / table.sum() + 1e-8, 0.01)
        shifts = np.eye(outcomes)[(np.arange(treatments)[:, None] + np.arange(outcomes)) % outcomes]
        added = self._balanced(spare * np.sqrt(table * table.mean()) @ shifts.swapaxes(1, 2) + _TINY**2, 0.0)
        uptake = np.concatenate([uptake, added], axis=3)
        response = np.concatenate([response, np.broadcast_to(shifts, (len(table), *shifts.shape))], axis=2)
        return uptake.copy(), response.copy()

    def _balanced(self, uptake: Floats, lightest: float) -> Floats:
        """Give each state the same weight in every arm, and at least a share `lightest` of its stratum."""
        totals = self._assignment.merge_arms(uptake.sum(axis=1, keepdims=True), 2)
        weights = totals.mean(axis=2, keepdims=True)
        return np.asarray(
            uptake / totals * np.maximum(weights, lightest * weights.sum(axis=3, keepdims=True))
        )
