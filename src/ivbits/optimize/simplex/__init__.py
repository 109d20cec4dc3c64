"""A compiled simplex method for batches of small linear programs.

It is several times as fast as HiGHS on them, since it has nothing to set up and stops at a cutoff. As with HiGHS,
nothing returned here is trusted until it is certified.
"""

from functools import partial

import numpy as np

from ivbits.core.arrays import Floats
from ivbits.core.parallel import share_out
from ivbits.optimize.certificate import Constraints
from ivbits.optimize.highs import Basis, Solution, pivot_work, solve_work
from ivbits.optimize.simplex.dual import EMPTY, SOLVED, minimise
from ivbits.optimize.simplex.factors import Factors, Sparse, room
from ivbits.optimize.work import Work

_PAST_CUTOFF = 1e-5  # Leaves room for the solver's perturbation, and for what certifying takes off a bound.
_ENTRIES_FOR_THREADS = 6000  # In the whole batch.


def solve(cost: Floats, batch: Constraints, starts: list[Basis], cutoff: float, work: Work) -> list[Solution]:
    """Do as `linear.solve`. The work is counted as for HiGHS, so that a budget buys about as many boxes."""
    (count, rows), columns, entries = batch.row_lower.shape, len(cost), len(batch.row)
    per_pivot = pivot_work(batch)
    limits = (
        cutoff + _PAST_CUTOFF,
        int(max(min(1000 + 10 * rows + columns, work.most / count / per_pivot), 0)),
    )
    pattern = batch.row.searchsorted(np.arange(rows + 1)).astype(np.uint32), batch.column.astype(np.uint32)
    ranges = np.empty((count, 2, columns + rows))
    ranges[:, 0, :columns], ranges[:, 0, columns:] = batch.lower, -batch.row_upper
    ranges[:, 1, :columns], ranges[:, 1, columns:] = batch.upper, -batch.row_lower
    slacks = (np.arange(columns + rows) >= columns).astype(np.float32)
    bases = [(slacks if start is None else start).copy() for start in starts]
    points, duals = np.empty((count, columns)), np.empty((count, rows))
    free: list[Factors] = []

    def one(at: int) -> tuple[int, int]:
        try:
            factors = free.pop()
        except IndexError:
            factors = room(rows, entries)
        matrix = Sparse(*pattern, batch.value[at])
        ended = minimise(matrix, cost, ranges[at], bases[at], *limits, factors, points[at], duals[at])
        free.append(factors)
        return ended

    tasks = [partial(one, at) for at in range(count)]
    ends = share_out(tasks) if count * entries > _ENTRIES_FOR_THREADS else [task() for task in tasks]
    work.spend(sum(solve_work(per_pivot, pivots) for _, pivots in ends))
    return [
        Solution(points[at] if outcome == SOLVED else None, duals[at], bases[at], outcome == EMPTY)
        for at, (outcome, _) in enumerate(ends)
    ]
