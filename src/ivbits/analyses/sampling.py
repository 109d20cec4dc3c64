"""Sampling error: how large a deviance the data allow, and the p-value of one.

Every test and interval lets the table range over a likelihood-ratio region. The three methods differ only in
the region's radius:

- "chi2" covers the whole table, asymptotically.
- "finite" covers it at every sample size (Guo and Richardson, 2021).
- "profile" tests one model. The tables that a model allows include a surface traced by varying its states, so
  only the directions across that surface count as degrees of freedom.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypedDict, get_args

import numpy as np

from ivbits.analyses.design_effect import effective_counts
from ivbits.core.numbers import proportion
from ivbits.core.table import Table
from ivbits.errors import InputError
from ivbits.solvers.arrays import Floats
from ivbits.solvers.problem import Evidence, Limits, normalised

Region = Literal["profile", "chi2", "finite"]
Purpose = Literal["test", "interval", "band"]

SMALLEST_P = 1e-9
_SERIES_UP_TO = 20_000


class Inferred(TypedDict, total=False):
    """The keywords that set the level and the method of tests and intervals."""

    alpha: float
    region: Region


def as_given(table: Table) -> Evidence:
    """Return the table taken at face value."""
    return Evidence(
        table.mass / table.mass.sum(), possible=_possible(table), linked=table.outcome_sample is None
    )


def _possible(table: Table) -> np.ndarray | None:
    return None if table.empty_by_design is None else ~table.empty_by_design


@dataclass(frozen=True)
class Sampling:
    """The level and method for one table under one set of limits.

    `uses_arm_shares` says that the question depends on P(z) even if the limits alone do not.
    """

    table: Table
    limits: Limits
    alpha: float = 0.05
    region: Region = "profile"
    uses_arm_shares: bool = False

    def __post_init__(self) -> None:
        proportion("alpha", self.alpha)
        if self.region not in get_args(Region):
            raise InputError(f"region must be one of {', '.join(get_args(Region))}, not {self.region!r}.")
        if self.region == "finite" and (self.table.weights or self.table.clusters):
            raise InputError(
                "region='finite' needs independent rows, and cannot be combined with weights or clusters."
            )

    def evidence(self, purpose: Purpose, alpha: float | None = None) -> Evidence | None:
        """Return the confidence region, or None for a table with no sampling error.

        A "test" is of the limits alone, an "interval" is of one effect too, and a "band" covers the whole table.
        """
        if self.table.exact:
            return None
        given, second = as_given(self.table), self.table.outcome_sample
        radius = self._radius(purpose, (alpha or self.alpha) / self.table.cuts_tried)
        return Evidence(
            given.joint,
            self._design[0],
            radius,
            given.possible,
            None if second is None else second[None],
            given.linked,
        )

    def p_value(self, deviance: float) -> float:
        """Return the chance, if the limits hold, of a least deviance this large."""
        if deviance <= 0:
            return 1.0
        if self.region == "finite":
            slopes, logs = self._moment_bounds
            tail = math.exp(min((logs - slopes * deviance / 2).min(), 0.0))
        else:
            tail = chi2_tail(deviance / self._inflation("test"), self._freedom("test"), self._design[1])
        return min(tail * self.table.cuts_tried, 1.0)

    def _radius(self, purpose: Purpose, alpha: float) -> float:
        from scipy.special import chdtri, fdtri

        if self.region == "finite":
            slopes, logs = self._moment_bounds
            return float((2 * (logs - math.log(alpha)) / slopes).min())
        freedom, clusters = self._freedom(purpose), self._design[1]
        radius = (
            chdtri(freedom, alpha) if clusters == math.inf else freedom * fdtri(freedom, clusters, 1 - alpha)
        )
        return min(float(radius) * self._inflation(purpose), 1e6)

    @cached_property
    def _design(self) -> tuple[Floats, float]:
        return effective_counts(self.table)

    @cached_property
    def _cells(self) -> Floats:
        """Which (v, z, x, y) can be filled, as ones and zeros."""
        possible = _possible(self.table)
        return np.ones(self.table.cells.shape) * (1 if possible is None else possible)

    @cached_property
    def _multinomials(self) -> list[tuple[float, int]]:
        """The rows and the number of cells of each independent multinomial that the region covers."""
        counts, cells, second = self._design[0], self._cells, self.table.outcome_sample
        joint = not self.limits.exchangeable or self.limits.leak_bits > 0 or self.uses_arm_shares
        rows, sizes = counts.sum(axis=(2, 3)), cells.sum(axis=(2, 3))
        if joint and second is None:
            return [(rows.sum(), int(sizes.sum()))]
        margins = [(rows.sum(), rows.size if joint else len(rows))]
        if second is not None:
            margins += [(row.sum(), len(row)) for row in second]
            sizes = cells.any(axis=3).sum(axis=2)
        return [*margins, *zip(rows[rows > 0].tolist(), sizes[rows > 0].astype(int).tolist(), strict=True)]

    def _freedom(self, purpose: Purpose) -> int:
        whole = max(sum(cells - 1 for _, cells in self._multinomials), 1)
        if self.region == "chi2" or purpose == "band" or self.table.outcome_sample is not None:
            return whole
        seen = self.table.mass.sum(axis=(2, 3)) > 0
        cells = self._cells * seen[..., None, None]
        # Under each treatment, the degrees of freedom of a test that z and y are independent.
        margins = cells.any(axis=3).sum(axis=1) + cells.any(axis=1).sum(axis=2)
        across = int(np.where(margins > 0, np.maximum(cells.sum(axis=(1, 3)) - margins + 1, 0), 0).sum())
        if self.limits.monotone:
            across += int(np.maximum(seen.sum(axis=1) - 1, 0).sum()) * (cells.shape[2] - 1)
        return min(max(across + (purpose == "interval"), 1), whole)

    def _inflation(self, purpose: Purpose) -> float:
        """Allow for small cells, each of which adds up to 0.16 to the mean of the deviance."""
        if self.region == "chi2":
            return 1.0
        counts = self._design[0]
        expected = (counts.sum(axis=3, keepdims=True) * normalised(counts.sum(axis=1, keepdims=True), 3))[
            self._cells > 0
        ]
        expected = expected[expected > 0]
        excess = np.minimum((1 + 1 / expected) / (6 * expected), 0.16).sum()
        return 1 + float(excess) / self._freedom(purpose)

    @cached_property
    def _moment_bounds(self) -> tuple[Floats, Floats]:
        """Return slopes s and log Π G(s), where G(s) bounds E[exp(s · deviance / 2)] for each multinomial."""
        from scipy.special import gammaln, logsumexp

        slopes = 1 - np.geomspace(1e-3, 0.99, 300)
        logs = np.zeros(len(slopes))
        for rows, cells in self._multinomials:
            if cells > 1 and rows > _SERIES_UP_TO:
                # The series' limit as n grows, which is above it.
                logs -= (cells - 1) * np.log1p(-slopes)
            elif cells > 1:
                m = np.arange(round(rows) + 1)
                falling = gammaln(rows + 1) - gammaln(rows - m + 1) - m * np.log(rows)
                terms = falling + gammaln(m + cells - 1) - gammaln(m + 1) - gammaln(cells - 1)
                logs += logsumexp(terms + np.log(slopes)[:, None] * m, axis=1)
        return slopes, logs


def chi2_tail(statistic: float, freedom: int, clusters: float = math.inf) -> float:
    """Return the upper tail of χ², or of the matching F when the variance is estimated from few clusters."""
    from scipy.special import chdtrc, fdtrc

    return float(
        chdtrc(freedom, statistic) if clusters == math.inf else fdtrc(freedom, clusters, statistic / freedom)
    )
