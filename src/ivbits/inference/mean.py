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
from ivbits.inference.variance import indicators, positive_part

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


class Mean:
    """The mean of scores that come in batches.

    Args:
        allowance: For bias. This multiple of the covariance over independent rows is added.
    """

    def __init__(self, allowance: float = 0.0) -> None:
        self._allowance = allowance
        self._origin: Floats | None = None
        self._sums = self._products = self._fourth = np.zeros(())
        # For each way, and then for the pairs of two: the clusters seen, and each one's weight and weighted scores.
        self._totals: dict[int, tuple[Indices, Floats]] = {}

    def add(self, rows: Rows, scores: ArrayLike) -> None:
        """Take in the scores of some rows, with axes (row) or (row, score)."""
        if not len(rows):
            return
        scores, ways = np.asarray(scores, float).reshape(len(rows), -1), [*rows.clusters.T]
        if len(ways) == 2 and (self._origin is None or 2 in self._totals):
            ways.append(ways[0] << 32 | ways[1])
        if self._origin is None:
            # Sums of squares are taken about a first guess at the mean, or a large mean would swamp them.
            self._origin, self._unit = scores.mean(axis=0), rows.weight.max()
        weight = rows.weight / self._unit
        weighted = weight[:, None] * np.c_[np.ones(len(rows)), scores - self._origin]
        self._sums = self._sums + weighted.sum(axis=0)
        self._products = self._products + (weighted.T / rows.count) @ weighted
        self._fourth = self._fourth + rows.count @ (weight / rows.count) ** 4
        for way, clusters in enumerate(ways):
            seen, totals = self._totals.pop(way, (clusters[:0], weighted[:0]))
            seen, unit = np.unique(np.r_[seen, clusters], return_inverse=True)
            if way < 2 or len(seen) <= _MOST_PAIRS:
                self._totals[way] = seen, indicators(unit).T @ np.r_[totals, weighted]

    def estimate(self) -> Estimate:
        """Return the mean of all the rows so far."""
        assert self._origin is not None, "no rows were added"
        total, squares = self._sums[0], self._products[0, 0]
        shift = self._sums[1:] / total
        centring, totals = (
            np.c_[-shift, np.eye(len(shift))],
            [one / total for _, one in self._totals.values()],
        )
        df = max(min(map(_effective, totals[:2]), default=squares**2 / self._fourth) - 1, 1.0)
        if any(len(one) < 2 for one in totals):
            return Estimate(self._origin + shift, np.full((len(shift),) * 2, np.inf), df)
        alone = centring @ self._products @ centring.T / max(total**2 - squares, 1e-12)
        ways = [_jackknife(one @ centring.T, one[:, :1]) for one in totals]
        shared = ways.pop() if len(ways) > 2 else alone
        # Cameron, Gelbach and Miller's V₁ + V₂ − V₁₂, except that no way may lower the variance.
        added = sum(positive_part(way - shared, np.sqrt(np.diag(way + shared).clip(0))) for way in ways)
        return Estimate(self._origin + shift, shared + added + self._allowance * alone, df)


def _jackknife(residuals: Floats, shares: Floats) -> Floats:
    moved = residuals / (1 - shares).clip(1e-12)
    return np.asarray((1 - 1 / len(moved)) * moved.T @ moved)


def _effective(totals: Floats) -> float:
    """Return Satterthwaite's number of clusters, if each one's variance is the sum of two parts.

    One grows as its weight, and the other as the square. Their ratio is unknown, so take them as equal in all.
    """
    share = totals[:, 0]
    variance = share + share**2 / (share @ share)
    return float(variance.sum() ** 2 / (variance @ variance))
