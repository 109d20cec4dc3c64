"""Column generation: the master program proposes prices, and the pricing step proves a bound and finds new states."""

import math
from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property

import numpy as np

from ivbits.core.arrays import Floats
from ivbits.optimize.work import Work
from ivbits.tables.influence.master import WITNESS_MISFIT, Master, Ranking
from ivbits.tables.influence.pools import FixedOutcomes, FixedTreatments, LooselyLeaking, Pool
from ivbits.tables.influence.pricing import Costs, best_response, best_uptake, least_cost, respond
from ivbits.tables.influence.program import Program
from ivbits.tables.model.goal import Bracket, Effort
from ivbits.tables.model.mixture import Mixture

_MOST_ROUNDS, _MOST_ROUNDS_WITHOUT_PROOF = 60, 25
_FIRST_TOLERANCE = 3e-3
_AIM = 0.4  # The share of the allowed gap to aim for. Two ends share it, and a witness takes a little.
_ROUNDING = 1e-12
_FIRST_CAP, _LAST_CAP, _CAP_GROWTH = 100.0, 1e6, 100.0
# In a sample, how far each of the first rounds moves the reference towards its table.
_RECENTRING = (0.7, 0.5, 0.3)
_RESUMING = 0.02  # How far back towards a fresh start an earlier search's solution is taken.
_POLISHES = 6
_DESCENTS = 2
_SPARE_STATES, _MOST_STATES = 60, 160
_TWINS = 0.03  # States this close, in squared distance over the tolerance, count as one.
_LIGHT = 1e-4


class Generation:
    """The search on one program.

    Attributes:
        cost: The master's last cost, in the program's units. It is only an estimate.
    """

    def __init__(self, program: Program, effort: Effort, seeds: Sequence[Mixture] = ()) -> None:
        self.program, self._effort, self._provable = program, effort, program.is_provable
        self._first = _kind(program).first(program, seeds)
        self._memory = effort.memory if effort.memory is not None and self._provable else {}
        # With few strata a larger pool costs next to nothing, and saves rounds.
        cells, spare = program.tables.reference[0].size, _SPARE_STATES // len(program.tables.reference)
        self._room = max(min(4 * cells, _MOST_STATES), spare)
        self._most_added = max(min(cells, _MOST_STATES // 3), spare // 4)
        self.cost = math.inf
        self._earlier: tuple[Master, float] | None = self._memory.get(self._form)
        self.master = self._earlier[0] if self._earlier else Master(program, self._first, _FIRST_CAP)

    def run(self, work: Work) -> Bracket:
        """Return the floor that the search proves, which is trivial unless the program is provable."""
        tolerance, stopped = max(_FIRST_TOLERANCE * self.program.unit, self._gap / 4), True
        best = self._resume(tolerance, work)
        program, master, effort = self.program, self.master, self._effort
        if best > program.highest + _ROUNDING:
            return Bracket(math.inf)
        for turn in range(_MOST_ROUNDS if self._provable else _MOST_ROUNDS_WITHOUT_PROOF):
            if not master.affordable(work):
                break
            self.cost = master.solve(tolerance, work)
            self._memory[self._form] = master, self.cost
            ranking = master.ranked(_TWINS * tolerance)
            added, floors = self._price(ranking, tolerance, work)
            bound = program.bound(master.prices, floors, master.level)
            # Where the pricing step is only a local search, its bound holds for no later round.
            best = max(best, bound) if self._provable else bound
            if best > program.highest + _ROUNDING:
                return Bracket(math.inf if self._provable else program.lowest)
            short = self.cost - max(best, effort.known * program.unit, program.lowest * program.unit)
            settled, misses = self._settle_level(), master.penalty > max(self._gap, tolerance)
            enough = self.cost <= effort.enough * program.unit
            if short <= self._gap + master.penalty / 10 and misses and master.cap < _LAST_CAP:
                master.cap *= _CAP_GROWTH
            elif (short <= self._gap and settled) or (enough and not misses):
                stopped = False
                break
            tolerance = max(min(short / 10, 0.01), self._gap / 3)
            if program.drifting and turn < len(_RECENTRING):
                program.recentre(master.table, _RECENTRING[turn])
            master.renew(ranking, self._room, added, min(max(short, self._gap), 0.3))
        watched = tuple(master.value(part.scores, part.among) for part in program.goal.watched)
        lower = max(best / program.unit if self._provable else -math.inf, program.lowest)
        return Bracket(lower, watched=watched if self.cost < math.inf else (), stopped=stopped)

    def _resume(self, tolerance: float, work: Work) -> float:
        """Return what the prices of the last search of this form prove here, and start from its solution."""
        if self._earlier is None or work.spent:
            return -math.inf
        program, (master, cost) = self.program, self._earlier
        master.resume(program)
        ranking = master.ranked(_TWINS * tolerance)
        added, floors = self._price(ranking, tolerance, work)
        bound = program.bound(master.prices, floors, master.level)
        if cost <= program.highest:
            master.renew(ranking, self._room, added, _RESUMING)
        elif bound <= program.highest:
            self.master = Master(program, self._first, _FIRST_CAP)
        return bound

    @cached_property
    def _form(self) -> Hashable:
        """What two programs must share for one to start from the other's solution."""
        program = self.program
        arrays = program.tables.knots, program.weights, np.sign(program.scores)
        assumed = program.among, program.chains, program.order, program.leaks
        return *(array.tobytes() for array in arrays), *assumed

    def polished(self, work: Work) -> Iterator[Master]:
        """Yield the master solved as precisely as a witness needs, and then with more states and dearer misses."""
        master, gap = self.master, self._effort.gap * self.program.unit
        for _ in range(_POLISHES if self.cost <= self.program.highest + _FIRST_TOLERANCE else 0):
            master.solve(gap / 30, work, WITNESS_MISFIT)
            yield master
            if not master.affordable(work):
                return
            ranking = master.ranked(0.0)
            added, _ = self._price(ranking, gap, work)
            master.cap = min(master.cap * math.sqrt(_CAP_GROWTH), _LAST_CAP)
            master.renew(ranking, self._room + self._most_added, added, gap)

    @property
    def _gap(self) -> float:
        """The distance to aim for between the master's cost and the proof."""
        unit = self.program.unit
        beyond = self.cost - self._effort.pivot * unit
        gap = _AIM * self._effort.gap * unit
        return max(min(gap, beyond / 2), gap / 100) if beyond > 0 else gap

    def _settle_level(self) -> bool:
        """Keep the level just above the cost. Say whether it was there already."""
        master, cost = self.master, min(max(self.cost, 0.0), self.program.highest)
        if not self.program.needs_level or cost <= master.level <= 1.1 * cost + 2 * self._gap:
            return True
        master.level = min(1.05 * cost + self._gap, self.program.highest)
        return False

    def _price(self, ranking: Ranking, tolerance: float, work: Work) -> tuple[Pool, Floats]:
        """Return new states, and the least cost in each stratum: a proven floor, if the program is provable."""
        costs = self.program.costs(self.master.prices)
        heavy = self.master.heavier(ranking, _LIGHT, self._most_added)
        if self._provable:
            found, responses = least_cost(costs, tolerance)
            work.spend(3 + found.evaluations * len(costs.cells) / 20_000)
            best = np.argsort(found.values, axis=0, kind="stable")[: self._most_added // 2]
            others = np.take_along_axis(responses, best[None, None], axis=2)[:, :, None]
        else:
            others = self._first.responses(costs)
        response = _in_order(costs, np.concatenate([heavy.responses(costs), others], axis=3))
        for _ in range(_DESCENTS if costs.touch is None else 0):
            arms, uptake = best_uptake(costs, respond(costs, response))
            response = _in_order(costs, best_response(costs, arms * uptake)[1])
        work.spend(2 + response.size * len(costs.cells) / 5000)
        pool = heavy.best(costs, response)
        if self._provable:
            return pool, found.lower
        values = respond(costs, response).cost[0].T
        return pool.take(np.argsort(values, axis=1, kind="stable")[:, : self._most_added]), values.min(axis=1)


def _kind(program: Program) -> type[Pool]:
    """Fix the smaller half of a state, so that few states cover its range."""
    _, arms, _, outcomes = program.tables.reference.shape
    if program.leaks:
        return LooselyLeaking
    if program.is_provable:
        return FixedTreatments if program.has_few_arms else FixedOutcomes
    free = program.tables.arms is not None and not (program.chains or program.order)
    return FixedTreatments if free and arms < outcomes else FixedOutcomes


def _in_order(costs: Costs, response: Floats) -> Floats:
    """Make each b, with axes (x, y, …), obey monotone response."""
    return np.moveaxis(costs.order.mended(np.moveaxis(response, (0, 1), (-2, -1))), (-2, -1), (0, 1))
