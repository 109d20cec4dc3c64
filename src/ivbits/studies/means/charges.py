"""The most that hidden confounding can bias weighted means of the outcome, at given duals.

Term j weighs the people who took its treatment x_j by ω_j(z). In a state with chances q(z, x), which moves
the outcome by d_j, its bias is d_j·Σ_z ω_j(z)·q(z, x_j). Each function here bounds, over all states,

    Σ_j (bias_j − ν_j·d_j²) − λ_z·(the instrument's part) − λ_x·(the treatment's part)

by a charge on the cells (z, x). They are Lemmas 1 to 4 of docs/proofs/means.md. Divergences are in nats.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ivbits.core.arrays import Floats

TERM, ARM = -3, -2
_ROUNDS = 2  # of guessing the worst states, to share each ν among the coins
_LEAST_SHIFT = 1e-3  # of the first guess, so that a row which is not worth moving still has proportions
_NEWTON_STEPS = 3
_LEAST_EXCESS = 1e-9  # of the stiffness over 1, below which Newton's step would be lost in rounding
_TINY = 1e-12


class Line(NamedTuple):
    """height + slope·(a − p), and the variance of a in the mixture of mean p that reaches it."""

    height: Floats
    slope: Floats
    variance: Floats


class Coin:
    """Events with given chances p, which a hidden variable moves. A chance of 0 or 1 cannot be moved."""

    def __init__(self, chance: Floats) -> None:
        self.chance = np.clip(chance, 0.0, 1.0)
        self.deviation = np.sqrt(self.chance * (1 - self.chance))
        self.movable = self.deviation > 0
        inner = np.where(self.movable, self.chance, 0.5)
        self._lean = 2 * inner - 1
        self._field = (np.log(inner) - np.log1p(-inner)) / 2
        self._divergence = self._field * self._lean + np.log(4 * inner * (1 - inner)) / 2  # KL(p ‖ ½)
        even = np.abs(self._lean) < 1e-6
        self._stiffness = np.where(even, 1.0, self._field / np.where(even, 1.0, self._lean))

    def line(self, curvature: Floats, dual: Floats) -> Line:
        """Return the line that is lowest at p, of those above κ·(a − p)² − λ·KL(a ‖ p) for every chance a: Lemma 1."""
        moved = self.movable & (curvature > 2 * dual * self._stiffness)
        stiffness = np.maximum(curvature / (2 * dual), 1 + _LEAST_EXCESS)
        # The best states are a = (1 ± lean)/2, where lean = tanh(field) and field = stiffness·lean.
        field = np.sqrt((stiffness - 1) * (stiffness + 2))
        for _ in range(_NEWTON_STEPS):
            lean = np.tanh(field)
            field = field - (field - stiffness * lean) / (1 - stiffness * (1 - lean * lean))
        lean = np.tanh(field)
        divergence = field * (lean - 1) + np.log(2) - np.log1p(np.exp(-2 * field))
        spread = lean * lean - self._lean**2
        unsolved = np.abs(stiffness - field / lean)  # covers whatever Newton's method has left
        height = (stiffness * spread + unsolved) / 2 - divergence + self._divergence
        slope = 2 * (self._field - stiffness * self._lean)
        return Line(moved * dual * height, moved * dual * slope, moved * np.maximum(spread, 0) / 4)

    def response(self, gain: Floats, dual: Floats) -> Floats:
        """Guess the standard deviation s of a that maximises gain·s − λ·information. No bound rests on it."""
        cost = 4 * dual * self._stiffness * np.where(self.movable, self.deviation, 1.0)
        return np.asarray(self.deviation * np.tanh(gain / cost))


class Duals(NamedTuple):
    """The dual variables λ_z, λ_x and ν_j, and a guess at the size of each d_j."""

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


Route = Callable[[Floats, Design, Duals], Charge]


def within_arms(weights: Floats, design: Design, duals: Duals) -> Charge:
    """Charge for an exchangeable instrument, where only the treatment's chance in each arm can move."""
    arms, taken = design
    span = np.abs(weights) * taken.movable
    shift = duals.shift
    for _ in range(_ROUNDS):
        pull = span * taken.response(_sum(span * shift, TERM), duals.treatment) + _TINY
        total = _sum(arms * pull, ARM)
        shift = np.maximum(total / (2 * duals.variance), _LEAST_SHIFT * duals.shift)
    share = pull / total
    curvature = span**2 / (4 * duals.variance * share)
    line = _shared(taken, curvature, duals.treatment)
    # The shares average 1 under the fitted P(z). This makes up for the error in that fit.
    correction = _sum(arms * curvature * line.variance, ARM) * (share - 1)
    return Charge(_sum(line.height + correction, TERM), line.slope)


def chained(weights: Floats, design: Design, duals: Duals) -> Charge:
    """Charge for the instrument and then for the treatment, each at its own dual variable."""
    arms, taken = design
    span = np.abs(weights) * taken.movable * (arms > 0)
    values = weights * taken.chance
    low = np.where(arms > 0, values, np.inf).min(axis=ARM, keepdims=True)
    reach = np.where(arms > 0, values, -np.inf).max(axis=ARM, keepdims=True) - low + _TINY
    heads = (values - low) / reach
    arm = Coin(_sum(arms * heads, ARM))
    shift = duals.shift
    for _ in range(_ROUNDS):
        inner = span * taken.response(_sum(span * shift, TERM), duals.treatment)
        inner = inner.max(axis=ARM, keepdims=True) + _TINY
        outer = reach * arm.response(_sum(reach * shift, TERM), duals.instrument) + _TINY
        shift = np.maximum((inner + outer) / (2 * duals.variance), _LEAST_SHIFT * duals.shift)
    scale = (inner + outer) / (4 * duals.variance)
    line = _shared(taken, span**2 * scale / inner, duals.treatment)
    first = _shared(arm, reach**2 * scale / outer, duals.instrument)
    level = line.height + first.height + first.slope * (heads - arm.chance)
    return Charge(_sum(level, TERM), line.slope)


def jointly(weights: Floats, design: Design, duals: Duals) -> Charge:
    """Charge for the instrument and the treatment as one variable, at the lower of their duals."""
    arms, taken = design
    weights = weights * (arms * taken.chance > 0)
    low = weights.min(axis=ARM, keepdims=True, initial=0.0)
    reach = weights.max(axis=ARM, keepdims=True, initial=0.0) - low + _TINY
    heads = (weights * taken.chance - low) / reach
    cell = Coin(_sum(arms * heads, ARM))
    dual = np.minimum(duals.instrument, duals.treatment)
    line = _shared(cell, reach**2 / (4 * duals.variance), dual)
    level = line.height + line.slope * (heads - cell.chance)
    return Charge(_sum(level, TERM), line.slope * weights / reach)


def _shared(coin: Coin, curvature: Floats, dual: Floats) -> Line:
    """Return each term's line, when the terms share one dual variable in proportion to their curvatures."""
    curvature = curvature * coin.movable
    total = _sum(curvature, TERM)
    line = coin.line(total, dual)
    share = curvature / np.where(total > 0, total, 1.0)
    return Line(share * line.height, share * line.slope, line.variance)


def _sum(values: Floats, axis: int) -> Floats:
    return np.asarray(values.sum(axis=axis, keepdims=True))
