"""The adapter for HiGHS, which solves linear programs. Nothing returned here is trusted until it is certified."""

from threading import local
from typing import Any, NamedTuple

import numpy as np
from highspy import Highs, HighsModelStatus, HighsStatus, MatrixFormat, ObjSense

from ivbits.core.arrays import Floats
from ivbits.optimize.certificate import Constraints
from ivbits.optimize.work import Work

Basis = Any  # Each solver's own, or None.

_OPTIONS: dict[str, Any] = {
    "output_flag": False,
    "presolve": "off",
    "solver": "simplex",
    "primal_feasibility_tolerance": 1e-10,
    "dual_feasibility_tolerance": 1e-9,
    "small_matrix_value": 1e-12,
}
_ROW_WISE, _MINIMIZE = int(MatrixFormat.kRowwise), int(ObjSense.kMinimize)
_LEAST_PIVOTS_PER_ROW = 0.5  # A solve from no basis is not begun unless the work covers so many.
_per_thread = local()


class Solution(NamedTuple):
    """An optimal point and its duals. With no point, `duals` are the last ones reached, or a `ray`, or None."""

    point: Floats | None = None
    duals: Floats | None = None
    basis: Basis = None
    ray: bool = False


def solve(
    cost: Floats,
    constraints: Constraints,
    work: Work,
    basis: Basis = None,
    *,
    scale: bool = False,
    steepest_edge: bool = False,
) -> Solution:
    """Minimise cost·x by the dual simplex method, starting from the basis of an earlier solution.

    Pricing by the steepest edge, in place of Devex, pays on a large program that is solved only once.
    """
    rows, columns, entries = len(constraints.row_lower), len(cost), len(constraints.row)
    per_pivot = pivot_work(constraints)
    if work.most < per_pivot * (1 if basis else _LEAST_PIVOTS_PER_ROW * rows):
        return Solution()
    solver = _solver()
    solver.setOptionValue("simplex_scale_strategy", 2 if scale else 0)
    solver.setOptionValue("simplex_dual_edge_weight_strategy", 2 if steepest_edge else 1)
    order = constraints.row.argsort(kind="stable")
    starts = constraints.row[order].searchsorted(np.arange(rows + 1))
    # The first limit on pivots is far above need, and keeps a cycling solve from outlasting every budget.
    solver.setOptionValue(
        "simplex_iteration_limit", int(min(1000 + 10 * rows + columns, work.most / per_pivot))
    )
    loaded = solver.passModel(
        *(columns, rows, entries, _ROW_WISE, _MINIMIZE, 0.0, cost, constraints.lower, constraints.upper),
        *(constraints.row_lower, constraints.row_upper, starts.astype(np.int32)),
        *(constraints.column[order].astype(np.int32), constraints.value[order], np.zeros(columns, np.int32)),
    )
    if loaded == HighsStatus.kError:
        work.spend(1)
        return Solution()
    if basis is not None:
        solver.setBasis(basis)
    solver.run()
    counted, pivots = solver.getInfoValue("simplex_iteration_count")
    # After a failed run the count is whatever was in memory.
    pivots = pivots if counted == HighsStatus.kOk else rows
    work.spend(solve_work(per_pivot, pivots))
    status = solver.getModelStatus()
    if status == HighsModelStatus.kOptimal:
        found = solver.getSolution()
        return Solution(np.array(found.col_value), np.array(found.row_dual), solver.getBasis())
    if status == HighsModelStatus.kInfeasible:
        _, exists, ray = solver.getDualRay()
        return Solution(None, ray if exists else None, basis, ray=True)
    if status == HighsModelStatus.kIterationLimit and (found := solver.getSolution()).dual_valid:
        return Solution(None, np.array(found.row_dual))
    return Solution()


def pivot_work(constraints: Constraints) -> float:
    """Return the work that one pivot is counted as."""
    return (1 + len(constraints.row_upper) + len(constraints.row) / 8) / 2500


def solve_work(per_pivot: float, pivots: int) -> float:
    """Return the work of a whole solve."""
    return 0.6 + per_pivot * (8 + pivots)


def _solver() -> Any:
    """Return this thread's HiGHS. Making one costs more than a small solve, and loading a model resets it."""
    if not hasattr(_per_thread, "solver"):
        _per_thread.solver = Highs()  # type: ignore[no-untyped-call]
        for option, setting in _OPTIONS.items():
            _per_thread.solver.setOptionValue(option, setting)
    return _per_thread.solver
