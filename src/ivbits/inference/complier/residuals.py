"""Rows whose instruments, outcome and treatment are net of the covariates, and how the rows were sampled."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from ivbits.core.arrays import Floats, Indices
from ivbits.core.table import Table
from ivbits.inference.design_effect import ratio

# With fewer rows than this carrying a variance, a robust estimate of it can miss the rows that matter.
_ROWS_FOR_A_VARIANCE = 10
# A known distribution is taken as a sample so large that its error is far below anything printed.
POPULATION = 1e20


@dataclass(frozen=True, eq=False)
class Sample:
    """Each row stands for `count` people of one `weight`. A *unit* is a cluster, or else a person.

    Attributes:
        clusters: Each row's cluster, numbered from 0, in each of up to two ways of clustering.
        strata: The groups whose own means are taken out of residuals, if any are.
        allowance: For the learners' bias, as a multiple of the pooled variance; see `shared_error`.
    """

    weight: Floats
    count: Floats
    clusters: tuple[Indices, ...] = ()
    strata: Indices | None = None
    allowance: float = 0.0

    @cached_property
    def mass(self) -> Floats:
        return self.weight * self.count

    @property
    def unit_mass(self) -> Floats:
        """The part of a row's mass that lies in one unit."""
        return self.mass if self.clusters else self.weight

    @cached_property
    def groupings(self) -> list[tuple[int, csr_array]]:
        """Signed matrices that total rows into units. Axes (unit, row).

        A variance is the signed sum of their squared totals (Cameron, Gelbach and Miller, 2011).
        """
        rows = np.arange(len(self.weight))
        ways = [(1, way) for way in self.clusters or (rows,)]
        if len(ways) == 2:
            ways.append((-1, _crossed(*self.clusters)))
        return [(sign, csr_array((np.sqrt(self.mass * self.unit_mass), (way, rows)))) for sign, way in ways]

    @cached_property
    def units(self) -> float:
        """The number of independent units."""
        return float(min((len(np.unique(way)) for way in self.clusters), default=self.count.sum()))

    def part(self, rows: Indices, strata: Indices | None = None) -> "Sample":
        """Return some of the rows, in new strata."""
        clusters = tuple(way[rows] for way in self.clusters)
        return Sample(self.weight[rows], self.count[rows], clusters, strata, self.allowance)

    def mean(self, values: Floats) -> Floats:
        return np.asarray(self.mass @ values / self.mass.sum())

    def covariance(self, scores: Floats) -> Floats:
        """Return the covariance of the weighted totals of scores whose mean is zero. Axes (row, score)."""
        totals = [(sign, grouping @ scores) for sign, grouping in self.groupings]
        return np.asarray(sum(sign * total.T @ total for sign, total in totals))

    def centred(self, values: Floats) -> Floats:
        """Take each stratum's mean out of the columns."""
        return values - (self.mean(values) if self.strata is None else self._means(values, self.strata))

    def restored(self, residuals: Floats) -> Floats:
        """Restore the noise that each unit took out of itself with its stratum's mean (Bell and McCaffrey, 2002)."""
        if self.strata is None:
            return residuals
        share, own = self.weight / summed(self.strata, self.mass)[self.strata], residuals
        if self.clusters:
            piece = _crossed(self.strata, self.clusters[0])
            share, own = summed(piece, share * self.count)[piece], self._means(residuals, piece)
        rest = np.where(share < 1 - 1e-9, 1 - share, 1.0)
        return np.asarray(residuals + (rest**-0.5 - 1)[:, None] * own)

    def doubt(self, rows_carrying: Floats, responses: Floats) -> Floats:
        """Return how far, from 0 to 1, a robust variance is raised toward the pooled one where that is larger.

        A small arm that happens to have no events shows none of its variance. The rows that carry a variance
        are those that carry the instrument's, over the responses' kurtosis. Two-way variances can be negative.
        """
        kurtosis = ratio(self.mean(responses**4), self.mean(responses**2) ** 2).max()
        doubt = np.minimum(ratio(np.asarray(_ROWS_FOR_A_VARIANCE * kurtosis), rows_carrying), 1.0)
        return np.asarray(np.maximum(doubt, float(len(self.clusters) > 1)))

    def _means(self, values: Floats, groups: Indices) -> Floats:
        totals = csr_array((self.mass, (groups, np.arange(len(groups)))))
        return np.asarray(ratio(np.asarray(totals @ values), totals.sum(axis=1)[:, None])[groups])


@dataclass(frozen=True, eq=False)
class Residuals:
    """The instruments and the responses, less their means given the covariates.

    Attributes:
        instruments: Axes (pattern, instrument). They may be collinear, as the indicators of all arms are.
        pattern: Each row's place among the patterns. A table has far fewer patterns than rows.
        responses: The outcome and the treatment. Axes (row, response).
        missed: What each of some smoothers predicts of the responses, in the first rows.
    """

    sample: Sample
    instruments: Floats
    pattern: Indices
    responses: Floats
    missed: tuple[Floats, ...] = ()

    def by_pattern(self, values: Floats) -> Floats:
        return summed(self.pattern, values, len(self.instruments))


def rows_of(table: Table) -> tuple[Sample, tuple[Indices, ...]]:
    """Return a table's cells as rows, with each row's (stratum, z, x, y)."""
    ways: tuple[Indices, ...] = ()
    if (clusters := table.clusters) is not None:
        kept = clusters.totals > 0
        cell, mass, ways = clusters.cell[kept], clusters.totals[kept], (clusters.cluster[kept],)
    else:
        cell = np.flatnonzero(table.mass)
        mass = table.mass.ravel()[cell]
    # This weight gives each cell its own sum of weights and of squared weights.
    squares = (
        table.cells / (POPULATION if table.exact else 1) if table.weights is None else table.weights.squares
    )
    weight = ratio(squares, table.mass).ravel()[cell]
    place = np.unravel_index(cell, table.cells.shape)
    return Sample(weight, mass / weight, ways, place[0]), place


def of_table(table: Table, outcomes: Floats, treatments: Floats) -> Residuals:
    """Return residuals within strata, given the number that each level stands for. The instruments are the arms."""
    sample, (stratum, arm, treatment, outcome) = rows_of(table)
    arms = len(table.instrument)
    seen, pattern = np.unique(stratum * arms + arm, return_inverse=True)
    sizes = table.mass.sum(axis=(2, 3))
    instruments = -ratio(sizes, sizes.sum(axis=1, keepdims=True))[seen // arms]
    instruments[np.arange(len(seen)), seen % arms] += 1
    responses = np.column_stack([outcomes[outcome], treatments[treatment]])
    return Residuals(sample, instruments, pattern, beyond_rounding(sample.centred(responses), responses))


def beyond_rounding(residuals: Floats, values: Floats) -> Floats:
    """Set to zero the columns of which the covariates leave nothing but rounding."""
    return np.asarray(residuals * (np.abs(residuals).max(axis=0) > 1e-11 * np.abs(values).max(axis=0)))


def summed(groups: Indices, values: Floats, size: int = 0) -> Floats:
    return np.bincount(groups, values, size).astype(float)


def _crossed(first: Indices, second: Indices) -> Indices:
    return np.unique(first * (second.max() + 1) + second, return_inverse=True)[1]
