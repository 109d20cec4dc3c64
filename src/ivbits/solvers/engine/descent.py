"""Local search for feasible points, by successive linear programs.

Products and entropies are replaced by their tangents at the current point. The right factors move within
limits that shrink when they turn back, and the linearised rows may be broken at a high price. What this finds
only steers the proof or is checked afterwards, so it need not succeed.
"""

from typing import NamedTuple

import numpy as np

from ivbits.solvers.arrays import Floats
from ivbits.solvers.engine.program import Program, Role, packed
from ivbits.solvers.engine.simplex import Basis, Pattern
from ivbits.solvers.engine.work import Work

_BREACH_PRICE = 1e4
_MOVE_PRICE = 1e-6  # Keeps factors that do not matter from wandering.
_REPAIR_PRICE = 1e2  # Outweighs the cost, so that factors move only to restore feasibility.
_REPAIRS = 6


class Found(NamedTuple):
    """A point, its cost, and the most by which it breaks a row."""

    point: Floats
    value: float
    breach: float


class Descent:
    """Successive linear programs on one program and cost.

    The columns are the steps in the variables, then a second, downward step for each right factor, then two
    slacks for each row that holds a product or an entropy.
    """

    def __init__(self, program: Program, cost: Floats) -> None:
        self._program, self._cost = program, cost
        size = program.size
        self._derived, *parents = np.concatenate([program.products, program.entropies], axis=1)
        self._moving = np.unique(program.products[2])
        real = program.role != Role.IMPLIED
        self._row_lower, self._row_upper = program.row_lower[real], program.row_upper[real]
        self._rows = rows = len(self._row_lower)
        entries = real[program.row]
        self._entry_row = (np.cumsum(real) - 1)[program.row[entries]]
        self._entry_column, self._entry_value = program.column[entries], program.value[entries]

        # By the chain rule, an entry on a derived variable becomes one on each of its parents. The cost is
        # carried as one more row.
        priced = np.flatnonzero(cost)
        row = np.concatenate([self._entry_row, np.full(len(priced), rows)])
        column = np.concatenate([self._entry_column, priced])
        value = np.concatenate([self._entry_value, cost[priced]])
        term = np.full(size, -1)
        term[self._derived] = np.arange(len(self._derived))
        curved = term[column] >= 0
        through = term[column[curved]]
        elastic = np.unique(row[curved & (row < rows)])
        slope = np.concatenate(
            [np.zeros((~curved).sum(), int), 1 + through, 1 + len(self._derived) + through]
        )
        row = np.concatenate([row[~curved], row[curved], row[curved]])
        value = np.concatenate([value[~curved], value[curved], value[curved]])
        column = np.concatenate([column[~curved], parents[0][through], parents[1][through]])

        twin = np.full(size, -1)
        twin[self._moving] = size + np.arange(len(self._moving))
        mirrored = twin[column] >= 0
        self._slacks = size + len(self._moving)
        self._columns = self._slacks + 2 * len(elastic)
        row = np.concatenate([row, row[mirrored], elastic, elastic])
        column = np.concatenate([column, twin[column[mirrored]], np.arange(self._slacks, self._columns)])
        self._value = np.concatenate([value, -value[mirrored], np.repeat([1.0, -1.0], len(elastic))])
        self._slope = np.concatenate([slope, slope[mirrored], np.zeros(2 * len(elastic), int)])
        keys, self._slot = np.unique(row * self._columns + column, return_inverse=True)
        self._matrix_size = int(np.searchsorted(keys, rows * self._columns))
        self._priced = keys[self._matrix_size :] % self._columns
        matrix = np.divmod(keys[: self._matrix_size], self._columns)
        self._pattern = Pattern(*matrix, (rows, self._columns), scale=len(self._moving) > 40)
        self._basis: Basis = None

    def run(
        self,
        start: Floats,
        work: Work,
        *,
        steps: int,
        gap: float,
        tolerance: float,
        reach: float = 0.2,
        lightest: float = 1e-9,
    ) -> Found:
        """Take up to `steps` steps downhill from `start`, then restore feasibility to within `tolerance`.

        Return the best feasible point met, or else the last point. `reach` is the first limit on each
        factor's move. At first no state is priced as lighter than `lightest`, which lets an empty one grow.
        """
        here = self._assess(start)
        best = here if here.breach <= tolerance else None
        limit, last_move = np.full(len(self._moving), reach), np.zeros(len(self._moving))
        for step in range(steps):
            there = self._step(here.point, limit, _MOVE_PRICE, max(lightest / 4**step, 1e-12), work)
            if there is None:
                break
            move = (there.point - here.point)[self._moving]
            turned, stretched = move * last_move < 0, np.abs(move) > 0.99 * limit
            limit = np.where(turned, np.abs(move) * 0.4 + limit * 0.02, limit * np.where(stretched, 1.3, 1))
            settled = abs(there.value - here.value) < gap and there.breach < max(gap, tolerance)
            here, last_move = there, move
            if here.breach <= tolerance and (best is None or here.value < best.value):
                best = here
            if settled or work.spent:
                break
        for _ in range(_REPAIRS):
            if here.breach <= tolerance or (best is not None and best.value < here.value + gap):
                break
            there = self._step(here.point, np.ones(len(limit)), _REPAIR_PRICE, 1e-12, work)
            if there is None or (there.breach > 0.7 * here.breach and work.spent):
                break
            here = there
        improved = here.breach <= tolerance and (best is None or here.value < best.value)
        return here if improved or best is None else best

    def _assess(self, point: Floats) -> Found:
        program = self._program
        point = np.clip(point, program.lower, program.upper)
        product, left, right = program.products
        point[product] = point[left] * point[right]
        if program.entropies.size:
            bits, mass, cap = program.entropies
            point[bits] = packed(point[mass], point[cap])[0]
        activity = self._activity(point)
        breach = np.maximum(self._row_lower - activity, activity - self._row_upper).max(initial=0.0)
        return Found(point, float(self._cost @ point), float(breach))

    def _activity(self, point: Floats) -> Floats:
        return np.asarray(
            np.bincount(self._entry_row, self._entry_value * point[self._entry_column], self._rows)
        )

    def _step(self, point: Floats, limit: Floats, price: float, lightest: float, work: Work) -> Found | None:
        program, size, moving = self._program, self._program.size, self._moving
        _, left, right = program.products
        by_mass = by_cap = np.zeros(0)
        if program.entropies.size:
            _, mass, cap = point[program.entropies]
            _, full, rest = packed(mass, cap)
            by_mass = -np.log2(np.e * np.maximum(rest, lightest))
            by_cap = np.minimum(full, 1e6) * (-np.log2(np.e * np.maximum(cap, lightest)) - by_mass)
        slopes = np.concatenate([[1.0], point[right], by_mass, point[left], by_cap])
        values = np.bincount(self._slot, self._value * slopes[self._slope]).astype(float)

        heft = np.zeros(size)
        np.maximum.at(heft, right, point[left])
        limit = np.where(heft[moving] > 1e-11, limit, 0.0)
        cost, lower, upper = np.zeros((3, self._columns))
        cost[self._priced] = values[self._matrix_size :]
        cost[moving] += price * heft[moving]
        cost[size : self._slacks] += price * heft[moving]
        cost[self._slacks :], upper[self._slacks :] = _BREACH_PRICE, np.inf
        lower[:size], upper[:size] = program.lower - point, program.upper - point
        upper[size : self._slacks] = np.minimum(limit, -lower[moving])
        lower[moving], upper[moving] = 0.0, np.minimum(limit, upper[moving])
        lower[self._derived] = upper[self._derived] = 0.0

        activity = self._activity(point)
        room = (self._row_lower - activity, self._row_upper - activity)
        answer = self._pattern.solve(
            cost, (lower, upper), values[: self._matrix_size], room, self._basis, work
        )
        work.spend(1)
        self._basis = answer.basis
        if answer.point is None:
            return None
        moved = point + answer.point[:size]
        moved[moving] -= answer.point[size : self._slacks]
        return self._assess(moved)
