"""Choose the multipliers of the limits on influence. Any choice gives a bound, so this search is no part of a proof."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linprog

from ivbits.core.arrays import Floats
from ivbits.studies.events.certificates import Objective
from ivbits.studies.events.groups import Groups

_ROUNDS = 40
_DEAREST = 300.0
# A step may scale each multiplier by this factor, and move it by this much more.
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

    def multipliers(self, rates: Floats) -> Floats:
        """Turn a multiplier for each limit into λ, that of each part."""
        return np.asarray(rates @ self.parts + [np.inf if self.exchangeable else 0.0, 0.0, 0.0])


def best_rates(objective: Objective, groups: Groups, ceilings: Ceilings) -> Floats:
    """Maximise the groups' mean value, less the cost of the limits, by cutting planes in a trust region."""
    count, nats = len(ceilings.nats), ceilings.nats
    best, most = np.ones(count), -np.inf
    trial, slopes, heights = best, [], []
    for _ in range(_ROUNDS if count else 0):
        _, _, spent, values = objective.propose(groups, ceilings.multipliers(trial))
        risk = objective.caution * ceilings.spread @ trial
        value = float(groups.mass @ values - trial @ (nats + risk))
        slopes.append(ceilings.parts @ spent[:3].sum(axis=2) @ groups.mass - nats - 2 * risk)
        heights.append(value - slopes[-1] @ trial)
        if value > most:
            best, most = trial, value
        box = np.column_stack([best / _REACH - _NUDGE, best * _REACH + _NUDGE]).clip(0, _DEAREST)
        rows = np.column_stack([-np.array(slopes), np.ones(len(slopes))])
        top = linprog(-np.eye(count + 1)[-1], rows, heights, bounds=[*box, (None, None)])
        if top.x is None or top.x[-1] < most + objective.gap:
            break
        trial = top.x[:-1].clip(0)
    return best
