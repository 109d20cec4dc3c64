"""How rows were sampled, and the robust variance of their totals. A *unit* is a cluster, or else a person."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from ivbits.core.arrays import Floats, Indices, Mask
from ivbits.inference.design_effect import ratio

# With fewer rows than this carrying a variance, a robust estimate of it can miss the rows that matter.
_ROWS_FOR_A_VARIANCE = 10
# A block is small if it has at most this many people, and this share of everyone.
SMALL_BLOCK, _SMALL_SHARE = 20, 0.01


@dataclass(frozen=True, eq=False)
class Way:
    """One way to total rows into units.

    Attributes:
        unit: Each row's, numbered from 0. None if each person is one.
        inside: The part of each row's mass that lies in one unit.
        sign: With which its variance counts (Cameron, Gelbach and Miller, 2011).
    """

    unit: Indices | None
    mass: Floats
    inside: Floats
    sign: int = 1

    def totals(self, scores: Floats) -> Floats:
        """Return rows whose outer products sum to the covariance of the scores' totals. Axes (row, score)."""
        scale = np.sqrt(self.mass * self.inside)
        return (scores.T * scale).T if self.unit is None else indicators(self.unit, scale).T @ scores

    def own(self, basis: Floats, values: Floats) -> Floats:
        """Return the part of the projection on an orthonormal basis that comes from each row's own unit."""
        if self.unit is None:
            return np.asarray((self.inside * np.einsum("ik,ik->i", basis, basis))[:, None] * values)
        totals = (indicators(self.unit, self.inside * one).T @ basis for one in values.T)
        return np.column_stack([np.einsum("ik,ik->i", basis, one[self.unit]) for one in totals])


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

    @property
    def people(self) -> Floats:
        return self.count if self.heads is None else self.heads

    @cached_property
    def ways(self) -> list[Way]:
        """The way with the fewest units comes first."""
        mass = self.mass
        if self.clusters:
            units = sorted(map(renumbered, self.clusters), key=np.max)
            both = [Way(crossed(*units), mass, mass, -1)] if len(units) == 2 else []
            return [Way(unit, mass, mass) for unit in units] + both
        if self.blocks is None:
            return [Way(None, mass, self.weight)]
        alone = self.blocks < 0
        unit = renumbered(np.where(alone, self.blocks.max() + np.cumsum(alone), self.blocks))
        return [Way(unit, mass, np.where(alone, self.weight, mass))]

    @cached_property
    def units(self) -> float:
        """The number of clusters, or else of people."""
        return float(
            min((np.count_nonzero(np.bincount(way)) for way in self.clusters), default=self.count.sum())
        )

    def part(self, rows: Indices | Mask) -> "Sample":
        """Return some of the rows."""
        blocks = None if self.blocks is None else self.blocks[rows]
        return Sample(self.weight[rows], self.count[rows], tuple(way[rows] for way in self.clusters), blocks)

    def in_blocks(self, level: Indices) -> "Sample":
        """Cluster by the small levels of a factor, whose few rows show their variance only together."""
        small = summed(level, self.count)[level] <= min(SMALL_BLOCK, _SMALL_SHARE * self.count.sum())
        return replace(self, blocks=np.where(small, level, -1)) if small.any() and not self.clusters else self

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
        return self.across(lambda way, values: (way.totals(values) ** 2).sum(axis=0), scores)

    def doubt(self, instruments: Floats, responses: Floats) -> Floats:
        """Return how far, from 0 to 1, each instrument's robust variance is raised toward a larger pooled one.

        A small arm that happens to have no events shows none of its variance. The rows that carry a variance
        are those that carry the instrument's, over the responses' kurtosis. Two-way variances can be negative.
        """
        squares, spread = (self.weight[:, None] * instruments) ** 2, responses**2
        carrying = ratio((self.count @ squares) ** 2, self.count @ squares**2)
        kurtosis = ratio(self.mean(spread**2), self.mean(spread) ** 2).max()
        doubt = np.minimum(ratio(np.asarray(_ROWS_FOR_A_VARIANCE * kurtosis), carrying), 1.0)
        return np.asarray(np.maximum(doubt, float(len(self.clusters) > 1)))


def positive_part(matrix: Floats, scales: Floats) -> Floats:
    """Drop a symmetric matrix's negative eigenvalues, in units that do not depend on the variables' own."""
    scaling = np.outer(scales, scales)
    values, vectors = np.linalg.eigh(ratio(matrix, scaling))
    return np.asarray((vectors * values.clip(0)) @ vectors.T * scaling)


def indicators(level: Indices, values: Floats | None = None) -> csr_array:
    """Return a column for each level, which holds ones, or the rows' `values`."""
    data = np.ones(len(level)) if values is None else values
    return csr_array((data, level, np.arange(len(level) + 1)), (len(level), level.max() + 1))


def summed(level: Indices, values: Floats) -> Floats:
    return np.asarray(np.bincount(level, values), float)


def renumbered(level: Indices) -> Indices:
    """Number the levels that occur from 0, in their order."""
    return np.asarray((np.cumsum(np.bincount(level) > 0) - 1)[level])


def crossed(*factors: Indices) -> Indices:
    """Number the combinations of levels that occur."""
    level = factors[0]
    for other in factors[1:]:
        level = np.unique(level * (other.max() + 1) + other, return_inverse=True)[1]
    return level


def spread_over(level: Indices, unit: Indices) -> Indices:
    """Count the units in which each level has rows."""
    return np.bincount(np.unique(level << 32 | unit) >> 32)


def is_function(values: Floats | Indices, level: Indices) -> bool:
    """Whether the values are the same within each level."""
    example = np.zeros(level.max() + 1)
    example[level] = values
    return bool((example[level] == values).all())
