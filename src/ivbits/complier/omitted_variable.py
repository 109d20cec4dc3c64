"""The confidence set when the instrument is random only given a hidden U too (after Cinelli and Hazlett, 2025).

At the true τ the moment is the covariance of U's parts in the instrument and in W = Y − τ·X, so

    |Σ Z̃·W̃| ≤ times · √(A_Z · A_W),

where times·A are the sums of squares that U explains. Both are estimated, and their error joins the moment's.
"""

from dataclasses import dataclass

import numpy as np

from ivbits.complier.anderson_rubin import Pieces, Score, invert
from ivbits.core.arrays import Floats
from ivbits.inference.design_effect import ratio
from ivbits.inference.variance import Sample

_HALVINGS = 30
# Where a chance levels off, a covariate and its twin do more together than apart. The twin's sum of squares is taken to
# pass the covariate's by this many times the covariate's share of the whole.
TOGETHER = 2.5


def squares(index: Floats, responses: Floats) -> Floats:
    """Return each row's Z̃², Ỹ², Ỹ·X̃ and X̃²."""
    outcome, treatment = responses.T
    return np.column_stack([index**2, outcome**2, outcome * treatment, treatment**2])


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
        """Return the weights on the totals that give A_Z and A_W. Axes (part, direction, square)."""
        mixes = _mixes(directions)
        shares = (
            0 if self.whole is None else ratio((mixes @ self.totals).clip(0), mixes @ self.whole)[..., None]
        )
        return np.asarray(mixes * (1 + TOGETHER * shares))

    def parts(self, directions: Floats) -> tuple[Floats, Floats]:
        """Return A_Z and A_W, and their standard errors. Axes (part, direction)."""
        mixes = self.mixes(directions)
        variances = np.einsum("pdi,ij,pdj->pd", mixes, self.covariance[2:, 2:], mixes)
        return mixes @ self.totals, np.sqrt(np.maximum(variances, 0))

    def excess(self, directions: Floats, times: float) -> Floats:
        """Return a number that is positive for the directions that are rejected."""
        parts, errors = self.parts(directions)
        roots = np.sqrt(np.maximum(parts, 0))
        # The root's slope is infinite at zero, so take the chord to its upper confidence limit.
        upper = np.sqrt(roots**2 + self.critical * errors)
        gradient = times * np.einsum("pd,pdi->di", ratio(roots[::-1], roots + upper), self.mixes(directions))
        total, variance = directions @ self.score.totals, self.score.variance(directions)
        signed = np.sign(total)[:, None] * directions
        added = np.einsum(
            "di,di->d", gradient @ self.covariance[2:, 2:] - 2 * signed @ self.covariance[:2, 2:], gradient
        )
        # A covariance that would narrow the margin is not taken, so the set grows with the limit.
        margin = self.critical * np.sqrt(variance + np.maximum(added, 0))
        return np.asarray(np.abs(total) - times * roots.prod(axis=0) - margin)

    def confidence_set(self, times: float) -> Pieces:
        return invert(self.score, times, self.excess)

    def breakdown(self) -> float:
        """Return the least `times` at which the set holds zero, or an effect of the other sign."""
        sign = np.sign(self.score.estimate)
        if abs(sign) != 1:
            return 0.0
        directions = self.score.directions(np.linspace(0, -sign * np.pi / 2, 91))
        reach = np.sqrt(np.maximum(self.parts(directions)[0], 0)).prod(axis=0)
        totals = np.abs(directions @ self.score.totals)
        low, high = 0.0, float(np.min(totals[reach > 0] / reach[reach > 0], initial=np.inf))
        if (self.excess(directions, low) <= 0).any():
            return low
        for _ in range(_HALVINGS if high < np.inf else 0):
            middle = (low + high) / 2
            low, high = (middle, high) if (self.excess(directions, middle) > 0).all() else (low, middle)
        return low if high < np.inf else high


def explained(sample: Sample, score: Score, scores: Floats, rows: Floats, critical: float) -> Explained:
    """Total the `squares` that a confounder explains in each row, given each row's part of the score."""
    covariance = sample.covariance(np.hstack([scores, rows - sample.mean(rows)]))
    return Explained(score, sample.mass @ rows, covariance, critical)


def _mixes(directions: Floats) -> Floats:
    """Return the weights on `squares` that give Z̃² and W̃². Axes (part, direction, square)."""
    outcome, treatment = directions.T
    mixes = np.zeros((2, len(directions), 4))
    mixes[0, :, 0] = 1
    mixes[1, :, 1:] = np.column_stack([outcome**2, 2 * outcome * treatment, treatment**2])
    return mixes
