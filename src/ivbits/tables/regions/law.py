"""The laws to which a deviance is referred."""

import math
from dataclasses import dataclass, replace
from typing import Self

from ivbits.core.arrays import Floats

_LEAST_FREEDOM = 1.25  # Enough for two independent inequalities that bind together at the largest unit.


@dataclass(frozen=True)
class Law:
    """The law of a deviance: χ² scaled to `mean`, or F if `clusters` is finite, with `step` added to its root."""

    freedom: float
    mean: float
    clusters: float
    step: float = 0.0

    @classmethod
    def of(cls, moments: Floats, clusters: float, more: int = 0) -> Self:
        """Add up the `departures` of some tables, and `more` directions at the largest unit."""
        freedoms, means, shares = moments
        freedom, mean = float(freedoms @ shares), float(means @ shares)
        # The directions that bind under confounding may be the noisiest ones, whatever the mean unit.
        counted = max(max(freedom, min(float(freedoms.sum()), _LEAST_FREEDOM)) + more, 1)
        return cls(counted, counted + mean - freedom, clusters)

    def times(self, factor: float) -> Self:
        """Return the law of the deviance multiplied by a factor."""
        return replace(self, mean=self.mean * factor, step=self.step * math.sqrt(factor))

    def quantile(self, alpha: float) -> float:
        from scipy.special import chdtri, fdtri

        if self.clusters == math.inf:
            relative = chdtri(self.freedom, alpha) / self.freedom
        else:
            relative = 1 / fdtri(self.clusters, self.freedom, alpha)
        return (math.sqrt(relative * self.mean) + self.step) ** 2

    def tail(self, deviance: float) -> float:
        smoothed = max(math.sqrt(max(deviance, 0)) - self.step, 0) ** 2
        return chi2_tail(smoothed * self.freedom / self.mean, self.freedom, self.clusters)


@dataclass(frozen=True)
class Between:
    """The law whose quantiles are those of `law`, kept between those of two others."""

    least: Law
    law: Law
    most: Law

    def quantile(self, alpha: float) -> float:
        return min(max(self.least.quantile(alpha), self.law.quantile(alpha)), self.most.quantile(alpha))

    def tail(self, deviance: float) -> float:
        return min(max(self.least.tail(deviance), self.law.tail(deviance)), self.most.tail(deviance))


def chi2_tail(statistic: float, freedom: float, clusters: float = math.inf) -> float:
    """Return the upper tail of χ², or of the matching F when the variance is estimated from few clusters."""
    from scipy.special import chdtrc, fdtrc

    return float(
        chdtrc(freedom, statistic) if clusters == math.inf else fdtrc(freedom, clusters, statistic / freedom)
    )
