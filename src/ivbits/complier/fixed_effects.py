"""Any number of fixed effects, absorbed exactly, from sums by group.

The factor with the most levels is swept out by its means. The others' dummies B then solve S·β = Bᵀ·values, where S
is their cross-product within the first factor's levels.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import cho_solve, lapack, solve_triangular
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import LinearOperator, cg

from ivbits.core.arrays import Floats, Indices
from ivbits.errors import InputError
from ivbits.inference.variance import indicators, is_function, renumbered, summed

# With more levels than this outside the first factor, S is not factorised, and conjugate gradients solve it.
_MOST_FACTORISED = 4000
_MOST_DENSE_ENTRIES = 10_000_000
_COLLINEAR, _TOLERANCE = 1e-11, 1e-11


class FixedEffects:
    """Weighted least squares on the dummies of some factors, or on a constant.

    Attributes:
        first, others: Each row's level of the factor with the most levels, and of the rest.
        rank: Of all the dummies.
    """

    def __init__(self, factors: Sequence[Indices], mass: Floats) -> None:
        self.first, *others = sorted(map(renumbered, factors), key=lambda one: -one.max()) or [
            np.zeros(len(mass), np.intp)
        ]
        # A factor that is constant within the first one's levels adds nothing.
        self.others = [one for one in others if not is_function(one, self.first)]
        self.sizes, self._mass = summed(self.first, mass), mass
        self._averaging = indicators(self.first, mass / self.sizes[self.first]).T
        self.rank, self._root = len(self.sizes), None
        if self.others:
            self._eliminate()

    def _eliminate(self) -> None:
        dummies = sparse.hstack([indicators(one) for one in self.others], format="csr")
        self._dummies = dummies = dummies @ sparse.diags_array((self._mass @ dummies) ** -0.5)
        self._gram = dummies.T @ (sparse.diags_array(self._mass) @ dummies)
        shared = sparse.diags_array(np.sqrt(self.sizes)) @ (self._averaging @ dummies)
        self._shared = shared.toarray() if np.prod(shared.shape) <= _MOST_DENSE_ENTRIES else shared
        if dummies.shape[1] > _MOST_FACTORISED:
            self.rank += sum(int(one.max()) + 1 - _islands(self.first, one) for one in self.others)
            return
        root, order, rank, _ = lapack.dpstrf(self._gram.toarray() - self._shared.T @ self._shared, _COLLINEAR)
        self._root, self._dummies = root[:rank, :rank], dummies[:, order[:rank] - 1]
        self.rank += rank

    def residuals(self, values: Floats) -> Floats:
        """Axes (row, column)."""
        left = self._within(values)
        if not (self.others and left.size):
            return left
        totals = self._dummies.T @ (self._mass[:, None] * left)
        effects = (
            self._iterated(totals, left) if self._root is None else cho_solve((self._root, False), totals)
        )
        return left - self._within(self._dummies @ effects)

    @cached_property
    def basis(self) -> Floats | None:
        """An orthonormal basis of what the other factors add to the first. None if it is too large to hold."""
        rows, rank = len(self.first), self.rank - len(self.sizes)
        if not rank:
            return np.zeros((rows, 0))
        if self._root is None or rows * rank > _MOST_DENSE_ENTRIES:
            return None
        return self._within(self._dummies @ solve_triangular(self._root, np.eye(rank)))

    def _within(self, values: Floats) -> Floats:
        return np.asarray(values - (self._averaging @ values)[self.first])

    def _iterated(self, totals: Floats, values: Floats) -> Floats:
        gram, shared, effects = self._gram, self._shared, []
        within = LinearOperator(gram.shape, lambda one: gram @ one - shared.T @ (shared @ one), dtype=float)
        for column, size in zip(totals.T, np.sqrt(self._mass @ values**2), strict=True):
            solution, failed = cg(within, column, rtol=0, atol=_TOLERANCE * size + 1e-300)
            if failed:
                raise InputError(
                    "The fixed effects are too loosely connected to be solved. Use fewer levels."
                )
            effects.append(solution)
        return np.column_stack(effects)


def _islands(first: Indices, second: Indices) -> int:
    """Count the sets of levels that no row joins to the rest. Each costs two factors one rank."""
    offset = first.max() + 1
    links = sparse.coo_array(
        (np.ones(len(first)), (first, offset + second)), (offset + second.max() + 1,) * 2
    )
    return int(connected_components(links, directed=False)[0])
