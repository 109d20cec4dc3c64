"""Anderson and Rubin's (1949) confidence set: every effect τ that a test of one moment does not reject.

A *direction* d = (1, −τ) mixes the outcome and the treatment into W = Y − τ·X. Its length does not matter, so the
directions form a circle, on which τ = ±∞ is the one point (0, 1). The set is an arc of that circle.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ivbits.complier.moments import Moments
from ivbits.core.arrays import Floats, Pair

Pieces = tuple[Pair, ...]
WHOLE_LINE: Pieces = ((-math.inf, math.inf),)

NEGLIGIBLE = 1e-10  # A figure whose square is this small a part of its variance is only rounding.
_ANGLES = np.linspace(0, math.pi, 721)
_MOST_REFINEMENTS, _ROUNDING = 11, 1e-14
_NEAR = 10.0 ** -np.arange(1, 13)
_STEPS = np.r_[_NEAR, -_NEAR, np.arange(1, 16) / 16]
_FOLLOWS = np.arange(len(_STEPS)) < 2 * len(_NEAR)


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

    @cached_property
    def estimate(self) -> float:
        """The effect at which the statistic is zero, or NaN if the first stage is nothing but rounding."""
        linked = self.totals[1] ** 2 > NEGLIGIBLE * self.variances[:, 1, 1].max()
        return float(self.totals[0] / self.totals[1]) if linked else math.nan

    def variance(self, directions: Floats) -> Floats:
        """Axes (..., r) to (...)."""
        variance, added = quadratic(self.variances, directions).max(axis=0, initial=0), 0
        for bias, square, most in self.biases:
            could_explain = (directions @ bias) * (directions @ self.totals) > 0
            size = np.minimum(quadratic(square[None], directions)[0], most * variance)
            added = np.maximum(added, could_explain * size)
        return np.asarray(variance + added)

    def directions(self, angles: Floats) -> Floats:
        return np.stack([np.cos(angles), -self.scale * np.sin(angles)], axis=-1)

    def excess(self, directions: Floats, critical: float | Floats) -> Floats:
        """Return a number that is positive for the directions that are rejected."""
        return np.abs(directions @ self.totals) - critical * np.sqrt(self.variance(directions))

    def p_value(self, direction: Floats) -> float:
        total, variance = abs(direction @ self.totals), self.variance(direction)
        return math.erfc(total / math.sqrt(2 * variance)) if variance > 0 else float(total == 0)


def quadratic(forms: Floats, directions: Floats) -> Floats:
    """Return d·form·d. Axes (form, r, r) and (..., r) to (form, ...)."""
    flat = directions.reshape(-1, directions.shape[-1]).T
    products = (flat[:, None] * flat).reshape(-1, flat.shape[1])
    return (forms.reshape(len(forms), -1) @ products).reshape(len(forms), *directions.shape[:-1])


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


def invert(score: Score, critical: float) -> Pieces:
    """Return the effects that the score's own test does not reject. The estimate is always among them."""
    return invert_each(score, [critical], score.excess)[0]


def invert_each(
    score: Score, sizes: Sequence[float], excess: Callable[[Floats, Any], Floats]
) -> list[Pieces]:
    """Return, for each size, the effects whose directions have no positive `excess`, and the estimate.

    A rejected gap too narrow for the grid to find is left in the set, and each end is taken on its outer side.
    """
    # Go once round the circle, from the estimate back to it.
    angles = _ANGLES + (
        math.pi / 2 if math.isnan(score.estimate) else math.atan(score.estimate / score.scale)
    )
    heights, ends = excess(score.directions(angles), np.array(sizes)[:, None]), {}
    heights[:, [0, -1]] = heights[:, [0, -1]].clip(max=0)
    for at, rejects in enumerate(heights > 0):
        # The set is the rest of the circle after the longest run of rejections.
        if len(runs := np.flatnonzero(rejects[1:] != rejects[:-1]).reshape(-1, 2)):
            before, last = runs[(runs[:, 1] - runs[:, 0]).argmax()]
            ends[at] = [last, last + 1], [before + 1, before]
    if not ends:
        return [WHOLE_LINE] * len(sizes)
    which, places = np.repeat([*ends], 2)[:, None], np.reshape([*ends.values()], (-1, 2))
    outer = _narrowed(
        lambda tried: excess(score.directions(tried), np.array(sizes)[which]),
        angles[places],
        heights[which, places],
    )
    found = [WHOLE_LINE] * len(sizes)
    for at, (start, stop) in zip(ends, outer.reshape(-1, 2).tolist(), strict=True):
        lower, upper = score.scale * math.tan(start), score.scale * math.tan(stop)
        found[at] = (
            ((lower, upper),) if stop < math.pi / 2 < start else ((-math.inf, upper), (lower, math.inf))
        )
    return found


def _narrowed(excess: Callable[[Floats], Floats], brackets: Floats, heights: Floats) -> Floats:
    """Return the rejected ends of brackets, with axes (bracket, rejected or not), once only rounding is left.

    Each round tries even steps, and many points close to where the secant crosses zero.
    """
    rows = np.arange(len(brackets))[:, None]
    for _ in range(_MOST_REFINEMENTS):
        if (abs(width := brackets[:, 1:] - brackets[:, :1]) < _ROUNDING).all():
            break
        secant = heights[:, :1] / (heights[:, :1] - heights[:, 1:])
        steps = np.sort(np.fmin(secant * _FOLLOWS + _STEPS, 1).clip(0))
        tried = np.hstack([brackets[:, :1], brackets[:, :1] + width * steps, brackets[:, 1:]])
        found = np.hstack([heights[:, :1], excess(tried[:, 1:-1]), heights[:, 1:]])
        pair = rows, (found > 0).argmin(axis=1)[:, None] + [-1, 0]
        brackets, heights = tried[pair], found[pair]
    return brackets[:, 0]
