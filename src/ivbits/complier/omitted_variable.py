"""The confidence set when the instrument is random only given a hidden U too (after Cinelli and Hazlett, 2025).

At the true τ the moment is the covariance of U's parts in the instrument and in W = Y − τ·X, so

    |Σ Z̃·W̃| ≤ times · √(A_Z · A_W),

where times·A are the sums of squares that U explains. Both are estimated, and their error joins the moment's.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ivbits.complier.anderson_rubin import Pieces, Score, invert_each
from ivbits.core.arrays import Floats, columns_of, ratio
from ivbits.inference.variance import Sample

_HALVINGS = 30
# Where a chance levels off, a covariate and its twin do more together than apart. The twin's sum of squares is taken to
# pass the covariate's by this many times the covariate's share of the whole.
TOGETHER = 2.5


def squares(index: Floats, responses: Floats) -> Floats:
    """Return each row's Z̃², Ỹ², Ỹ·X̃ and X̃²."""
    outcome, treatment = responses.T
    return columns_of([index**2, outcome**2, outcome * treatment, treatment**2])


@dataclass(frozen=True, eq=False)
class Explained:
    """Totals of `squares` that a confounder explains.

    Attributes:
        covariance: Of the score's two parts and then the four totals.
        whole: If they are a covariate's, the totals of all `squares`. Its twin is then allowed a little more.
    """

    score: Score
    totals: Floats
    covariance: Floats
    critical: float
    whole: Floats | None = None

    def mixes(self, directions: Floats) -> Floats:
        """Return the weights on the totals that give A_Z and A_W. Axes (part, square, direction)."""
        outcome, treatment = directions.reshape(-1, 2).T
        mixes = np.zeros((2, 4, len(outcome)))
        mixes[0, 0], mixes[1, 1:] = 1, (outcome**2, 2 * outcome * treatment, treatment**2)
        if self.whole is not None:
            mixes *= 1 + TOGETHER * ratio((self.totals @ mixes).clip(0), self.whole @ mixes)[:, None]
        return mixes

    def parts(self, mixes: Floats) -> tuple[Floats, Floats]:
        """Return A_Z and A_W, and their standard errors. Axes (part, direction)."""
        variances = (self.covariance[2:, 2:] @ mixes * mixes).sum(axis=1)
        return self.totals @ mixes, np.sqrt(np.maximum(variances, 0))

    def excess(self, directions: Floats) -> Callable[[Any], Floats]:
        """Return a function of `times` that is positive for the directions that are rejected."""
        parts, errors = self.parts(mixes := self.mixes(directions))
        roots, flat = np.sqrt(np.maximum(parts, 0)), directions.reshape(-1, 2)
        # The root's slope is infinite at zero, so take the chord to its upper confidence limit.
        upper = np.sqrt(roots**2 + self.critical * errors)
        gradient = (ratio(roots[::-1], roots + upper)[:, None] * mixes).sum(axis=0)
        total, moved = flat @ self.score.totals, self.covariance[:, 2:] @ gradient
        own, shared = (
            (moved[2:] * gradient).sum(axis=0),
            2 * np.sign(total) * (moved[:2] * flat.T).sum(axis=0),
        )
        size, reach, variance, own, shared = np.reshape(
            [abs(total), roots[0] * roots[1], self.score.variance(flat), own, shared],
            (5, *directions.shape[:-1]),
        )
        # A covariance that would narrow the margin is not taken, so the set grows with the limit.
        return lambda times: (
            size
            - times * reach
            - self.critical * np.sqrt(variance + np.maximum(times * (times * own - shared), 0))
        )

    def confidence_sets(self, multiples: Sequence[float]) -> list[Pieces]:
        return invert_each(self.score, multiples, lambda directions, times: self.excess(directions)(times))

    def breakdown(self) -> float:
        """Return the least `times` at which the set holds zero, or an effect of the other sign."""
        sign = np.sign(self.score.estimate)
        if abs(sign) != 1:
            return 0.0
        directions = self.score.directions(np.linspace(0, -sign * np.pi / 2, 91))
        reach = np.sqrt(np.maximum(self.totals @ self.mixes(directions), 0)).prod(axis=0)
        totals, excess = np.abs(directions @ self.score.totals), self.excess(directions)
        low, high = 0.0, float(np.min(totals[reach > 0] / reach[reach > 0], initial=np.inf))
        if (excess(low) <= 0).any():
            return low
        for _ in range(_HALVINGS if high < np.inf else 0):
            middle = (low + high) / 2
            low, high = (middle, high) if excess(middle).min() > 0 else (low, middle)
        return low if high < np.inf else high


def explained(sample: Sample, score: Score, scores: Floats, rows: Floats, critical: float) -> Explained:
    """Total the `squares` that a confounder explains in each row, given each row's part of the score."""
    covariance = sample.covariance(columns_of([scores, rows - sample.mean(rows)]))
    return Explained(score, sample.mass @ rows, covariance, critical)
