"""One score for each row, whose mean is at most Σ_j coefficient_j·E[Y under treatment x_j]."""

from typing import NamedTuple

import numpy as np

from ivbits.core.arrays import Floats, Indices, Mask, normalised
from ivbits.studies.means.bias import ARM, Design
from ivbits.studies.means.coin import Coin
from ivbits.studies.means.prices import Choice

_STEP = 1e-6


class Fitted(NamedTuple):
    """Some rows, and what was predicted for them.

    Attributes:
        arms, chances, means: P(z), P(x_j | z) and E[Y | z, x_j].
        cells: P(z, x_j) for the weights to invert, which need not be the product of the first two.
        arm, took, outcome: The row's own Z, whether X = x_j, and Y. Only `took` has an axis of terms.
    """

    arms: Floats
    chances: Floats
    means: Floats
    cells: Floats
    arm: Indices
    took: Mask
    outcome: Floats

    def take(self, rows: Mask | Indices) -> "Fitted":
        return Fitted._make(np.ascontiguousarray(part[..., rows]) for part in self)

    def design(self) -> Design:
        return Design(self.arms, Coin(self.chances))

    def own(self, values: Floats) -> Floats:
        """Return each row's value in its own arm."""
        return np.asarray(values[..., self.arm, np.arange(len(self.arm))])


def unconfounded(fitted: Fitted, weights: Floats) -> Floats:
    """Return the doubly robust scores of the weighted means. Axes (term, row)."""
    expected = (fitted.cells * weights * fitted.means).sum(axis=ARM)
    return np.asarray(
        expected + fitted.own(weights) * fitted.took * (fitted.outcome - fitted.own(fitted.means))
    )


def priced(fitted: Fitted, design: Design, weights: Floats, choice: Choice) -> tuple[Floats, Floats]:
    """Return each term's centre ĉ and each row's charge C, for equation (3) of docs/means.md."""
    terms, size = len(weights), np.abs(weights)
    # The centre is what the bound gains as the weights grow, which makes the score insensitive to their sum.
    grown = weights + _STEP * size * np.eye(1 + terms, terms, -1)[..., None, None]
    charge, mass = choice.route(grown, design, choice.prices), fitted.cells * size
    expected, total = charge.expected(design), mass.sum(axis=ARM)
    gain = (mass * fitted.means).sum(axis=ARM) - (expected[1:] - expected[0]) / _STEP
    moved = fitted.own(charge.slope[0]) * (fitted.took - fitted.own(fitted.chances))
    return gain / np.where(total > 0, total, 1.0), fitted.own(charge.level[0, 0]) + moved.sum(axis=0)


def within_range(fitted: Fitted, coefficients: Floats, ends: Floats, sharpness: float | Floats) -> Floats:
    """Return scores that give each unseen outcome its worst value, in the arms where that costs least.

    A `sharpness` of 0 uses no fit, and needs no exchangeable instrument. An arm with no chance is never used.
    Axes (term, row).
    """
    low, high = ends
    worst = np.where(coefficients > 0, low, high)[:, None]
    scale = np.sign(coefficients)[:, None] / (high - low)
    seen = fitted.took * (fitted.outcome - worst) * scale
    expected = fitted.chances * (fitted.means.clip(low, high) - worst[..., None]) * scale[..., None]
    expected = expected * (fitted.arms > 0)
    # Arms are compared by ratio, since a generous range makes every gain a small fraction of it.
    best = expected.max(axis=ARM, keepdims=True)
    shares = normalised(fitted.arms * (expected / np.where(best > 0, best, 1.0)) ** sharpness, ARM)
    weights = fitted.own(shares / np.where(fitted.arms > 0, fitted.arms, np.inf))
    leaning = (shares * expected).sum(axis=ARM) + weights * (seen - fitted.own(expected))
    gain = np.where((best[:, 0] > 0) & (sharpness > 0), leaning, seen)
    return np.asarray(coefficients[:, None] * worst + (np.abs(coefficients) * (high - low))[:, None] * gain)
