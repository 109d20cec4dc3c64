"""Confidence sets that hold if at most s of K instruments have a direct effect (Kang, Lee, Cai and Small, 2022).

Let t_j(τ) be instrument j's t statistic for Y − τ·X, given the others. At the true τ, some K − s of them have mean
zero, and the sum of their squares is at least that of the K − s smallest. So τ is rejected if even that trimmed sum
exceeds a critical value that serves every subset. No subset is searched for.

As in `anderson_rubin`, an effect is an angle θ, with the direction (cos θ, −sin θ) over the standardised responses.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri, fdtri

from ivbits.complier.anderson_rubin import WHOLE_LINE, Pieces
from ivbits.core.arrays import Floats, Indices, Mask, ratio

# An arc is halved until no t moves by more than this along it. Stopping sooner only keeps the whole arc.
_TOLERANCE, _MOST_HALVINGS, _MOST_VALUES = 1e-4, 50, 4_000_000
_FIRST_ARCS, _POINTS = 64, 2001


def critical_values(correlations: Floats, alpha: float, freedom: float) -> Floats:
    """Return, for each s, the critical value of a sum of K − s squared t statistics, whichever they are.

    That sum is Σ λ_i·χ²_1, for the eigenvalues λ of a block of the correlations. They interlace the whole matrix's, and
    add up to K − s, so they are majorized by its largest ones, cut off at that total. The quantile matches three
    moments of that law (Pearson, 1959), and is raised as F's is for a variance with so many degrees of `freedom`.
    """
    values, kept = np.linalg.eigvalsh(correlations)[::-1].clip(0), np.arange(len(correlations), 0, -1)
    weights = (kept[:, None] - (values.cumsum() - values)).clip(0, values)
    second, third = (np.maximum((weights**power).sum(axis=1), kept) for power in (2, 3))
    shape = second**3 / third**2
    quantile = kept + (chdtri(shape, alpha) - shape) * third / second
    return np.asarray(quantile * kept * fdtri(kept, freedom, 1 - alpha) / chdtri(kept, alpha))


@dataclass(frozen=True, eq=False)
class TrimmedTest:
    """Axes: j counts the instruments, and r the responses, outcome first.

    Attributes:
        positions: Of these instruments among all.
        sizes: The standard deviations by which the responses were divided.
        coefficients: From the regression on all the instruments together. Axes (j, r).
        variances: A coefficient's is the largest of these positive semidefinite forms. Axes (form, j, r, r).
        critical: For each s.
    """

    positions: list[int]
    sizes: Floats
    coefficients: Floats
    variances: Floats
    critical: Floats

    def estimate(self, invalid: int, lower: float, upper: float) -> float:
        """Return the effect with the least trimmed sum, on a grid over a range, or NaN if that is not finite."""
        if not math.isfinite(upper):
            return math.nan
        effects = np.linspace(lower, upper, _POINTS)
        statistics = self.statistics(np.arctan(effects * self.sizes[1] / self.sizes[0]))
        return float(effects[_trimmed_sums(statistics)[:, invalid].argmin()])

    def statistics(self, angles: Floats) -> Floats:
        """Return each t. Axes (angle, j)."""
        directions = np.column_stack([np.cos(angles), -np.sin(angles)])
        products = (directions[:, :, None] * directions[:, None]).reshape(-1, 4)
        variances = (products @ self.variances.reshape(-1, len(self.coefficients), 4).swapaxes(1, 2)).max(
            axis=0
        )
        return ratio(directions @ self.coefficients.T, np.sqrt(variances.clip(0)))

    def sets(self) -> tuple[Pieces, ...]:
        """Return the set for each s. Each holds the one before.

        An arc is rejected only by a lower bound over all of it. Round the circle, a ratio (d·b)²/(d·V·d) has one zero
        and one peak, so on an arc it is least at an end, unless t changes sign.
        """

        def needed(statistics: Floats) -> Indices:
            """Return the least s that is not rejected, or K."""
            rejected = _trimmed_sums(statistics) > self.critical
            return np.asarray(rejected.cumprod(axis=1).sum(axis=1))

        edges = np.linspace(-math.pi / 2, math.pi / 2, _FIRST_ARCS + 1)
        arcs, settled = np.column_stack([edges[:-1], edges[1:]]), []
        for left in reversed(range(_MOST_HALVINGS)):
            first, last = map(self.statistics, arcs.T)
            least = needed(np.minimum(abs(first), abs(last)) * (first * last > 0))
            open_ = (least < np.maximum(needed(first), needed(last))) & (
                abs(first - last).max(axis=1) > _TOLERANCE
            )
            open_ &= left > 0 and first.size < _MOST_VALUES
            settled.append(np.column_stack([arcs, least])[~open_])
            start, stop = arcs[open_].T
            arcs = np.r_[np.c_[start, (start + stop) / 2], np.c_[(start + stop) / 2, stop]]
            if not len(arcs):
                break
        found = np.vstack(settled)
        start, _, least = found[found[:, 0].argsort()].T
        ends = np.r_[-math.inf, np.tan(start[1:]) * self.sizes[0] / self.sizes[1], math.inf]
        return tuple(_pieces(ends, start, least <= invalid) for invalid in range(len(self.critical)))


def _trimmed_sums(statistics: Floats) -> Floats:
    """Return the sum of all but the s largest squares. Axes (angle, j) to (angle, s)."""
    return np.sort(statistics**2).cumsum(axis=1)[:, ::-1]


def _pieces(ends: Floats, angles: Floats, kept: Mask) -> Pieces:
    """Return the kept arcs' hull or, if they reach infinity, the line less its widest gap."""
    at = np.flatnonzero(kept)
    if not (kept[0] or kept[-1]):
        return ((float(ends[at[0]]), float(ends[at[-1] + 1])),) if len(at) else ()
    at = np.flatnonzero(np.r_[True, kept[1:-1], True])
    gaps = angles[at[1:]] - angles[at[:-1] + 1]
    before, after = at[gaps.argmax() :][:2]
    return (
        ((-math.inf, float(ends[before + 1])), (float(ends[after]), math.inf)) if gaps.any() else WHOLE_LINE
    )
