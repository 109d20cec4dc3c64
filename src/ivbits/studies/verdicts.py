"""The test of a study's assumptions, and the least influence that it allows."""

import math
from collections.abc import Callable
from functools import partial

from ivbits.core.estimand import Estimand
from ivbits.results.falsification import Falsification
from ivbits.results.least import Need
from ivbits.studies.estimates import Estimates
from ivbits.studies.lower_bounds import LowerBound
from ivbits.studies.method import Limit
from ivbits.studies.monotonicity import monotonicity
from ivbits.studies.roots import crossing
from ivbits.tables.model.assumptions import InfluenceLimit
from ivbits.tables.monotonicity import joined

TYPICAL_BITS = 0.05


def falsification(problem: Estimates, estimand: Estimand | None = None) -> Falsification:
    """Test the user's limit. If a benchmark fails, find the least multiple that does not."""
    limit, assumptions = problem.limit, problem.assumed(estimand)
    described, least_times = problem.table, None
    # With a continuous treatment, only no defiers restricts the data.
    if assumptions.no_defiers and not limit and not len(described.treatment):
        order = monotonicity(problem.study)
        p_value = order.p_value if order else 1.0
    else:
        p_value, order = joined(
            problem.p_value(limit, estimand), partial(monotonicity, problem.study), assumptions
        )
    if limit.like and p_value <= problem.alpha >= problem.p_value(limit, estimand):
        multiple = partial(Limit, limit.bits, limit.like, exchangeable=limit.exchangeable)
        least_times = _need(problem, multiple, limit.times or 1.0, estimand, fits=True)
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


def least(problem: Estimates, kind: type[Need], estimand: Estimand | None = None) -> Need:
    """Return the largest total influence that the test rejects, which is a lower bound on entropy too."""
    exchangeable = problem.limit.exchangeable
    bits = _need(problem, lambda bits: in_total(bits, exchangeable), TYPICAL_BITS, estimand, fits=False)
    return kind(problem.table, problem.unlimited().assumptions, bits, math.inf, None, bits, problem.alpha)


def in_total(bits: float, exchangeable: bool) -> Limit:
    """Return a limit on the total influence."""
    return Limit(InfluenceLimit(total=bits), exchangeable=exchangeable)


def _need(
    problem: Estimates,
    limit_at: Callable[[float], Limit],
    guess: float,
    estimand: Estimand | None,
    *,
    fits: bool,
) -> float:
    """Return the least size of limit that `fits` the test, or else the largest that does not."""

    def excess(limit: Limit) -> LowerBound:
        lower_bounds = problem.evidence(limit, estimand)
        strongest = min(lower_bounds, key=lambda lower_bound: lower_bound.p_value)
        return strongest.excess(problem.rate / len(lower_bounds))

    if excess(limit_at(0.0).lifted()).value > 0:
        return math.inf
    return crossing(excess, limit_at, guess, past=fits)
