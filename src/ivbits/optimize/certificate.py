"""The one check that turns a solver's multipliers into a proof (Neumaier and Shcherbina, 2004).

For any multipliers y of the right signs, every x that meets the constraints has

    cost·x  ≥  Σ y·(the row's limit) + (cost - Aᵀy)·x,

and the box bounds the last term. So no bound rests on a solver's status or tolerance.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ivbits.core.arrays import Floats, Indices


class Margins(NamedTuple):
    """What rounding may cost a proof, for each unit of a row's multiplier and of a variable's cost."""

    rows: Floats
    variables: Floats


@dataclass(frozen=True, eq=False)
class Constraints:
    """lower ≤ x ≤ upper and row_lower ≤ A x ≤ row_upper, with A stored as (row, column, value)."""

    lower: Floats
    upper: Floats
    row: Indices
    column: Indices
    value: Floats
    row_lower: Floats
    row_upper: Floats

    @property
    def rounding(self) -> float:
        """A relative error that covers the rounding of any one sum, and that of the data themselves."""
        return 1e-12 + 4e-16 * len(self.value)

    @cached_property
    def margins(self) -> Margins:
        """The margins that cover every point of the box, which must be finite."""
        magnitude = np.maximum(-self.lower, self.upper)
        reach = np.bincount(self.row, np.abs(self.value) * magnitude[self.column], len(self.row_lower))
        return Margins(self.rounding * (1 + reach.astype(float)), self.rounding * magnitude)


def certify(
    cost: Floats, constraints: Constraints, duals: Floats, margins: Margins | None = None
) -> tuple[Floats, Floats]:
    """Return the lower bound on cost·x that any multipliers prove, which may be -inf, and the reduced costs.

    A positive dual is for its row's lower limit, and a negative one for its upper; one with no such limit is
    ignored. With a zero cost, a positive bound proves that nothing is feasible. Given `margins` that cover them
    all, the arrays of floats may hold a batch of programs along a first axis.
    """
    margins = margins or constraints.margins
    limits = np.where(duals < 0, constraints.row_upper, constraints.row_lower)
    usable = np.isfinite(duals) & np.isfinite(limits)
    duals, limits = np.where(usable, duals, 0.0), np.where(usable, limits, 0.0)
    shape = (*duals.shape[:-1], cost.shape[-1])
    slots = constraints.column + np.arange(0, math.prod(shape), shape[-1])[:, None]
    with np.errstate(all="ignore"):
        terms = constraints.value * duals.take(constraints.row, axis=-1)
        reduced = cost - np.bincount(slots.ravel(), terms.ravel(), math.prod(shape)).reshape(shape)
        cheapest = np.where(reduced > 0, constraints.lower, constraints.upper)
        bound = (duals * limits).sum(axis=-1) + (reduced * cheapest).sum(axis=-1)
        bound -= np.abs(duals) @ margins.rows + np.abs(cost) @ margins.variables
    return np.where(np.isfinite(bound), bound, -np.inf), reduced


def lagrangian(cost: Floats, constraints: Constraints, duals: Floats) -> tuple[Floats, Floats]:
    """Return a constant and reduced costs such that cost·x ≥ constant + reduced·x wherever x is feasible."""
    origin = np.zeros(len(cost))
    return certify(cost, replace(constraints, lower=origin, upper=origin), duals, constraints.margins)
