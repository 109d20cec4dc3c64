"""The linear core: weighted least squares on fixed effects and other columns, with its leverages."""

from copy import copy
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ivbits.complier.fixed_effects import FixedEffects
from ivbits.complier.leverage import Leverage, inverse_power
from ivbits.core.arrays import Floats, Indices, Mask, columns_of, mixed, ratio
from ivbits.inference.variance import Sample, Way, at_levels, crossed, is_function, summed

# Shares of a sum of squares: what is left of a column that others determine, and of one that is constant.
_COLLINEAR, _ROUNDING = 1e-12, 1e-24
_MOST_LEVERAGE = 0.9  # Of an approximation, which could pass 1.
_ILL_CONDITIONED, DEPENDENT = 1e-6, 1e-17


@dataclass(frozen=True, eq=False)
class Columns:
    """Regressors: a dummy for each level of some factors, and further `values`, with axes (row, column)."""

    factors: tuple[Indices, ...]
    values: Floats

    @classmethod
    def of(cls, like: Floats, *factors: Indices) -> "Columns":
        """Return just some factors, for as many rows as an array has."""
        return cls(factors, np.zeros((len(like), 0)))

    def __add__(self, other: "Columns") -> "Columns":
        return Columns(self.factors + other.factors, columns_of([self.values, other.values]))

    def part(self, rows: Indices | Mask) -> "Columns":
        return Columns(tuple(one[rows] for one in self.factors), self.values.T[:, rows].T)

    @property
    def levels(self) -> int:
        return sum(int(one.max()) + 1 for one in self.factors)

    def dense(self) -> Floats:
        """Return the dummies, and then the values."""
        dummies = [(one == np.arange(one.max() + 1)[:, None]).T for one in self.factors]
        return columns_of([*dummies, self.values]) if dummies else self.values


class Projection:
    """The projection P on a constant and some columns.

    Attributes:
        basis: Orthonormal, for what the values add to the fixed effects. Axes (row, direction).
    """

    def __init__(self, sample: Sample, columns: Columns) -> None:
        self.sample, self.columns = sample, columns
        self.effects = FixedEffects(columns.factors, sample.mass)
        self.basis = np.zeros((len(sample.mass), 0))
        self._blocks: dict[tuple[Way, bool], Leverage] = {}
        self.basis = orthonormal(self.residuals(columns.values), sample.mass)[0]

    @property
    def rank(self) -> int:
        return self.effects.rank + self.basis.shape[1]

    @property
    def exact(self) -> bool:
        """Whether the leverages are. If not, each level of a further factor counts as if the others were known."""
        return self.effects.basis is not None

    def extended(self, basis: Floats) -> "Projection":
        """Return the projection on these further directions too, which are orthonormal and orthogonal to the rest."""
        other = copy(self)
        other.basis, other._blocks = columns_of([self.basis, basis]), {}
        vars(other).pop("directions", None)
        return other

    def residuals(self, values: Floats) -> Floats:
        """Return (I − P)·values, with zeros for a column of which nothing is left but rounding. Axes (row, column)."""
        mass, left = self.sample.mass, self.effects.residuals(values)
        if self.basis.size:
            slopes = self.basis.T @ (left if self.sample.even else mass[:, None] * left)
            left -= mixed(self.basis, slopes) if left.flags.f_contiguous else self.basis @ slopes
        squares, level = self.sample.squares(values), (mass @ values) ** 2 / mass.sum()
        left[
            :, self.sample.squares(left) <= np.maximum(_COLLINEAR * (squares - level), _ROUNDING * squares)
        ] = 0
        return left

    @cached_property
    def directions(self) -> Floats:
        """An orthonormal basis of all but the first factor, or of just the values if the leverages are not exact."""
        return (
            self.basis
            if self.effects.basis is None or not self.effects.others
            else np.hstack([self.effects.basis, self.basis])
        )

    def own(self, way: Way, *, net: bool = False) -> Leverage:
        """Return P's block for each unit.

        It is quicker for columns that are `net` of the fixed effects, on which one within the units has no say.
        """
        if (way, net) not in self._blocks:
            first = self.effects.first
            nested = net and way.unit is not None and is_function(way.unit, first)
            self._blocks[way, net] = Leverage(
                way, self.directions, None if nested else (first, self.effects.sizes)
            )
        return self._blocks[way, net]

    def restored(self, residuals: Floats, way: Way | None = None, power: float = 0.5) -> Floats:
        """Return (I − P's block for each unit)^(−power) times residuals.

        The default gives HC2 and CR2 their residuals (Bell and McCaffrey, 2002), and a power of 1 gives the residuals
        of fits that leave the unit out.
        """
        way = way or self.sample.ways[0]
        total = self.own(way, net=True).undone(residuals, power)
        first, ones = self.effects.first, np.ones((len(residuals), 1))
        for level, (pair, leverage) in (
            [] if self.exact else zip(self.effects.others, self.effects.apart, strict=True)
        ):
            cell, piece = (None if way.unit is None else crossed(one, way.unit) for one in (pair, level))
            near, far = (_piece_totals(one, way.inside, ones)[:, 0] for one in (cell, piece))
            own = near * leverage
            if way.unit is not None and is_function(way.unit, first):
                # The cells of one level of the first factor then share their directions, which are one fewer.
                cells = summed(first, way.inside / near)
                own = ratio(summed(first, way.inside * leverage), cells - 1)[first] * (cells[first] > 1.5)
            shares = own.clip(max=_MOST_LEVERAGE), (far - near) / summed(level, way.mass)[level]
            for group, mass, share in zip((cell, piece), (near, far), shares, strict=True):
                total += ((inverse_power(share, power) - 1) / mass)[:, None] * _piece_totals(
                    group, way.inside, total
                )
        return total


def orthonormal(columns: Floats, mass: Floats) -> tuple[Floats, Floats]:
    """Return an orthonormal basis of the columns, and each column's loadings on it. Axes (direction, column)."""
    weighted = columns * np.sqrt(mass)[:, None]
    gram = weighted.T @ weighted
    lengths = np.sqrt(np.diag(gram))
    values, vectors = np.linalg.eigh(ratio(gram, np.outer(lengths, lengths)))
    clear, vectors = values > _ILL_CONDITIONED, ratio(vectors, lengths[:, None])
    whitening = vectors[:, clear] / np.sqrt(values[clear])
    basis, doubtful = mixed(columns, whitening), mixed(columns, vectors[:, ~clear])
    if clear.all():
        return basis, whitening.T @ gram
    # Cross-products lose half the digits of nearly collinear columns. A second pass over those wins them back.
    doubtful -= basis @ ((basis.T * mass) @ doubtful)
    values, second = np.linalg.eigh((doubtful.T * mass) @ doubtful)
    kept = values > DEPENDENT
    basis = columns_of([basis, doubtful @ (second[:, kept] / np.sqrt(values[kept]))])
    return basis, (basis.T * mass) @ columns


def _piece_totals(piece: Indices | None, weight: Floats, values: Floats) -> Floats:
    """Give each row the weighted total of its piece, which without pieces is the row itself."""
    weighted = weight[:, None] * values
    return weighted if piece is None else at_levels(summed(piece, weighted), piece, values)
