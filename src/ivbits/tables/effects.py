"""The bounds on an estimand under the user's assumptions, which are never wider than under fewer of them."""

from dataclasses import replace

from ivbits.core.estimand import Estimand
from ivbits.core.ranges import shared
from ivbits.tables import budget as plans
from ivbits.tables.budget import Plan
from ivbits.tables.extremes import Extremes
from ivbits.tables.fit import fit
from ivbits.tables.model.assumptions import ModelClass
from ivbits.tables.proofs import AS_GIVEN, Proofs, Scope, once
from ivbits.tables.solve import fits
from ivbits.tables.strata import averaged


@once
def solved(
    problem: Proofs, estimand: Estimand, allowed: ModelClass, scope: Scope, plan: Plan | None = None
) -> Extremes:
    """Bound the estimand over a class, starting from its bounds over the classes that drop one assumption.

    A `plan` replaces the thorough searches that the main answer gets.
    """
    quickly = () if plan is None else (plan,)
    weaker = [solved(problem, estimand, wider, scope, *quickly) for wider in allowed.relaxations()]
    known = shared(estimand.extremes, [one.outer for one in weaker])
    if scope != AS_GIVEN:
        found = problem.effect(estimand, allowed, scope, plan or plans.INTERVAL, known)
    elif known is None or (fitted := fit(problem, allowed)).violation:
        found = Extremes(None)
    else:
        seeds = [model for one in weaker for model in one.models or () if fits(model, problem.given, allowed)]
        seeds = seeds if fitted.model is None else [fitted.model, *seeds]
        found = problem.effect(estimand, allowed, scope, plan or plans.BOUNDS, known, seeds)
        if plan is None:
            found = _narrowed(problem, estimand, allowed, found)
    problem.record(estimand, allowed, scope, found.outer)
    return replace(found, stopped=found.stopped and found.outer is not None)


def _narrowed(problem: Proofs, estimand: Estimand, allowed: ModelClass, found: Extremes) -> Extremes:
    """Narrow the bounds as given to the strata's own, and to the interval, whose region holds the table."""
    if problem.table.strata is not None and not problem.table.rate_varies and found.outer is not None:
        found = found.within(averaged(problem, estimand, allowed), estimand)
    if not problem.table.exact:
        found = found.within(
            solved(problem, estimand, allowed, problem.scope("interval", estimand)).outer, estimand
        )
    return found
