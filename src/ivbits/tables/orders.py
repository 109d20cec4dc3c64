"""The order in which the arms move people, when no defiers is assumed and no order was declared.

The class of models is then a union over orders. Arm i cannot come before arm j if every table in the evidence has
P(X ≥ k | i) > P(X ≥ k | j) in some stratum. The true table is in the evidence, so its order is never ruled out.
"""

from collections.abc import Iterator
from itertools import islice, pairwise

import numpy as np

from ivbits.core.arrays import Floats, Mask
from ivbits.tables.classical import ROUNDING
from ivbits.tables.model.assumptions import NoDefiers
from ivbits.tables.model.evidence import Evidence

_MOST_ORDERS = 6


def possible_orders(evidence: Evidence) -> tuple[list[NoDefiers], bool]:
    """Return the orders that the evidence leaves open, and True; or what they all share, and False."""
    before = _forced(evidence)
    closure = before.copy()
    for middle in range(len(closure)):
        closure |= closure[:, middle, None] & closure[middle]
    if closure.diagonal().any():  # No order is left, and the solver proves it from these pairs.
        return [_pairs(before & before.T if (before & before.T).any() else before)], False
    arms = np.flatnonzero(evidence.seen.any(axis=0)).tolist()
    orders = list(islice(_extensions(closure, arms), _MOST_ORDERS + 1))
    if len(orders) <= _MOST_ORDERS:
        return [NoDefiers(tuple(pairwise(order))) for order in orders], True
    return [_pairs(closure & ~(closure @ closure))], False


def _forced(evidence: Evidence) -> Mask:
    """Return, with axes (i, j), whether arm i must come before arm j."""
    if evidence.rate_varies:  # The order may differ from one rate to another.
        return np.zeros((evidence.joint.shape[1],) * 2, bool)
    masses = (evidence.joint if evidence.counts is None else evidence.counts).sum(axis=3)  # (v, z, x)
    sizes, seen = masses.sum(axis=2, keepdims=True), evidence.seen
    below = masses.cumsum(axis=2)[..., :-1]
    against = np.array(
        [_deviance(below, sizes, arm, evidence.counts is None) for arm in range(seen.shape[1])]
    )
    before = against > evidence.radius * (1 + 1e-5)
    if evidence.counts is None:
        # Two arms with the same uptake have it in every state, whichever comes first.
        tied = ~before & ~before.T & (seen[:, :, None] == seen[:, None]).all(axis=0) & seen.any(axis=0)
        before |= np.triu(tied, 1)
    return np.asarray(before)


def _deviance(below: Floats, sizes: Floats, arm: int, exact: bool) -> Floats:
    """Return, for each other arm, a lower bound on the deviance of any table in which `arm` comes after it.

    `below` has the rows with X < k, with axes (v, z, k). Where a stratum shows the other order, the nearest table
    pools the two arms.
    """
    from scipy.special import rel_entr

    own, size = below[:, arm, None], sizes[:, arm, None]
    shown = own * sizes - below * size > ROUNDING * size * sizes
    if exact:
        return np.asarray(shown.any(axis=(0, 2)), float)
    pooled = (own + below) / np.maximum(size + sizes, 1e-300)
    terms = sum(
        rel_entr(part, rows * pooled)
        + rel_entr(np.maximum(rows - part, 0), rows * np.maximum(1 - pooled, 1e-300))
        for part, rows in ((own, size), (below, sizes))
    )
    return np.asarray(2 * np.where(shown, terms, 0.0).sum(axis=0).max(axis=1))


def _extensions(before: Mask, arms: list[int]) -> Iterator[list[int]]:
    """Yield the total orders that keep a partial one."""
    waiting: list[tuple[list[int], list[int]]] = [([], arms)]
    while waiting:
        order, left = waiting.pop()
        if not left:
            yield order
        free = np.flatnonzero(~before[np.ix_(left, left)].any(axis=0))[: _MOST_ORDERS + 1] if left else ()
        waiting += [([*order, left[at]], left[:at] + left[at + 1 :]) for at in free]


def _pairs(before: Mask) -> NoDefiers:
    return NoDefiers(tuple((int(low), int(high)) for low, high in np.argwhere(before)))
