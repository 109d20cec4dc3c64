"""Local search for feasible points, by successive linear programs.

Products and entropies are replaced by their tangents at the current point. The right factors move within
limits that shrink when they turn back, and the linearised rows may be broken at a high price. What this finds
only steers the proof or is checked afterwards, so it need not succeed.
"""

import numpy as np

from ivbits.core.arrays import Floats
from ivbits.optimize import highs, linear
from ivbits.optimize.certificate import Constraints
from ivbits.optimize.smooth import Iterate, SmoothProgram
from ivbits.optimize.work import Work

_VIOLATION_PRICE = 1e4
_MOST_VIOLATION = 100.0
_MOVE_PRICE = 1e-6  # Keeps factors that do not matter from wandering.
_REPAIR_PRICE = 1e2  # Outweighs the cost, so that factors move only to restore feasibility.
_REPAIRS = 6
_SHRINKAGE, _GROWTH = 0.4, 1.3  # Of the limit on a factor that turns back, and on one that reaches it.
_MOST_FACTORS_UNSCALED = 40


class SuccessiveLP:
    """Successive linear programs on one program and cost.

    The columns are the steps in the free variables, then a second, downward step for each right factor, then
    two slacks for each curved row.
    """

    def __init__(self, smooth: SmoothProgram) -> None:
        self._smooth = smooth
        size, factors, curved = len(smooth.free), smooth.factors, smooth.curved
        twin = np.full(size, -1)
        twin[factors] = size + np.arange(len(factors))
        self._mirrored = mirrored = twin[smooth.column] >= 0
        self._slacks = size + len(factors)
        self._columns = self._slacks + 2 * len(curved)
        self._slack_values = np.repeat([1.0, -1.0], len(curved))
        self._row = np.concatenate([smooth.row, smooth.row[mirrored], curved, curved])
        self._column = np.concatenate(
            [smooth.column, twin[smooth.column[mirrored]], np.arange(self._slacks, self._columns)]
        )
        self._order = self._row.argsort(kind="stable")
        self._row, self._column = self._row[self._order], self._column[self._order]
        self._basis: highs.Basis = None

    def run(
        self,
        start: Floats,
        work: Work,
        *,
        steps: int,
        gap: float,
        tolerance: float,
        reach: float,
        lightest: float = 1e-9,
    ) -> Iterate:
        """Take up to `steps` steps downhill from `start`, then restore feasibility to within `tolerance`.

        Return the best feasible point met, or else the last point. `reach` is the first limit on each
        factor's move. At first no state is priced as lighter than `lightest`, which lets an empty one grow.
        """
        smooth = self._smooth
        factors = smooth.free[smooth.factors]
        here = smooth.evaluate(start[smooth.free])
        best = here if here.violation <= tolerance else None
        limit, last_move = np.full(len(factors), reach), np.zeros(len(factors))
        for step in range(steps):
            there = self._step(here, limit, _MOVE_PRICE, max(lightest / 4**step, 1e-12), work)
            if there is None:
                break
            move = (there.point - here.point)[factors]
            turned, stretched = move * last_move < 0, np.abs(move) > 0.99 * limit
            grown = limit * np.where(stretched, _GROWTH, 1)
            limit = np.where(turned, np.abs(move) * _SHRINKAGE + limit * 0.02, grown)
            settled = abs(there.value - here.value) < gap and there.violation < max(gap, tolerance)
            here, last_move = there, move
            if here.violation <= tolerance and (best is None or here.value < best.value):
                best = here
            if settled or work.spent:
                break
        for _ in range(_REPAIRS):
            if here.violation <= tolerance or (best is not None and best.value < here.value + gap):
                break
            there = self._step(here, np.ones(len(limit)), _REPAIR_PRICE, 1e-12, work)
            if there is None or (there.violation > 0.7 * here.violation and work.spent):
                break
            here = there
        improved = here.violation <= tolerance and (best is None or here.value < best.value)
        return here if improved or best is None else best

    def _step(
        self, here: Iterate, limit: Floats, price: float, lightest: float, work: Work
    ) -> Iterate | None:
        smooth, size, factors = self._smooth, len(self._smooth.free), self._smooth.factors
        jacobian, gradient, factor_mass = smooth.derivatives(here.point, lightest)
        free, limit = here.point[smooth.free], np.where(factor_mass > 1e-11, limit, 0.0)
        cost, lower, upper = np.zeros((3, self._columns))
        cost[:size], cost[size : self._slacks] = gradient, price * factor_mass - gradient[factors]
        cost[factors] += price * factor_mass
        cost[self._slacks :], upper[self._slacks :] = _VIOLATION_PRICE, _MOST_VIOLATION
        lower[:size], upper[:size] = smooth.lower - free, smooth.upper - free
        upper[size : self._slacks] = np.minimum(limit, -lower[factors])
        lower[factors], upper[factors] = 0.0, np.minimum(limit, upper[factors])

        values = np.concatenate([jacobian, -jacobian[self._mirrored], self._slack_values])[self._order]
        room = (smooth.row_lower - here.activity, smooth.row_upper - here.activity)
        batch = Constraints(
            lower[None], upper[None], self._row, self._column, values[None], room[0][None], room[1]
        )
        scale = len(factors) > _MOST_FACTORS_UNSCALED
        ((step, _, self._basis, _),) = linear.solve(cost, batch, [self._basis], work, scale=scale)
        work.spend(1)
        if step is None:
            return None
        free += step[:size]
        free[factors] -= step[size : self._slacks]
        return smooth.evaluate(free)
