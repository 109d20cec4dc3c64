"""Breakdown values: the most influence, entropy or leakage at which a conclusion is still proven.

"The effect is above the threshold" holds at every limit below the least one at which some model has an effect
at or below it. So a breakdown value is a minimum over models, and its proven lower bound is what is reported.
"""

import math
from collections.abc import Iterable
from dataclasses import astuple, dataclass, replace
from functools import partial
from typing import Any, Literal

from ivbits.core.arrays import Pair
from ivbits.core.estimand import Estimand
from ivbits.core.information import entropy_bound
from ivbits.core.ranges import side_of
from ivbits.results.sensitivity import Breakdown, InfluenceBreakdown, Sensitivity
from ivbits.tables import budget as plans
from ivbits.tables.budget import Plan
from ivbits.tables.effects import solved
from ivbits.tables.model.assumptions import (
    EntropyLimit,
    InfluenceLimit,
    Leak,
    ModelClass,
)
from ivbits.tables.model.goal import Bracket, Goal, Least
from ivbits.tables.proofs import AS_GIVEN, Proofs, Scope

Side = Literal["above", "below"]
Tipping = tuple[float, Side]
Both = tuple[Tipping | None, Tipping | None]  # With sampling error, and as given.

# As the fields of a `Sensitivity` and the arguments of `sensitivity` have them.
LIMIT_NAMES = {Least.INFLUENCE: "influence", Least.ENTROPY: "confounding", Least.TOUCHED: "leakage"}

# A conclusion that holds only this close to the least limit the data allow is not worth stating.
_CLEARANCE = {Least.ENTROPY: 2e-3, Least.TOUCHED: 2e-3, Least.INFLUENCE: 1e-4}
_SMALL_LEAK = 0.2  # Bits. Past this, and in a region, more explicit states cost much and add nearly nothing.
_FIRST_LOOK = 0.4  # The share of the work in which both sides are compared.


@dataclass(frozen=True)
class Axis:
    """The classes that differ from `base` in one limit. While a limit on U varies, the other is lifted."""

    least: Least
    base: ModelClass

    def at(self, bits: float) -> ModelClass:
        """Return the class with this limit."""
        if self.least is Least.TOUCHED:
            return replace(self.base, leak=Leak(bits))
        if self.least is Least.INFLUENCE:
            return replace(self.base.any_confounder(), influence=InfluenceLimit(total=bits))
        return replace(self.base.any_confounder(), entropy=EntropyLimit(bits, self.base.entropy.states))

    @property
    def assumed(self) -> float:
        """The limit in `base`."""
        limits = {Least.TOUCHED: self.base.leak.bits, Least.INFLUENCE: self.base.influence.total}
        return limits.get(self.least, self.base.entropy.bits)

    def read(self, found: Sensitivity) -> Both:
        """Return the breakdown values that a result has on this axis."""
        sampled, given = (getattr(found, name) for name in self._fields)
        return sampled and astuple(sampled), given and astuple(given)

    def written(self, found: Sensitivity, both: Both) -> Sensitivity:
        """Return a result with these breakdown values on this axis."""
        kind = InfluenceBreakdown if self.least is Least.INFLUENCE else Breakdown
        fields: dict[str, Any] = {
            name: one and kind(*one) for name, one in zip(self._fields, both, strict=True)
        }
        return replace(found, **fields)

    @property
    def _fields(self) -> tuple[str, str]:
        name = f"by_{LIMIT_NAMES[self.least]}"
        return name, f"{name}_as_given"


def least_limit(problem: Proofs, axis: Axis, goal: Goal, scope: Scope, plan: Plan, **effort: Any) -> Bracket:
    """Bracket in bits the least limit on the axis at which some model meets the goal's ceiling, if it has one."""
    allowed, evidence = axis.at(math.inf), problem.evidence(scope, axis.at(0.0))
    if axis.least is not Least.TOUCHED:
        return problem.search(goal, evidence, allowed, plan, **effort)
    # An entropy is several times the share that it stands for, so the share needs a finer gap.
    gap = problem.budget.effort(plan).gap / 4
    found = problem.search(goal, evidence, allowed, plan, gap=gap, **effort)
    lower = math.inf if found.lower == math.inf else entropy_bound(min(max(1 - found.lower, 1e-12), 1.0))
    upper = math.inf if found.model is None else entropy_bound(max(1 - found.upper, 0.5))
    return replace(found, lower=min(lower, upper), upper=upper)


def breakdown(
    problem: Proofs,
    estimand: Estimand,
    threshold: float,
    axis: Axis,
    scope: Scope,
    needed: float,
    known: Tipping | None = None,
) -> Tipping | None:
    """Return the breakdown, or None if no side is proven at a limit above the one `needed`, and record it.

    `known` is a breakdown that is proven already.
    """
    if needed == math.inf:
        return None
    if axis.least is not Least.TOUCHED:
        widest = solved(problem, estimand, axis.base.any_confounder(), scope).outer
        if (side := side_of(widest, threshold)) or widest is None:
            return None if side is None else (math.inf, side)
    found = _searched(problem, estimand, threshold, axis, scope, needed)
    if known is not None and known[0] > needed + _CLEARANCE[axis.least]:
        found = latest(found, known)
    found = agreeing(
        found, threshold, [(axis.assumed, problem.proven(estimand, axis.at(axis.assumed), scope))]
    )
    if found is not None:
        record(problem, estimand, threshold, axis, scope, found)
    return found


def record(
    problem: Proofs, estimand: Estimand, threshold: float, axis: Axis, scope: Scope, found: Tipping
) -> None:
    """Note a breakdown as a bound on the estimand, at every limit below it."""
    half_line = (threshold, math.inf) if found[1] == "above" else (-math.inf, threshold)
    problem.record(estimand, axis.at(found[0] * (1 - 1e-9)), scope, half_line)


def agreeing(
    found: Tipping | None, threshold: float, bounds: Iterable[tuple[float, Pair | None]]
) -> Tipping | None:
    """Raise a breakdown to each limit whose bounds are clear of the threshold."""
    return latest(
        found, *((bits, side) for bits, pair in bounds if bits > 0 and (side := side_of(pair, threshold)))
    )


def latest(*found: Tipping | None) -> Tipping | None:
    """Return the greatest of any breakdowns that were found."""
    return max(filter(None, found), default=None)


def _searched(
    problem: Proofs, estimand: Estimand, threshold: float, axis: Axis, scope: Scope, needed: float
) -> Tipping | None:
    weaker = [
        _searched(problem, estimand, threshold, Axis(axis.least, wider), scope, needed)
        for wider in axis.base.with_fewer_orders()
    ]
    goals = [_overturning(axis.least, estimand, threshold, side) for side in (0, 1)]
    plan = (
        plans.INFLUENCE_BREAKDOWN
        if axis.least is Least.INFLUENCE
        else plans.BREAKDOWN
        if scope == AS_GIVEN
        else plans.SAMPLED_BREAKDOWN
    )
    # The caller knows what influence proves of a limit on entropy.
    look = partial(least_limit, problem, axis, scope=scope, relaxed=axis.least is Least.TOUCHED)
    quickly = partial(look, plan=plan.part(_FIRST_LOOK), stages=1, witnesses=False)
    # The likelier side goes first. Of the other, it is then enough to see that it is lower.
    likely = int(sum(problem.proven(estimand, axis.base, scope) or (threshold,) * 2) < 2 * threshold)
    first = quickly(goals[likely])
    clear = axis.least is Least.INFLUENCE and first.lower < math.inf
    second = quickly(
        goals[1 - likely], enough=first.lower - 2 * _CLEARANCE[axis.least] if clear else -math.inf
    )
    looks = [second, first] if likely else [first, second]
    side = int(looks[1].lower > looks[0].lower)
    last, bits, least = looks[side], looks[side].lower, looks[1 - side].lower
    small_leak = axis.least is Least.TOUCHED and scope == AS_GIVEN and bits < _SMALL_LEAK
    if bits < math.inf and len(problem.given.joint) == 1 and (axis.least is Least.ENTROPY or small_leak):
        last = look(goals[side], plan=plan)
        bits = max(bits, last.lower)
    problem.stopped |= last.stopped
    if least == math.inf or bits <= max(needed, least) + _CLEARANCE[axis.least]:
        return latest(*weaker)
    return latest(*weaker, (bits, "below" if side else "above"))


def _overturning(least: Least, estimand: Estimand, threshold: float, side: int) -> Goal:
    """Return the goal whose models have an estimand at most the threshold (side 0), or at least it (side 1)."""
    ceiling = (threshold - estimand.offset) / estimand.scale
    contrast, denominator = estimand.fraction(side)
    if denominator is not None:
        contrast, ceiling = contrast.minus(ceiling, denominator), 0.0
    return Goal(least, -contrast, -ceiling) if side else Goal(least, contrast, ceiling)
