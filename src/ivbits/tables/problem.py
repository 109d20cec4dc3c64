"""A table's answers, as results."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Self, Unpack

import numpy as np

from ivbits.core.arrays import Floats, Pair, normalised
from ivbits.core.estimand import Asked, Estimand
from ivbits.core.ranges import hull, in_order
from ivbits.core.table import Table
from ivbits.core.variable import Level
from ivbits.results.bounds import Bounds, Comparison
from ivbits.results.classical import Classical
from ivbits.results.falsification import Violation
from ivbits.results.potential_outcomes import Distribution, Entry
from ivbits.tables import budget as plans
from ivbits.tables import curves, tipping
from ivbits.tables.classical import instrumental_inequality, natural_bounds, no_assumption_bounds
from ivbits.tables.effects import solved
from ivbits.tables.fit import broken_inequality, falsification, fit, least_result, witness_of
from ivbits.tables.model.assumptions import Confounded, ModelClass
from ivbits.tables.model_class import check_direction
from ivbits.tables.proofs import AS_GIVEN, Proofs, theorem
from ivbits.tables.strata import by_stratum


class TableProblem(Proofs):
    """The `Problem` of a table. Each range is proven, and a witness shows how near it is to the identified set."""

    needs_contrast = True
    falsification = falsification
    least = least_result
    breakdowns = tipping.breakdowns
    with_curves = curves.with_curves
    for_plots = curves.for_plots

    def estimand(self, **asked: Unpack[Asked]) -> Estimand:
        return Estimand.of(self.table, **asked)

    def unlimited(self) -> Self:
        return self.assuming(self.assumptions.without_limits())

    def worst_case(self, estimand: Estimand) -> Self | None:
        return self.assuming(replace(self.assumptions, attrition=True)) if self.table.with_lost else None

    def bounds(self, estimand: Estimand) -> Bounds:
        check_direction(self.assumptions, estimand)
        allowed, scope = self.allowed, self.scope("interval", estimand)
        given, sampled = (solved(self, estimand, allowed, one) for one in (AS_GIVEN, scope))
        given = given.within(self.proven(estimand, allowed, AS_GIVEN), estimand)
        interval = None
        if scope != AS_GIVEN:
            interval = self.proven(estimand, allowed, scope)
            given = given.within(interval, estimand)
        fitted = fit(self, allowed)
        lower, upper = given.outer or (None, None)
        return Bounds(
            table=self.table,
            assumptions=self.assumptions,
            estimand=estimand,
            lower=lower,
            upper=upper,
            interval=interval and hull(interval, given.outer),
            attained=given.attained,
            witnesses=given.models and (witness_of(self, given.models[0]), witness_of(self, given.models[1])),
            information=theorem(self, estimand, allowed),
            least_confounding=fitted.least_entropy,
            comparisons=_comparisons(self.table, estimand),
            strata=by_stratum(self, estimand, empty=given.outer is None),
            alpha=self.alpha,
            region=self.region,
            falsification=falsification(self, given.outer is None),
            stopped_early=given.stopped or sampled.stopped or estimand in self.strata_stopped,
            _violation=None if given.outer else fitted.violation or Violation("limit"),
            without_instrument=(interval or given.outer) and self._without_instrument(estimand),
        )

    def _without_instrument(self, estimand: Estimand) -> Pair | None:
        table, assumptions = self.table, self.assumptions
        if not assumptions.limited or len(table.instrument) == 1 or table.outcome_sample is not None:
            return None
        alone = self.without_instrument(assumptions.without_instrument())
        return solved(alone, estimand, alone.allowed, alone.scope("interval", estimand), plans.INTERVAL).outer

    def classical(self, estimand: Estimand) -> Classical:
        whole, allowed = self.given.whole, self.allowed
        natural, unaided = (
            self._by_formula(estimand, one) if whole else None
            for one in (natural_bounds, no_assumption_bounds)
        )
        sharp = self.effect(estimand, allowed, AS_GIVEN, plans.CLASSICAL, natural or estimand.extremes)
        if unaided is None and self.given.linked:
            confounded = ModelClass(Confounded())
            unaided = self.effect(estimand, confounded, AS_GIVEN, plans.CLASSICAL, estimand.extremes).outer
        totals = [instrumental_inequality(joint).total for joint in self.given.joint if joint.any()]
        return Classical(
            self.table,
            estimand,
            no_assumption=unaided,
            natural=sharp.outer and natural,
            balke_pearl=sharp.outer,
            inequality=max(totals) if whole else None,
            compatible=False if sharp.outer is None else True if sharp.models is not None else None,
            falsification=falsification(self, sharp.outer is None),
            _violation=None if sharp.outer else broken_inequality(self, allowed) or Violation("instrument"),
        )

    def _by_formula(
        self, estimand: Estimand, formula: Callable[[Floats, int, Floats], Pair | None]
    ) -> Pair | None:
        joints = [joint for joint in self.given.joint if joint.any()]

        def averaged(level: int, scores: Floats) -> Pair | None:
            pairs = [formula(joint / joint.sum(), level, scores) for joint in joints]
            if None in pairs:
                return None
            lower, upper = np.array([joint.sum() for joint in joints]) @ np.array(pairs)
            return float(lower), float(upper)

        return estimand.combine(averaged, self.table.joint)

    def distribution(self, treatment: Level, among: Sequence[Level]) -> Distribution:
        outcome, scope, stopped = self.table.outcome, self.scope("band"), []
        rising, least, most = in_order(outcome)

        def entry(at: Level, places: list[int]) -> Entry:
            risk = self.estimand(
                estimand="risk", treated=treatment, event=[outcome.levels[p] for p in places]
            )
            given, band = (solved(self, risk, self.allowed, one, plans.CURVE) for one in (AS_GIVEN, scope))
            stopped.append(given.stopped or band.stopped)
            pair, sampled = given.within(band.outer, risk).outer, None if scope == AS_GIVEN else band.outer
            return Entry(treatment, at, pair, sampled, theorem(self, risk, self.allowed))

        own = [entry(label, [place]) for place, label in enumerate(outcome.levels)]
        steps = [
            replace(own[rising[0]], at=value) if count == 1 else entry(value, rising[:count])
            for count, value in enumerate(most[:-1], 1)
        ]
        return Distribution(own, steps, least, most, any(stopped))


def _comparisons(table: Table, estimand: Estimand) -> tuple[Comparison, ...]:
    """Return the naive difference and the intention-to-treat effect, where each exists. Neither is what is bounded.

    With covariates each is an average over the strata that hold both groups, weighted by their size.
    """
    if estimand.high is not estimand.low or not estimand.compares or table.rate_varies:
        return ()
    mass, scores, found = table.mass, estimand.low, []
    shares = mass.sum(axis=(1, 2, 3))

    def difference(groups: np.ndarray, high: int, low: int, values: np.ndarray) -> float | None:
        """Compare the mean value in two groups. Axes (v, group, level)."""
        both = groups[:, high].any(axis=1) & groups[:, low].any(axis=1)
        means = normalised(groups[both], 2) @ values
        return float(np.average(means[:, high] - means[:, low], weights=shares[both])) if both.any() else None

    naive = difference(mass.sum(axis=1), estimand.treated, estimand.control, scores)
    if naive is not None and table.outcome_sample is None:
        found.append(Comparison("naive difference", naive))
    taking = (np.arange(len(table.treatment)) == estimand.treated).astype(float)
    uptake = mass.sum(axis=(0, 3))
    arms = np.flatnonzero(uptake.any(axis=1))
    order = arms[np.argsort(normalised(uptake[arms], 1) @ taking, kind="stable")]
    high, low = int(order[-1]), int(order[0])
    intention = difference(mass.sum(axis=2), high, low, scores)
    if high == low or intention is None:
        return tuple(found)
    compared = table.instrument.phrase(high), table.instrument.levels[low]
    found.append(Comparison("intention to treat", intention, _arms=compared))
    return tuple(found)
