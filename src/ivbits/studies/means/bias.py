"""The most that hidden confounding can bias weighted means of the outcome, at given prices.

Term j weighs the people who took its treatment x_j by ω_j(z). In a state with chances q(z, x), which moves
the outcome by d_j, its bias is d_j·Σ_z ω_j(z)·q(z, x_j). Each function here bounds, over all states,

    Σ_j (bias_j − ν_j·d_j²) − λ_z·(the instrument's part) − λ_x·(the treatment's part)

by a charge on the cells (z, x). They are Lemmas 2 to 4 of docs/means.md. Divergences are in nats.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ivbits.core.arrays import Floats
from ivbits.studies.means.coin import Coin, Line

TERM, ARM = -3, -2
_ROUNDS = 2  # of guessing the worst states, to share each ν among the coins
_LEAST_SHIFT = 1e-3  # of the first guess, so that a row which is not worth moving still has proportions
_TINY = 1e-12


class Prices(NamedTuple):
    """The prices λ_z, λ_x and ν_j, and a guess at the size of each d_j."""

    instrument: Floats
    treatment: Floats
    variance: Floats
    shift: Floats


class Design(NamedTuple):
    """P(z) in each row, and each term's P(x_j | z)."""

    arms: Floats
    taken: Coin


class Charge(NamedTuple):
    """A person in arm z is charged level(z) + Σ_j slope_j(z)·(1[X = x_j] − P(x_j | z))."""

    level: Floats
    slope: Floats

    def expected(self, design: Design) -> Floats:
        """Return the mean charge in each row, without the axes of the term and the arm."""
        return np.asarray((design.arms * self.level).sum(axis=(TERM, ARM)))


Route = Callable[[Floats, Design, Prices], Charge]


def within_arms(weights: Floats, design: Design, prices: Prices) -> Charge:
    """Charge for an exchangeable instrument, where only the treatment's chance in each arm can move."""
    arms, taken = design
    span = np.abs(weights) * taken.movable
    shift = prices.shift
    for _ in range(_ROUNDS):
        pull = span * taken.response(_sum(span * shift, TERM), prices.treatment) + _TINY
        total = _sum(arms * pull, ARM)
        shift = np.maximum(total / (2 * prices.variance), _LEAST_SHIFT * prices.shift)
    share = pull / total
    curvature = span**2 / (4 * prices.variance * share)
    line = _shared(taken, curvature, prices.treatment)
    # The shares average 1 under the fitted P(z). This makes up for the error in that fit.
    correction = _sum(arms * curvature * line.variance, ARM) * (share - 1)
    return Charge(_sum(line.height + correction, TERM), line.slope)


def chained(weights: Floats, design: Design, prices: Prices) -> Charge:
    """Charge for the instrument and then for the treatment, each at its own price."""
    arms, taken = design
    span = np.abs(weights) * taken.movable * (arms > 0)
    values = weights * taken.chance
    low = np.where(arms > 0, values, np.inf).min(axis=ARM, keepdims=True)
    reach = np.where(arms > 0, values, -np.inf).max(axis=ARM, keepdims=True) - low + _TINY
    heads = (values - low) / reach
    arm = Coin(_sum(arms * heads, ARM))
    shift = prices.shift
    for _ in range(_ROUNDS):
        inner = span * taken.response(_sum(span * shift, TERM), prices.treatment)
        inner = inner.max(axis=ARM, keepdims=True) + _TINY
        outer = reach * arm.response(_sum(reach * shift, TERM), prices.instrument) + _TINY
        shift = np.maximum((inner + outer) / (2 * prices.variance), _LEAST_SHIFT * prices.shift)
    scale = (inner + outer) / (4 * prices.variance)
    line = _shared(taken, span**2 * scale / inner, prices.treatment)
    first = _shared(arm, reach**2 * scale / outer, prices.instrument)
    level = line.height + first.height + first.slope * (heads - arm.chance)
    return Charge(_sum(level, TERM), line.slope)


def jointly(weights: Floats, design: Design, prices: Prices) -> Charge:
    """Charge for the instrument and the treatment as one variable, at the lower of their prices."""
    arms, taken = design
    weights = weights * (arms * taken.chance > 0)
    low = weights.min(axis=ARM, keepdims=True, initial=0.0)
    reach = weights.max(axis=ARM, keepdims=True, initial=0.0) - low + _TINY
    heads = (weights * taken.chance - low) / reach
    cell = Coin(_sum(arms * heads, ARM))
    price = np.minimum(prices.instrument, prices.treatment)
    line = _shared(cell, reach**2 / (4 * prices.variance), price)
    level = line.height + line.slope * (heads - cell.chance)
    return Charge(_sum(level, TERM), line.slope * weights / reach)


def _shared(coin: Coin, curvature: Floats, price: Floats) -> Line:
    """Return each term's line, when the terms share one price in proportion to their curvatures."""
    curvature = curvature * coin.movable
    total = _sum(curvature, TERM)
    line = coin.line(total, price)
    share = curvature / np.where(total > 0, total, 1.0)
    return Line(share * line.height, share * line.slope, line.variance)


def _sum(values: Floats, axis: int) -> Floats:
    return np.asarray(values.sum(axis=axis, keepdims=True))
