"""The array types that the package passes around."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]
Pair = tuple[float, float]


def columns_of(parts: Iterable[NDArray[Any]]) -> Floats:
    """Stack columns and blocks of them. Each column is contiguous, so work on a tall array runs along its rows."""
    return np.vstack([part.T for part in parts], dtype=float).T


def mixed(columns: Floats, weights: NDArray[Any]) -> Floats:
    """Return columns @ weights, with each column contiguous."""
    return np.asarray(weights.T @ columns.T).T


def normalised(mass: Floats, *axes: int) -> Floats:
    """Scale to sum to one over the axes. Where there is no mass, return the uniform distribution."""
    total = mass.sum(axis=axes, keepdims=True)
    uniform = np.full(mass.shape, total.size / max(mass.size, 1))
    return np.asarray(np.divide(mass, total, out=uniform, where=total > 0))


def ratio(top: Floats, bottom: Floats) -> Floats:
    """Divide, with 0 wherever the divisor is 0."""
    if (positive := bottom > 0).all():
        return np.asarray(top / bottom, float)
    shape = np.broadcast_shapes(top.shape, bottom.shape)
    return np.asarray(np.divide(top, bottom, out=np.zeros(shape), where=positive))
