"""Limits on the variance of the outcome that a hidden factor explains: from a covariate, or from bits."""

import math
from collections.abc import Sequence

import numpy as np

from ivbits.core.arrays import Floats
from ivbits.data.rows import Rows
from ivbits.studies.means.fits import MeanFits

_MOST_NATS = 100.0


def added_variance(fits: MeanFits, group: Sequence[str], rows: Rows, repeat: int) -> Floats:
    """Score the mean square of what some covariates add to E[Y | x, v]: (4) in docs/means.md. Axes (row, treatment)."""
    fitted = fits.of(rows, repeat)
    added = fitted.means - fits.means(rows, repeat, group)
    propensity = fitted.cells.sum(axis=1).clip(1e-12)
    added = (fitted.cells * added).sum(axis=1) / propensity
    residual = fitted.took * (fitted.outcome - fitted.own(fitted.means))
    return np.asarray(added * (added + 2 * residual / propensity)).T


def share_of_parts(selection: float, outcome: float) -> float:
    """Return S/σ² for normal variables, from the instrument's and treatment's nats together, and the outcome's."""
    return _growth(selection) * -math.expm1(-2 * outcome) if outcome else 0.0


def share_per_nat(total: float) -> float:
    """Return k such that S/σ² ≤ k·(total − selection), however a total in nats is split."""
    return 2 * _growth(total)


def _growth(nats: float) -> float:
    return math.exp(2 * nats) if nats < _MOST_NATS else math.inf
