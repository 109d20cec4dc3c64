"""Anderson and Rubin's (1949) confidence set: every effect τ that a test of one moment does not reject.

A *direction* d = (1, −τ) mixes the outcome and the treatment into W = Y − τ·X. Its length does not matter, so the
directions form a circle, on which τ = ±∞ is the one point (0, 1). The set is an arc of that circle.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ivbits.complier.moments import Moments
from ivbits.core.arrays import Floats, Mask, Pair

Pieces = tuple[Pair, ...]
WHOLE_LINE: Pieces = ((-math.inf, math.inf),)

NEGLIGIBLE = 1e-10  # A figure whose square is this small a part of its variance is only rounding.
_ANGLES = np.linspace(0, math.pi, 721)
_REFINEMENTS, _POINTS = 9, 33  # Each round narrows an end 32 times.


class Bias(NamedTuple):
    """An estimate with axis (r), a form for its square, which may be negative, and the most variances it may add."""

    value: Floats
    square: Floats
    most: float = 1e100


@dataclass(frozen=True, eq=False)
class Score:
    """A statistic d·totals with mean zero at the true direction d.

    Attributes:
        totals: Its parts for the outcome and for the treatment.
        variances: Its variance is the largest of the quadratic forms d·variance·d. Axes (form, r, r).
        scale: A typical size of an effect, which only spaces the search.
        biases: The largest square is added to the variance, of those whose bias has the statistic's own sign.
    """

    totals: Floats
    variances: Floats
    scale: float
    biases: tuple[Bias, ...] = ()

    @property
    def estimate(self) -> float:
        """The effect at which the statistic is zero, or NaN if the first stage is nothing but rounding."""
        linked = self.totals[1] ** 2 > NEGLIGIBLE * self.variances[:, 1, 1].max()
        return float(self.totals[0] / self.totals[1]) if linked else math.nan

    def variance(self, directions: Floats) -> Floats:
        """Axes (..., r) to (...)."""
        forms = np.einsum("...a,fab,...b->f...", directions, self.variances, directions)
        variance, added = forms.max(axis=0, initial=0), 0
        for bias, square, most in self.biases:
            could_explain = (directions @ bias) * (directions @ self.totals) > 0
            size = np.minimum(((directions @ square) * directions).sum(axis=-1), most * variance)
            added = np.maximum(added, could_explain * size)
        return np.asarray(variance + added)

    def directions(self, angles: Floats) -> Floats:
        return np.column_stack([np.cos(angles), -self.scale * np.sin(angles)])

    def excess(self, directions: Floats, critical: float) -> Floats:
        """Return a number that is positive for the directions that are rejected."""
        return np.abs(directions @ self.totals) - critical * np.sqrt(self.variance(directions))

    def p_value(self, direction: Floats) -> float:
        total, variance = abs(direction @ self.totals), self.variance(direction)
        return math.erfc(total / math.sqrt(2 * variance)) if variance > 0 else float(total == 0)


def single(totals: Floats, robust: Floats, pooled: Floats, doubt: float, people: float) -> Score:
    """Return the score of one moment, given its robust and its pooled covariance over the responses."""
    # A sample in which the treatment fits the outcome exactly may have missed a few people whom it does not.
    floor = np.diag([4 * pooled[0, 0] / people, 0])
    totals = np.where(totals**2 > NEGLIGIBLE * np.diag(pooled), totals, 0.0)
    scale = math.sqrt(pooled[0, 0] / pooled[1, 1]) if np.diag(pooled).all() else 1.0
    return Score(totals, np.stack([robust, robust + doubt * (pooled - robust), floor]), scale)


def each_instrument(moments: Moments, people: float) -> list[Score]:
    """Return the score of each instrument as given, used alone."""
    loadings = moments.loadings
    robust = np.einsum("abkj,kj->jab", moments.covariance @ loadings, loadings)
    squares = np.einsum("kj,kj->j", moments.gram @ loadings, loadings)
    return [
        single(totals, robust[at], squares[at] * moments.spread, moments.doubt[at], people)
        for at, totals in enumerate((moments.totals @ loadings).T)
    ]


def invert(score: Score, size: float, excess: Callable[[Floats, float], Floats] | None = None) -> Pieces:
    """Return the effects whose directions have no positive `excess`. The estimate is always among them.

    By default that is the score's own, and `size` is its critical value. A rejected gap too narrow for the grid to
    find is left in the set, and each end is taken on its outer side.
    """

    def rejects(angles: Floats) -> Mask:
        return (excess or score.excess)(score.directions(angles), size) > 0

    def boundary(outside: float, inside: float) -> float:
        for _ in range(_REFINEMENTS):
            angles = np.linspace(outside, inside, _POINTS)
            outside, inside = angles[np.argmin([*rejects(angles[1:-1]), False]) :][:2]
        return outside

    # Go once round the circle, from the estimate back to it.
    angles = _ANGLES + (
        math.pi / 2 if math.isnan(score.estimate) else math.atan(score.estimate / score.scale)
    )
    rejected = np.flatnonzero(rejects(angles[1:-1])) + 1
    if not rejected.size:
        return WHOLE_LINE
    # The set is the rest of the circle after the longest run of rejections.
    run = max(np.split(rejected, np.flatnonzero(np.diff(rejected) > 1) + 1), key=len)
    start, stop = boundary(*angles[run[-1] :][:2]), boundary(*angles[run[0] :: -1][:2])
    lower, upper = score.scale * math.tan(start), score.scale * math.tan(stop)
    return ((lower, upper),) if stop < math.pi / 2 < start else ((-math.inf, upper), (lower, math.inf))
