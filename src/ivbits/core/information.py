"""Entropies in bits, and the link between an entropy and the weight of the heaviest state."""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from ivbits.core.arrays import Floats


def entropy_terms(mass: ArrayLike) -> Floats:
    """Return -p log2 p for each entry, with 0 at p = 0."""
    p = np.asarray(mass, dtype=float)
    return np.asarray(-p * np.log2(np.where(p > 0, p, 1.0)))


def entropy(distribution: ArrayLike) -> float:
    """Return the entropy of an array of probabilities of any shape."""
    return max(0.0, float(entropy_terms(distribution).sum()))


def conditional_information(joint: Floats) -> float:
    """Return I(A;B|C) for a joint distribution with axes (a, c, b): I(Z;Y|X) for axes (z, x, y)."""
    pairs = entropy(joint.sum(axis=0)) + entropy(joint.sum(axis=2))
    return max(0.0, pairs - entropy(joint) - entropy(joint.sum(axis=(0, 2))))


def influence_parts(joint: Floats) -> tuple[float, float, float]:
    """Return I(U;Z|V), I(U;X|Z,V) and I(U;Y|X,Z,V) for a joint distribution with axes (v, u, z, x, y)."""
    margins = [joint.sum(axis=axes) for axes in ((2, 3, 4), (3, 4), (4,), ())]
    # H(U | V), and what is left of it as Z, X and Y are seen in turn.
    left = [entropy(margin) - entropy(margin.sum(axis=1)) for margin in margins]
    instrument, treatment, outcome = (max(0.0, float(fall)) for fall in -np.diff(left))
    return instrument, treatment, outcome


def packed_entropy(mass: float, cap: float) -> float:
    """Return the least Σ -p log2 p over weights that sum to `mass`, none heavier than `cap`."""
    if mass <= 0:
        return 0.0
    if cap <= 0:
        return math.inf
    rest = math.fmod(mass, cap)
    return -(mass - rest) * math.log2(cap) - (rest * math.log2(rest) if rest > 0 else 0.0)


def entropy_bound(heaviest: float) -> float:
    """Return F(λ), the least entropy of a distribution none of whose states outweighs λ."""
    return max(0.0, packed_entropy(1.0, min(heaviest, 1.0)))


@lru_cache(maxsize=1024)
def dominant_share(bits: float) -> float:
    """Return λ(θ), the weight that some state must reach when the entropy is at most θ. Rounded down."""
    if bits <= 0:
        return 1.0
    if bits > 60:
        return 0.0
    # F is flat just above each 1/k, where the last digit of θ is worth 1e-8 of the weight.
    low, high, bits = 0.0, 1.0, bits * (1 + 1e-14)
    for _ in range(64):
        middle = (low + high) / 2
        low, high = (middle, high) if entropy_bound(middle) > bits else (low, middle)
    return low


def share_apart(bits: float) -> float:
    """Return the largest share of people who can lie outside the commonest state of a factor of this entropy."""
    return 1 - dominant_share(bits)


def odds_ratio(bits: float) -> float:
    """Return the odds ratio with which an evenly split factor tells this much about an even chance.

    No yes-or-no factor with that odds ratio tells more, however common it is and whatever the chance.
    """
    if bits >= 1:
        return math.inf
    agreement = dominant_share(1 - bits)
    return (agreement / (1 - agreement)) ** 2
