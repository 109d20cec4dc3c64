"""The vertex program: a bound on the heaviest state of a large table, with no branching.

In each treatment level, the pairs with m(z)·b(y) ≤ C(x, y | z) form a polyhedron in log space. A nonnegative
linear function of m·Σb is convex there, so it peaks at a vertex, and every feasible m lies under a convex
combination of the vertices. The remainder is left free, so this cannot see that no model fits.
"""

import itertools
import math

import numpy as np

from ivbits.core.arrays import Floats, normalised
from ivbits.optimize.branch_and_bound import BranchAndBound
from ivbits.optimize.program import Builder
from ivbits.optimize.work import Work
from ivbits.tables.model.assumptions import Assignment, Confounded
from ivbits.tables.model.evidence import Evidence

_MOST_ENTRIES = 1_000_000
_EMPTY_CELL = 1e-13  # Raising a cell only loosens the bound, and gives it a logarithm.


def heaviest_state(evidence: Evidence, assignment: Assignment, work: Work) -> float:
    """Return a proven upper bound on the weight of any state."""
    known = assignment.known_arms(evidence.joint)[..., None, None]
    tables = np.where(known, assignment.table(evidence.joint), 1.0).transpose(0, 2, 1, 3)
    masses = _vertices(tables)
    work.spend(masses.size / 1000)
    if isinstance(assignment, Confounded):
        return min(float(masses.sum(axis=3).max(axis=2).sum()), 1.0)
    builder, strata = Builder(), len(tables)
    mixture = builder.variables(masses.shape[:3])
    weight = builder.variables((strata,), 0.0, evidence.stratum_shares)
    builder.zero(mixture.sum(2) - 1)
    builder.nonnegative((mixture[..., None] * masses).sum(1, 2) - weight[:, None])
    program = builder.build()
    search = BranchAndBound(program, -weight.coefficients(program.size))
    return min(-search.run(work.apart(work.left, 1 / strata), gap=1e-6).bound, 1.0)


def heaviest_products(tables: Floats) -> tuple[Floats, Floats]:
    """Return the uptake and the response of a heavy product table under each of some with axes (v, x, z, y)."""
    masses = _vertices(tables)
    uptake = np.take_along_axis(masses, masses.sum(axis=3).argmax(axis=2)[..., None, None], axis=2)
    response = normalised((tables / uptake.mT).min(axis=2), 2)
    return (tables / response[:, :, None]).min(axis=3), response


def _vertices(tables: Floats) -> Floats:
    """Turn axes (v, x, z, y) into (v, x, vertex, z). Merging outcomes keeps the states, and leaves fewer vertices."""
    strata, treatments, arms, outcomes = tables.shape
    kept = outcomes
    while kept > 1 and strata * treatments * arms * math.comb(arms + kept - 2, kept - 1) > _MOST_ENTRIES:
        kept -= 1
    tables = np.add.reduceat(tables, np.arange(kept) * outcomes // kept, axis=3)
    return product_vertices(tables.reshape(-1, arms, kept)).reshape(strata, treatments, -1, arms)


def product_vertices(tables: Floats) -> Floats:
    """Return m·Σb at each vertex of {m(z)·b(y) ≤ table}, rounded up. Axes (table, z, y) to (table, vertex, z)."""
    logs = np.log(np.maximum(tables, _EMPTY_CELL))
    if logs.shape[2] <= logs.shape[1]:
        response = _column_logs(logs)
    else:
        uptake = _column_logs(logs.transpose(0, 2, 1))
        response = (logs[:, None] - uptake[..., None]).min(axis=2)
    response = response - response.max(axis=2, keepdims=True)
    uptake = (logs[:, None] - response[:, :, None]).min(axis=3)
    return np.asarray(np.exp(uptake) * np.exp(response).sum(axis=2, keepdims=True) * (1 + 1e-10))


def _column_logs(logs: Floats) -> Floats:
    """Return the column coordinates of the vertices of {α(row) + β(column) ≤ logs}. Axes (table, vertex, column).

    With k columns, each multiset of k - 1 rows gives one vertex, by the tropical form of Cramer's rule: β(j) is
    minus the cheapest assignment of those rows to the columns other than j. The assignments are built up one
    row at a time.
    """
    count, rows, columns = logs.shape
    cheapest = np.zeros((count, 1, 1))  # (table, multiset of rows, set of columns)
    last_row, subsets = np.zeros(1, np.intp), [tuple[int, ...]()]
    for size in range(1, columns):
        parent, last_row = np.nonzero(np.arange(rows) >= last_row[:, None])
        place = {subset: index for index, subset in enumerate(subsets)}
        subsets = list(itertools.combinations(range(columns), size))
        without = np.array([[place[one[:at] + one[at + 1 :]] for at in range(size)] for one in subsets])
        totals = cheapest[:, parent][:, :, without] + logs[:, last_row][:, :, np.array(subsets)]
        cheapest = totals.min(axis=3)
    # The subsets of all columns but one are listed with the last column left out first.
    return -cheapest[:, :, ::-1]
