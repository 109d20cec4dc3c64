"""The terms of the default learner's linear model, and the score tests by which it gains more.

What a model misses in both the instrument and the outcome is bias, while its noise averages out over rows. So a
first term must be clear of noise, and a finer one of the same kind needs much less.
"""

from copy import copy
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csc_array
from scipy.special import chdtrc

from ivbits.core.arrays import Floats, Indices, Mask, columns_of
from ivbits.studies.nuisance.learners.features import MOST_DUMMIES, Features, at_places

# The p-values that admit a curve, a finer version of a term, and, over all pairs, a product or a surface.
_NEW, _FINER, _NEW_PAIR = 0.003, 0.02, 0.1
# The same as for a curve, in standard errors.
_NEW_FACTOR = 2.97
# A surface has all products of this many waves in each of two columns.
_SURFACE_WAVES = (2, 4, 6, 9)
_MOST_PRODUCTS_A_ROUND = 20
_MOST_SURFACE_TERMS = 160
_ROWS_FOR_A_TERM = 25
_TAIL_ROWS = 15
# The χ² that admits a box. It is high, since a tree cuts where the noise is largest.
_NEW_BOX = 15.0
_LEAVES, _MOST_ROWS_FOR_A_TREE = 12, 20_000
_ROWS_AT_ONCE = 4096
ROUNDS, _INDEX_WAVES = 5, 6
_ANGLES = np.linspace(0, np.pi, 257)


class Residual(NamedTuple):
    """Each row's weighted residual, and its variance."""

    value: Floats
    variance: Floats


@dataclass(frozen=True, eq=False)
class Waves:
    """Cosines of an index's rank. They span curves in it, as where a chance levels off."""

    quantiles: Floats
    count: int

    @classmethod
    def of(cls, index: Floats, count: int = _INDEX_WAVES) -> "Waves":
        places = _ANGLES / np.pi * (len(index) - 1)
        return cls(np.interp(places, np.arange(len(index)), np.sort(index)), count)

    def __call__(self, index: Floats) -> Floats:
        angles = np.interp(index, self.quantiles, _ANGLES).astype(np.float32)
        return np.asarray(np.cos(np.outer(np.arange(1, self.count + 1, dtype=np.float32), angles)).T, float)


class Candidates:
    """What every round of tests needs of the training rows. Single precision serves a test, in half the time."""

    def __init__(self, features: Features, variables: Floats) -> None:
        self.features = features
        self.variables: Any = variables.astype(np.float32)
        coarse = [_waves(features, self.variables, at, _SURFACE_WAVES[0]) for at in range(variables.shape[1])]
        self.owners = np.repeat(np.arange(len(coarse)), [waves.shape[1] for waves in coarse])
        self.coarse = np.vstack([self.variables.T[:0], *(one.T for one in coarse)]).T
        self.finest = cache(partial(_waves, features, self.variables, count=_SURFACE_WAVES[-1]))

    @cached_property
    def sharing(self) -> tuple[Any, Any, Any]:
        """Matrices that share out a row among each column's knots on either side, or give it to the nearest.

        The last array says where each column's knots start.
        """
        places, sizes = (
            np.ascontiguousarray(self.features.places),
            [len(one.knots) + 1 for one in self.features.columns],
        )
        starts, whole = np.cumsum([0, *sizes], dtype=np.int32), np.floor(places)

        def matrix(shares: Any, knots: Any) -> Any:
            ends = np.arange(len(places) + 1, dtype=np.int32) * shares.shape[1]
            return csc_array((shares.ravel(), knots.ravel(), ends), (starts[-1], len(places)))

        below, above = whole.astype(np.int32) + starts[:-1], places - whole
        either = matrix(np.hstack([1 - above, above]), np.hstack([below, below + 1]))
        return either, matrix(np.ones_like(above), below + (above > 0.5)), starts


class Terms:
    """Each column, and the curves, products, surfaces, factors, boxes and curve in an index that have been added.

    A *variable* is a column or, if there are few cells, a cell's dummy. Products and surfaces join two of them.
    """

    def __init__(self, features: Features, weight: Floats) -> None:
        self.factors = [at for at, factor in enumerate(features.factors) if not factor.optional]
        self._curves: dict[int, int] = {}
        self._products: list[tuple[int, int]] = []
        self._surfaces: dict[tuple[int, int], int] = {}
        self._index: tuple[Floats, Waves] | None = None
        self._boxes: tuple[Any, Indices] | None = None
        self._range = features.values.min(axis=0), features.values.max(axis=0)
        tail = min(_TAIL_ROWS, len(features) // _ROWS_FOR_A_TERM)
        self._body = np.sort(features.places, axis=0)[[tail, -1 - tail]]
        self._cell_shares = np.bincount(features.cell, weight, features.cells) / weight.sum()

    @property
    def has_boxes(self) -> bool:
        return self._boxes is not None

    def inherited(self) -> "Terms":
        """Return a copy that can grow apart. A curve in the index belongs to its slopes, and is left out."""
        other = copy(self)
        vars(other).update({name: copy(one) for name, one in vars(self).items()}, _index=None)
        return other

    def design(self, features: Features) -> Floats:
        """Return the terms, other than the factors and the cells. Axes (row, term)."""
        boxes = [in_nodes(self._boxes[0], features, self._boxes[1])] if self._boxes else []
        features, variables = self._within(features), self._variables(features)
        parts = [variables[:, : len(features.columns)], *boxes]
        parts += [variables[:, [one]] * variables[:, [other]] for one, other in self._products]
        for at, tiers in self._curves.items():
            parts.append(at_places(np.hstack(features.columns[at].curves[:tiers]), features.places[:, at]))
        for pair, count in self._surfaces.items():
            one, other = (_waves(features, variables, at, count) for at in pair)
            parts.append((one.T[:, None] * other.T).reshape(-1, len(features)).T)
        if self._index:
            slopes, waves = self._index
            parts.append(waves(columns_of(parts) @ slopes))
        return columns_of(parts)

    def _within(self, features: Features) -> Features:
        """Hold curves and surfaces flat in the tails, where a few rows would send them far."""
        return replace(features, places=features.places.clip(*self._body))

    def _variables(self, features: Features) -> Floats:
        values = np.asfortranarray(features.values.clip(*self._range))
        if not 1 < features.cells <= MOST_DUMMIES:
            return values
        return np.hstack(
            [values, 2 * (np.eye(features.cells) - self._cell_shares[:, None]).take(features.cell, axis=1).T]
        )

    def candidates(self, features: Features) -> Candidates:
        return Candidates(self._within(features), self._variables(features))

    def grow(self, tried: Candidates, residual: Residual) -> bool:
        """Add the terms that the residuals call for, and say whether there were any."""
        features, variables, curved = tried.features, tried.variables, self._grow_curves(tried, residual)
        # What looks like a level's own effect may be a curve's, so the curves go first.
        factors = [
            at
            for at, factor in enumerate(features.factors)
            if at not in self.factors
            and factor.covariate not in curved
            and np.divide(*pair_products(features.codes[:, at], residual.value)) > _NEW_FACTOR
        ]
        self.factors += factors
        each = np.arange(variables.shape[1])
        products = [pair for pair in _clear_pairs(variables, each, residual) if pair not in self._products]
        surfaces = self._grow_surfaces(tried, residual, products)
        self._products += products[:_MOST_PRODUCTS_A_ROUND]
        return bool(curved or factors or products or surfaces)

    def grow_any(self, tried: Candidates, pulls: Floats, count: Floats | float = 1.0) -> bool:
        """Grow for the weighted residuals of several targets, in rows of `count` people. Axes (row, target)."""
        return bool(sum(self.grow(tried, Residual(pull, pull**2 / count)) for pull in pulls.T))

    def cut(self, features: Features, residual: Residual, target: Floats) -> bool:
        """Add the boxes of a small tree that the residuals call for, and say whether there were any.

        The tree follows the target and not its residuals, since what is fitted already points to a box's edges.
        """
        from sklearn.tree import DecisionTreeRegressor

        if len(features.columns) > 1:
            tree = DecisionTreeRegressor(
                max_leaf_nodes=_LEAVES, min_samples_leaf=_ROWS_FOR_A_TERM, random_state=0
            )
            few = slice(None, None, 1 + len(target) // _MOST_ROWS_FOR_A_TREE)
            nodes = in_nodes(tree.fit(features.places[few], target[few], check_input=False), features)
            clear = np.flatnonzero((residual.value @ nodes) ** 2 > _NEW_BOX * (residual.variance @ nodes))
            self._boxes = (tree, clear) if len(clear) else None
        return self.has_boxes

    def bend(self, features: Features, residual: Residual, slopes: Floats) -> bool:
        """Add a curve in the terms' fitted sum, if the residuals call for it, and say whether they do.

        It fits a chance that levels off, or that needs several conditions at once. The terms' slopes come first.
        """
        design = self.design(features)
        slopes = slopes[: design.shape[1]]
        waves = Waves.of(index := design @ slopes)
        statistic = _statistics(waves(index), np.ones((len(index), 1)), residual).sum()
        if len(features.columns) > 1 and chdtrc(waves.count, statistic) < _NEW:
            self._index = slopes, waves
        return self._index is not None

    def _grow_curves(self, tried: Candidates, residual: Residual) -> set[str]:
        grown, features, (either, nearest, starts) = set(), tried.features, tried.sharing
        at_knots = np.array([either @ residual.value.astype("f4"), nearest @ residual.variance.astype("f4")])
        for at, column in enumerate(features.columns):
            if (tiers := self._curves.get(at, 0)) == len(column.curves):
                continue
            sums, variances = at_knots[:, starts[at] : starts[at + 1] - 1]
            for tier, table in list(enumerate(column.curves))[tiers:]:
                if table.shape[1] * (tier + 1) * _ROWS_FOR_A_TERM > len(features) and tier:
                    break
                statistics = (sums @ table) ** 2 / (variances @ table**2 + 1e-300)
                if chdtrc(len(statistics), statistics.sum()) < (_FINER if 0 < tiers == tier else _NEW):
                    self._curves[at] = tiers = tier + 1
                    grown.add(column.covariate)
        return grown

    def _grow_surfaces(self, tried: Candidates, residual: Residual, fresh: list[tuple[int, int]]) -> bool:
        """Refine the pairs that have a product or a surface, and look for others. A `fresh` product goes first."""
        features, owners = tried.features, tried.owners
        clear = _clear_pairs(tried.coarse, owners, residual)
        most, before = min(_MOST_SURFACE_TERMS, len(features) / _ROWS_FOR_A_TERM), dict(self._surfaces)
        for pair in dict.fromkeys([*before, *clear, *self._products]):
            if pair in fresh or (owners == pair[0]).sum() * (owners == pair[1]).sum() == 1:
                continue
            statistics = _statistics(tried.finest(pair[0]), tried.finest(pair[1]), residual)
            for count in _SURFACE_WAVES:
                held = self._surfaces.get(pair, 0)
                old, new = statistics[:held, :held], statistics[:count, :count]
                room = most - sum(_size(features, *surface) for surface in self._surfaces.items())
                if (
                    0 < new.size - old.size <= room
                    and chdtrc(new.size - old.size, new.sum() - old.sum()) < _FINER
                ):
                    self._surfaces[pair] = count
                elif count > held and count > _SURFACE_WAVES[0]:
                    break
        return self._surfaces != before


def in_nodes(tree: Any, features: Features, nodes: Indices | slice = slice(None)) -> Mask:
    """Return whether each row is in each of a tree's nodes. Axes (row, node)."""
    left, right = tree.tree_.children_left, tree.tree_.children_right
    holds = np.eye(len(left), dtype=bool)
    for node in np.flatnonzero(left >= 0)[::-1]:
        holds[node] = holds[left[node]] | holds[right[node]]
    return np.asarray(holds[nodes].take(tree.apply(features.places, check_input=False), axis=1).T)


def _waves(features: Features, variables: Floats, at: int, count: int) -> Floats:
    """Return a variable's first waves. A dummy is its own only one."""
    table = features.columns[at].waves if at < len(features.columns) else None
    return variables[:, [at]] if table is None else at_places(table[:, :count], features.places[:, at])


def _size(features: Features, pair: tuple[int, int], count: int) -> int:
    tables = [features.columns[at].waves for at in pair if at < len(features.columns)]
    return int(np.prod([min(count, table.shape[1]) for table in tables if table is not None]))


def pair_products(level: Indices, values: Floats) -> tuple[float, float]:
    """Return the sum of products over pairs of rows with one level, and its deviation if the values are noise."""
    sums, squares, fourths = (np.bincount(level, values**power) for power in (1, 2, 4))
    return (sums**2 - squares).sum(), np.sqrt(2 * abs((squares**2 - fourths).sum())) + 1e-300


def _statistics(one: Floats, other: Floats, residual: Residual) -> Floats:
    """Return the χ² statistic for the product of each column of `one` and each of `other`."""
    sums, variances = np.zeros((2, one.shape[1], other.shape[1]))
    value, variance = (part.astype(other.dtype)[:, None] for part in residual)
    # A few rows at a time stay in the cache.
    for rows in (slice(at, at + _ROWS_AT_ONCE) for at in range(0, len(one), _ROWS_AT_ONCE)):
        sums += one[rows].T @ (other[rows] * value[rows])
        variances += (one[rows] ** 2).T @ (other[rows] ** 2 * variance[rows])
    return np.asarray(sums**2 / (variances + 1e-300))


def _clear_pairs(functions: Floats, owners: Indices, residual: Residual) -> list[tuple[int, int]]:
    """Return the pairs of owners whose functions' products go with the residual, the clearest first."""
    member = (owners[:, None] == np.unique(owners)).astype(float)
    one, other = np.triu_indices(member.shape[1], 1)
    sums, sizes = member.T @ _statistics(functions, functions, residual) @ member, member.sum(axis=0)
    statistic = sums[one, other]
    clear = chdtrc(sizes[one] * sizes[other], statistic) < _NEW_PAIR / max(len(one), 10)
    return [(int(one[at]), int(other[at])) for at in np.argsort(-statistic, kind="stable") if clear[at]]
