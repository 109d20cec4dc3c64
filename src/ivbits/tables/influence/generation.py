"""Column generation: the master program proposes duals, and the pricing step proves a bound and adds states."""

import itertools
import math

import numpy as np

from ivbits.core.arrays import Floats, normalised
from ivbits.optimize.work import Work
from ivbits.tables.influence import master
from ivbits.tables.influence.pricing import States, best_response, descend, in_order, least_cost, tables_last
from ivbits.tables.influence.program import Program
from ivbits.tables.model.goal import Bracket, Effort

_MOST_ROUNDS, _MOST_ROUNDS_WITHOUT_PROOF = 60, 25
_FIRST_TOLERANCE = 3e-3
_AIM = 0.4  # The share of the allowed gap to aim for. Two ends share it, and a witness takes a little.
_ROUNDING = 1e-12
_FIRST_CAP, _LAST_CAP, _CAP_GROWTH = 100.0, 1e6, 100.0
# In a sample, how far each of the first rounds moves the reference towards its table.
_RECENTRING = (0.7, 0.5, 0.3)
_RESUMING = 0.02  # How far back towards a fresh start an earlier search's solution is taken.
_DESCENTS = 2
_TWINS = 0.03  # States this close, in squared distance over the tolerance, count as one.
_WELCOME = 50.0  # The new states' first weight, over the tolerance.
_SPARE_STATES, _MOST_STATES, _MOST_FIRST_STATES = 60, 160, 100
_TILT = 0.2  # How far the first states lean from the table towards each corner, in the roots of chances.


class Generation:
    """The search on one program.

    Attributes:
        pool: The states that the next round will mix, heaviest first.
        solution: The last round's, if there was one.
        cap: What the master program pays for a miss.
    """

    def __init__(self, program: Program, effort: Effort) -> None:
        self.program, self._effort, self._first = program, effort, _first_states(program)
        # With few strata a larger pool costs next to nothing, and saves rounds.
        cells, spare = program.tables.reference[0].size, _SPARE_STATES // len(program.shares)
        self._room = max(min(3 * cells, _MOST_STATES), spare)
        self._most_added = max(min(cells, _MOST_STATES // 3), spare // 4)
        self.pool, self.cap = self._first, _FIRST_CAP
        self.solution: master.Solution | None = None

    def run(self, work: Work) -> Bracket:
        """Return the lower bound that the search proves, which is trivial unless the program is provable."""
        program, effort, provable = self.program, self._effort, self.program.is_provable
        aim = _AIM * effort.gap * program.unit
        tolerance, best, stopped = max(_FIRST_TOLERANCE * program.unit, aim / 4), -math.inf, True
        memory, distance = effort.memory if effort.memory is not None and provable else {}, 1.0
        if program.form in memory and not work.spent:
            best, distance = self.renew(memory[program.form], tolerance, work), _RESUMING
        for turn in range(_MOST_ROUNDS if provable else _MOST_ROUNDS_WITHOUT_PROOF):
            if best > program.highest + _ROUNDING:
                break
            found = master.solve(
                program, self.pool, self.cap, (tolerance, math.inf), work, self.solution, distance
            )
            if found is None:
                break
            bound = self.renew(found, tolerance, work)
            # Where the pricing step is only a local search, its bound holds for no later round.
            best = max(best, bound) if provable else bound
            memory[program.form], cost = found, found.cost
            beyond = cost - effort.pivot * program.unit
            gap = max(min(aim, beyond / 2), aim / 100) if beyond > 0 else aim
            short = cost - max(best, max(effort.known, program.lowest) * program.unit)
            settled, misses = program.settle_level(cost, gap), found.penalty > max(gap, tolerance)
            if short <= gap + found.penalty / 10 and misses and self.cap < _LAST_CAP:
                self.cap *= _CAP_GROWTH
            elif (short <= gap and settled) or (cost <= effort.enough * program.unit and not misses):
                stopped = False
                break
            distance = min(4 * max(short, gap), 0.5)
            tolerance = max(min(abs(short) / 10, 0.01), gap / 3)
            if program.drifting and turn < len(_RECENTRING):
                program.recentre(found.table, _RECENTRING[turn])
        if best > program.highest + _ROUNDING:
            return Bracket(math.inf if provable else program.lowest)
        lower = max(best / program.unit if provable else -math.inf, program.lowest)
        return Bracket(lower, watched=self._watched(), stopped=stopped)

    def renew(self, found: master.Solution, tolerance: float, work: Work) -> float:
        """Keep a solution's heaviest states, add cheap ones, and return the bound that its duals give."""
        program, costs = self.program, self.program.costs(found.duals)
        self.solution, ranked = found, _ranked(found.states, program.fixes_uptake, _TWINS * tolerance)
        heavy = ranked.response[:, :, : self._most_added]
        if program.is_provable:
            least, others, tried = least_cost(costs, tolerance)
            work.spend(3 + tried * len(costs.cells) / 20_000)
        elif program.fixes_uptake:
            others = best_response(costs, costs.people(self._first.uptake))[1]
        else:
            others = self._first.response
        values, added = descend(costs, np.concatenate([heavy, others], axis=2), _DESCENTS)
        work.spend(2 + added.response.size * len(costs.cells) / 5000)
        if not program.is_provable:
            least, added = values.min(axis=0), added.take(values.argsort(axis=0)[: self._most_added])
        self.pool = ranked.first(self._room).joined(
            added._replace(uptake=added.uptake * _WELCOME * tolerance / len(values))
        )
        return program.bound(found.duals, least)

    def _watched(self) -> tuple[float, ...]:
        if self.solution is None:
            return ()
        states = self.solution.states
        people = self.program.costs(self.solution.duals).people(states.uptake) * self.program.shares
        parts = self.program.goal.watched
        return tuple(
            float((people * master.mean_scores(states, one.scores, one.among)).sum()) for one in parts
        )


def _ranked(states: States, fixes_uptake: bool, nearness: float) -> States:
    """Sort each stratum's states by weight, once each has given its mass to a heavier twin if it has one."""
    fixed = normalised(states.uptake, 1) if fixes_uptake else np.abs(states.response + states.shift)
    place = np.sqrt(fixed).reshape(-1, *fixed.shape[-2:]).T
    products = place @ place.swapaxes(1, 2)
    squares, weights = products.diagonal(0, 1, 2), states.uptake.sum(axis=(0, 1)).T
    near = squares[:, None] + squares[..., None] - 2 * products <= nearness + 1e-12
    own = np.eye(weights.shape[1])
    # A trace stays behind, since the masses may be all that tell a state's a.
    heirs = own[(near * weights[:, None]).argmax(axis=2)] + 1e-9 * own
    uptake = np.einsum("zxjv,vjk->zxkv", states.uptake, heirs, optimize=True)
    return states._replace(uptake=uptake).take(np.argsort(-uptake.sum(axis=(0, 1)), axis=0, kind="stable"))


def _first_states(program: Program) -> States:
    """Return states spread from each stratum's table out to the corners."""
    reference = program.tables.reference
    _, arms, treatments, _ = reference.shape
    if program.fixes_uptake:
        uptake = _spread(reference.sum(axis=3), arms)
        for chain in map(list, program.chains):
            uptake[chain] = np.take_along_axis(uptake[chain], uptake[chain, 1:].argsort(axis=0), 0)
        return States.sealed(uptake, np.zeros((*reference.shape[2:], *uptake.shape[2:])))
    response = in_order(program.order, _spread(reference.sum(axis=1), 2 if program.is_merged else treatments))
    plain = States.sealed(
        np.zeros((arms, treatments, *response.shape[2:])), response, arms if program.leaks else 1
    )
    if not program.leaks:
        return plain
    # Each comes too with the leak that would explain how the arms differ in the table.
    differences = normalised(reference, 3) - normalised(reference.sum(axis=1, keepdims=True), 3)
    shift = np.clip(response + tables_last(differences), 0, 1) - response
    return plain.joined(plain._replace(shift=shift, touched=np.abs(shift[:, :, 0])))


def _spread(masses: Floats, varied: int) -> Floats:
    """Return laws around those in `masses` (v, given, level), with axes (given, level, state, v).

    Only the first so many vary. The rest put everyone at the first level.
    """
    _, count, levels = masses.shape
    centre, corners = tables_last(normalised(masses, 2)), np.eye(levels)[..., None]
    near = normalised(((1 - _TILT) * np.sqrt(centre) + _TILT * corners) ** 2, 1)
    options = np.concatenate([np.broadcast_to(corners, near.shape), centre, near], axis=2)
    if options.shape[2] ** varied <= _MOST_FIRST_STATES:
        choices = np.transpose(list(itertools.product(range(options.shape[2]), repeat=varied)))
    else:
        # A fixed seed: any spread will do.
        choices = np.random.default_rng(0).integers(options.shape[2], size=(varied, _MOST_FIRST_STATES))
        choices[:, 0] = levels
    return np.take_along_axis(
        options, np.pad(choices, ((0, count - varied), (0, 0)))[:, None, :, None], axis=2
    )
