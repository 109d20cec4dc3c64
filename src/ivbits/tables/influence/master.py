"""The master program: the best mixture of a pool of states, each of which has either its b or its a fixed.

With b fixed, the program chooses masses on (z, x). With a fixed, it chooses them on (x, y). Either pair is called
(group, option), and the variable that is left over tells apart an option's own cells.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ivbits.core.arrays import Floats, Pair, normalised
from ivbits.optimize.work import Work
from ivbits.tables.influence.interior import Block, StateBlock, minimise
from ivbits.tables.influence.pricing import States, log, tables_last, unseen_swing
from ivbits.tables.influence.program import PARTS, Duals, Entry, Program
from ivbits.tables.model.assumptions import NoDefiers

MISFIT = 2e-11  # By how much a witness may miss a cell.
_MOST_STEPS, _OVERDRAFT = 60, 200
_LEAST_TOLL = 1e5
_FAR = 1e8  # A vertex so far along a ray stands for the ray.


class Solution(NamedTuple):
    """A point near the optimum of the master program.

    Attributes:
        cost: Only an estimate.
        penalty: The part of it that is paid for missing cells and rows.
        states: The pool, with its free halves chosen, and each `uptake` times the state's weight in its stratum.
        table: That of the states. Axes (v, z, x, y).
        columns: What each state adds to the cells, the cost and the rows. Axes (v, entry, state).
        rest: What else a later search needs, to start from here.
    """

    cost: float
    penalty: float
    duals: Duals
    states: States
    table: Floats
    columns: Floats
    rest: tuple[Floats, ...]


def solve(
    program: Program,
    pool: States,
    cap: float,
    aims: Pair,
    work: Work,
    last: Solution | None = None,
    distance: float = 1.0,
    *,
    relaxed: bool = True,
) -> Solution | None:
    """Return the best mixture, or None if the work allows no step.

    Args:
        cap: Any cell or row may be missed at this cost, so that every pool has a solution and the duals stay finite.
        aims: See `minimise`.
        last, distance: The search starts from this solution and the pool's own masses, taken so much of the way
            back to a fresh start.
        relaxed: See `mean_scores`.
    """
    tables, shares = program.tables, program.shares
    strata, cells, size = len(shares), tables.reference[0].size, pool.uptake.shape[2]
    rises = sum(len(chain) - 1 for chain in program.chains)
    dense = cells**2 * (cells / 3 + size * (1 + rises)) / 300 + size * rises**2
    step_cost = 0.5 + strata * (cells * (size + tables.knots.shape[4] / 4) + dense) / 10_000
    # A small program may overdraw the work, to finish a solution.
    most_steps = int(min((work.left + _OVERDRAFT) / step_cost, _MOST_STEPS))
    if work.spent or not most_steps:
        return None

    # A last row holds the parts' allowances to the table's drift.
    weights = np.vstack([program.weights, -np.eye(len(Entry))[[Entry.DRIFT] * program.drifting]])
    # The dual variable of a cell that must stay empty would run off to the cap, so it is a fixed toll.
    axes = (0, 2, 3, 1) if program.fixes_uptake else (0, 1, 2, 3)
    empty = tables.knots.max(axis=4) <= MISFIT / 2 * shares[:, None, None, None]
    tolls = max(10 * cap, _LEAST_TOLL) * empty
    states = _states(program, pool, weights, tolls.transpose(axes), relaxed)
    hulls = _knots(program, axes, weights, cap), _rows(program, weights, cap)
    blocks, duals = [states, *hulls], np.hstack([np.zeros((strata, cells)), np.ones((strata, len(weights)))])
    if last is not None:
        duals[:], *mixed = last.rest
        guess = pool.response * pool.uptake[0].sum(axis=0) if program.fixes_uptake else pool.uptake
        for block, old in zip(blocks, [np.moveaxis(guess, -1, 0), *mixed], strict=True):
            block.start_at(distance * block.masses + (1 - distance) * old)
    pinned = (empty | program.implied).transpose(axes).reshape(strata, -1)
    cost, steps = minimise(blocks, duals, shares, pinned, distance, aims, most_steps)
    work.spend(steps * step_cost)

    masses, columns = np.moveaxis(states.masses, 0, -1), states.by_state()
    if program.fixes_uptake:
        pool = States.sealed(normalised(pool.uptake, 1) * masses[0].sum(axis=0), normalised(masses, 1))
    else:
        pool = pool._replace(uptake=masses)
    by_cell = np.array([duals, columns.sum(axis=2) * shares[:, None]])[..., :cells]
    charges, table = (one.reshape(empty.transpose(axes).shape).transpose(np.argsort(axes)) for one in by_cell)
    penalty = sum(
        shares @ hull.totals(hull.masses * (hull.terms[:, :, -len(weights)] >= cap * _FAR))[:, cells]
        for hull in hulls
    )
    found = Duals(charges + tolls, duals[0, cells + 1 : cells + len(program.weights)])
    rest = duals, *(hull.masses for hull in hulls)
    return Solution(cost, penalty, found, pool, table, columns, rest)


def mean_scores(pool: States, scores: Floats, among: int | None, relaxed: bool = True) -> Floats:
    """Return what those in each arm who take each treatment add to a contrast. Axes (z, x, state, v).

    A proof is `relaxed`: in it, those whom a leak touches have their worst outcomes under the other treatments.
    """
    moved = np.einsum("xy,zxy...->zx...", scores, pool.shift)
    moved = (
        moved - unseen_swing(scores)[:, None, None] * pool.touched if relaxed else moved.sum(1, keepdims=True)
    )
    counted = np.array([among in (None, x) for x in range(len(scores))])[:, None, None]
    return np.asarray((np.einsum("xy,xy...", scores, pool.response) + moved) * counted)


def _states(program: Program, pool: States, weights: Floats, tolls: Floats, relaxed: bool) -> StateBlock:
    """Until they are summed into terms, arrays here have axes (group, option, …, state, v)."""
    for_z, for_x, for_y = map(tables_last, program.tables.surprisals)
    arms = np.ones((1, 1)) if program.arms is None else program.arms[:, None]
    if program.fixes_uptake:
        uptake, option = normalised(pool.uptake, 1), Entry.OUTCOME
        people = uptake * arms
        groups, own = people.sum(axis=0)[:, None], people.swapaxes(0, 1)[:, None]
        treatment = (people * (for_x[:, :, 0] + log(uptake))).sum(axis=0)[:, None]
        score = program.scores[..., None, None] * (1.0 if program.among is None else groups[program.among])
        ledger = [0.0, treatment, (people[:, :, None] * for_y).sum(axis=0), score, 0.0]
    else:
        seen, option = pool.response + pool.shift, Entry.TREATMENT
        groups, own = arms, seen * arms[:, None]
        outcome = (seen * (for_y + log(seen))).sum(axis=2)
        score = mean_scores(pool, program.scores, program.among, relaxed)
        ledger = [arms * part for part in (for_z[:, :, 0], for_x[:, :, 0], outcome, score, pool.touched)]
    shared = np.einsum("el,lgojv->vgeoj", weights[:, : len(ledger)], np.broadcast_arrays(*ledger))
    strata, count, _, options, size = shared.shape
    own = np.broadcast_to(own, (count, options, *own.shape[2:]))
    cells = np.einsum("gocjv,po->vgpcoj", own, np.eye(options)).reshape(strata, count, -1, options, size)
    paid = np.einsum("gocjv,vgoc->vgoj", own, tolls)
    shared[:, :, 0] += paid

    chains = () if program.fixes_uptake else program.chains
    order = NoDefiers(tuple(pair for chain in chains for pair in pairwise(chain)))
    rises = order.rises(np.eye(count * options).reshape(-1, count, options)).T.reshape(-1, count * options)
    # The first masses rise strictly along each chain, and as far as that allows, they avoid the tolls.
    rank = np.zeros(count)
    for chain in chains:
        rank[list(chain)] = np.linspace(-1.5, 1.5, len(chain))
    odds = np.exp(np.outer(rank, np.linspace(0, 1, options)))[..., None] + 0 * paid
    fixed = None if program.arms is None else np.moveaxis(groups, -1, 0)
    terms, entropies = np.concatenate([cells, shared], axis=2), weights[:, [Entry.INSTRUMENT, option]]
    block = StateBlock(terms, normalised(odds, 2), tolls[0].size, entropies, fixed, rises)
    block.start_at(normalised(odds / (1 + paid), 2))
    block.masses /= size * (
        (count if fixed is None else 1) + (block.masses * paid).sum((1, 2), keepdims=True)
    )
    return block


def _knots(program: Program, axes: tuple[int, ...], weights: Floats, cap: float) -> Block:
    """Return the block in which each unit of the table is a mixture of its knots."""
    tables = program.tables
    parts = (tables.deviances, tables.knots, tables.drifts)
    ledger = np.array([tables.by_unit(part.transpose(*axes, 4)) for part in parts])
    ledger /= program.shares[:, None, None, None]
    shared = np.einsum("el,lvgck->vgek", weights[:, Entry.DEVIANCE :], ledger)
    units = np.eye(tables.unit + len(weights))
    own, dear = units[:, : tables.unit], cap * units[:, [tables.unit]]
    return _hull(
        program, np.concatenate([-ledger[1], shared], axis=2), [dear + own, dear - own], len(weights)
    )


def _rows(program: Program, weights: Floats, cap: float) -> Block:
    """Return the block of the rows' limits, slacks and misses, the arms' steps, and the allowances for drift."""
    units, last = np.eye(len(weights)), (0, int(program.drifting))
    rows, dear = units[:, 1:], cap * units[:, :1]
    rays = [rows + dear * np.pad(program.equal, last), dear - rows]
    if program.drifting:
        rays.append(units[:, -1:] - weights[:, PARTS])
    steps = np.pad(program.arm_steps() - np.append(0.0, program.limits)[:, None], (last, (0, 0)))
    return _hull(program, np.tile(steps, (len(program.shares), 1, 1, 1)), rays, len(weights))


def _hull(program: Program, vertices: Floats, rays: list[Floats], shared: int) -> Block:
    """Return a block that mixes vertices, with axes (v, group, entry, option), and goes any way along rays."""
    far = np.tile(_FAR * np.hstack(rays), (*vertices.shape[:2], 1, 1))
    terms, sizes = (np.concatenate([vertices, scale * far], axis=3)[..., None] for scale in (1, 100))
    masses = normalised(1 / (1 + np.abs(sizes).sum(axis=2)), 2)
    return Block(terms, masses, program.tables.reference[0].size, shared)
