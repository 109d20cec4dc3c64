"""A study's answers, as results."""

from contextlib import suppress
from dataclasses import replace
from typing import Self, Unpack

import numpy as np

from ivbits.core.arrays import Pair
from ivbits.core.estimand import Asked, Estimand
from ivbits.core.sizes import FEWEST_SHOWN
from ivbits.errors import InputError
from ivbits.results.bounds import Bounds, StratumBounds
from ivbits.results.classical import Classical
from ivbits.results.sensitivity import Sensitivity
from ivbits.studies import distribution, tipping, verdicts
from ivbits.studies.estimates import Estimates
from ivbits.studies.ranges import Quantity
from ivbits.tables.curves import POINTS_PLOTTED, Curves


class StudyProblem(Estimates):
    """The `Problem` of a study. Each end of a range is estimated by the mean of a score."""

    needs_contrast = False
    falsification = verdicts.falsification
    least = verdicts.least
    distribution = distribution.distribution
    breakdowns = tipping.breakdowns
    with_curves = tipping.with_curves

    def estimand(self, **asked: Unpack[Asked]) -> Estimand:
        described = self.study.description
        values = self.study.sample.numbers.get(described.outcome.name)
        if described.outcome.extent is None and values is not None:  # No pickle holds a column's extremes.
            outcome = replace(described.outcome, extent=(float(values.min()), float(values.max())))
            described = replace(described, outcome=outcome)
        return Estimand.of(described, in_full=True, **asked)

    def worst_case(self, estimand: Estimand) -> Self | None:
        return self.with_attrition(1.0) if self.allows_attrition(estimand) else None

    def for_plots(self, found: Sensitivity, bounds: Bounds) -> Sensitivity:
        return self.with_curves(found, Curves(POINTS_PLOTTED, 0, 0, contour=True))

    def bounds(self, estimand: Estimand) -> Bounds:
        limit, whole, parts, sample = self.limit, Quantity(self, estimand), {}, self.study.sample
        for variable in self.study.description.subgroups:
            levels = sample.levels[variable.name]
            for at in np.flatnonzero(np.bincount(levels + 1)[1:] >= FEWEST_SHOWN).tolist():
                share = float(np.average(levels == at, weights=sample.weight))
                parts[variable.phrase(at), share] = Quantity(self, estimand, (variable.name, at))
        wanted = [request for one in (whole, *parts.values()) for request in one.requests(limit)]
        self.lower_bounds([*wanted, *self.tests(limit, estimand)])

        test = self.falsification(estimand)
        found = None if test.falsified else whole.ranges(limit)
        lower, upper = found.bounds if found else (None, None)
        return Bounds(
            table=test.table,
            assumptions=test.assumptions,
            estimand=estimand,
            lower=lower,
            upper=upper,
            interval=found and found.interval,
            strata=tuple(
                StratumBounds(*name, *part.ranges(limit)[:2]) for name, part in parts.items() if found
            ),
            alpha=self.alpha,
            falsification=test,
            unbounded=found and found.reason,
            without_instrument=self._without_instrument(estimand) if found and limit else None,
        )

    def _without_instrument(self, estimand: Estimand) -> Pair | None:
        if not self.alone:
            alone = self.without_instrument()
            with suppress(InputError):  # A benchmark may matter to the instrument alone.
                return Quantity(alone, estimand).ranges(alone.limit).interval
        return None

    def classical(self, estimand: Estimand) -> Classical:
        unaided, sharp = (self.unlimited(exchangeable).bounds(estimand) for exchangeable in (False, True))
        compatible = False if sharp.empty else None
        return Classical(
            sharp.table, estimand, unaided.outer, None, sharp.outer, None, compatible, sharp.falsification
        )
