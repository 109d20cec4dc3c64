"""Choose the price of influence. Any choice gives a bound, so this search is no part of a proof."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linprog

from ivbits.core.arrays import Floats
from ivbits.studies.events.groups import Groups
from ivbits.studies.events.lists import Pricing

_ROUNDS = 40
_DEAREST = 300.0
# A step may scale each price by this factor, and move it by this much more.
_REACH, _NUDGE = 2.0, 0.03


@dataclass(frozen=True, eq=False)
class Ceilings:
    """Limits on sums of the three parts of influence.

    Attributes:
        parts: Which parts each limit adds up. Axes (limit, part).
        nats: The limits.
        spread: The covariance of one row's terms in them, where they are measured.
        exchangeable: Whether the instrument's part is zero.
    """

    parts: Floats
    nats: Floats
    spread: Floats
    exchangeable: bool

    def multipliers(self, prices: Floats) -> Floats:
        """Turn a price for each limit into λ, the price of each part."""
        return np.asarray(prices @ self.parts + [np.inf if self.exchangeable else 0.0, 0.0, 0.0])


def best_prices(pricing: Pricing, groups: Groups, ceilings: Ceilings) -> Floats:
    """Maximise the groups' mean value, less the cost of the limits, by cutting planes in a trust region."""
    count = len(ceilings.nats)
    nats = ceilings.nats + ceilings.parts @ (groups.mass @ groups.loss * [not ceilings.exchangeable, 1, 1])
    best, most = np.ones(count), -np.inf
    trial, slopes, heights = best, [], []
    for _ in range(_ROUNDS if count else 0):
        _, _, spent, values = pricing.propose(groups, ceilings.multipliers(trial))
        risk = pricing.caution * ceilings.spread @ trial
        value = float(groups.mass @ values - trial @ (nats + risk))
        slopes.append(ceilings.parts @ (groups.mass @ spent[:, :3].sum(axis=2)) - nats - 2 * risk)
        heights.append(value - slopes[-1] @ trial)
        if value > most:
            best, most = trial, value
        box = np.column_stack([best / _REACH - _NUDGE, best * _REACH + _NUDGE]).clip(0, _DEAREST)
        rows = np.column_stack([-np.array(slopes), np.ones(len(slopes))])
        top = linprog(-np.eye(count + 1)[-1], rows, heights, bounds=[*box, (None, None)])
        if top.x is None or top.x[-1] < most + pricing.gap:
            break
        trial = top.x[:-1].clip(0)
    return best
