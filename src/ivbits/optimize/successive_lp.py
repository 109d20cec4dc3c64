"""Local search for feasible points, by successive linear programs.

Products and entropies are replaced by their tangents at the current point. The right factors move within
limits that shrink when they turn back, and the linearised rows may be broken at a high price. What this finds
only steers the proof or is checked afterwards, so it need not succeed.
"""

from typing import NamedTuple

import numpy as np

from ivbits.core.arrays import Floats
from ivbits.optimize import highs
from ivbits.optimize.certificate import Constraints
from ivbits.optimize.program import Program, RowType, least_entropy
from ivbits.optimize.work import Work

_VIOLATION_PRICE = 1e4
_MOST_VIOLATION = 100.0
_MOVE_PRICE = 1e-6  # Keeps factors that do not matter from wandering.
_REPAIR_PRICE = 1e2  # Outweighs the cost, so that factors move only to restore feasibility.
_REPAIRS = 6
_SHRINKAGE, _GROWTH = 0.4, 1.3  # Of the limit on a factor that turns back, and on one that reaches it.
_NEGLIGIBLE = 1e-9  # Smaller slopes only make a basis singular, and the next step mends what they leave.


class Iterate(NamedTuple):
    """A point, its cost, the value of each row, and the most by which it breaks one."""

    point: Floats
    value: float
    activity: Floats
    violation: float


class SuccessiveLP:
    """Successive linear programs on one program and cost.

    The columns are the steps in the variables, then a second, downward step for each right factor, then two slacks for
    each row that holds a product or an entropy. Those take no step of their own, and follow their arguments.
    """

    def __init__(self, program: Program, cost: Floats) -> None:
        self._program, self._cost = program, cost
        real, size = program.row_type <= RowType.SHARED, program.size
        self._limits, entries = np.stack([program.row_lower, program.row_upper])[:, real], real[program.row]
        row = (np.cumsum(real) - 1)[program.row[entries]]
        column = program.column[entries]
        self._entries = row, column, program.value[entries]
        derived, *arguments = np.concatenate([program.products, program.entropies], axis=1)
        # By the chain rule, an entry on a variable becomes one on each of two arguments, times a slope.
        self._arguments = np.tile(np.arange(size), (2, 1))
        self._derived, self._arguments[:, derived] = derived, arguments
        self._factors = factors = np.unique(program.products[2])
        keys, self._slot = np.unique((row * size + self._arguments[:, column]).ravel(), return_inverse=True)
        curved = np.unique(row[np.isin(column, derived)])
        row, column = np.divmod(keys, size)
        self._mirrored = mirrored = np.isin(column, factors)
        self._slacks, self._signs = size + len(factors), np.repeat([1.0, -1.0], len(curved))
        twins = size + factors.searchsorted(column[mirrored])
        self._row = np.concatenate([row, row[mirrored], curved, curved])
        self._column = np.concatenate([column, twins, self._slacks + np.arange(len(self._signs))])
        self._basis: highs.Basis = None

    def run(
        self,
        start: Floats,
        work: Work,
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
        path = [here := self._evaluate(start)]
        limit, last_move = np.full(len(self._factors), reach), np.zeros(len(self._factors))

        def best() -> Iterate:
            return min(
                (one for one in path if one.violation <= tolerance), key=lambda one: one.value, default=here
            )

        for step in range(steps):
            there = self._step(here, limit, _MOVE_PRICE, max(lightest / 4**step, 1e-12), work)
            move = (there.point - here.point)[self._factors]
            grown = limit * np.where(np.abs(move) > 0.99 * limit, _GROWTH, 1)
            limit = np.where(move * last_move < 0, np.abs(move) * _SHRINKAGE + limit * 0.02, grown)
            settled = abs(there.value - here.value) < gap and there.violation < max(gap, tolerance)
            path.append(there)
            if there is here:
                break
            here, last_move = there, move
            if settled or work.spent:
                break
        for _ in range(_REPAIRS):
            if best().violation <= tolerance and best().value <= here.value + gap:
                break
            there = self._step(here, np.ones(len(limit)), _REPAIR_PRICE, 1e-12, work)
            if there is here or (there.violation > 0.7 * here.violation and work.spent):
                break
            path.append(here := there)
        return best()

    def _evaluate(self, point: Floats) -> Iterate:
        """Clip a point to the box, and work out its products and entropies."""
        program, (row, column, value) = self._program, self._entries
        point = point.clip(program.lower, program.upper)
        (product, left, right), (bits, mass, cap) = program.products, program.entropies
        point[product], point[bits] = point[left] * point[right], least_entropy(point[mass], point[cap])[0]
        activity = np.bincount(row, value * point[column], self._limits.shape[1]).astype(float)
        violation = np.maximum(self._limits[0] - activity, activity - self._limits[1]).max(initial=0.0)
        return Iterate(point, float(self._cost @ point), activity, float(violation))

    def _slopes(self, point: Floats, lightest: float) -> Floats:
        """Return each variable's slopes in its two arguments. An entropy's is infinite at zero, but for `lightest`."""
        _, mass, cap = point[self._program.entropies]
        _, full, rest = least_entropy(mass, cap)
        # A state that holds everyone is one state of weight one, not a full one and an empty one.
        by_mass, of_full = -np.log2(np.e * np.maximum([np.where(cap >= 1, mass, rest), cap], lightest))
        by_entropy = [by_mass, np.minimum(full, 1e6) * (of_full - by_mass)]
        slopes = np.full(self._arguments.shape, 0.5)
        slopes[:, self._derived] = np.hstack([point[self._program.products[:0:-1]], by_entropy])
        return slopes

    def _step(self, here: Iterate, limit: Floats, price: float, lightest: float, work: Work) -> Iterate:
        """Return the next point, or the same one if the linear program fails."""
        program, size, factors, point = self._program, self._program.size, self._factors, here.point
        slopes, multiplied = self._slopes(point, lightest), np.zeros(size)
        np.maximum.at(multiplied, program.products[2], point[program.products[1]])
        limit, moving = np.where(multiplied[factors] > 1e-11, limit, 0.0), price * multiplied[factors]
        cost, lower, upper = np.zeros((3, self._slacks + len(self._signs)))
        cost[:size] = np.bincount(self._arguments.ravel(), (slopes * self._cost).ravel(), size)
        cost[size : self._slacks] = moving - cost[factors]
        cost[factors] += moving
        cost[self._slacks :], upper[self._slacks :] = _VIOLATION_PRICE, _MOST_VIOLATION
        lower[:size], upper[:size] = program.lower - point, program.upper - point
        upper[size : self._slacks] = np.minimum(limit, -lower[factors])
        lower[factors], upper[factors] = 0.0, np.minimum(limit, upper[factors])

        _, column, value = self._entries
        jacobian = np.bincount(self._slot, (slopes[:, column] * value).ravel())
        values = np.concatenate([jacobian, -jacobian[self._mirrored], self._signs])
        linearised = Constraints(lower, upper, self._row, self._column, values, *self._limits - here.activity)
        step, _, self._basis, _ = highs.solve(
            cost, linearised, work, self._basis, small_matrix_value=_NEGLIGIBLE
        )
        work.spend(1)
        if step is None:
            return here
        step[factors] -= step[size : self._slacks]
        return self._evaluate(point + step[:size])
