"""What was known before any limit on confounding: the classical bounds and tests."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Unpack

import numpy as np

from ivbits.core.arrays import Floats, Pair
from ivbits.core.assumptions import Assumptions
from ivbits.core.estimand import Asked, Estimand
from ivbits.core.table import Table
from ivbits.results.classical import Classical
from ivbits.results.falsification import Violation
from ivbits.studies.study import Study
from ivbits.tables import budget as plans
from ivbits.tables.budget import Budget
from ivbits.tables.classical import instrumental_inequality, natural_bounds, no_assumption_bounds
from ivbits.tables.fit import broken_inequality, falsification
from ivbits.tables.model.assumptions import Confounded, ModelClass
from ivbits.tables.problem import AS_GIVEN, Problem

if TYPE_CHECKING:
    from ivbits.studies.problem import StudyProblem


def classical(
    table: Table | Study, *, budget: float = 1.0, progress: bool = False, **asked: Unpack[Asked]
) -> Classical:
    """Compute the no-assumption, natural and Balke–Pearl bounds, and test whether any instrument fits.

    Args:
        table: The data. For a study the ranges are estimates, and the natural bounds are left out.
        budget, progress: As in `bounds`.
        **asked: `estimand`, `treated`, `control`, `event` and `outcome_range`, as in `bounds`.

    Returns:
        The three ranges for the table as given, and the test of the instrument.

    >>> import ivbits
    >>> [round(end, 3) for end in ivbits.classical(ivbits.example("lipid")).balke_pearl]
    [0.391, 0.779]
    """
    if isinstance(table, Study):
        from ivbits.studies.problem import StudyProblem

        return classical_of_study(
            StudyProblem(table, None, {}, budget=budget), Estimand.of(table.description, **asked)
        )
    with Problem(table, Assumptions(), budget=Budget(budget, progress)) as problem:
        return classical_of(problem, Estimand.of(table, **asked))


def classical_of_study(problem: "StudyProblem", estimand: Estimand) -> Classical:
    """Return a study's estimated bounds with no limit on confounding, without its instrument and with it."""
    from ivbits.studies.answers import bounds_of
    from ivbits.studies.method import Limit

    unaided, sharp = (
        bounds_of(problem, estimand, Limit(exchangeable=used or problem.study.z.levels == 1))
        for used in (False, True)
    )
    return Classical(
        sharp.table,
        estimand,
        unaided.outer,
        None,
        sharp.outer,
        None,
        False if sharp.empty else None,
        sharp.falsification,
    )


def classical_of(problem: Problem, estimand: Estimand) -> Classical:
    """Return the classical results for a problem that assumes an instrument and no more."""
    linked, allowed = problem.given.whole, problem.allowed
    natural, unaided = (
        _by_formula(problem, estimand, one) if linked else None
        for one in (natural_bounds, no_assumption_bounds)
    )
    sharp = problem.effect(estimand, allowed, AS_GIVEN, plans.CLASSICAL, natural or estimand.extremes)
    if unaided is None and problem.given.linked:
        unaided = problem.effect(
            estimand, ModelClass(Confounded()), AS_GIVEN, plans.CLASSICAL, estimand.extremes
        ).outer
    totals = [instrumental_inequality(joint).total for joint in problem.given.joint if joint.any()]
    return Classical(
        problem.table,
        estimand,
        no_assumption=unaided,
        natural=sharp.outer and natural,
        balke_pearl=sharp.outer,
        inequality=max(totals) if linked else None,
        compatible=False if sharp.outer is None else True if sharp.models is not None else None,
        falsification=falsification(problem, sharp.outer is None),
        _violation=None if sharp.outer else broken_inequality(problem, allowed) or Violation("instrument"),
    )


def _by_formula(
    problem: Problem, estimand: Estimand, formula: Callable[[Floats, int, Floats], Pair | None]
) -> Pair | None:
    joints = [joint for joint in problem.given.joint if joint.any()]

    def averaged(level: int, scores: Floats) -> Pair | None:
        pairs = [formula(joint / joint.sum(), level, scores) for joint in joints]
        if None in pairs:
            return None
        lower, upper = np.array([joint.sum() for joint in joints]) @ np.array(pairs)
        return float(lower), float(upper)

    return estimand.combine(averaged, problem.table.joint)
