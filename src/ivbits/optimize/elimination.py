"""Compiled Gaussian elimination for small positive definite systems, whose right sides are their last columns.

Only the upper triangle is read. An unknown whose pivot rounding has wiped out is left at zero.
"""

import numpy as np

from ivbits.core.arrays import Floats
from ivbits.optimize.compiled import compiled


@compiled
def eliminate(system: Floats, count: int) -> None:
    """Eliminate the first `count` unknowns in place. The later rows are left with the system for the rest."""
    rows, columns = system.shape
    scales = np.zeros(count)
    for i in range(rows):
        # Unsigned places need no test for a negative index, so the loops run on whole vectors, four rows at a time.
        span, done = range(np.uint64(i & -4), np.uint64(columns)), min(i, count)
        for k in range(0, done - 3, 4):
            a, b = system[k, i] * scales[k], system[k + 1, i] * scales[k + 1]
            c, d = system[k + 2, i] * scales[k + 2], system[k + 3, i] * scales[k + 3]
            for j in span:
                system[i, j] -= (
                    a * system[k, j] + b * system[k + 1, j] + c * system[k + 2, j] + d * system[k + 3, j]
                )
        for k in range(done & -4, done):
            a = system[k, i] * scales[k]
            for j in span:
                system[i, j] -= a * system[k, j]
        if i < count and system[i, i] > 0:
            scales[i] = 1 / system[i, i]


@compiled
def substitute(system: Floats, count: int, side: int, unknowns: Floats) -> None:
    """Fill in the first `count` unknowns for one right side, given the rest."""
    rows = len(system)
    for k in range(count - 1, -1, -1):
        total = system[k, rows + side]
        for j in range(k + 1, rows):
            total -= system[k, j] * unknowns[j]
        unknowns[k] = total / system[k, k] if system[k, k] > 0 else 0.0
