"""The program on a pool of states."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ivbits.core.arrays import Floats, Indices, Mask, normalised
from ivbits.optimize.work import Work
from ivbits.tables.influence.blocks import Knots, Shared, States
from ivbits.tables.influence.interior import Blocks, InteriorPoint
from ivbits.tables.influence.pools import FixedOutcomes, Pool, pick
from ivbits.tables.influence.program import PARTS, Entry, Prices, Program
from ivbits.tables.model.assumptions import NoDefiers

WITNESS_MISFIT = 1e-11
_MOST_STEPS, _OVERDRAFT = 60, 200
_LEAST_TOLL = 1e5
_DOUBT = 0.1  # The share of a new state's masses that does not follow its guess.


class Ranking(NamedTuple):
    """Each stratum's states, heaviest first; their shares in that order; and their variables in the old order."""

    order: Indices
    shares: Floats
    primal: Floats


class Master:
    """Solves the program over one pool after another, each time from near the last solution.

    Any cell or row may be missed, at the price `cap`, so that every pool has a solution and prices stay finite.

    Attributes:
        cap: The largest price.
        level: What `Program.arm_steps` is given.
    """

    def __init__(self, program: Program, pool: Pool, cap: float) -> None:
        self._program, self.cap, self.level = program, cap, program.highest
        self.shares = np.maximum(program.tables.reference.sum(axis=(1, 2, 3)), 1e-300)
        _, groups, options, _ = pool.guess.shape
        chains = program.chains if isinstance(pool, FixedOutcomes) else ()
        if program.order and not isinstance(pool, FixedOutcomes):
            # The groups are then two treatments and the options two outcomes, so the order is one more chain.
            chains = (program.order.treatments,)
        order = NoDefiers(tuple(pair for chain in chains for pair in pairwise(chain)))
        rises = order.rises(np.eye(groups * options).reshape(-1, groups, options))
        self._rises = rises.T.reshape(-1, groups, options)
        # Chances that are positive, and rise strictly along each chain.
        rank = np.zeros(groups)
        for chain in chains:
            rank[list(chain)] = np.linspace(-1.5, 1.5, len(chain))
        odds = np.exp(np.outer(rank, np.linspace(0, 1, options)))[..., None]
        self._inside = odds / odds.sum(axis=1, keepdims=True)

        # Two rows follow the program's: the allowances' sum, and the sum of the weights on the arms' steps.
        self._weights = np.vstack([program.weights, -np.eye(len(Entry))[Entry.DRIFT], np.zeros(len(Entry))])
        self._limits = np.append(program.limits, [0.0, 1.0])
        if not program.drifting:
            self._weights, self._limits = program.weights, program.limits.copy()
        self.pool = pool
        self._empty = program.tables.knots.max(axis=4) <= WITNESS_MISFIT * self.shares[:, None, None, None]
        # Each cell of a unit can be missed in two ways.
        self._charged = np.repeat(~program.tables.by_unit(_implied_cells(program) | self._empty), 2, axis=2)
        # In a sample, a cell can use as much deviance in a small stratum as in a large one.
        emphasis = 1 / (len(self.shares) * self.shares) if program.sampled else np.ones(len(self.shares))
        self._solver = InteriorPoint(self._fresh(), self._limits, self.shares, emphasis, max(1.0, cap / 1e3))

    def resume(self, program: Program) -> None:
        """Turn to a program of the same form. The next solution must be preceded by `renew`."""
        program.recentre(self._program.tables.reference, 0.9)
        self._program, self._limits[: len(program.limits)] = program, program.limits

    def ranked(self, nearness: float) -> Ranking:
        """Sort each stratum's states, once each has given its mass to a heavier twin if it has one."""
        weights, pool = self.masses.sum(axis=(1, 2)), self.pool
        place = pool.places()
        squares = (place**2).sum(axis=1)
        near = squares[:, None] + squares[..., None] - 2 * place.swapaxes(1, 2) @ place <= nearness + 1e-12
        heirs = (near * weights[:, None]).argmax(axis=2)[..., None] == np.arange(pool.size)
        primal = self._solver.blocks.states.primal @ heirs.astype(float)
        weights = self._solver.blocks.states.masses(primal).sum(axis=(1, 2))
        order = np.argsort(-weights, axis=1, kind="stable")
        return Ranking(order, np.take_along_axis(normalised(weights, 1), order, axis=1), primal)

    def heavier(self, ranking: Ranking, share: float, most: int) -> Pool:
        """Return the heaviest states: as many as any stratum has above this share, up to `most`."""
        return self.pool.take(ranking.order[:, : min(int((ranking.shares > share).sum(axis=1).max()), most)])

    def renew(self, ranking: Ranking, room: int, added: Pool, distance: float) -> None:
        """Keep the heaviest states, add others, and go a `distance` of the way back to a fresh start."""
        kept = ranking.order[:, :room]
        self.pool = self.pool.take(kept).joined(added)
        last, blocks = self._solver.blocks, self._fresh()
        for block in blocks:
            block.primal *= distance
        blocks.states.primal[..., : kept.shape[1]] += (1 - distance) * pick(ranking.primal, kept)
        blocks.states.dual[..., : kept.shape[1]] = pick(last.states.dual, kept)
        for new, old, cost in (
            (blocks.knots, last.knots, np.s_[:, :, 1]),
            (blocks.shared, last.shared, np.s_[0]),
        ):
            new.primal += (1 - distance) * old.primal
            new.dual = old.dual + np.maximum(new.terms[cost] - old.terms[cost], 0)
        self._solver.restart(blocks, distance)

    def affordable(self, work: Work) -> int:
        """Return how many Newton steps the work allows. A small program may overdraw it, to finish a solution."""
        return 0 if work.spent else int(min((work.left + _OVERDRAFT) / self._step_cost, _MOST_STEPS))

    def solve(self, tolerance: float, work: Work, misfit: float = np.inf) -> float:
        """Return the least cost over the pool, to within `tolerance` if the work allows."""
        cost = self._solver.solve(tolerance, misfit, self.affordable(work))
        work.spend(self._solver.steps * self._step_cost)
        return cost

    @property
    def _step_cost(self) -> float:
        strata, cells = self._solver.prices.cells.shape
        states, rises, knots = self.pool.size, len(self._rises), self._solver.blocks.knots.primal.shape[2]
        dense = cells**2 * (cells / 3 + states * (1 + rises)) / 300 + states * rises**2
        return float(1 + strata * (cells * (states + knots / 4) + dense) / 5000)

    @property
    def prices(self) -> Prices:
        cells, rows = self._solver.prices
        cells = cells.reshape(self._arranged(self._program.tables.reference).shape)
        return Prices(
            cells.transpose(np.argsort(self.pool.axes)) + self._tolls, rows[1 : len(self._program.weights)]
        )

    @property
    def masses(self) -> Floats:
        """The f of `States`, for a stratum of unit size. Axes (v, group, option, state)."""
        return self._solver.blocks.states.masses(self._solver.blocks.states.primal)

    @property
    def penalty(self) -> float:
        """The part of the cost that is paid for missing cells and rows."""
        _, knots, shared = self._solver.blocks
        cells = self.shares @ (knots.primal[..., -self._charged.shape[2] :] * self._charged).sum(axis=(1, 2))
        return float(self.cap * (cells + shared.primal[shared.terms[0] == self.cap].sum()))

    @property
    def table(self) -> Floats:
        """The table at the solution. Axes (v, z, x, y)."""
        tables = self._program.tables
        real, misses = np.split(self._solver.blocks.knots.primal, [tables.knots.shape[4]], axis=2)
        nearest = tables.by_unit(tables.deviances).sum(axis=2).argmin(axis=2)[..., None] == np.arange(
            real.shape[2]
        )
        weights = real + nearest * misses.sum(axis=2, keepdims=True)
        return np.asarray(tables.by_unit(tables.knots) @ weights[..., None]).reshape(tables.reference.shape)

    def columns(self) -> tuple[Floats, Floats]:
        """Return what each state adds to the cells, the cost and the rows, and what they should add up to.

        The axes are (v, cell or row, state), and the table is taken as exact.
        """
        columns = self._solver.blocks.states.by_state()
        totals, table = columns.sum(axis=2), self._arranged(self._program.tables.reference)
        totals[:, : table[0].size] = table.reshape(len(table), -1) / self.shares[:, None]
        return columns, totals

    def value(self, scores: Floats, among: int | None) -> float:
        """Return a contrast's value at the solution."""
        return float(
            self.shares @ (self.masses * self.pool.scores(self._program, scores, among)).sum((1, 2, 3))
        )

    @property
    def _tolls(self) -> Floats:
        """The fixed prices of the cells that must stay empty. A search for them would run off to the cap."""
        return np.where(self._empty, max(self.cap, _LEAST_TOLL), 0.0)

    def _arranged(self, table: Floats) -> Floats:
        """Put the axes (v, z, x, y, …) in the pool's order."""
        return table.transpose(*self.pool.axes, *range(4, table.ndim))

    def _fresh(self) -> Blocks:
        return Blocks(self._fresh_states(self.pool), self._fresh_knots(), self._fresh_shared())

    def _fresh_states(self, pool: Pool) -> States:
        program, weights = self._program, pool.weights(self._program)
        ledger = np.stack([np.broadcast_to(entry, pool.guess.shape) for entry in pool.ledger(program)])
        linear = np.einsum("rl,lvgoj->vgroj", self._weights[:, : len(ledger)], ledger)
        cells = pool.cells(program)
        tolls = (cells * self._arranged(self._tolls)[..., None]).sum(axis=3)
        linear[:, :, 0] += tolls
        guess = self._rising((1 - _DOUBT) * pool.guess + _DOUBT * self._inside, self._inside)
        masses = self._rising(normalised(guess / (1 + tolls), 2), guess) / (
            guess.shape[1] if weights is None else 1
        )
        masses /= pool.size * (1 + (masses * tolls).sum(axis=(1, 2), keepdims=True) / 10)
        entropies = self._weights[:, pool.entropies]
        states = States(cells, linear, entropies, weights, self._rises, self.shares, masses)
        states.masses(states.dual)[:] = tolls
        return states

    def _rising(self, chances: Floats, otherwise: Floats) -> Floats:
        """Replace the chances of each state in which they do not rise strictly along the chains."""
        rises = np.einsum("rgo,vgoj->vrj", self._rises, chances)
        return np.where((rises > 1e-12).all(axis=1)[:, None, None], chances, otherwise)

    def _fresh_knots(self) -> Knots:
        program, tables = self._program, self._program.tables
        ledger = np.stack([tables.by_unit(part) for part in (tables.deviances, tables.knots, program.drifts)])
        ledger /= self.shares[:, None, None, None]
        deviances, own = ledger[0].sum(axis=2), ledger.shape[3]
        terms = np.einsum("gl,lvcok->vcgk", self._weights[:, Entry.DEVIANCE :], ledger)
        terms = np.concatenate([-ledger[1], terms], axis=2)
        # Two more knots for each cell let the model miss it.
        misses = np.repeat(
            np.take_along_axis(terms, deviances.argmin(axis=2)[..., None, None], axis=3), 2 * own, axis=3
        )
        misses[:, :, :own] += np.kron(np.eye(own), [1.0, -1.0])
        misses[:, :, own] += self.cap * self._charged
        weights = 1 / (1 + deviances * self.shares[:, None, None] * deviances.size)
        weights = np.concatenate([weights, np.where(self._charged, 1e-3 / self.cap, 1.0)], axis=2)
        weights /= weights.sum(axis=2, keepdims=True)
        natural = np.arange(tables.reference[0].size).reshape(tables.reference[:1].shape)
        places = np.argsort(self._arranged(natural), axis=None).reshape(-1, own)
        return Knots(np.concatenate([terms, misses], axis=3), weights, self.shares, places)

    def _fresh_shared(self) -> Shared:
        """Return each row's slack and miss, and in a sample the allowances and the arms' steps."""
        program, units = self._program, np.eye(len(self._weights))
        rows = units[:, 1 : len(program.weights)]
        columns = [
            (rows[:, ~program.equal], 1.0),
            (self.cap * units[:, :1] + np.hstack([-rows, rows[:, program.equal]]), 1e-2 / self.cap),
        ]
        if program.drifting:
            steps = program.arm_steps(self.level)
            columns += [
                (units[:, [-2]], 0.1),
                (units[:, [-2]] - self._weights[:, PARTS], 0.1),
                (np.pad(steps, ((0, 2), (0, 0))) + units[:, [-1]], 1 / steps.shape[1]),
            ]
        primal = np.concatenate([np.full(terms.shape[1], start) for terms, start in columns])
        return Shared(np.hstack([terms for terms, _ in columns]), primal)


def _implied_cells(program: Program) -> Mask:
    """Return cells that the others fix, since each arm holds the same states. Pricing them too would spoil a step."""
    table = program.tables.reference
    if program.sampled or program.tables.arms is None:
        return np.zeros(table.shape, bool)
    flat = table.reshape(*table.shape[:2], -1)
    largest = flat.argmax(axis=2)[..., None] == np.arange(flat.shape[2])
    largest[np.arange(len(flat)), program.tables.arms.argmax(axis=1)] = False
    return np.asarray(largest.reshape(table.shape))
