"""Batches of linear programs that differ only in their numbers, each batch sent to the solver that suits it."""

import math
from dataclasses import replace
from functools import partial

from ivbits.core.arrays import Floats
from ivbits.core.parallel import share_out
from ivbits.optimize import highs
from ivbits.optimize.certificate import Constraints
from ivbits.optimize.highs import Basis, Solution
from ivbits.optimize.work import Work

_MOST_FOR_SIMPLEX = 6000  # Rows and columns. Past this, HiGHS gains more from sparsity.
_ROWS_FOR_THREADS = 300  # HiGHS releases the interpreter's lock, but a smaller solve is mostly Python.


def solve(
    cost: Floats,
    batch: Constraints,
    bases: list[Basis],
    work: Work,
    cutoff: float = math.inf,
    **for_highs: bool,
) -> list[Solution]:
    """Minimise cost·x in each program, from its basis. A solver may stop once its duals show a cost over `cutoff`.

    The box, `value` and `row_lower` have the program as a first axis. The box is finite, and the rows are in order.
    """
    rows = len(batch.row_upper)
    if work.compiled and rows + len(cost) <= _MOST_FOR_SIMPLEX:
        from ivbits.optimize import simplex

        return simplex.solve(cost, batch, bases, cutoff, work)
    shares = [Work(0.0, work.most / len(bases)) for _ in bases]

    def one(at: int) -> Solution:
        own = replace(
            batch,
            lower=batch.lower[at],
            upper=batch.upper[at],
            value=batch.value[at],
            row_lower=batch.row_lower[at],
        )
        return highs.solve(cost, own, shares[at], bases[at], **for_highs)

    tasks = [partial(one, at) for at in range(len(bases))]
    solutions = share_out(tasks) if rows >= _ROWS_FOR_THREADS else [task() for task in tasks]
    for share in shares:
        # Where the work does not cover a solve, the search can go no further.
        work.spend(-share.left or max(work.left, 0.0))
    return solutions
