"""Where an arm of the instrument holds no one, although a smooth model gives it some chance."""

import numpy as np

from ivbits.core.arrays import Floats
from ivbits.data.rows import Rows

# An arm counts as absent only where its chance is under this fraction of its share, and it holds under this
# fraction of the people expected, by a standard error.
_TOO_FEW = 0.5


def absent_below(rows: Rows, chances: Floats) -> Floats:
    """Return for each arm the propensity score up to which it counts as absent. `chances` has axes (row, z).

    What a model says of outcomes in such an arm is extrapolation, which no residual would correct.
    """
    thresholds, weight = np.zeros(chances.shape[1]), rows.weight / rows.weight.mean()
    for arm, fitted in enumerate(chances.T):
        levels, level = np.unique(fitted, return_inverse=True)
        seen, expected = (np.bincount(level, weight * one).cumsum() for one in (rows.z == arm, fitted))
        lacking = (seen + np.sqrt(seen) < _TOO_FEW * expected) & (levels < _TOO_FEW * seen[-1] / len(rows))
        thresholds[arm] = levels[lacking].max(initial=0.0)
    return thresholds
