"""Any number of fixed effects, absorbed exactly, from sums by group.

The factor with the most levels is swept out by its means. The others' dummies B then solve S·β = Bᵀ·values, where S
is their cross-product within the first factor's levels.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, partial, reduce
from itertools import combinations
from operator import iadd
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import cho_solve, lapack
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import LinearOperator, cg

from ivbits.core.arrays import Floats, Indices, ratio
from ivbits.errors import InputError
from ivbits.inference.variance import at_levels, crossed, crosstab, is_function, renumbered, summed

# With more levels than this outside the first factor, S is not factorised, and conjugate gradients solve it.
_MOST_FACTORISED = 4000
_MOST_DENSE_ENTRIES = 10_000_000
_COLLINEAR, _TOLERANCE = 1e-11, 1e-11


def pair_sums(factors: Sequence[Indices], sizes: Sequence[int], mass: Floats) -> list[Any]:
    """Return the mass in each pair of levels of each two factors. These add up over batches of rows."""
    return [
        crosstab(factors[one], factors[other], mass, (sizes[one], sizes[other]))
        for one, other in combinations(range(len(factors)), 2)
    ]


class Elimination:
    """The equations for β, from the mass in each level of each factor, and from their `pair_sums`.

    Attributes:
        rank: Of all the dummies.
        looseness: About how much more leverage the other factors have than in a balanced design, as a multiple.
    """

    def __init__(self, masses: Sequence[Floats], pairs: Sequence[Any]) -> None:
        first, *others = masses
        self.rank, self.looseness, self._root = int(np.count_nonzero(first)), 0.0, None
        if not others:
            return
        self._ends, self._scale = (
            np.cumsum([*map(len, others)]),
            ratio(np.ones(1), np.sqrt(np.hstack(others))),
        )
        self._first_scale = ratio(np.ones(1), np.sqrt(first))[:, None]
        factorised = len(self._scale) <= _MOST_FACTORISED
        dense = factorised and len(first) * len(self._scale) <= _MOST_DENSE_ENTRIES
        blocks: dict[tuple[int, int], Any] = dict(
            zip(combinations(range(len(masses)), 2), pairs, strict=True)
        )
        blocks |= {(other, one): block.T for (one, other), block in blocks.items()}
        diagonal: Any = np.diag if dense else sparse.diags_array
        grid = [
            [blocks[row, at] if row != at else diagonal(masses[at]) for at in range(1, len(masses))]
            for row in range(len(masses))
        ]
        whole: Any = (
            np.vstack([np.hstack([*map(_dense, row)]) for row in grid])
            if dense
            else sparse.block_array([[*map(sparse.coo_array, row)] for row in grid], format="csr")
        )
        shared, gram = whole[: len(first)] * self._first_scale, whole[len(first) :] * self._scale[:, None]
        self._shared, self._gram = (
            one * self._scale if dense else (one * self._scale).tocsr() for one in (shared, gram)
        )
        shares = np.hstack(others) / first.sum()  # A constant alone would take these.
        taken = max(np.average((self._shared**2).sum(axis=0) - shares, weights=shares), 0)
        self.looseness = float(taken / max(1 - taken, _COLLINEAR))
        if factorised:
            root, order, rank, _ = lapack.dpstrf(
                _dense(self._gram - self._shared.T @ self._shared), _COLLINEAR
            )
            self._root, self._kept = root[:rank, :rank], order[:rank] - 1
            self.rank += rank
            # Even in a balanced design, the last pivot is a half.
            self.looseness = max(self.looseness, np.diag(self._root).min(initial=1) ** -2 - 3)
        else:
            self.rank += sum(map(_rank_added, pairs[: len(others)]))

    def effects(self, totals: Floats, sizes: Callable[[], Floats]) -> list[Floats]:
        """Return each factor's effects on columns with no mean in the first factor's levels. Axes (level, column).

        Args:
            totals: Of the columns, in the other factors' levels.
            sizes: Gives the columns' lengths.
        """
        totals, slopes = totals * self._scale[:, None], np.zeros(totals.shape)
        if self._root is not None:
            slopes[self._kept] = cho_solve((self._root, False), totals[self._kept], check_finite=False)
            return self._by_factor(slopes)
        gram, shared = self._gram, self._shared
        within = LinearOperator(gram.shape, lambda one: gram @ one - (shared @ one) @ shared, dtype=float)
        for at, size in enumerate(sizes()):
            slopes[:, at], failed = cg(within, totals[:, at], rtol=0, atol=_TOLERANCE * size + 1e-300)
            if failed:
                raise InputError(
                    "The fixed effects are too loosely connected to be solved. Use fewer levels."
                )
        return self._by_factor(slopes)

    def basis(self) -> list[Floats] | None:
        """Return the effects that make an orthonormal basis of what the other factors add, if S was factorised."""
        if self._root is None:
            return None
        slopes = np.zeros((len(self._scale), len(self._kept)))
        slopes[self._kept] = lapack.dtrtri(np.triu(self._root))[0]
        return self._by_factor(slopes)

    def _by_factor(self, slopes: Floats) -> list[Floats]:
        others = np.split(slopes * self._scale[:, None], self._ends[:-1])
        return [-(self._shared @ slopes) * self._first_scale, *others]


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
        self._factors, self._mass = [self.first, *self.others], mass
        masses = [summed(one, mass) for one in self._factors] if factors else [mass.sum(keepdims=True)]
        self._equations = Elimination(masses, pair_sums(self._factors, [*map(len, masses)], mass))
        self.sizes, self.rank = masses[0], self._equations.rank

    def residuals(self, values: Floats) -> Floats:
        """Axes (row, column)."""
        mass = self._mass[:, None]
        if len(self.sizes) == 1:
            return np.asarray(values - self._mass @ values / self.sizes)
        left = values - at_levels(summed(self.first, mass * values) / self.sizes[:, None], self.first, values)
        if self.others and left.size:
            weighted = mass * left
            totals = np.vstack([summed(one, weighted) for one in self.others])
            effects = self._equations.effects(totals, lambda: np.sqrt(self._mass @ left**2))
            for table, level in zip(effects, self._factors, strict=True):
                left -= at_levels(table, level, left)
        return left

    @cached_property
    def apart(self) -> list[tuple[Indices, Floats]]:
        """For each other factor, its pairs with the first, and each row's leverage for a unit of mass.

        That takes S to be diagonal: a level is estimated only from the mass that the first factor leaves it.
        """
        found, first = [], self.first
        for level in self.others:
            pair = crossed(first, level)
            share = summed(pair, self._mass)[pair] / self.sizes[first]
            inverse = ratio(np.ones(1), summed(level, self._mass * (1 - share).round(12)))[level]
            found.append(
                (
                    pair,
                    (1 - 2 * share) * inverse
                    + (summed(first, self._mass * share * inverse) / self.sizes)[first],
                )
            )
        return found

    @cached_property
    def basis(self) -> Floats | None:
        """An orthonormal basis of what the other factors add to the first. None if it is too large to hold."""
        rows, rank = len(self.first), self.rank - len(self.sizes)
        if not rank:
            return np.zeros((rows, 0))
        if rows * rank > _MOST_DENSE_ENTRIES or (effects := self._equations.basis()) is None:
            return None
        return np.asarray(reduce(iadd, map(partial(np.take, axis=0), effects, self._factors)))


def _dense(matrix: Any) -> Floats:
    return np.asarray(matrix if isinstance(matrix, np.ndarray) else matrix.toarray())


def _rank_added(pairs: Any) -> int:
    """Each set of levels that no row joins to the rest costs a second factor one rank."""
    links = sparse.coo_array(pairs)
    first, second = links.shape
    graph = sparse.coo_array((links.data, (links.row, first + links.col)), (first + second,) * 2)
    return int(first + second - connected_components(graph, directed=False)[0] - len(np.unique(links.row)))
