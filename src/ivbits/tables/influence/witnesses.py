"""Models made from the master program's states. They are only proposals until `Mixture.meets` has passed them."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ivbits.core.arrays import normalised
from ivbits.optimize.work import Work
from ivbits.tables.influence.generation import Generation
from ivbits.tables.influence.master import WITNESS_MISFIT, Master
from ivbits.tables.influence.pools import FixedOutcomes, LooselyLeaking
from ivbits.tables.influence.program import Program
from ivbits.tables.model.assumptions import Assignment
from ivbits.tables.model.evidence import Evidence
from ivbits.tables.model.mixture import Mixture

_CAP = 1e6
# With a leak each state has several variants, so twins and light states are dropped first.
_NEAR, _LIGHT, _MOST_LEAKING = 1e-4, 1e-5, 60


def unconfounded(evidence: Evidence, assignment: Assignment) -> Mixture:
    """Return the model with one state, which fits if Y tells nothing of Z given X and V."""
    joint = evidence.joint
    uptake, response = assignment.table(joint).sum(axis=3), normalised(joint.sum(axis=1), 2)
    return Mixture.without_leak(evidence.stratum_shares[:, None], uptake[:, None], response[:, None])


def proposals(search: Generation, gap: float, work: Work) -> Iterator[Mixture]:
    """Yield models near the search's last solution. Of each pair, the shorter comes first."""
    program = search.program
    for master in _with_one_mediator(search, gap, work) if program.leaks else search.polished(work):
        model = _mixture(program, master)
        yield _thinned(model, master).tidied(program.allowed.assignment)
        yield model.tidied(program.allowed.assignment)


def _with_one_mediator(search: Generation, gap: float, work: Work) -> Iterator[Master]:
    """Solve the master program again, over states whose leak has a witness's form."""
    rough, program = search.master, search.program
    pool = rough.heavier(rough.ranked(_NEAR), _LIGHT, _MOST_LEAKING)
    assert isinstance(pool, LooselyLeaking)
    if search.cost < math.inf:
        binary = pool.response.shape[1:3] == (2, 2)
        master = Master(
            program, pool.with_one_mediator() if binary else FixedOutcomes(pool.guess, pool.response), _CAP
        )
        if not master.affordable(work):
            return
        master.solve(gap * program.unit / 30, work, WITNESS_MISFIT)
        yield master


def _mixture(program: Program, master: Master) -> Mixture:
    evidence = program.evidence
    uptake, *rest = (np.moveaxis(array, -1, 1) for array in master.pool.mixture(master.masses))
    uptake = uptake * evidence.stratum_shares[:, None, None, None]
    weight = program.allowed.assignment.merge_arms(uptake.sum(axis=3), 2)[:, :, 0]
    if evidence.possible is not None:
        # The program says nothing of an arm with no one in it.
        uptake = uptake * (evidence.seen[..., None] | evidence.possible.any(axis=2))[:, None]
    return Mixture(weight, uptake, *rest)


def _thinned(model: Mixture, master: Master) -> Mixture:
    """Give the same table and totals with no more states in a stratum than it has cells and rows (Carathéodory)."""
    from scipy.optimize import nnls

    columns, totals = master.columns()
    sizes = np.linalg.norm(columns, axis=1)
    factors = np.ones(sizes.shape)
    for stratum in np.flatnonzero((sizes > 0).all(axis=1)):
        with contextlib.suppress(RuntimeError):  # Out of iterations: the stratum keeps its states.
            factors[stratum] = nnls(columns[stratum] / sizes[stratum], totals[stratum])[0] / sizes[stratum]
    model = replace(model, weight=model.weight * factors, uptake=model.uptake * factors[..., None, None])
    # Each stratum numbers its own states, heaviest first, so that the strata can share few.
    order = np.arange(len(columns))[:, None], np.argsort(-model.weight, axis=1, kind="stable")
    return Mixture(*(array[order] for array in model.arrays()))
