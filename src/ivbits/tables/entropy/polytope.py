"""The valid-instrument polytope of a table too large to list its response functions, by column generation.

A column is a type of person: a treatment for each arm and an outcome for each treatment. For any dual y on
the cells, the least cost is at least y·table plus the least reduced cost of a type. That minimum is found
exactly, so the bound is proven whatever duals the linear program returns.
"""

import math

import numpy as np

from ivbits.core.arrays import Floats, Indices
from ivbits.optimize import highs
from ivbits.optimize.certificate import Constraints
from ivbits.optimize.work import Work
from ivbits.tables.model.mixture import Mixture

_MOST_PRICING = 20_000_000
_VIOLATION_PRICE = 1e3
_LEAST_GAIN = 1e-8


def least_over_types(table: Floats, scores: Floats, work: Work) -> tuple[float, Mixture]:
    """Minimise Σ scores[x, y]·P(Y_x = y) over the valid-instrument models of table[z, x, y] = P(x, y | z).

    Return a proven lower bound, which is inf if no model fits, and a model that has yet to be checked.
    """
    arms, treatments, outcomes = table.shape
    cells, pool = table.size, 3 * table.size
    rng = np.random.default_rng(0)  # The starting types are part of the method, and must never vary.
    choices = rng.integers(treatments, size=(pool, arms))
    functions = rng.integers(outcomes, size=(pool, treatments))
    weight, duals = np.zeros(pool), np.zeros(table.shape)
    basis: highs.Basis = None
    while True:
        taken = np.take_along_axis(functions, choices, axis=1)
        reached = (np.arange(arms) * treatments + choices) * outcomes + taken  # (type, z)
        values = scores[np.arange(treatments), functions].sum(axis=1)
        # Each cell also has a column of its own, at a high price, so that the master is always feasible.
        rows = np.r_[reached.ravel(), np.arange(cells)]
        columns = np.r_[np.arange(pool).repeat(arms), pool + np.arange(cells)]
        cost = np.r_[values, np.full(cells, _VIOLATION_PRICE)]
        box = (np.zeros(len(cost)), np.full(len(cost), np.inf))
        master = Constraints(*box, rows, columns, np.ones(len(rows)), table.ravel(), table.ravel())
        answer = highs.solve(cost, master, work, basis)
        if answer.point is None or answer.duals is None:
            break
        weight, duals, basis = answer.point[:pool], answer.duals.reshape(table.shape), answer.basis
        if work.spent or (not scores.any() and answer.point[pool:].sum() < 1e-12):
            break
        found = _improved(functions, duals, scores)
        work.spend(found.size * arms / 1000)
        if not len(found):
            gain, found = _best_function(duals, scores)
            if not _LEAST_GAIN < gain < math.inf:
                break
        found = found[: cells // 2]
        stale = np.argsort(duals.ravel()[reached].sum(axis=1) - values, kind="stable")[: len(found)]
        functions[stale], choices[stale] = found, _takings(found, duals).argmax(axis=2)

    gain, _ = _best_function(duals, scores)
    bound = float((duals * table).sum()) - gain - 1e-12 * (1 + np.abs(duals).sum() + np.abs(scores).sum())
    used = weight > 0
    uptake = np.eye(treatments)[choices[used]] * weight[used, None, None]
    # People with the same response function make one state.
    distinct, state = np.unique(functions[used], axis=0, return_inverse=True)
    merged = np.zeros((len(distinct), arms, treatments))
    np.add.at(merged, state.ravel(), uptake)
    model = Mixture.without_leak(merged[None, :, 0].sum(2), merged[None], np.eye(outcomes)[distinct][None])
    return math.inf if bound > scores.max(axis=1).sum() else bound, model


def _takings(functions: Indices, duals: Floats) -> Floats:
    """Return the dual of the cell that each function reaches under each treatment. Axes (ρ, z, x)."""
    return duals[:, np.arange(functions.shape[1]), functions].transpose(1, 0, 2)


def _gains(functions: Indices, duals: Floats, scores: Floats) -> Floats:
    own = scores[np.arange(len(scores)), functions].sum(axis=1)
    return np.asarray(_takings(functions, duals).max(axis=2).sum(axis=1) - own)


def _improved(functions: Indices, duals: Floats, scores: Floats) -> Indices:
    """Climb from each function, one treatment at a time. Return those that pay, best first."""
    functions = np.unique(functions, axis=0)
    takings = _takings(functions, duals).copy()
    for level in [*range(len(scores))] * 2:
        takings[:, :, level] = -np.inf
        options = np.maximum(takings.max(axis=2)[..., None], duals[:, level]).sum(axis=1) - scores[level]
        functions[:, level] = options.argmax(axis=1)
        takings[:, :, level] = duals[:, level, functions[:, level]].T
    functions = np.unique(functions, axis=0)
    gains = _gains(functions, duals, scores)
    order = np.argsort(-gains, kind="stable")
    return functions[order[gains[order] > _LEAST_GAIN]]


def _best_function(duals: Floats, scores: Floats) -> tuple[float, Indices]:
    """Return the greatest gain of any type and a function that has it, or inf if that is too much work."""
    arms, treatments, outcomes = duals.shape
    by_functions, by_subsets = outcomes**treatments * arms * treatments, 4**arms * treatments
    if min(by_functions, by_subsets) > _MOST_PRICING:
        return math.inf, np.zeros((0, treatments), np.intp)
    if by_functions <= by_subsets:
        functions = np.indices((outcomes,) * treatments).reshape(treatments, -1).T
        gains = _gains(functions, duals, scores)
        return float(gains.max()), functions[[gains.argmax()]]
    # Each treatment in turn takes a subset of the arms that are left, with the outcome that suits them best.
    subsets = np.arange(2**arms)
    worth = np.einsum("sz,zxy->xsy", subsets[:, None] >> np.arange(arms) & 1, duals) - scores[:, None]
    inside = subsets[:, None] & subsets == subsets
    best, picks = worth[0].max(axis=1), [subsets]
    for level in range(1, treatments):
        totals = np.where(inside, best[subsets[:, None] ^ subsets] + worth[level].max(axis=1), -np.inf)
        best = totals.max(axis=1)
        picks.append(totals.argmax(axis=1))
    function, left = np.zeros((1, treatments), np.intp), subsets[-1]
    for level in reversed(range(treatments)):
        function[0, level] = worth[level, picks[level][left]].argmax()
        left ^= picks[level][left]
    return float(best[-1]), function
