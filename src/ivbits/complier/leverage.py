"""The part of a projection that comes from each row's own unit: its leverage, or its cluster's block."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array

from ivbits.core.arrays import Floats, Indices, columns_of, ratio
from ivbits.errors import InputError
from ivbits.inference.variance import Way, crossed

_MOST_STEPS, _TOLERANCE = 300, 1e-7


class Leverage:
    """Of the projection on an orthonormal basis, and on the dummies of any factor whose levels have these sizes."""

    def __init__(self, way: Way, basis: Floats, factor: tuple[Indices, Floats] | None = None) -> None:
        rows, self._way = way.tied, way
        shares = factor and 1 / factor[1].take(factor[0])
        self._alone = np.zeros(1)
        if not isinstance(rows, slice):
            self._alone = way.inside * (
                np.einsum("ik,ik->i", basis, basis) + (0 if shares is None else shares)
            )
        if way.unit is None:
            return
        # The blocks are U·Uᵀ, where U has a column for each direction in each unit, and for each level's part in it.
        unit, entries, rank = way.unit[rows], basis[rows], basis.shape[1]
        places, width = unit[:, None] * rank + np.arange(rank), (unit.max() + 1) * rank
        if factor and shares is not None:
            piece = width + crossed(factor[0][rows], unit)
            entries, places, width = (
                np.c_[entries, shares[rows] ** 0.5],
                np.c_[places, piece],
                piece.max() + 1,
            )
        ends = np.arange(len(unit) + 1) * places.shape[1]
        self._apart = csr_array((entries.ravel(), places.ravel(), ends), (len(unit), width))
        self._together, self._mass = self._apart.T, way.mass[rows]

    def __call__(self, values: Floats) -> Floats:
        """Multiply by it. Axes (row, column)."""
        return self._each(values, self._alone, self._of_tied)

    def undone(self, values: Floats, power: float) -> Floats:
        """Multiply by (I − it)^(−power). For an effect that is nested in a unit, that is the pseudo-inverse."""
        return self._each(
            values,
            inverse_power(self._alone, power),
            lambda one: _lanczos(self._of_tied, one, self._mass, power),
        )

    def _of_tied(self, column: Floats) -> Floats:
        return np.asarray(self._apart @ (self._together @ (self._mass * column)))

    def _each(self, values: Floats, alone: Floats, tied: Callable[[Floats], Floats]) -> Floats:
        found, rows = alone[:, None] * values, self._way.tied
        if self._way.unit is not None:
            found[rows] = columns_of(map(tied, values[rows].T))
        return found


def inverse_power(leverage: Floats, power: float) -> Floats:
    return np.asarray(1 / np.where(leverage < 1 - 1e-9, 1 - leverage, 1.0) ** power)


def _lanczos(own: Callable[[Floats], Floats], column: Floats, mass: Floats, power: float) -> Floats:
    """Return (I − own)^(−power) times a column, by Lanczos's method. A leverage near 1 costs it only a few steps."""
    length = np.sqrt(mass @ column**2)
    basis, projected = [ratio(column, length)], np.zeros((0, 0))
    for step in range(_MOST_STEPS):
        following, before = own(basis[step]), projected
        projected = np.zeros((step + 1, step + 1))
        projected[:step, :step] = before
        for at in range(step + 1)[-2:]:
            projected[step, at] = mass @ (basis[at] * following)
            following -= projected[step, at] * basis[at]
        values, vectors = np.linalg.eigh(projected)
        weights, left = vectors @ (inverse_power(values, power) * vectors[0]), np.sqrt(mass @ following**2)
        if left * abs(weights[-1]) <= _TOLERANCE:
            return np.asarray(sum(map(np.multiply, length * weights, basis)))
        basis.append(following / left)
    # Residuals that are only partly restored would understate the variance.
    raise InputError(
        "The clusters' leverages cannot be computed, since many controls are each all but confined to one cluster. "
        "Use fewer controls."
    )
