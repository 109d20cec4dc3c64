"""The limits at which a study's conclusion is lost, and its bounds at many limits."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import astuple, replace
from functools import partial
from typing import Literal

import numpy as np

from ivbits.core.arrays import Pair
from ivbits.core.assumptions import Influence
from ivbits.core.estimand import Estimand
from ivbits.core.ranges import side_of
from ivbits.errors import InputError
from ivbits.results.least import LeastInfluence
from ivbits.results.sensitivity import (
    AttritionBreakdown,
    InfluenceBreakdown,
    InfluencePoint,
    Multiple,
    Sensitivity,
)
from ivbits.studies import verdicts
from ivbits.studies.estimates import Estimates
from ivbits.studies.method import Limit
from ivbits.studies.ranges import SIGNS, Quantity
from ivbits.studies.roots import crossing
from ivbits.studies.verdicts import TYPICAL_BITS, in_total
from ivbits.tables.curves import Curves, influence_reach
from ivbits.tables.model.assumptions import InfluenceLimit
from ivbits.tables.model_class import influence_limit
from ivbits.tables.tipping import attrition_breakdown

# Limits along each side of the contour. Dual variables are found at every few of them, and serve those between.
_CONTOUR_SIDE, _CONTOUR_ANCHORS = 13, (1, 3, 6, 12)
_CONTOUR_EFFORT = 0.4
_CURVE_ANCHORS = 4
_RETREATS = (1.0, 0.95, 0.8)


def breakdowns(problem: Estimates, estimand: Estimand, threshold: float | None) -> Sensitivity:
    """Return the breakdown values, in bits and as multiples of each covariate."""
    exchangeable = problem.limit.exchangeable
    benchmarks = _benchmarks(problem)
    in_bits, multiples = None, {}
    if threshold is not None:
        found = _breakdown(
            problem, estimand, threshold, lambda bits: in_total(bits, exchangeable), TYPICAL_BITS
        )
        in_bits = found and InfluenceBreakdown(*found)
        for name, (group, influence) in benchmarks.items():
            bits = sum(astuple(influence)[problem.randomised : 3])
            guess = in_bits.bits / bits if in_bits and bits and in_bits.bits < math.inf else 1.0
            found = _breakdown(
                problem,
                estimand,
                threshold,
                partial(Limit, InfluenceLimit(), group, exchangeable=problem.randomised),
                guess,
            )
            multiples[name] = found and Multiple(*found)
    return Sensitivity(
        least_influence=verdicts.least(problem, LeastInfluence, estimand),
        falsification=verdicts.falsification(problem, estimand),
        table=problem.table,
        assumptions=problem.assumed(estimand),
        estimand=estimand,
        threshold=threshold,
        alpha=problem.alpha,
        by_influence=in_bits,
        benchmarks={name: influence for name, (_, influence) in benchmarks.items()},
        twins={
            name: Limit(like=group, exchangeable=exchangeable).twin(problem.study).influence
            for name, (group, _) in benchmarks.items()
        },
        multiples=multiples,
        multiples_exchangeable=problem.randomised,
        by_attrition=_by_attrition(problem, estimand, threshold),
    )


def _by_attrition(
    problem: Estimates, estimand: Estimand, threshold: float | None
) -> AttritionBreakdown | None:
    """Each value takes a search of its own, so this is found only if missing outcomes are kept in."""
    if threshold is None or problem.table.attrition is None or problem.table.follow_up:
        return None

    def interval(reach: float) -> Pair:
        return Quantity(problem.with_attrition(reach), estimand).ranges(problem.limit).interval

    return attrition_breakdown(interval, threshold, problem.assumptions.attrition)


def _benchmarks(problem: Estimates) -> dict[str, tuple[tuple[str, ...], Influence]]:
    """Measure the user's benchmark and each covariate, leaving out any that cannot be told from zero."""
    study, like = problem.study, problem.assumptions.like
    found = {}
    for names in dict.fromkeys(
        [*([tuple(like)] if like else []), *((one,) for one in study.description.covariates)]
    ):
        with suppress(InputError):
            if names == tuple(like or ()) or study.may_matter(names[0]):
                group = study.covariate_group(names)
                found[", ".join(group[: len(names)])] = group, study.benchmark(group).influence
    return dict(found)


def _breakdown(
    problem: Estimates,
    estimand: Estimand,
    threshold: float,
    limit_at: Callable[[float], Limit],
    guess: float,
) -> tuple[float, Literal["above", "below"]] | None:
    """Return the largest size of limit found at which the interval is clear of a threshold, and on which side."""
    quantity, tightest = Quantity(problem, estimand), limit_at(0.0)

    def rejected(limit: Limit) -> bool:
        return problem.p_value(limit, estimand) <= problem.alpha

    if side := side_of(quantity.ranges(tightest.lifted()).interval, threshold):
        return None if rejected(tightest.lifted()) else (math.inf, side)
    most, sign = max(
        (crossing(partial(quantity.clearance, sign, threshold), limit_at, guess), sign) for sign in SIGNS
    )
    # Under a rejected limit the interval can be clear of anything, and where its ends cross it is widened.
    if most and not rejected(tightest) and quantity.apart(limit_at(most), sign, tightest):
        return most, "above" if sign > 0 else "below"
    for size in (most * share for share in _RETREATS if most):
        if rejected(limit_at(size)):
            break
        if side := side_of(quantity.ranges(limit_at(size)).interval, threshold):
            return size, side
    return None


def with_curves(problem: Estimates, found: Sensitivity, curves: Curves) -> Sensitivity:
    """Add the bounds along the total influence, and over the treatment's and the outcome's parts."""
    assumed, least = problem.limit.bits, found.least_influence.lower if found.least_influence else 0.0
    marks = [least, assumed.total, assumed.treatment, assumed.outcome, found.influence_breakdown or 0.0]
    reach = influence_reach(marks)
    along = [Influence(total=total) for total in curves.along("influence", reach, power=2)]

    instrument = found.assumptions.parts.instrument
    if (twin := found.assumptions.twin) is not None and not problem.limit.exchangeable:
        instrument = min(influence_limit(twin).instrument, assumed.instrument)
    # A ratio's goal changes with the limit, and a mean's dual variables are not linear in it.
    linear = bool(found.estimand.events) and not found.estimand.is_ratio
    steps = np.linspace(0, 1, _CONTOUR_SIDE * curves.contour)[:: 1 if linear else 3] ** 2
    treatments, outcomes = (
        (steps * max([reach, *(1.2 * (getattr(one, part) or 0.0) for one in found.twins.values())])).tolist()
        for part in ("treatment", "outcome")
    )

    def grid(some: Sequence[int]) -> list[Influence]:
        return [Influence(instrument, treatments[row], outcomes[column]) for row in some for column in some]

    on_curve, on_grid = [], grid(_CONTOUR_ANCHORS) if linear and curves.contour else []
    if linear and np.ndim(curves.influence_values) == 0 and len(along) > 2:
        on_curve = [
            *along[1 :: math.ceil(len(along) / _CURVE_ANCHORS)],
            Influence(total=found.influence_breakdown),
        ]
    return replace(
        found,
        influence_curve=_points(problem, found.estimand, along, on_curve, 1.0),
        influence_grid=_points(problem, found.estimand, grid(range(len(steps))), on_grid, _CONTOUR_EFFORT),
    )


def _points(
    problem: Estimates,
    estimand: Estimand,
    points: Sequence[Influence],
    anchors: Sequence[Influence],
    effort: float,
) -> tuple[InfluencePoint, ...]:
    """Return the ranges at some limits: each by its own dual variables, or by those of any anchors."""
    exchangeable = problem.limit.exchangeable
    testing = bool(points) and problem.p_value(in_total(0.0, exchangeable), estimand) <= problem.alpha
    posed = problem.between(
        [Limit(influence_limit(one), exchangeable=exchangeable) for one in anchors if one]
    )
    quantity = Quantity(posed, estimand, method=problem.method(estimand, effort))

    def point(influence: Influence) -> InfluencePoint:
        limit = Limit(influence_limit(influence), exchangeable=exchangeable)
        if testing and posed.p_value(limit, estimand) <= problem.alpha:
            return InfluencePoint(influence, None, None)
        return InfluencePoint(influence, *quantity.ranges(limit)[:2])

    return tuple(map(point, points))
