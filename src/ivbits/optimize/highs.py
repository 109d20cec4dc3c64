"""The adapter for HiGHS, which solves linear programs. Nothing returned here is trusted until it is certified."""

import math
from threading import local
from typing import Any, NamedTuple

import numpy as np
from highspy import Highs, HighsBasis, HighsModelStatus, HighsStatus, MatrixFormat, ObjSense

from ivbits.core.arrays import Floats
from ivbits.optimize.certificate import Constraints
from ivbits.optimize.work import Work

Basis = HighsBasis | None

_OPTIONS: dict[str, Any] = {
    "output_flag": False,
    "presolve": "off",
    "solver": "simplex",
    "primal_feasibility_tolerance": 1e-10,
    "dual_feasibility_tolerance": 1e-9,
    "simplex_scale_strategy": 0,
}
# A caller may change these. Devex needs no weights to be computed for a basis that is given.
_DEFAULTS = {"small_matrix_value": 1e-12, "simplex_dual_edge_weight_strategy": 1, "objective_bound": math.inf}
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
    cost: Floats, constraints: Constraints, work: Work, basis: Basis = None, **options: float
) -> Solution:
    """Minimise cost·x by the dual simplex method, from the basis of an earlier solution, with HiGHS's `options`."""
    rows, columns, entries = len(constraints.row_lower), len(cost), len(constraints.row)
    per_pivot = (1 + rows + entries / 8) / 2500
    if work.most < per_pivot * (1 if basis else _LEAST_PIVOTS_PER_ROW * rows):
        return Solution()
    if not hasattr(_per_thread, "solver"):  # Making one costs more than a small solve.
        _per_thread.solver = Highs()  # type: ignore[no-untyped-call]
        for option, setting in _OPTIONS.items():
            _per_thread.solver.setOptionValue(option, setting)
    solver = _per_thread.solver
    # The first limit on pivots is far above need, and keeps a cycling solve from outlasting every budget.
    options["simplex_iteration_limit"] = int(min(1000 + 10 * rows + columns, work.most / per_pivot))
    for option, setting in (_DEFAULTS | options).items():
        solver.setOptionValue(option, setting)
    order = constraints.row.argsort(kind="stable")
    starts = constraints.row[order].searchsorted(np.arange(rows + 1))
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
    work.spend(0.6 + per_pivot * (8 + (pivots if counted == HighsStatus.kOk else rows)))
    status, found = solver.getModelStatus(), solver.getSolution()
    if status == HighsModelStatus.kOptimal:
        return Solution(np.array(found.col_value), np.array(found.row_dual), solver.getBasis())
    if status == HighsModelStatus.kInfeasible:
        _, exists, ray = solver.getDualRay()
        if (
            not exists
        ):  # HiGHS gives none for a matrix with no entries. The proof is then the rows that exclude zero.
            ray = np.sign(np.clip(0.0, constraints.row_lower, constraints.row_upper))
        return Solution(None, ray, basis, ray=True)
    if status in (HighsModelStatus.kObjectiveBound, HighsModelStatus.kIterationLimit):
        return Solution(None, np.array(found.row_dual) if found.dual_valid else None, basis)
    # With the new numbers, the old basis may be nearly singular.
    return solve(cost, constraints, work, None, **options) if basis else Solution()
