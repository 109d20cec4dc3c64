"""How far a hidden variable can move the chance of an event, when information has a price.

For a curvature κ ≥ 0, a price λ > 0 and a chance p, find a line that holds for every a in [0, 1]:

    κ·(a − p)² − λ·KL(a ‖ p)  ≤  height + slope·(a − p).

This is Lemma 1 of docs/means.md. No line is lower at p.
"""

from typing import NamedTuple

import numpy as np

from ivbits.core.arrays import Floats

_NEWTON_STEPS = 3
_LEAST_EXCESS = 1e-9  # of the stiffness over 1, below which Newton's step would be lost in rounding


class Line(NamedTuple):
    """The line, and the variance of a in the mixture of mean p that reaches it."""

    height: Floats
    slope: Floats
    variance: Floats


class Coin:
    """Events with given chances. A chance of 0 or 1 cannot be moved."""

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

    def line(self, curvature: Floats, price: Floats) -> Line:
        """Return the line above κ·(a − p)² − λ·KL(a ‖ p)."""
        moved = self.movable & (curvature > 2 * price * self._stiffness)
        stiffness = np.maximum(curvature / (2 * price), 1 + _LEAST_EXCESS)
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
        return Line(moved * price * height, moved * price * slope, moved * np.maximum(spread, 0) / 4)

    def response(self, gain: Floats, price: Floats) -> Floats:
        """Guess the standard deviation s of a that maximises gain·s − λ·information. No bound rests on it."""
        cost = 4 * price * self._stiffness * np.where(self.movable, self.deviation, 1.0)
        return np.asarray(self.deviation * np.tanh(gain / cost))
