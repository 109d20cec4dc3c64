"""The mean of a score over the rows, and its sampling error, with weights and clusters.

With weights w and scores s, the mean is m = Σ w·s / W. Cluster g has the share h of W, and the residual
u = Σ w·(s − m) / W over its rows. Leaving it out moves m by u / (1 − h), so the jackknife's covariance is

    (G − 1) / G · Σ u·uᵀ / (1 − h)²,

which is the t test's where the G clusters are equal, and larger where they are not. The degrees of freedom are
one less than the effective number of clusters. Without clusters, each row is one. With them, the covariance is
never below that of independent rows, which a model of a cluster's own rows would otherwise hide.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from ivbits.core.arrays import Floats, Indices
from ivbits.data.rows import Rows

# Two-way clusters are summed in each pair of clusters too, until there are this many pairs.
_MOST_PAIRS = 250_000


@dataclass(frozen=True, eq=False)
class Estimate:
    """Means of some scores, their covariance, and the degrees of freedom for a t distribution."""

    value: Floats
    covariance: Floats
    df: float

    @property
    def error(self) -> Floats:
        """The standard errors."""
        return np.asarray(np.sqrt(np.diag(self.covariance).clip(0)))

    def critical(self, alpha: float) -> float:
        """Return the number of standard errors that is exceeded with chance `alpha`, on one side."""
        return float(-stdtrit(self.df, alpha))

    def lower(self, alpha: float) -> Floats:
        """Return one-sided lower confidence limits."""
        return self.value - self.critical(alpha) * self.error

    def upper(self, alpha: float) -> Floats:
        """Return one-sided upper confidence limits."""
        return self.value + self.critical(alpha) * self.error

    def given_last(self) -> "Estimate":
        """Return the other means, where the design fixed the last: that of a 0/1 column that the rows were drawn on.

        Only the variance within its two groups is then left.
        """
        shared, own = self.covariance[:-1, -1], self.covariance[-1, -1]
        return Estimate(
            self.value[:-1], self.covariance[:-1, :-1] - np.outer(shared, shared) / own, max(self.df - 1, 1.0)
        )

    def combination(self, coefficients: ArrayLike) -> "Estimate":
        """Return the estimate of a linear combination of the means, or of one for each row of a matrix."""
        matrix = np.atleast_2d(np.asarray(coefficients, float))
        return Estimate(matrix @ self.value, matrix @ self.covariance @ matrix.T, self.df)


def pooled(repeats: Sequence[Estimate]) -> Estimate:
    """Combine the estimates from several splits of the same rows.

    The variance of an average is at most the average of the variances, however the splits depend on each other.
    What the choice of splits still adds to the average is added too.
    """
    values = np.array([repeat.value for repeat in repeats])
    spread = values - values.mean(axis=0)
    between = spread.T @ spread / max(len(repeats) * (len(repeats) - 1), 1)
    within = np.mean([repeat.covariance for repeat in repeats], axis=0)
    return Estimate(values.mean(axis=0), within + between, min(repeat.df for repeat in repeats))


class _Totals:
    """Sums of some columns in each cluster that has been seen."""

    def __init__(self, columns: int) -> None:
        self.clusters: Indices = np.zeros(0, np.intp)
        self.sums = np.zeros((0, columns))

    def add(self, clusters: Indices, values: Floats) -> None:
        self.clusters, at = np.unique(np.concatenate([self.clusters, clusters]), return_inverse=True)
        columns = np.concatenate([self.sums, values]).T
        self.sums = np.column_stack([np.bincount(at, column) for column in columns])

    def covariance(self, centring: Floats, total: float) -> Floats:
        count, share = len(self.sums), self.sums[:, 0] / total
        if count < 2:
            return np.full((len(centring),) * 2, np.inf)
        moved = self.sums @ centring.T / (total * (1 - share).clip(1e-12))[:, None]
        return np.asarray((count - 1) / count * moved.T @ moved)

    def effective(self) -> float:
        """Satterthwaite's number of clusters, if each one's variance is the sum of two parts.

        One grows as its weight, and the other as the square. Their ratio is unknown, so take them as equal in all.
        """
        share = self.sums[:, 0] / self.sums[:, 0].sum()
        variance = share + share**2 / (share @ share)
        return float(variance.sum() ** 2 / (variance @ variance))


class Mean:
    """The mean of scores that come in batches.

    Args:
        allowance: For bias. This multiple of the covariance over independent rows is added.
    """

    def __init__(self, allowance: float = 0.0) -> None:
        self._allowance = allowance
        self._origin: Floats | None = None

    def _start(self, scores: Floats, ways: int) -> None:
        # Sums of squares are taken about a first guess at the mean, or a large mean would swamp them.
        self._origin = scores.mean(axis=0)
        columns = 1 + scores.shape[1]
        self._sums, self._products, self._fourth = np.zeros(columns), np.zeros((columns, columns)), 0.0
        self._ways = [_Totals(columns) for _ in range(ways)]
        self._pairs = _Totals(columns) if ways == 2 else None

    def add(self, rows: Rows, scores: ArrayLike) -> None:
        """Take in the scores of some rows, with axes (row) or (row, score)."""
        if not len(rows):
            return
        scores = np.asarray(scores, float).reshape(len(rows), -1)
        if self._origin is None:
            self._start(scores, rows.clusters.shape[1])
            self._unit = (rows.weight / rows.count).max()
        weight = rows.weight / self._unit
        weighted = weight[:, None] * np.column_stack([np.ones(len(rows)), scores - self._origin])
        self._sums += weighted.sum(axis=0)
        self._products += (weighted.T / rows.count) @ weighted
        self._fourth += float(rows.count @ (weight / rows.count) ** 4)
        for totals, clusters in zip(self._ways, rows.clusters.T, strict=True):
            totals.add(clusters, weighted)
        if self._pairs is not None:
            self._pairs.add(rows.clusters[:, 0] << 32 | rows.clusters[:, 1], weighted)
            self._pairs = self._pairs if len(self._pairs.sums) <= _MOST_PAIRS else None

    def estimate(self) -> Estimate:
        """Return the mean of all the rows so far."""
        assert self._origin is not None, "no rows were added"
        total, squares = self._sums[0], self._products[0, 0]
        shift = self._sums[1:] / total
        centring = np.column_stack([-shift, np.eye(len(shift))])
        ways = [totals.covariance(centring, total) for totals in self._ways]
        df = min((totals.effective() for totals in self._ways), default=squares**2 / self._fourth) - 1
        if not np.isfinite(ways).all():
            return Estimate(self._origin + shift, np.sum(ways, axis=0), max(df, 1.0))
        alone = centring @ self._products @ centring.T / max(total**2 - squares, 1e-12)
        shared = alone if self._pairs is None else self._pairs.covariance(centring, total)
        # Cameron, Gelbach and Miller's V₁ + V₂ − V₁₂, except that no way may lower the variance.
        covariance = shared + sum(_positive_part(way - shared, np.diag(way + shared)) for way in ways)
        return Estimate(self._origin + shift, covariance + self._allowance * alone, max(df, 1.0))


def _positive_part(matrix: Floats, variances: Floats) -> Floats:
    """Drop a symmetric matrix's negative eigenvalues, in units that do not depend on the scores' own."""
    scale = np.sqrt(np.where(variances > 0, variances, 1.0))
    values, vectors = np.linalg.eigh(matrix / np.outer(scale, scale))
    return np.asarray((vectors * values.clip(0)) @ vectors.T * np.outer(scale, scale))
