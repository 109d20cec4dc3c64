"""How rows were sampled, and the robust variance of their totals. A *unit* is a cluster, or else a person."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ivbits.core.arrays import Floats, Indices, Mask, columns_of, ratio

# With fewer rows than this carrying a variance, a robust estimate of it can miss the rows that matter.
_ROWS_FOR_A_VARIANCE = 10
# A block is small if it has at most this many people, and this share of everyone.
SMALL_BLOCK, _SMALL_SHARE = 20, 0.01
# Counting in an array of all possible keys is quicker than sorting, up to this many for each row.
_KEYS_A_ROW = 4


@dataclass(frozen=True, eq=False)
class Way:
    """One way to total rows into units.

    Attributes:
        unit: Each row's, numbered from 0. None if each person is one.
        inside: The part of each row's mass that lies in one unit.
        tied: The rows that share a unit. Their units are numbered first.
        sign: With which its variance counts (Cameron, Gelbach and Miller, 2011).
    """

    unit: Indices | None
    mass: Floats
    inside: Floats
    tied: Indices | slice
    sign: int = 1

    @cached_property
    def _scale(self) -> Floats | None:
        scale = np.sqrt(self.mass * self.inside)
        return None if (scale == 1).all() else scale

    def totals(self, scores: Floats) -> Floats:
        """Return rows whose outer products sum to the covariance of the scores' totals. Axes (row, score)."""
        scaled = scores if self._scale is None else (scores.T * self._scale).T
        if self.unit is None or isinstance(self.tied, slice):
            return scaled if self.unit is None else summed(self.unit, scaled)
        # Each block's total takes the place of one of its rows.
        found = np.copy(scaled) if scaled is scores else scaled
        found[self.tied] = summed(self.unit[self.tied], found[self.tied], len(self.tied))
        return found


@dataclass(frozen=True, eq=False)
class Sample:
    """Each row stands for `count` people of one `weight`.

    Attributes:
        clusters: Each row's cluster, in each of up to two ways of clustering.
        blocks: Without clusters, each row's small block, which is one unit, or -1.
        heads: How many people each row really holds, if their weights differ, so that `count` is only effective.
    """

    weight: Floats
    count: Floats
    clusters: tuple[Indices, ...] = ()
    blocks: Indices | None = None
    heads: Floats | None = None

    @cached_property
    def mass(self) -> Floats:
        return self.weight * self.count

    @cached_property
    def even(self) -> bool:
        """Whether every row has the mass 1, so that nothing need be multiplied by it."""
        return bool((self.mass == 1).all())

    def squares(self, values: Floats) -> Floats:
        """Return each column's weighted sum of squares."""
        return squared(values) if self.even else self.mass @ values**2

    @property
    def people(self) -> Floats:
        return self.count if self.heads is None else self.heads

    @cached_property
    def ways(self) -> list[Way]:
        """The way with the fewest units comes first."""
        mass = self.mass
        if self.clusters:
            units = sorted(map(renumbered, self.clusters), key=np.max)
            both = [Way(crossed(*units), mass, mass, slice(None), -1)] if len(units) == 2 else []
            return [Way(unit, mass, mass, slice(None)) for unit in units] + both
        if self.blocks is None or (alone := self.blocks < 0).all():
            return [Way(None, mass, self.weight, np.arange(0))]
        unit = renumbered(np.where(alone, self.blocks.max() + np.cumsum(alone), self.blocks))
        return [Way(unit, mass, np.where(alone, self.weight, mass), np.flatnonzero(~alone))]

    @cached_property
    def units(self) -> float:
        """The number of clusters, or else of people."""
        return float(
            min((np.count_nonzero(np.bincount(way)) for way in self.clusters), default=self.count.sum())
        )

    @cached_property
    def unblocked(self) -> "Sample":
        return self if self.blocks is None else replace(self, blocks=None)

    def part(self, rows: Indices | Mask) -> "Sample":
        """Return some of the rows."""
        blocks = None if self.blocks is None else self.blocks[rows]
        return Sample(self.weight[rows], self.count[rows], tuple(way[rows] for way in self.clusters), blocks)

    def in_blocks(self, level: Indices) -> "Sample":
        """Cluster by the small levels of a factor, whose few rows show their variance only together."""
        if self.clusters or not (small := is_small(summed(level, self.count))).any():
            return self
        return replace(self, blocks=np.where(small[level], level, -1))

    def mean(self, values: Floats) -> Floats:
        return np.asarray(self.mass @ values / self.mass.sum())

    def spread(self, values: Floats) -> Floats:
        """Return the mean products of some columns."""
        return np.asarray((values.T * self.mass) @ values / self.mass.sum())

    def across(self, part: Callable[[Way, Floats], Floats], values: Floats) -> Floats:
        """Add up each way's part, with its sign."""
        return np.asarray(sum(way.sign * part(way, values) for way in self.ways))

    def covariance(self, scores: Floats) -> Floats:
        """Return the covariance of the weighted totals of scores whose mean is zero. Axes (row, score)."""
        return self.across(lambda way, values: (totals := way.totals(values)).T @ totals, scores)

    def variances(self, scores: Floats) -> Floats:
        """Return just its diagonal, or for one score with the axis (row) its variance."""
        return self.across(lambda way, values: squared(way.totals(values)), scores)

    def doubt(self, instruments: Floats, responses: Floats) -> Floats:
        """Return how far, from 0 to 1, each instrument's robust variance is raised toward a larger pooled one.

        A small arm that happens to have no events shows none of its variance. The rows that carry a variance
        are those that carry the instrument's, over the responses' kurtosis. Two-way variances can be negative.
        """
        squares, spread = (self.weight[:, None] * instruments) ** 2, responses**2
        carrying = ratio((self.count @ squares) ** 2, self.count @ squares**2)
        kurtosis = ratio(self.mean(spread**2), self.mean(spread) ** 2)
        return np.asarray(np.maximum(doubt_of(carrying, kurtosis), float(len(self.clusters) > 1)))


def doubt_of(carrying: Floats, kurtosis: Floats) -> Floats:
    return np.minimum(ratio(np.asarray(_ROWS_FOR_A_VARIANCE * kurtosis.max()), carrying), 1.0)


def is_small(people: Floats) -> Mask:
    """Whether each level of a factor, with so many people, is a small block."""
    return np.asarray((people > 0) & (people <= min(SMALL_BLOCK, _SMALL_SHARE * people.sum())))


def squared(values: Floats) -> Floats:
    """Return each column's sum of squares."""
    return np.asarray(np.vecdot(values.T, values.T) if values.flags.f_contiguous else (values**2).sum(axis=0))


def positive_part(matrix: Floats, scales: Floats) -> Floats:
    """Drop a symmetric matrix's negative eigenvalues, in units that do not depend on the variables' own."""
    scaling = np.outer(scales, scales)
    values, vectors = np.linalg.eigh(ratio(matrix, scaling))
    return np.asarray((vectors * values.clip(0)) @ vectors.T * scaling)


def indicators(level: Indices, values: Floats | None = None) -> csr_array:
    """Return a column for each level, which holds ones, or the rows' `values`."""
    data = np.ones(len(level)) if values is None else values
    return csr_array((data, level, np.arange(len(level) + 1)), (len(level), level.max() + 1))


def summed(level: Indices, values: Floats, size: int = 0) -> Floats:
    """Total the values, with axes (row) or (row, column), in each of at least `size` levels."""
    if values.ndim == 1:
        return np.asarray(np.bincount(level, values, size), float)
    if values.flags.f_contiguous and values.size:
        return columns_of(np.bincount(level, one, size) for one in values.T)
    found = indicators(level).T @ values
    return np.pad(found, ((0, size - len(found)), (0, 0))) if size > len(found) else np.asarray(found)


def at_levels(table: Floats, level: Indices, like: Floats) -> Floats:
    """Give each row its level's row of a table, laid out in memory `like` another array."""
    return table.T.take(level, axis=1).T if like.flags.f_contiguous else table.take(level, axis=0)


def renumbered(level: Indices) -> Indices:
    """Number the levels that occur from 0, in their order."""
    occurs = np.bincount(level) > 0
    return level if occurs.all() else (np.cumsum(occurs) - 1).take(level)


def crossed(*factors: Indices) -> Indices:
    """Number the combinations of levels that occur."""
    level = factors[0]
    for other in factors[1:]:
        key = level * (other.max() + 1) + other
        few = key.min() >= 0 and key.max() < _KEYS_A_ROW * len(key)
        level = renumbered(key) if few else np.unique(key, return_inverse=True)[1]
    return level


def crosstab(first: Indices, second: Indices, values: Floats, shape: tuple[int, int]) -> Any:
    """Total the values in each pair of levels. The matrix is sparse if most pairs must be empty."""
    if shape[0] * shape[1] > _KEYS_A_ROW * len(values):
        return csr_array((values, (first, second)), shape)
    return summed(first * shape[1] + second, values, shape[0] * shape[1]).reshape(shape)


def spread_over(level: Indices, unit: Indices) -> Indices:
    """Count the units in which each level has rows."""
    pairs = crosstab(level, unit, np.ones(len(level)), (int(level.max()) + 1, int(unit.max()) + 1))
    return np.asarray((pairs > 0).sum(axis=1))


def is_function(values: Floats | Indices, level: Indices) -> bool:
    """Whether the values are the same within each level."""
    example = np.zeros(level.max() + 1, values.dtype)
    example[level] = values
    return bool((example.take(level) == values).all())
