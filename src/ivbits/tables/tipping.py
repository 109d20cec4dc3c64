"""The breakdown values of one conclusion, along each limit."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from ivbits.core.arrays import Pair
from ivbits.core.assumptions import Assumptions
from ivbits.core.estimand import Estimand
from ivbits.core.ranges import side_of
from ivbits.results.least import CommonEntropy, LeastInfluence
from ivbits.results.sensitivity import AttritionBreakdown, InfluenceBreakdown, Sensitivity
from ivbits.tables import budget as plans
from ivbits.tables.breakdown import Axis, Both, Tipping, breakdown, latest, least_limit
from ivbits.tables.effects import solved
from ivbits.tables.fit import falsification, fit, least_entropy, least_result
from ivbits.tables.model.assumptions import Confounded, ModelClass
from ivbits.tables.model.goal import Goal, Least, reconciled
from ivbits.tables.model_class import check_direction
from ivbits.tables.proofs import AS_GIVEN, Proofs, Scope

_STEEPEST = 50.0  # In bits, for each share of people that a leak touches.
_ATTRITION_TOLERANCE = 2e-3
_LEAKY_WITNESS_CELLS = 1000  # In larger tables the search for one takes gigabytes, and fails.


def breakdowns(problem: Proofs, estimand: Estimand, threshold: float | None) -> Sensitivity:
    """Return the sensitivity with its breakdown values, and no curves."""
    check_direction(problem.assumptions, estimand)
    scope, linked = problem.scope("interval", estimand), problem.given.linked
    # So that the breakdown values agree with the bounds.
    solved(problem, estimand, problem.allowed, AS_GIVEN)

    found = Sensitivity(problem.table, problem.assumptions, estimand, threshold, problem.alpha)

    def along(
        least: Least, scope: Scope, needed: float, limit: float | None, known: Both = (None, None)
    ) -> Both:
        """Add the breakdown values on one axis, beyond the limit `needed` as given and its confidence `limit`."""
        nonlocal found
        if threshold is None:
            return None, None
        axis = Axis(least, problem.allowed)
        search = partial(breakdown, problem, estimand, threshold, axis)
        sampled = None if limit is None else search(scope, limit, known[0])
        # What holds throughout the region holds for the table as given.
        given = search(AS_GIVEN, needed, latest(sampled, known[1]))
        found = axis.written(found, (given if limit is None else sampled, given))
        return axis.read(found)

    known: Both = None, None
    if influence := least_result(problem, LeastInfluence) if linked else None:
        own = problem.scope("interval", estimand, influence=True)
        sampled, given = along(Least.INFLUENCE, own, influence.lower, influence.confidence_limit)
        # To borrow from another region would add its errors.
        known = sampled if own == scope else None, given
    entropy = least_result(problem, CommonEntropy)
    along(Least.ENTROPY, scope, entropy.lower, entropy.confidence_limit, known)
    leak, leak_limit, alone = None, None, None
    if linked and len(problem.table.instrument) > 1:
        leak, leak_limit = _least_leak(problem)
        along(Least.TOUCHED, replace(scope, arm_shares=True), leak[0], leak_limit)
        if threshold is not None and found.by_influence and found.by_influence.bits < math.inf:
            alone = _without_instrument(problem, estimand, threshold)
    return replace(
        found,
        least_confounding=entropy,
        least_leakage=leak,
        least_leakage_limit=leak_limit,
        least_influence=influence,
        by_influence_without_instrument=alone and InfluenceBreakdown(*alone),
        by_attrition=None if threshold is None else _by_attrition(problem, estimand, threshold),
        falsification=falsification(problem),
        stopped_early=problem.stopped,
    )


def _by_attrition(problem: Proofs, estimand: Estimand, threshold: float) -> AttritionBreakdown | None:
    if problem.table.with_lost is None or problem.table.follow_up:
        return None

    def interval(limit: float) -> Pair | None:
        within = problem.assuming(replace(problem.assumptions, attrition=limit))
        return solved(within, estimand, within.allowed, within.scope("interval", estimand)).outer

    return attrition_breakdown(interval, threshold, problem.assumptions.attrition)


def attrition_breakdown(
    interval: Callable[[float], Pair | None], threshold: float, assumed: float | None
) -> AttritionBreakdown | None:
    """Return the largest `attrition` that is found to leave the interval clear of the threshold."""
    from scipy.optimize import brentq

    tried: dict[float, Pair | None] = {}

    def clearance(limit: float) -> float:
        pair = tried[limit] = interval(limit)
        # Where no model fits, a larger limit may still hold the conclusion.
        return 1.0 if pair is None else max(pair[0] - threshold, threshold - pair[1]) or -1e-9

    if clearance(1.0) < 0:
        clearance(assumed or 0.0)
        if clearance(0.0) > 0:
            brentq(clearance, 0.0, 1.0, xtol=_ATTRITION_TOLERANCE, maxiter=12, disp=False)
    sides = [(limit, side) for limit, pair in tried.items() if (side := side_of(pair, threshold))]
    return AttritionBreakdown(*max(sides)) if sides else None


def _without_instrument(problem: Proofs, estimand: Estimand, threshold: float) -> Tipping | None:
    """Return the breakdown in influence from the treatment and the outcome alone."""
    alone = problem.without_instrument(Assumptions(attrition=problem.assumptions.attrition))
    axis = Axis(Least.INFLUENCE, alone.allowed)
    return breakdown(alone, estimand, threshold, axis, alone.scope("interval", estimand), 0.0)


def _least_leak(problem: Proofs) -> tuple[Pair, float | None]:
    """Return the bracket on the least leakage for the table as given, and its lower confidence limit."""
    allowed, none = problem.allowed, None if problem.table.exact else 0.0
    if not allowed.leak and fit(problem, allowed).model is not None:
        return (0.0, 0.0), none
    axis, goal = Axis(Least.TOUCHED, allowed), Goal(Least.TOUCHED)
    witnesses = problem.table.cells[0].size <= _LEAKY_WITNESS_CELLS
    found = least_limit(problem, axis, goal, AS_GIVEN, plans.LEAST_LEAK, witnesses=witnesses)
    # Corollary 4.3: the confounder and the mediator together separate the instrument from the outcome.
    enough = found.lower + allowed.entropy.most_bits
    useful = allowed.entropy and least_entropy(problem, allowed.any_confounder()).upper > enough
    plain = least_entropy(problem, ModelClass(Confounded()), enough).lower if useful else 0.0
    lower = reconciled(
        max(found.lower, plain - allowed.entropy.most_bits),
        found.upper,
        found.model,
        problem.given,
        axis.at(math.inf),
        _STEEPEST,
    )
    if problem.table.exact or lower == 0:
        return (lower, found.upper), none
    limit = least_limit(problem, axis, goal, Scope("test", True), plans.CONFIDENCE_LIMIT).lower
    return (lower, found.upper), min(limit, lower)
