"""Models made from the master program's states. They are only proposals until `Mixture.meets` has passed them."""

import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ivbits.core.arrays import Floats, normalised
from ivbits.optimize.work import Work
from ivbits.tables.influence import master
from ivbits.tables.influence.generation import Generation
from ivbits.tables.influence.pricing import States
from ivbits.tables.influence.program import Program
from ivbits.tables.model.assumptions import Assignment
from ivbits.tables.model.evidence import Evidence
from ivbits.tables.model.mixture import Mixture

_CAP = 1e6
_ATTEMPTS = 4
_MOST_LEAKING = 50  # With a leak each state has nine variants, so only the heaviest are kept.


def unconfounded(evidence: Evidence, assignment: Assignment) -> Mixture:
    """Return the model with one state, which fits if Y tells nothing of Z given X and V."""
    joint = evidence.joint
    uptake, response = assignment.table(joint).sum(axis=3), normalised(joint.sum(axis=1), 2)
    return Mixture.without_leak(evidence.stratum_shares[:, None], uptake[:, None], response[:, None])


def proposals(search: Generation, gap: float, work: Work) -> Iterator[Mixture]:
    """Solve the master program as precisely as a witness needs, with more states each time, and yield its models."""
    program, gap = search.program, gap * search.program.unit
    aims = gap / 10, master.MISFIT
    for _ in range(1 if program.leaks else _ATTEMPTS):
        if search.solution is None or search.solution.cost > program.highest + gap:
            return
        if program.leaks:
            found = master.solve(
                program, _with_one_mediator(search.pool.first(_MOST_LEAKING)), _CAP, aims, work, relaxed=False
            )
        else:
            found = master.solve(program, search.pool, _CAP, aims, work, search.solution, gap)
        if found is None:
            return
        model = _mixture(program, found.states)
        yield _thinned(model, found.columns).tidied(program.allowed.assignment)
        yield model.tidied(program.allowed.assignment)
        search.renew(found, gap, work)


def _with_one_mediator(pool: States) -> States:
    """Return variants of these states in a witness's form, which can leak only in a binary table."""
    uptake, response, shift, touched = pool
    variants = []
    for ends in itertools.product(range(2), repeat=2) if response.shape[:2] == (2, 2) else ():
        room = np.eye(2)[list(ends), :, None, None] - response
        needed = np.divide(shift, room, out=np.zeros(shift.shape), where=np.abs(room) > 1e-9)[:, :, 1]
        for share in np.where(touched == 1, 1.0, needed.clip(0, 1)).swapaxes(0, 1)[:, :, None]:
            variants.append(States(uptake, response, share[:, None] * room, share + 0 * touched))
    return States.sealed(uptake, response, len(shift)).joined(*variants)


def _mixture(program: Program, states: States) -> Mixture:
    evidence = program.evidence
    uptake, response, shift, touched = (np.moveaxis(part, (-1, -2), (0, 1)) for part in states)
    uptake = uptake * evidence.stratum_shares[:, None, None, None]
    weight = program.allowed.assignment.merge_arms(uptake.sum(axis=3), 2)[:, :, 0]
    if evidence.possible is not None:
        # The program says nothing of an arm with no one in it.
        uptake = uptake * (evidence.seen[..., None] | evidence.possible.any(axis=2))[:, None]
    leaked = response + shift.sum(axis=2) / np.maximum(touched.sum(axis=2), 1e-300)[..., None]
    return Mixture(weight, uptake, response, touched[..., 0] + 0 * uptake[..., 0], leaked)


def _thinned(model: Mixture, columns: Floats) -> Mixture:
    """Give the same table and totals with no more states in a stratum than it has cells and rows (Carathéodory)."""
    from scipy.optimize import nnls

    totals, sizes = columns.sum(axis=2), np.linalg.norm(columns, axis=1)
    factors = np.ones(sizes.shape)
    for stratum in np.flatnonzero((sizes > 0).all(axis=1)):
        with contextlib.suppress(RuntimeError):  # Out of iterations: the stratum keeps its states.
            factors[stratum] = nnls(columns[stratum] / sizes[stratum], totals[stratum])[0] / sizes[stratum]
    model = replace(model, weight=model.weight * factors, uptake=model.uptake * factors[..., None, None])
    # Each stratum numbers its own states, heaviest first, so that the strata can share few.
    order = np.arange(len(columns))[:, None], np.argsort(-model.weight, axis=1, kind="stable")
    return Mixture(*(array[order] for array in model.arrays()))
