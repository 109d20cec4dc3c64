"""The terms of the default learner's linear model, and the score tests by which it gains more.

What a model misses in both the instrument and the outcome is bias, while its noise averages out over rows. So a
first term must be clear of noise, and a finer one of the same kind needs much less.
"""

from copy import copy
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtrc

from ivbits.core.arrays import Floats, Indices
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
        return cls(np.quantile(index, _ANGLES / np.pi), count)

    def __call__(self, index: Floats) -> Floats:
        return np.asarray(
            np.cos(np.outer(np.interp(index, self.quantiles, _ANGLES), np.arange(self.count) + 1))
        )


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
        self._body = np.partition(features.places, (tail, -1 - tail), axis=0)[[tail, -1 - tail]]
        self._cell_shares = np.bincount(features.cell, weight, features.cells) / weight.sum()

    def inherited(self) -> "Terms":
        """Return a copy that can grow apart. A curve in the index belongs to its slopes, and is left out."""
        other = copy(self)
        vars(other).update({name: copy(one) for name, one in vars(self).items()}, _index=None)
        return other

    def design(self, features: Features) -> Floats:
        """Return the terms, other than the factors and the cells. Axes (row, term)."""
        boxes = [_nodes(self._boxes[0], features)[:, self._boxes[1]].toarray()] if self._boxes else []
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
            parts.append(waves(np.hstack(parts) @ slopes))
        return np.hstack(parts)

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

    def grow(self, features: Features, residual: Residual) -> bool:
        """Add the terms that the residuals call for, and say whether there were any."""
        features, variables = self._within(features), self._variables(features)
        curved = self._grow_curves(features, residual)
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
        surfaces = self._grow_surfaces(features, variables, residual, products)
        self._products += products[:_MOST_PRODUCTS_A_ROUND]
        return bool(curved or factors or products or surfaces)

    def grow_any(self, features: Features, pulls: Floats, count: Floats | float = 1.0) -> bool:
        """Grow for the weighted residuals of several targets, in rows of `count` people. Axes (row, target)."""
        return bool(sum(self.grow(features, Residual(pull, pull**2 / count)) for pull in pulls.T))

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
            nodes = _nodes(tree.fit(features.places[few], target[few], check_input=False), features)
            clear = np.flatnonzero((residual.value @ nodes) ** 2 > _NEW_BOX * (residual.variance @ nodes))
            self._boxes = (tree, clear) if len(clear) else None
        return self._boxes is not None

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

    def _grow_curves(self, features: Features, residual: Residual) -> set[str]:
        grown = set()
        for at, column in enumerate(features.columns):
            if (tiers := self._curves.get(at, 0)) == len(column.curves):
                continue
            sums, variances = _at_knots(features.places[:, at], residual, len(column.knots))
            for tier, table in list(enumerate(column.curves))[tiers:]:
                if table.shape[1] * (tier + 1) * _ROWS_FOR_A_TERM > len(features) and tier:
                    break
                statistics = (sums @ table) ** 2 / (variances @ table**2 + 1e-300)
                if chdtrc(len(statistics), statistics.sum()) < (_FINER if 0 < tiers == tier else _NEW):
                    self._curves[at] = tiers = tier + 1
                    grown.add(column.covariate)
        return grown

    def _grow_surfaces(
        self, features: Features, variables: Floats, residual: Residual, fresh: list[tuple[int, int]]
    ) -> bool:
        """Refine the pairs that have a product or a surface, and look for others. A `fresh` product goes first."""
        coarse = [_waves(features, variables, at, _SURFACE_WAVES[0]) for at in range(variables.shape[1])]
        if len(coarse) < 2:
            return False
        owners = np.repeat(np.arange(len(coarse)), [waves.shape[1] for waves in coarse])
        clear = _clear_pairs(np.hstack(coarse), owners, residual)
        most, before = min(_MOST_SURFACE_TERMS, len(features) / _ROWS_FOR_A_TERM), dict(self._surfaces)
        for pair in dict.fromkeys([*before, *clear, *self._products]):
            if pair in fresh or (owners == pair[0]).sum() * (owners == pair[1]).sum() == 1:
                continue
            one, other = (_waves(features, variables, at, _SURFACE_WAVES[-1]) for at in pair)
            statistics = _statistics(one, other, residual)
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


def _nodes(tree: Any, features: Features) -> Any:
    return tree.decision_path(np.ascontiguousarray(features.places), check_input=False)


def _waves(features: Features, variables: Floats, at: int, count: int) -> Floats:
    """Return a variable's first waves. A dummy is its own only one."""
    table = features.columns[at].waves if at < len(features.columns) else None
    return variables[:, [at]] if table is None else at_places(table[:, :count], features.places[:, at])


def _size(features: Features, pair: tuple[int, int], count: int) -> int:
    tables = [features.columns[at].waves for at in pair if at < len(features.columns)]
    return int(np.prod([min(count, table.shape[1]) for table in tables if table is not None]))


def _at_knots(places: Any, residual: Residual, knots: int) -> tuple[Floats, Floats]:
    """Share out the residuals, and their variances, among the knots on either side."""
    below = np.minimum(places.astype(np.intp), knots - 2)
    above = (places - below) * residual.value
    sums = np.bincount(below, residual.value - above, knots) + np.bincount(below + 1, above, knots)
    return np.asarray(sums, float), np.asarray(
        np.bincount(np.rint(places).astype(np.intp), residual.variance, knots), float
    )


def pair_products(level: Indices, values: Floats) -> tuple[float, float]:
    """Return the sum of products over pairs of rows with one level, and its deviation if the values are noise."""
    sums, squares, fourths = (np.bincount(level, values**power) for power in (1, 2, 4))
    return (sums**2 - squares).sum(), np.sqrt(2 * abs((squares**2 - fourths).sum())) + 1e-300


def _statistics(one: Floats, other: Floats, residual: Residual) -> Floats:
    """Return the χ² statistic for the product of each column of `one` and each of `other`."""
    sums = one.T @ (other * residual.value[:, None])
    return np.asarray(sums**2 / ((one**2).T @ (other**2 * residual.variance[:, None]) + 1e-300))


def _clear_pairs(functions: Floats, owners: Indices, residual: Residual) -> list[tuple[int, int]]:
    """Return the pairs of owners whose functions' products go with the residual, the clearest first."""
    member = (owners[:, None] == np.unique(owners)).astype(float)
    one, other = np.triu_indices(member.shape[1], 1)
    sums, sizes = member.T @ _statistics(functions, functions, residual) @ member, member.sum(axis=0)
    statistic = sums[one, other]
    clear = chdtrc(sizes[one] * sizes[other], statistic) < _NEW_PAIR / max(len(one), 10)
    return [(int(one[at]), int(other[at])) for at in np.argsort(-statistic, kind="stable") if clear[at]]
