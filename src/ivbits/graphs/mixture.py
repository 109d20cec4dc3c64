"""A mixture of low entropy that gives a kernel: Q[p, v, q, y] = Σ_w π[w]·a[w, p, v]·b[w, q, y].

With b fixed, that is linear in the masses π·a, and the b that are functions of q reach every mixture. So each round
solves a linear program whose cost is the entropy's tangent, and then moves b by the same program linearised in it too.
Nothing here is trusted: the caller checks the mixture.
"""

import math
from itertools import product
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from ivbits.core.arrays import Floats, normalised
from ivbits.core.information import entropy

_MOST_VARIABLES = 10_000
_STEPS = 0.5 * 0.7 ** np.arange(16)  # How far b may move in each round.
_NEW_STATE = 12.0  # Bits, for each unit of weight on a state that is not yet in use.
_WEIGHTLESS = 1e-13
# These programs are degenerate, and one that cycles must end.
_OPTIONS: Any = {"primal_feasibility_tolerance": 1e-10, "maxiter": 3000}


def least_mixture(kernel: Floats, mass: Floats) -> tuple[Floats, Floats, Floats, Floats] | None:
    """Return π, a and b, and the kernel that they were to give: the nearest, by `mass` (p, v, q), that any can."""
    arms, firsts, contexts, levels = kernel.shape
    seen = np.flatnonzero(mass.any(axis=(0, 1)))
    by_first = normalised(np.einsum("pvq,pvqy->vqy", mass, normalised(kernel, 3)), 2)
    pool = by_first  # With no p, these states alone give the kernel.
    if levels ** len(seen) * arms * firsts <= _MOST_VARIABLES:
        functions = np.full((levels ** len(seen), contexts, levels), 1 / levels)
        functions[:, seen] = np.eye(levels)[np.array([*product(range(levels), repeat=len(seen))])]
        pool = np.concatenate([pool, functions])
    elif arms > 1:
        return None
    program = _Program(kernel, mass, pool)
    if (fitted := program.nearest()) is None:
        return None
    pooled = normalised(np.einsum("pvq,vqy->qy", mass, by_first), 1)
    found = [program.descended(start) for start in (pooled, *by_first)]
    _, masses, second = min(found, key=lambda one: one[0])
    weights = masses.sum(axis=2).max(axis=1)
    return (weights / weights.sum(), normalised(masses, 2), second, fitted) if len(weights) else None


class _Program:
    """The rows are the cells (p, v, q, y) that occur, and then each state's equal weight in every arm p."""

    def __init__(self, kernel: Floats, mass: Floats, pool: Floats) -> None:
        self._kernel, self._mass, self._pool = kernel, mass, pool
        self._cells = np.nonzero(np.broadcast_to(mass[..., None] > 0, kernel.shape))
        self._arms = np.flatnonzero(mass.any(axis=(1, 2)))

    def _rows(self, states: Floats) -> tuple[Any, Any, Floats]:
        """Return, for masses with axes (w, p, v), the cells, the rows that must be zero, and each one's part in π."""
        (p, v, q, y), (arms, firsts) = self._cells, self._kernel.shape[:2]
        by_arm = np.kron(np.eye(arms), np.ones(firsts))[self._arms]
        rows, columns = np.broadcast_arrays(
            np.arange(len(p)), (np.arange(len(states))[:, None] * arms + p) * firsts + v
        )
        cells = sparse.coo_array(
            (states[:, q, y].ravel(), (rows.ravel(), columns.ravel())), (len(p), len(states) * arms * firsts)
        )
        return cells, sparse.kron(sparse.eye_array(len(states)), by_arm[1:] - by_arm[0]), by_arm[0]

    def _solve(
        self, cost: Floats, blocks: Any, bounds: Any = (0, None), total: Floats | None = None
    ) -> Floats | None:
        matrix: Any = sparse.block_array(blocks)
        right = np.zeros(matrix.shape[0])
        right[: len(self._cells[0])] = self._kernel[self._cells]
        if total is not None:
            matrix, right = sparse.vstack([matrix, sparse.coo_array(total[None])]), np.append(right, 1)
        found = linprog(cost, A_eq=matrix, b_eq=right, bounds=bounds, options=_OPTIONS)
        return found.x if found.success else None

    def nearest(self) -> Floats | None:
        """Move the kernel to the nearest that a mixture gives, and return it. A sample can break its equalities."""
        cells, equal, weight = self._rows(self._pool)
        slack, price = sparse.eye_array(cells.shape[0]), self._mass[self._cells[:3]]
        price = np.tile(np.sqrt(price / price.max()), 2)
        cost = np.concatenate([np.zeros(cells.shape[1]), price])
        total = np.concatenate([np.tile(weight, len(self._pool)), 0 * price])
        if (found := self._solve(cost, [[cells, slack, -slack], [equal, None, None]], total=total)) is None:
            return None
        self._kernel = np.zeros(self._kernel.shape)
        self._kernel[self._cells] = cells @ found[: cells.shape[1]].clip(0)
        return self._kernel

    def descended(self, heaviest: Floats) -> tuple[float, Floats, Floats]:
        """Return the least entropy found from one heavy state, with its masses and its b."""
        best = math.inf, np.zeros((0, *self._kernel.shape[:2])), self._pool[:0]
        states, weights, masses = heaviest[None], np.ones(1), self._kernel.sum(axis=3).max(axis=2)[None]
        for step in _STEPS:
            moved = self._round(states, weights, masses, step)
            found = moved and self._round(moved[2], moved[0], moved[1], 0.0)
            if found and entropy(found[0]) < best[0]:
                weights, masses, states = found
                best = entropy(weights), masses, states
        return best

    def _round(
        self, states: Floats, weights: Floats, masses: Floats, step: float
    ) -> tuple[Floats, Floats, Floats] | None:
        """Return the next weights, masses and states, where each b may move by `step`."""
        (p, v, q, y), every = self._cells, np.concatenate([states, self._pool])
        cells, equal, weight = self._rows(every)
        prices = np.concatenate(
            [np.minimum(-np.log2(weights), _NEW_STATE), np.full(len(self._pool), _NEW_STATE)]
        )
        rows, columns = np.broadcast_arrays(
            np.arange(len(p)), np.arange(states.size).reshape(states.shape)[:, q, y]
        )
        moves = sparse.coo_array(
            (masses[:, p, v].ravel(), (rows.ravel(), columns.ravel())), (len(p), states.size)
        )
        balanced = sparse.kron(sparse.eye_array(states[..., 0].size), np.ones((1, states.shape[2])))
        size, flat = cells.shape[1], states.ravel()
        bounds = np.r_[
            [(0, np.inf)] * size, np.column_stack([np.maximum(-flat, -step), np.minimum(1 - flat, step)])
        ]
        cost = np.concatenate([np.kron(prices, weight), 0 * flat])
        total = np.concatenate([np.tile(weight, len(every)), 0 * flat])
        if (
            found := self._solve(cost, [[cells, moves], [equal, None], [None, balanced]], bounds, total)
        ) is None:
            return None
        every[: len(states)] = normalised((states + found[size:].reshape(states.shape)).clip(0), 2)
        masses = found[:size].clip(0).reshape(len(every), *self._kernel.shape[:2])
        weights = masses[:, self._arms[0]].sum(axis=1)
        kept = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights > _WEIGHTLESS)]
        return weights[kept], masses[kept], every[kept]
