"""The bounds, the test and the least influence of a study, as results."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from ivbits.api.monotonicity import joined, monotonicity
from ivbits.core.arrays import Pair
from ivbits.core.assumptions import Assumptions
from ivbits.core.estimand import Estimand
from ivbits.errors import InputError
from ivbits.results.bounds import Bounds, StratumBounds
from ivbits.results.falsification import Falsification
from ivbits.results.least import LeastInfluence
from ivbits.studies.floors import Floor
from ivbits.studies.method import Limit
from ivbits.studies.problem import StudyProblem
from ivbits.studies.ranges import Quantity
from ivbits.studies.roots import crossing
from ivbits.tables.model.assumptions import InfluenceLimit

TYPICAL_BITS = 0.05


def bounds_of(problem: StudyProblem, estimand: Estimand, limit: Limit | None = None) -> Bounds:
    """Return the bounds under the user's limit, or with that `lifted`, for everyone and in each subgroup."""
    own = limit is None
    limit = problem.limit if limit is None else limit
    whole, parts = Quantity(problem, estimand), {}
    for variable in problem.study.description.subgroups:
        levels = problem.study.sample.levels[variable.name]
        for at in np.unique(levels[levels >= 0]).tolist():
            share = float(np.average(levels == at, weights=problem.study.sample.weight))
            parts[variable.phrase(at), share] = Quantity(problem, estimand, (variable.name, at))
    wanted = [request for one in (whole, *parts.values()) for request in one.requests(limit)]
    problem.floors([*wanted, *problem.tests(limit, estimand)])

    test = falsification(problem, estimand, None if own else limit)
    found = None if test.falsified else whole.ranges(limit)
    lower, upper = found.bounds if found else (None, None)
    return Bounds(
        table=test.table,
        assumptions=test.assumptions,
        estimand=estimand,
        lower=lower,
        upper=upper,
        interval=found and found.interval,
        attained=None,
        witnesses=None,
        information=None,
        least_confounding=0.0,
        comparisons=(),
        strata=tuple(StratumBounds(*name, *part.ranges(limit)[:2]) for name, part in parts.items() if found),
        alpha=problem.alpha,
        region="scores",
        falsification=test,
        unbounded=found and found.reason,
        without_instrument=_without_instrument(problem, estimand) if found and limit else None,
    )


def _without_instrument(problem: StudyProblem, estimand: Estimand) -> Pair | None:
    if problem.study.z.levels != 1:
        alone = problem.without_instrument()
        with suppress(InputError):  # A benchmark may matter to the instrument alone.
            return Quantity(alone, estimand).ranges(alone.limit).interval
    return None


def falsification(
    problem: StudyProblem, estimand: Estimand | None = None, lifted: Limit | None = None
) -> Falsification:
    """Test the user's limit, or with that `lifted`. If a benchmark fails, find the least multiple that does not."""
    limit = problem.limit if lifted is None else lifted
    assumptions = problem.assumed(estimand) if lifted is None else _without_limit(problem)
    described, least_times = problem.description, None
    # With a continuous treatment, only no defiers restricts the data.
    if assumptions.no_defiers and not limit and not len(described.treatment):
        order = monotonicity(problem.study)
        p_value = order.p_value if order else 1.0
    else:
        p_value, order = joined(problem.p_value(limit, estimand), problem.study, assumptions)
    if limit.like and p_value <= problem.alpha >= problem.p_value(limit, estimand):
        least_times = _need(
            problem,
            partial(Limit, limit.bits, limit.like, exchangeable=limit.exchangeable),
            limit.times or 1.0,
            estimand,
            fits=True,
        )
    return Falsification(
        described,
        assumptions,
        p_value <= problem.alpha,
        p_value,
        problem.alpha,
        None,
        0.0,
        monotonicity=order,
        least_times=least_times,
    )


def least_influence_of(problem: StudyProblem, estimand: Estimand | None = None) -> LeastInfluence:
    """Return the largest total influence that the test rejects."""
    exchangeable = problem.limit.exchangeable
    least = _need(problem, lambda bits: in_total(bits, exchangeable), TYPICAL_BITS, estimand, fits=False)
    assumptions = _without_limit(problem)
    return LeastInfluence(problem.description, assumptions, least, math.inf, None, least, problem.alpha)


def _without_limit(problem: StudyProblem) -> Assumptions:
    given = problem.assumptions
    return Assumptions(
        exchangeable=problem.limit.exchangeable, response=given.response, attrition=given.attrition
    )


def in_total(bits: float, exchangeable: bool) -> Limit:
    """Return a limit on the total influence."""
    return Limit(InfluenceLimit(total=bits), exchangeable=exchangeable)


def _need(
    problem: StudyProblem,
    limit_at: Callable[[float], Limit],
    guess: float,
    estimand: Estimand | None,
    *,
    fits: bool,
) -> float:
    """Return the least size of limit that `fits` the test, or else the largest that does not."""

    def excess(limit: Limit) -> Floor:
        floors = problem.evidence(limit, estimand)
        strongest = min(floors, key=lambda floor: floor.p_value)
        return strongest.excess(problem.rate / len(floors))

    if excess(limit_at(0.0).lifted()).value > 0:
        return math.inf
    return crossing(excess, limit_at, guess, past=fits)
