"""The estimated bounds on a study's estimand, and its confidence interval."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from ivbits.core.arrays import Pair
from ivbits.core.estimand import Estimand
from ivbits.studies.estimates import Estimates
from ivbits.studies.lower_bounds import LowerBound, Request
from ivbits.studies.method import Goal, Limit, Method
from ivbits.tables.odds import least_on_polygon, tangent_weight

SIGNS = (1, -1)
_RATIO_TOLERANCE = 0.003
_SIDES = 4  # Of an odds ratio's polygon.

Subgroup = tuple[str, int] | None


class Ranges(NamedTuple):
    """Estimates of the bounds, a confidence interval that holds them, and why an end is infinite, if one is."""

    bounds: Pair
    interval: Pair
    reason: str | None = None


class Quantity:
    """An estimand, for everyone or for one subgroup. A sign of 1 stands for its lower end, and −1 for its upper.

    Args:
        alpha: The error rate of each end.
    """

    def __init__(
        self,
        problem: Estimates,
        estimand: Estimand,
        among: Subgroup = None,
        *,
        method: Method | None = None,
        alpha: float | None = None,
    ) -> None:
        self._problem, self._estimand, self._among = problem, estimand, among
        self._method, self._alpha = method or problem.method(estimand), alpha or problem.rate / 2

    def requests(self, limit: Limit) -> list[Request]:
        """Return what `ranges` is sure to ask for."""
        return [self._request(one, sign) for one in (limit, limit.lifted()) for sign in SIGNS]

    def ranges(self, limit: Limit) -> Ranges:
        """Return the ranges under a limit. They lie within those under none."""
        self._problem.lower_bounds(self.requests(limit))
        widest = self._joined(*(self._end(limit.lifted(), sign) for sign in SIGNS))
        if not limit:
            return widest
        ends = [
            max(
                (self._end(one, sign) for one in (limit, limit.lifted())),
                key=lambda end: end.lower(self._alpha),
            )
            for sign in SIGNS
        ]
        found = self._joined(*ends)
        lower, upper = np.clip(found.interval, *widest.interval).tolist()
        if lower == upper:
            return widest
        least, most = np.clip(np.clip(found.bounds, *widest.bounds), lower, upper).tolist()
        return Ranges((least, most), (lower, upper), found.reason)

    def clearance(self, sign: int, threshold: float, limit: Limit) -> LowerBound:
        """Return a value that is positive if one end of the interval is clear of a threshold, by this limit alone."""
        if self._estimand.kind == "odds_ratio":
            return self._weighed(limit, sign).excess(self._alpha / _SIDES)
        if self._estimand.kind == "risk_ratio":
            return self._weighed(limit, sign, 1 / (1 + threshold**-sign)).excess(self._alpha)
        return self._end(limit, sign).excess(self._alpha, sign * threshold)

    def apart(self, limit: Limit, sign: int, tighter: Limit) -> bool:
        """Whether one end's estimate is seen to fall short of the other end's under a tighter limit."""
        ratio = self._estimand.is_ratio
        return not ratio and self._end(limit, sign).value < -self._end(tighter, -sign).value

    def _request(self, limit: Limit, sign: int, weight: float = 0.5) -> Request:
        estimand, method, among = self._estimand, self._method, self._among
        if estimand.is_ratio:
            treated, control = (1 - weight, -weight)[::sign]
            return Request(method, Goal(treated, control, among), limit)
        if not estimand.on_treated:
            return Request(method, Goal(sign, -sign * estimand.compares, among), limit)
        # With two treatments the untreated show their own Y_control, so only the treated make it differ from Y.
        two = len(estimand.treatment) == 2
        goal = Goal(control=-sign, among=among) if two else Goal(among=among, counterfactual=-sign)
        return Request(method, goal, limit, estimand.treated, sign, everyone=two)

    def _weighed(self, limit: Limit, sign: int, weight: float = 0.5) -> LowerBound:
        return self._problem.lower_bounds([self._request(limit, sign, weight)])[0]

    def _end(self, limit: Limit, sign: int) -> LowerBound:
        """Return a lower bound on the estimand times the sign. A ratio R is on the scale R/(1 + R)."""
        if self._estimand.kind == "odds_ratio":
            return self._odds_end(limit, sign)
        if self._estimand.kind != "risk_ratio":
            return self._weighed(limit, sign)
        # (1 − w)·r₁ − w·r₀ ≥ 0 says that r₁/(r₁ + r₀) ≥ w.
        tried = {0.5: self._weighed(limit, sign)}

        def lower(weight: float) -> float:
            return tried.setdefault(weight, self._weighed(limit, sign, weight)).lower(self._alpha)

        far = float(lower(0.5) > 0)
        if lower(far) * lower(0.5) < 0:
            brentq(lower, 0.5, far, xtol=_RATIO_TOLERANCE)
        sure = _chord_root(tried, lambda lower_bound: lower_bound.lower(self._alpha))
        lower(1.0)
        lower(_chord_root(tried, lambda lower_bound: lower_bound.value))
        value, unit = (
            max(_chord_root(tried, lambda lower_bound: lower_bound.value), sure),
            LowerBound(0, 1, tried[0.5].df),
        )
        return LowerBound(value - (sign < 0), (value - sure) / unit.margin(self._alpha), unit.df)

    def _odds_end(self, limit: Limit, sign: int) -> LowerBound:
        """Take the least odds ratio on a polygon, whose sides share the error rate."""
        sides = {weight: self._weighed(limit, sign, weight) for weight in (0.0, 0.5, 1.0)}

        def least(height: Callable[[LowerBound], float]) -> tuple[float, Pair]:
            ratio, at = least_on_polygon(
                {weight: height(lower_bound) for weight, lower_bound in sides.items()}
            )
            return 1 - 1 / (1 + ratio), at

        weight = round(tangent_weight(*least(lambda lower_bound: lower_bound.value)[1]), 2)
        sides[weight] = self._weighed(limit, sign, weight)
        sure, unit = (
            least(lambda lower_bound: lower_bound.lower(self._alpha / _SIDES))[0],
            LowerBound(0, 1, sides[0.5].df),
        )
        value = max(least(lambda lower_bound: lower_bound.value)[0], sure)
        return LowerBound(value - (sign < 0), (value - sure) / unit.margin(self._alpha), unit.df)

    def _joined(self, low: LowerBound, high: LowerBound) -> Ranges:
        """Put two ends together. If their estimates cross, both move to one point between, which only widens."""
        least, most, below, above = low.value, -high.value, low.margin(self._alpha), high.margin(self._alpha)
        if least > most:
            least = most = least + (most - least) * (below / (below + above) if below + above else 0.5)
        ends = np.array([least, most, least - below, most + above])
        if self._estimand.is_ratio:
            ends = ends.clip(0, 1)
            ends = np.divide(ends, 1 - ends, out=np.full(4, math.inf), where=ends < 1)
        least, most, lower, upper = ends.clip(*self._problem.possible(self._estimand)).tolist()
        return Ranges((least, most), (lower, upper), low.reason or high.reason)


def _chord_root(tried: dict[float, LowerBound], height: Callable[[LowerBound], float]) -> float:
    """Return where a falling function first reaches zero, by the chord between the weights tried.

    A mixture of two weights' scores serves the weight between, and its limit is no lower than the chord.
    """
    last, above = 0.0, 0.0
    for weight in sorted(tried):
        if (here := height(tried[weight])) <= 0:
            return last + (weight - last) * above / (above - here) if above else 0.0
        last, above = weight, here
    return last
