"""Lower bounds on the share of people outside the k heaviest states, from the rank of the table.

At each treatment level, k states make a matrix of rank at most k. So the others must hold a matrix R ≥ 0 that takes
the table C down to that rank. Let K invert the best approximation of rank k, and let W be orthogonal to its rows and
its columns, with entries from -ω to 1. With κ = max |K|, the mass L of R satisfies

    ⟨W, C⟩ ≤ L + ω·κ·L² / (1 - κ·L),    unless κ·L ≥ 1.
"""

import numpy as np

from ivbits.core.arrays import Floats, Indices
from ivbits.core.information import entropy_terms, packed_entropy
from ivbits.optimize.bisection import bisected
from ivbits.tables.model.assumptions import Assignment, Exchangeable
from ivbits.tables.model.evidence import Evidence

_MOST_STATES = 5
_ROUNDS, _DEPTH = 60, 2.0  # Of the search for W, which aims at this ω.
_MARGIN = 1e-8  # For each cell. It covers rounding, and a witness's tolerance.


def shares_outside(evidence: Evidence, assignment: Assignment) -> Floats:
    """Return a lower bound for each k from 1 until the rank leaves nothing, for a known table with no leak."""
    known = assignment.known_arms(evidence.joint)
    tables = (assignment.table(evidence.joint) * known[..., None, None]).swapaxes(1, 2)
    # Each arm of an exchangeable instrument shows everyone once.
    shown = np.maximum(known.sum(axis=1), 1) if assignment == Exchangeable() else np.ones(len(known))
    ranks = np.arange(1, min(*tables.shape[2:], _MOST_STATES + 1))
    return np.asarray(_least_masses(tables, ranks).sum(axis=2) @ (1 / shown))


def _least_masses(tables: Floats, ranks: Indices) -> Floats:
    """Turn axes (v, x, z, y) into a lower bound on L with axes (rank, v, x)."""
    left, values, right = np.linalg.svd(tables, full_matrices=False)
    kept = (np.arange(values.shape[-1]) < ranks[:, None])[:, None, None, None]
    left, right = left * kept, right * kept.mT

    def orthogonal(duals: Floats) -> Floats:
        duals = duals - left @ (left.mT @ duals)
        return np.asarray(duals - duals @ right.mT @ right)

    def largest(array: Floats) -> Floats:
        return np.asarray(array.max(axis=(-2, -1)))

    # Alternating directions, between the box and the subspace. Any W in the subspace gives a valid bound.
    tail = orthogonal(tables)
    pull = tail / np.sqrt((tail**2).mean(axis=(-2, -1), keepdims=True) + 1e-200)
    duals, debt = np.zeros((2, *tail.shape))
    for _ in range(_ROUNDS):
        debt += np.clip(duals - debt + pull, -_DEPTH, 1.0)
        duals = orthogonal(debt)
        debt -= duals
    duals = orthogonal(duals / np.maximum(largest(duals), 0.5)[..., None, None])
    depth = np.maximum(largest(-duals), 1.0)
    proven = np.maximum((duals * tables).sum(axis=(-2, -1)) - _MARGIN * depth * tables[0, 0].size, 0.0)
    reach = proven * largest(np.abs(left / np.maximum(values, 1e-100)[..., None, :] @ right))
    return np.asarray(2 * proven / (1 + reach + np.sqrt((1 + reach) ** 2 + 4 * (depth - 1) * reach)))


def entropy_with(heaviest: float, outside: Floats) -> float:
    """Return the least entropy of weights up to `heaviest` that leave at least these shares `outside`."""
    rest, weights = 1.0, []
    for share in outside.tolist():
        weights.append(min(heaviest, max(rest - share, 0.0)))
        rest -= weights[-1]
    return max(float(entropy_terms(weights).sum()) + packed_entropy(rest, heaviest) - 1e-12, 0.0)


def heaviest_within(bits: float, outside: Floats, known: float) -> float:
    """Return a weight that some state must reach when the entropy is at most `bits`, from one that is `known`."""
    return float(bisected(lambda weight: entropy_with(float(weight), outside) <= bits, known, 1.0, 30)[0])
