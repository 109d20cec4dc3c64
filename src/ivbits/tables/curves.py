"""The bounds at many limits."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from ivbits.core.arrays import Pair
from ivbits.core.assumptions import Influence
from ivbits.core.cells import checked_array
from ivbits.core.estimand import Estimand
from ivbits.core.ranges import overlap
from ivbits.core.seeds import whole_number
from ivbits.errors import InputError, Parameter
from ivbits.results.bounds import Bounds
from ivbits.results.sensitivity import Breakdown, InfluenceBreakdown, InfluencePoint, Point, Sensitivity
from ivbits.tables import budget as plans
from ivbits.tables.breakdown import LIMIT_NAMES, Axis, agreeing, record
from ivbits.tables.budget import Plan
from ivbits.tables.model.assumptions import Leak, ModelClass
from ivbits.tables.model.goal import Least
from ivbits.tables.model.mixture import Mixture
from ivbits.tables.model_class import influence_limit
from ivbits.tables.proofs import AS_GIVEN, Proofs, Scope, theorem

_MOST_POINTS = 10_000
_CONTOUR_SIDE = 7
_FARTHEST_MARK = 16  # Bits. A larger limit is as good as none, and would flatten the plot.
POINTS_PLOTTED = 11

Values = int | Sequence[float]
Grid = Sequence[Sequence[ModelClass]]
Curve = Sequence[tuple[float, Pair | None]]


@dataclass(frozen=True)
class Curves:
    """The limits at which bounds are wanted, or how many of them, and whether over pairs of limits too."""

    influence_values: Values
    confounding_values: Values
    leakage_values: Values
    grid: bool = False
    contour: bool = False

    def __post_init__(self) -> None:
        _, thetas, phis = (len(self.along(name, 1.0)) for name in LIMIT_NAMES.values())
        if self.grid and thetas * phis > _MOST_POINTS:
            raise InputError(f"A grid of {thetas} × {phis} points is past the limit of {_MOST_POINTS:,}.")

    def along(self, limit: str, reach: float, power: int = 1) -> list[float]:
        """Return the limits that were listed, or so many of them from 0 to `reach`."""
        name = f"{limit}_values"
        if np.ndim(given := getattr(self, name)) == 0:
            values = (
                reach * np.linspace(0, 1, min(whole_number(name, given, least=0), _MOST_POINTS + 1)) ** power
            )
        else:
            values = np.unique(checked_array(given, f"The limits in {name}"))
        if len(values) > _MOST_POINTS:
            raise InputError(Parameter(name), f" asks for more than {_MOST_POINTS:,} points.")
        return [float(value) for value in values]


def for_plots(problem: Proofs, found: Sensitivity, bounds: Bounds) -> Sensitivity:
    """Add curves to earlier results, starting from what those proved of the table as given."""
    problem.record(bounds.estimand, problem.allowed, AS_GIVEN, bounds.outer)
    for least in LIMIT_NAMES:
        axis = Axis(least, problem.allowed)
        if (given := axis.read(found)[1]) and found.threshold is not None:
            record(problem, found.estimand, found.threshold, axis, AS_GIVEN, given)
    curves = Curves(POINTS_PLOTTED, _where_to_look(found), POINTS_PLOTTED, contour=True)
    return with_curves(problem, found, curves)


def _where_to_look(found: Sensitivity) -> list[float]:
    """Choose limits on confounding that span every mark, closest together where the bounds first open."""
    least = found.least_confounding
    assert least is not None
    start = least.upper if least.upper < least.lower + 0.05 else least.lower
    start = 0.0 if start == math.inf else start
    assumed = found.assumptions.most_entropy
    breakdowns = _bits(found.by_confounding, found.by_confounding_as_given)
    marks = [bits for bits in (start, assumed, *breakdowns) if bits < _FARTHEST_MARK]
    near = [bits for bits in found.yardsticks.values() if bits < 2 + start]
    end = max(
        1.0 if assumed >= _FARTHEST_MARK else 0.05, *(1.3 * bits for bits in marks), *(1.05 * b for b in near)
    )
    rising = start + (end - start) * np.linspace(0, 1, 15) ** 2
    return [*np.linspace(0, start, 6), *rising, *[assumed] * (assumed < _FARTHEST_MARK)]


def with_curves(problem: Proofs, found: Sensitivity, curves: Curves) -> Sensitivity:
    """Add curves to the breakdown values. Each is narrowed by the other."""
    if problem.given.linked:
        found = _along_influence(problem, found, curves)
    allowed, estimand, band = problem.allowed, found.estimand, problem.scope("band", found.estimand)
    assert found.least_confounding is not None
    least, entropy = found.least_confounding.lower, Axis(Least.ENTROPY, allowed)
    marks = [least, allowed.entropy.most_bits, *_bits(found.by_confounding, found.by_confounding_as_given)]
    classes = [entropy.at(theta) for theta in curves.along("confounding", _reach(marks, 1.0))]
    if least > 0:
        problem.record(estimand, entropy.at(least * (1 - 1e-9)), AS_GIVEN, None)
    along = _points(problem, estimand, [classes], band, plans.CURVE)
    found = _raised(
        replace(found, confounding_curve=along), entropy, band, [(p.confounding, p.bounds) for p in along]
    )
    if found.least_leakage is not None:
        leak, leaky = Axis(Least.TOUCHED, allowed), band if band == AS_GIVEN else Scope("band", True)
        marks = [found.least_leakage[0], leak.assumed, *_bits(found.by_leakage, found.by_leakage_as_given)]
        phis = curves.along("leakage", _reach(marks, 0.5))
        along = _points(problem, estimand, [list(map(leak.at, phis))], leaky, plans.CURVE)
        pairs = [[replace(one, leak=Leak(phi)) for phi in phis] for one in classes if curves.grid]
        found = replace(found, leakage_curve=along, grid=_points(problem, estimand, pairs, leaky, plans.MAP))
        found = _raised(found, leak, leaky, [(p.leakage, p.bounds) for p in along])
    return replace(found, stopped_early=found.stopped_early or problem.stopped)


def _along_influence(problem: Proofs, found: Sensitivity, curves: Curves) -> Sensitivity:
    assumed, scope = problem.allowed.influence, problem.scope("interval", found.estimand, influence=True)
    least = found.least_influence.lower if found.least_influence else 0.0
    marks = [
        least,
        assumed.total,
        assumed.treatment,
        assumed.outcome,
        *_bits(found.by_influence, found.by_influence_as_given),
    ]
    reach = influence_reach(marks)

    def points(grid: list[list[Influence]], plan: Plan) -> tuple[InfluencePoint, ...]:
        classes = [
            [replace(problem.allowed.any_confounder(), influence=influence_limit(one)) for one in row]
            for row in grid
        ]
        pairs = _sweep(problem, found.estimand, classes, scope, plan)
        return tuple(InfluencePoint(one, *pair) for one, pair in zip(chain(*grid), pairs, strict=True))

    # The bounds open as the root of the limit.
    totals = curves.along("influence", reach, power=2)
    along = points([[Influence(total=total) for total in totals]], plans.INFLUENCE_CURVE)
    parts = (reach * np.linspace(0, 1, _CONTOUR_SIDE * curves.contour) ** 2).tolist()
    pairs = [[Influence(assumed.instrument, treatment, outcome) for outcome in parts] for treatment in parts]
    rejected = (found.least_influence and found.least_influence.confidence_limit) or 0.0
    return _raised(
        replace(found, influence_curve=along, influence_grid=points(pairs, plans.CONTOUR)),
        Axis(Least.INFLUENCE, problem.allowed),
        scope,
        [(total, point.bounds) for total, point in zip(totals, along, strict=True)],
        [(total, point.interval) for total, point in zip(totals, along, strict=True) if total > rejected],
    )


def influence_reach(marks: Sequence[float]) -> float:
    """Choose the end of an axis of influence that shows every mark."""
    return float(f"{1.5 * max(mark for mark in (0.01, *marks) if mark < math.inf):.2g}")


def _bits(*breakdowns: Breakdown | InfluenceBreakdown | None) -> list[float]:
    return [one.bits for one in breakdowns if one is not None]


def _reach(marks: list[float], at_least: float) -> float:
    """Choose the end of an axis that shows every mark."""
    return max([at_least, *(math.ceil(12 * mark) / 10 for mark in marks if mark < math.inf)])


def _raised(
    found: Sensitivity, axis: Axis, scope: Scope, bounds: Curve, intervals: Curve = ()
) -> Sensitivity:
    """Raise the breakdown values on an axis to agree with its curve: the `bounds` as given, and any `intervals`."""
    if found.threshold is None:
        return found
    sampled, given = axis.read(found)
    given = agreeing(given, found.threshold, bounds)
    return axis.written(
        found, (given if scope == AS_GIVEN else agreeing(sampled, found.threshold, intervals), given)
    )


def _points(problem: Proofs, estimand: Estimand, grid: Grid, scope: Scope, plan: Plan) -> tuple[Point, ...]:
    return tuple(
        Point(allowed.entropy.most_bits, allowed.leak.bits, pair, band, theorem(problem, estimand, allowed))
        for allowed, (pair, band) in zip(
            chain(*grid), _sweep(problem, estimand, grid, scope, plan), strict=True
        )
    )


def _sweep(
    problem: Proofs, estimand: Estimand, grid: Grid, scope: Scope, plan: Plan
) -> list[tuple[Pair | None, Pair | None]]:
    """Bound the estimand, as given and in a region, on a grid of classes that widen along both of its axes."""

    def over(scope: Scope) -> list[Pair | None]:
        pairs: dict[tuple[int, int], Pair | None] = {}
        seeds: Sequence[Mixture] = ()  # The witnesses under tighter limits still count under looser ones.
        along = replace(plan, effort=replace(plan.effort, memory={}))
        for row, classes in enumerate(grid):
            for column, allowed in enumerate(classes):
                found = problem.effect(
                    estimand, allowed, scope, along, problem.proven(estimand, allowed, scope), seeds
                )
                pairs[row, column], seeds = found.outer, found.models or ()
                problem.stopped |= found.stopped
        for row, column in reversed(pairs):
            for looser in ((row + 1, column), (row, column + 1)):
                pairs[row, column] = overlap(pairs[row, column], pairs.get(looser, estimand.extremes))
        return list(pairs.values())

    if scope == AS_GIVEN:
        return [(pair, None) for pair in over(scope)]
    # The region holds the table as given. The contour shows only the region's bounds, and has many points.
    if plan is plans.CONTOUR:
        return [(band, band) for band in over(scope)]
    return [(overlap(pair, band), band) for pair, band in zip(over(AS_GIVEN), over(scope), strict=True)]
