"""The weights and the clusters of a table, and how they follow its cells."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ivbits.core.arrays import Floats, Indices
from ivbits.core.public import public
from ivbits.core.variable import Variable
from ivbits.errors import InputError, Parameter

BY_RATE = "the outcome's rate"  # The name of the weights that undo sampling on the outcome.


@public
@dataclass(frozen=True, eq=False)
class Weights:
    """Survey weights, summed in each cell. Axes (stratum, z, x, y).

    Attributes:
        spread: If they only undo censoring, the covariance of the `totals` given the numbers of people with each
            stratum, z and x, which is Greenwood's. Axes (stratum, z, x, y, y).
    """

    name: str
    totals: Floats
    squares: Floats
    spread: Floats | None = None

    def mapped(self, change: Callable[[Floats], Floats]) -> Self:
        """Return the weights after their cells are selected or added up."""
        return replace(self, totals=change(self.totals), squares=change(self.squares), spread=None)


@public
@dataclass(frozen=True, eq=False)
class Clusters:
    """The (weighted) number of rows in each pair of cluster and cell that occurs.

    `cluster` numbers the clusters from 0, and `cell` indexes the flattened (stratum, z, x, y) array.
    """

    name: str
    cluster: Indices
    cell: Indices
    totals: Floats

    def within(self, place: int, size: int) -> Self:
        """Return the clusters of one stratum, where each stratum has `size` cells."""
        stratum, cell = np.divmod(self.cell, size)
        inside = stratum == place
        _, renumbered = np.unique(self.cluster[inside], return_inverse=True)
        return replace(self, cluster=renumbered, cell=cell[inside], totals=self.totals[inside])

    def regrouped(self, into: Indices, size: int) -> Self:
        """Return the clusters of a table of `size` cells. `into` holds each present cell's place in it."""
        pairs, pair = np.unique(self.cluster * size + into[self.cell], return_inverse=True)
        totals = np.bincount(pair, self.totals).astype(float)
        return replace(self, cluster=pairs // size, cell=pairs % size, totals=totals)


def outcome_factors(masses: Floats, outcome: Variable, rate: float) -> Floats:
    """Return the factor for each of two outcomes that gives the event this share of the same total."""
    event = outcome.rated_level()
    if not masses.all():
        absent = outcome.phrase(int(masses.argmin()))
        raise InputError(
            Parameter("outcome_rate"), f" needs people with each outcome, but no one has {absent}."
        )
    return np.asarray(np.where(np.arange(2) == event, rate, 1 - rate) * masses.sum() / masses)
