"""Covariates as arrays for a learner. The coding looks at the covariates alone, so every fold shares it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from scipy import sparse

from ivbits.core.arrays import Floats, Indices, Mask
from ivbits.data.rows import Rows
from ivbits.data.rows.people import People

# A covariate with more levels than this is a fixed effect, and not a set of dummies.
MOST_DUMMIES = 12
# A fixed effect is small if its levels average fewer people than this.
LARGE_LEVEL = 100
_QUANTILES = np.array([0, 0.001, 0.003, *np.linspace(0.01, 0.99, 50), 0.997, 0.999, 1])
_SPLINE_KNOTS = (9, 25)
_WAVES = 9
_BY_ROW = ("values", "places", "codes", "cell")


@dataclass(frozen=True, eq=False)
class Column:
    """One number for each row: a covariate's value, or whether it is missing or has some `level`.

    Attributes:
        knots: Quantiles of the values.
        curves: Tiers of ever finer functions of the value, at the knots. Over the sample they are uncorrelated with
            each other and with the value, and have variance 1. Axes (knot, function).
        waves: Cosines of the value's rank, made uncorrelated too, for surfaces in two columns. A dummy has none.
    """

    covariate: str
    level: int | None
    centre: float
    scale: float
    knots: Floats
    curves: tuple[Floats, ...] = ()
    waves: Floats | None = None

    def values(self, rows: Rows) -> Floats:
        if self.level is None:
            return np.asarray(np.nan_to_num((rows.numbers[self.covariate] - self.centre) / self.scale))
        if self.covariate in rows.levels:
            return np.asarray((rows.levels[self.covariate] == self.level) / self.scale - self.centre)
        return np.isnan(rows.numbers[self.covariate]) / self.scale - self.centre


@dataclass(frozen=True, eq=False)
class Factor:
    """A covariate with many levels. If it is `optional`, they are whole numbers that may or may not be codes."""

    covariate: str
    size: int
    optional: bool
    small: bool


@dataclass(frozen=True, eq=False)
class Features:
    """Some rows' covariates, and the cell of whatever else is given, such as the instrument and the treatment.

    Attributes:
        values: Centred and scaled. Axes (row, column).
        places: Each value's place among its column's knots, as a fraction. Axes (row, column).
        codes: The levels of the factors, with the last for a missing value, and -1 for one that is withheld.
            Axes (row, factor).
    """

    columns: Sequence[Column]
    factors: Sequence[Factor]
    values: Floats
    places: Any
    codes: Indices
    cell: Indices
    cells: int = 1

    def __len__(self) -> int:
        return len(self.cell)

    def take(self, chosen: Mask | Indices) -> "Features":
        rows = np.flatnonzero(chosen) if chosen.dtype == bool else chosen
        return replace(self, **{name: getattr(self, name).T.take(rows, axis=-1).T for name in _BY_ROW})

    @staticmethod
    def joined(parts: Sequence["Features"]) -> "Features":
        whole: Any = {name: np.hstack([getattr(one, name).T for one in parts]).T for name in _BY_ROW}
        return replace(parts[0], **whole)

    def in_cell(self, cell: Indices | int, cells: int) -> "Features":
        return replace(self, cell=np.broadcast_to(cell, len(self)), cells=cells)

    def without(self, covariates: Collection[str]) -> "Features":
        if not covariates:
            return self
        columns = [at for at, one in enumerate(self.columns) if one.covariate not in covariates]
        factors = [at for at, one in enumerate(self.factors) if one.covariate not in covariates]
        return replace(
            self,
            columns=[self.columns[at] for at in columns],
            factors=[self.factors[at] for at in factors],
            values=self.values[:, columns],
            places=self.places[:, columns],
            codes=self.codes[:, factors],
        )

    def blanked(self, covariates: Collection[str]) -> "Features":
        """Give some covariates the same value in every row, so that they tell nothing, but keep their places."""
        values, places, codes = np.copy(self.values), np.copy(self.places), np.copy(self.codes)
        for at, column in enumerate(self.columns):
            if column.covariate in covariates:
                values[:, at], places[:, at] = 0, (len(column.knots) - 1) // 2
        codes[:, [one.covariate in covariates for one in self.factors]] = 0
        return replace(self, values=values, places=places, codes=codes)

    def dummies(self, factors: Sequence[int], scales: Floats | float = 1.0) -> Any:
        """Return a sparse matrix with a column for each level of some factors."""
        starts, codes = np.cumsum([0, *(self.factors[at].size for at in factors)]), self.codes[:, factors]
        entries = ((codes >= 0) * scales).ravel(), (codes.clip(0) + starts[:-1]).ravel()
        return sparse.csr_array((*entries, np.arange(len(self) + 1) * len(factors)), (len(self), starts[-1]))

    def cell_dummies(self) -> Any:
        return sparse.eye_array(self.cells, format="csr")[self.cell]


class Coding:
    """How each covariate becomes features. One of whole numbers may be both a column and a factor."""

    def __init__(self, people: People) -> None:
        sample, numeric, sizes = people.store.sample, people.numeric, people.sizes
        self.columns: list[Column] = []
        self.factors: list[Factor] = []
        for name in sorted({*numeric, *sizes}):
            if name in numeric:
                self.columns += _number_columns(name, sample.numbers[name])
            if sizes.get(name, 0) > MOST_DUMMIES:
                optional, size = name not in people.always_levels, sizes[name] + 1
                small = not optional and size * LARGE_LEVEL > people.description.n
                self.factors.append(Factor(name, size, optional, small))
            elif name not in numeric:
                levels, counts = np.unique(sample.levels[name], return_counts=True)
                others = np.arange(len(levels)) != counts.argmax()
                shares = counts[others] / len(sample)
                self.columns += map(_dummy, [name] * len(shares), levels[others].tolist(), shares)

    def features(self, rows: Rows) -> Features:
        """Return the features of some rows, all in one cell."""
        values = np.empty((len(rows), len(self.columns)), order="F")
        places = np.empty_like(values, np.float32)
        for at, column in enumerate(self.columns):
            values[:, at] = own = column.values(rows)
            places[:, at] = np.interp(own, column.knots, np.arange(len(column.knots)))
        codes = np.empty((len(rows), len(self.factors)), np.intp)
        for at, factor in enumerate(self.factors):
            codes[:, at] = rows.levels[factor.covariate] % factor.size
        return Features(self.columns, self.factors, values, places, codes, np.zeros(len(rows), np.intp))


def at_places(table: Floats, places: Any) -> Floats:
    """Interpolate between the rows of a table. Each column of the result is contiguous, to be stacked quickly."""
    below, table = places.astype(np.intp), table.T.astype(np.float32)
    values = np.diff(table, append=table[:, -1:]).take(below, axis=1)
    values *= places - np.floor(places)
    values += table.take(below, axis=1)
    return np.asarray(values.T)


def _dummy(name: str, level: int, share: float) -> Column:
    # Scaled as an even split would be, so that a rare level's effect is not taken to be a large one.
    return Column(name, level, 2 * share, 0.5, np.array([0.0, 2.0]) - 2 * share)


def _number_columns(name: str, numbers: Floats) -> list[Column]:
    known = numbers[~np.isnan(numbers)]
    missing = [_dummy(name, -1, 1 - len(known) / len(numbers))] if 0 < len(known) < len(numbers) else []
    if not len(known) or known.min() == known.max():
        return missing
    knots = np.unique(np.quantile(known, _QUANTILES, method="inverted_cdf"))
    two_values = len(knots) == 2 and np.isin(known, knots).all()
    centre, scale = known.mean(), np.ptp(knots) * (0.5 if two_values else (known / np.ptp(knots)).std())
    knots, values = (knots - centre) / scale, (known - centre) / scale
    return [Column(name, None, centre, scale, knots, *_shapes(knots, values)), *missing]


def _shapes(knots: Floats, values: Floats) -> tuple[tuple[Floats, ...], Floats | None]:
    """Return the curves (the square and a cubic in the rank, and then splines) and the waves."""
    if len(knots) < 3:
        return (), None
    nearest = np.rint(np.interp(values, knots, np.arange(len(knots)))).astype(np.intp)
    mass = np.bincount(nearest, minlength=len(knots)) / len(values)
    rank, ones = np.cumsum(mass) - mass / 2, np.ones(len(knots))
    smooth = np.column_stack([knots**2, rank, rank**2, rank**3])
    curves = _uncorrelated(mass, np.column_stack([ones, knots]), smooth, *_splines(len(knots)))[1:]
    waves = _uncorrelated(mass, ones[:, None], np.cos(np.pi * np.outer(rank, np.arange(1, _WAVES + 1))))[1]
    return tuple(tier for tier in curves if tier.size), waves if waves.size else None


@cache
def _splines(points: int) -> list[Floats]:
    from sklearn.preprocessing import SplineTransformer

    return [
        SplineTransformer(n_knots=knots).fit_transform(np.arange(points)[:, None]) for knots in _SPLINE_KNOTS
    ]


def _uncorrelated(mass: Floats, *tiers: Floats) -> list[Floats]:
    """Take from each function those before it, and drop it if nothing is left."""
    kept, ends = np.zeros((len(mass), 0)), []
    for tier in tiers:
        for function in tier.T:
            rest = function - kept @ (kept.T @ (mass * function))
            if mass @ rest**2 > 1e-4 * (mass @ function**2):
                kept = np.column_stack([kept, rest / np.sqrt(mass @ rest**2)])
        ends.append(kept.shape[1])
    return np.split(kept, ends[:-1], axis=1)
