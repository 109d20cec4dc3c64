"""The question put to the solvers, as arrays: what was seen, what is assumed, and what is asked."""

import math
from dataclasses import dataclass

import numpy as np

from ivbits.solvers.arrays import Floats, Mask
from ivbits.solvers.entropy import dominant_share, entropy


@dataclass(frozen=True, eq=False)
class Evidence:
    """A table, and the confidence region around it if it is a sample.

    Attributes:
        joint: The estimate of P(v, z, x, y).
        counts: Effective numbers of rows, with the same axes. None takes `joint` as exact.
        radius: The largest deviance, 2·Σ n·log(estimate / truth), in the region.
        possible: The (z, x, y) cells that the design allows. None allows all.
        outcome_counts: For two samples, the rows behind P(y | v, z); `counts` then stand behind P(x | v, z).
        linked: False for two samples, where only the margins of x and of y in each arm are known.
    """

    joint: Floats
    counts: Floats | None = None
    radius: float = 0.0
    possible: Mask | None = None
    outcome_counts: Floats | None = None
    linked: bool = True

    @property
    def arm_shares(self) -> Floats:
        """P(z | v)."""
        return normalised(self.joint.sum(axis=(2, 3)), 1)

    @property
    def stratum_shares(self) -> Floats:
        """P(v)."""
        return np.asarray(self.joint.sum(axis=(1, 2, 3)))

    @property
    def seen(self) -> Mask:
        """Which arms (v, z) have anyone in them."""
        return np.asarray(self.joint.sum(axis=(2, 3)) > 0)

    def cells(self, exchangeable: bool) -> Floats:
        """Return the table that a model must reproduce: P(v)·P(x, y | v, z) if exchangeable, else the joint."""
        if not exchangeable:
            return self.joint
        return normalised(self.joint, 2, 3) * self.stratum_shares[:, None, None, None]


@dataclass(frozen=True)
class Limits:
    """What is assumed of the confounder U and of the mediator M of any leak.

    Attributes:
        bits: H(U) is at most this.
        states: U has at most this many states.
        weights: The marginal distribution of U, heaviest first, with no zeros.
        share: Some state of U weighs at least this.
        leak_bits: H(M) is at most this.
        exchangeable: Z is independent of U.
        monotone: In every state, the treatment rises stochastically with z.
    """

    bits: float = math.inf
    states: int | None = None
    weights: tuple[float, ...] | None = None
    share: float = 0.0
    leak_bits: float = 0.0
    exchangeable: bool = True
    monotone: bool = False

    @property
    def most_states(self) -> float:
        return len(self.weights) if self.weights else self.states or math.inf

    @property
    def most_bits(self) -> float:
        """The largest H(U) that all the limits together allow."""
        return min(self.bits, entropy(self.weights) if self.weights else math.log2(self.most_states))

    @property
    def heaviest(self) -> float:
        """The weight that U's heaviest state must reach."""
        if self.weights:
            return self.weights[0]
        return max(dominant_share(self.bits), 1 / self.most_states, self.share)

    @property
    def touched(self) -> float:
        """The largest share of the population that the leak can touch."""
        return 1 - dominant_share(self.leak_bits)


@dataclass(frozen=True, eq=False)
class Contrast:
    """The quantity Σ scores[x, y] · P(Y_x = y), or Σ scores[x, y] · P(Y_x = y, X = among)."""

    scores: Floats
    among: int | None = None

    @property
    def treatments(self) -> list[int]:
        """The treatment levels that it depends on."""
        return [int(level) for level in np.flatnonzero(self.scores.any(axis=1))]

    def __neg__(self) -> "Contrast":
        return Contrast(-self.scores, self.among)

    def minus(self, factor: float, other: "Contrast") -> "Contrast":
        return Contrast(self.scores - factor * other.scores, self.among)


def normalised(mass: Floats, *axes: int) -> Floats:
    """Scale to sum to one over the axes. Where there is no mass, return the uniform distribution."""
    total = mass.sum(axis=axes, keepdims=True)
    uniform = np.full(mass.shape, total.size / max(mass.size, 1))
    return np.asarray(np.divide(mass, total, out=uniform, where=total > 0))
