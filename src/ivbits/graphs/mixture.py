"""A mixture of low entropy that gives a kernel: Q[p, v, q, y] = Σ_w π[w]·a[w, p, v]·b[w, q, y].

With b fixed, that is linear in the masses π·a, and the b that are functions of q reach every mixture. So each round
solves a linear program whose cost is the entropy's tangent, and then moves b by the same program linearised in it too.
Nothing here is trusted: the caller checks the mixture.
"""

import math
from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import linprog
from scipy.sparse import coo_array

from ivbits.core.arrays import Floats, Mask, normalised
from ivbits.core.information import entropy
from ivbits.optimize.affine import Affine
from ivbits.optimize.program import Builder

_MOST_VARIABLES = 10_000
_STEPS = 0.5 * 0.7 ** np.arange(16)  # How far b may move in each round.
_NEW_STATE = 12.0  # Bits, for each unit of weight on a state that is not yet in use.
_WEIGHTLESS = 1e-13
# These programs are degenerate, and one that cycles must end.
_OPTIONS: Any = {"primal_feasibility_tolerance": 1e-10, "maxiter": 3000}


class _States(NamedTuple):
    """π, the masses π·a, and b."""

    weights: Floats
    masses: Floats
    second: Floats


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
    if (fitted := _nearest(kernel, mass, pool)) is None:
        return None
    pooled = normalised(np.einsum("pvq,vqy->qy", mass, by_first), 1)
    found = [one for start in (pooled, *by_first) for one in _descent(fitted, mass > 0, pool, start)]
    if not found:
        return None
    weights, masses, second = min(found, key=lambda one: entropy(one.weights))
    return weights / weights.sum(), normalised(masses, 2), second, fitted


class _Program:
    """A linear program in the masses π·a of states whose b are given, on the (p, v, q) that occur."""

    def __init__(self, second: Floats, occurs: Mask) -> None:
        self.builder, (p, v, q) = Builder(), np.nonzero(occurs)
        self.masses = self.builder.variables((len(second), *occurs.shape[:2]), 0.0, math.inf)
        self.kernel = (self.masses[:, p, v, None] * second[:, q]).sum(0)
        self._by_arm = self.masses[:, np.unique(p)].sum(2)
        self.weights = self._by_arm[:, 0]

    def minimiser(self, cost: Affine, missed: Affine, *others: Affine) -> Floats | None:
        """Minimise a cost, with what is `missed` of the kernel and any `others` held at zero."""
        # The programs are degenerate, so the order of the rows decides which local minimum is reached.
        for zero in (missed, self._by_arm[:, 1:] - self._by_arm[:, :1], *others, self.weights.sum() - 1):
            self.builder.zero(zero)
        program = self.builder.build()
        shape = len(program.row_lower), program.size
        rows: Any = coo_array((program.value, (program.row, program.column)), shape)
        box: Any = np.column_stack([program.lower, program.upper])
        prices = cost.coefficients(program.size)
        found = linprog(prices, A_eq=rows, b_eq=program.row_lower, bounds=box, options=_OPTIONS)
        return found.x if found.success else None


def _nearest(kernel: Floats, mass: Floats, pool: Floats) -> Floats | None:
    """Return the nearest kernel that a mixture gives. A sample can break its equalities."""
    occurs = mass > 0
    program = _Program(pool, occurs)
    misses = program.builder.variables((2, *program.kernel.shape), 0.0, math.inf)
    cost = misses * np.sqrt(mass[occurs] / mass.max())[:, None]
    if (point := program.minimiser(cost, program.kernel + misses[0] - misses[1] - kernel[occurs])) is None:
        return None
    fitted = np.zeros(kernel.shape)
    fitted[occurs] = program.kernel.at(point.clip(0))
    return fitted


def _descent(kernel: Floats, occurs: Mask, pool: Floats, heaviest: Floats) -> Iterator[_States]:
    """Yield mixtures of ever less entropy, starting from one heavy state."""

    def next_round(here: _States, step: float) -> _States | None:
        """Mix these states and the pool afresh, where each b of theirs may move by `step`."""
        (p, v, q), second = np.nonzero(occurs), np.concatenate([here.second, pool])
        program = _Program(second, occurs)
        moves = program.builder.variables(
            here.second.shape, np.maximum(-here.second, -step), np.minimum(1 - here.second, step)
        )
        missed = program.kernel + (moves[:, q] * here.masses[:, p, v, None]).sum(0) - kernel[occurs]
        prices = np.append(-np.log2(here.weights), [_NEW_STATE] * len(pool)).clip(max=_NEW_STATE)
        if (point := program.minimiser(program.weights * prices, missed, moves.sum(2))) is None:
            return None
        second[: len(here.second)] = normalised((here.second + moves.at(point)).clip(0), 2)
        found = program.weights.at(point)
        kept = np.argsort(-found, kind="stable")[: np.count_nonzero(found > _WEIGHTLESS)]
        return _States(found[kept], program.masses.at(point).clip(0)[kept], second[kept])

    best, least = _States(np.ones(1), kernel.sum(axis=3).max(axis=2)[None], heaviest[None]), math.inf
    for step in _STEPS:
        moved = next_round(best, step)
        found = moved and next_round(moved, 0.0)
        if found and entropy(found.weights) < least:
            best, least = found, entropy(found.weights)
            yield best
