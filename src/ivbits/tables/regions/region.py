"""Sampling error: how large a deviance the data allow, and the p-value of one.

Every test and interval lets the table range over a likelihood-ratio region. The three methods differ only in
the region's radius:

- "chi2" covers the whole table, asymptotically.
- "finite" covers it at every sample size (Guo and Richardson, 2021).
- "profile" tests one model. The tables that a model allows include a surface traced by varying its states, so
  only the directions across that surface count as degrees of freedom. They are those of the test that z and y
  are independent given x, which is what the model says when there is no confounding, and one more for an effect.
  That case needs the largest radius, so one radius serves every limit. benchmarks/calibration checks this.
  An interval takes most of its region around a merged table, which has fewer such directions.
  As the limits go to zero it gives way to the textbook interval, which has one.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, get_args

import numpy as np

from ivbits.core.arrays import Floats, Pair, normalised, ratio
from ivbits.core.estimand import Estimand
from ivbits.core.numbers import proportion
from ivbits.core.public import Region
from ivbits.core.table import Table
from ivbits.errors import InputError, Parameter
from ivbits.tables.model.assumptions import Confounded, InfluenceLimit, ModelClass
from ivbits.tables.model.evidence import Drawn, Evidence, Lost, Merged, Pooled
from ivbits.tables.regions.design_effect import cell_units, dependence_unit, effective_counts, two_way
from ivbits.tables.regions.independence import (
    ONE_SIDED_SAVING,
    departures,
    deviance_from_independence,
    hidden_by_chance,
    mean_excess,
    obliqueness,
    possible_cells,
)
from ivbits.tables.regions.law import Between, Law
from ivbits.tables.regions.merging import merged_for
from ivbits.tables.regions.textbook import explained, textbook_law

Purpose = Literal["test", "interval", "band"]

SMALLEST_P = 1e-9
_LARGEST_RADIUS = 1e12
_SERIES_UP_TO = 20_000
_LEAST_BAND_FREEDOM = 3  # The units of so few cells are too rough to be averaged.
_WHOLE_SHARE = 0.1  # Of alpha, for the whole table's region beside a merged or a pooled table's.
_SECOND_SHARE = 0.05  # Of alpha, for the assumptions that need a larger region.
_STEPS = {"test": 0.2, "interval": 0.6}  # At 0.6, a count of zero is covered as by an exact interval.


def as_given(table: Table) -> Evidence:
    """Return the table taken at face value."""
    mass, possible, lost, drawn = (
        table.mass,
        None if table.empty_by_design is None else ~table.empty_by_design,
        None,
        None,
    )
    if table.attrition is not None and table.with_lost is not None:
        seen, missing = table.with_lost.mass[..., :-1], table.with_lost.mass[..., -1]
        like = np.where(seen.any(axis=3, keepdims=True), seen, possible_cells(table))
        mass = seen + missing[..., None] * normalised(like, 3)
        lost = Lost(ratio(missing, seen.sum(axis=3) + missing), table.attrition)
    if table.outcome_rate is not None and table.rate_varies:
        drawn = Drawn(_second_rates(table))
    return Evidence(
        mass / mass.sum(), possible=possible, linked=table.outcome_sample is None, lost=lost, drawn=drawn
    )


def _second_rates(table: Table) -> Pair:
    assert table.outcome_rate is not None
    least, most = table.outcome_rate
    return (least, most) if table.outcome.rated_level() else (1 - most, 1 - least)


@dataclass(frozen=True)
class Sampling:
    """The level and method for one table under one class of models.

    `uses_arm_shares` says that the question depends on P(z) even if the class alone does not. With an `estimand`,
    an interval's region serves that one alone, and may be smaller.
    """

    table: Table
    allowed: ModelClass
    alpha: float = 0.05
    region: Region = "profile"
    uses_arm_shares: bool = False
    estimand: Estimand | None = None

    def __post_init__(self) -> None:
        proportion("alpha", self.alpha)
        if self.region not in get_args(Region):
            raise InputError(
                Parameter("region"), f" must be one of {', '.join(get_args(Region))}, not {self.region!r}."
            )
        if self.region == "finite" and (self._counted.weights or self._counted.clusters):
            raise InputError(
                Parameter("region", "finite"),
                " needs independent rows, and cannot be combined with weights or clusters.",
            )

    def evidence(self, purpose: Purpose, alpha: float | None = None) -> Evidence | None:
        """Return the confidence region, or None for a table with no sampling error.

        A "test" is of the limits alone, an "interval" is of one effect too, and a "band" covers the whole table.
        """
        if self.table.exact:
            return None
        alpha = (alpha or self.alpha) / self.table.cuts_tried
        merged = self._merged((1 - _WHOLE_SHARE) * alpha) if purpose == "interval" else None
        radius = self._radius(purpose, alpha if merged is None else _WHOLE_SHARE * alpha)
        pooled = self._pooled(alpha) if purpose == "interval" else None
        return replace(self._within(radius), merged=merged, pooled=pooled)

    @property
    def interval_alpha(self) -> float:
        """This class's part of alpha. One with a larger region is cut down to those without, so the parts add up."""
        if self.region != "profile":
            return self.alpha
        return self.alpha * (_SECOND_SHARE if self._second else 1 - _SECOND_SHARE)

    def _within(self, radius: float) -> Evidence:
        given, second = as_given(self.table), self.table.outcome_sample
        counts, drawn = self._design[0], None
        if given.lost is not None:
            counts = given.joint * counts.sum()
        if self.table.as_drawn is not None:
            drawn = Drawn(_second_rates(self.table), counts)
            counts = given.joint * (counts.sum(axis=(0, 1, 2)) / given.joint.sum(axis=(0, 1, 2))).min()
        return replace(
            given,
            counts=counts,
            radius=radius,
            outcome_counts=None if second is None else second[None],
            drawn=drawn,
        )

    def _merged(self, alpha: float) -> Merged | None:
        """Return an interval's region around the merged table, if there is one."""
        if self.estimand is None or not self._plain or self._second:
            return None
        if (found := merged_for(self.estimand, self.table)) is None:
            return None
        smaller = replace(self, table=found[0])
        return Merged(smaller._within(smaller._radius("interval", alpha)), *found[1:])

    def _pooled(self, alpha: float) -> Pooled | None:
        """Return the textbook interval's region, if there is one."""
        table = self.table
        if self.estimand is None or self.region != "profile":
            return None
        if self._counted is not table or table.outcome_sample is not None:
            return None
        if self.allowed.influence:  # With no confounding P(z) does not matter, whichever limit says so.
            return replace(self, allowed=replace(self.allowed, influence=InfluenceLimit()))._pooled(alpha)
        (counts, clusters), arms = self._design, len(table.instrument) > 1
        law = textbook_law(counts.sum(axis=1), self.estimand, clusters)
        radius = min(law.quantile((1 - _WHOLE_SHARE * arms) * alpha), _LARGEST_RADIUS)
        room = self._radius("interval", _WHOLE_SHARE * alpha) - self._dependence if arms else radius
        shares, removed = explained(counts, self.estimand)
        return Pooled(counts.sum(axis=1), radius, shares, (room + removed) * law.mean)

    @property
    def _dependence(self) -> float:
        """The least deviance with no confounding."""
        return deviance_from_independence(two_way(self._design[0], "outcome"))

    def p_value(self, deviance: float) -> float:
        """Return the chance, if the limits hold, of a least deviance this large."""
        if deviance <= 0:
            return 1.0
        if self.region == "finite":
            slopes, logs = self._moment_bounds
            tail = math.exp(min((logs - slopes * deviance / 2).min(), 0.0))
        else:
            tail = self._law("test").tail(deviance)
        return min(tail * self.table.cuts_tried, 1.0)

    def _radius(self, purpose: Purpose, alpha: float) -> float:
        if self.region == "finite":
            slopes, logs = self._moment_bounds
            return float((2 * (logs - math.log(alpha)) / slopes).min())
        return min(self._law(purpose).quantile(alpha), _LARGEST_RADIUS)

    def _law(self, purpose: Purpose) -> Law | Between:
        counts, clusters = self._design
        whole = max(sum(cells - 1 for _, cells in self._multinomials), 1)
        if self.region == "chi2":
            return Law(whole, whole, clusters)
        if purpose == "band":
            return self._band_law(whole)
        table, cautious = self.table, self._profile_law(purpose, counts, clusters)
        if purpose == "interval" or not self._plain or self._pinned or not (table.weights or table.clusters):
            return cautious
        # Near independence, a limit constrains only the directions that depart from it, and their own noise
        # is what counts. The further the table departs, beyond that noise, the more any other can matter.
        own = table.mass / dependence_unit(table)
        law = self._profile_law(purpose, own, math.inf).times(counts.sum() / own.sum())
        reach = obliqueness(table.mass) * (1 - law.mean / max(self._dependence, law.mean))
        return cautious if reach >= 1 else Between(cautious.times(max(reach, 1e-12)), law, cautious)

    def _profile_law(self, purpose: Purpose, counts: Floats, clusters: float) -> Law:
        table, interval = self._counted, purpose == "interval"
        if table.outcome_sample is None:
            parts = [departures(table, counts, "outcome", unseen_level=interval)]
            parts += [hidden_by_chance(table, counts, parts[0])] if interval else []
            margin = counts.sum(axis=(0, 1))[possible_cells(table).any(axis=(0, 1))]
            more = interval or self._pinned
        else:
            # Varying the treatments fits the first sample, and moves no effect but that on the treated.
            margin, size = table.outcome_sample, table.outcome_sample.size - len(table.outcome_sample)
            parts, more = (
                [np.array([[size], [size + mean_excess(margin).sum()], [1.0]])],
                interval and self.uses_arm_shares,
            )
        # All the second regions are one, so that however many of them meet, they miss together.
        second = interval and self._second
        if self.allowed.no_defiers or second:
            parts.append(departures(table, counts, "treatment", one_sided=True))
        if self.allowed.response or second:
            parts.append(_orders(self.table, effect_counted=bool(interval and more)))
        law = Law.of(np.hstack(parts), clusters, more=int(more))
        # Counts move in whole steps, which matters most where they are small and the directions few.
        step = _STEPS[purpose] / math.sqrt(law.freedom * (margin.min() + 1) ** min(law.freedom, 3))
        return replace(law, step=step)

    def _band_law(self, whole: int) -> Law:
        table, (counts, clusters) = self._counted, self._design
        if table.outcome_sample is not None:
            excess = mean_excess(counts.sum(axis=3)).sum() + mean_excess(table.outcome_sample).sum()
            return Law(whole, whole + excess, clusters)
        covered = (possible_cells(table) > 0) & (self._joint | counts.any(axis=(2, 3), keepdims=True))
        units = cell_units(table)
        share = np.minimum(ratio(units * counts, table.mass), 1)[counts > 0].mean()
        freedom = min(whole, max(share * covered.sum(), _LEAST_BAND_FREEDOM))
        excess = mean_excess(ratio(table.mass, units))[covered].sum()
        return Law(freedom, freedom * (1 + excess / whole), clusters)

    @property
    def _plain(self) -> bool:
        """Whether the default method applies to the table as counted, with no order assumed that adds inequalities."""
        ordered = self.allowed.no_defiers or self.allowed.response
        return self.region == "profile" and not ordered and self._counted is self.table

    @property
    def _second(self) -> bool:
        """Whether an interval needs a larger region than it would with limits alone."""
        allowed, table = self.allowed, self.table
        free = response_freedom(table) == 1 and table.outcome_sample is None
        return bool(allowed.no_defiers or allowed.entropy.weights or (allowed.response and not free))

    @property
    def _pinned(self) -> bool:
        """Whether some group never has an outcome. That pins the states, and the limit on their weights binds."""
        filled = np.asarray(self._counted.mass.any(axis=0))
        return bool((filled.any(axis=2) & ~filled.all(axis=2)).any())

    @property
    def _counted(self) -> Table:
        """The rows as they were drawn, with the lost as one more outcome if they are kept in."""
        table = self.table
        return (table.as_drawn if table.attrition is None else table.with_lost) or table

    @property
    def _joint(self) -> bool:
        """Whether P(z) is in the region."""
        allowed = self.allowed
        return (
            self.uses_arm_shares
            or self.table.as_drawn is not None
            or allowed.assignment == Confounded()
            or bool(allowed.leak or allowed.influence)
        )

    @cached_property
    def _design(self) -> tuple[Floats, float]:
        return effective_counts(self._counted, arm_shares=self._joint)

    @cached_property
    def _multinomials(self) -> list[tuple[float, int]]:
        """The rows and the number of cells of each independent multinomial that the region covers."""
        counts, cells, second = self._design[0], possible_cells(self._counted), self._counted.outcome_sample
        if self.table.as_drawn is not None:
            return [(float(counts[..., y].sum()), int(cells[..., y].sum())) for y in range(2)]
        # The finite-sample bound needs fixed numbers of rows, which the arms lack once P(v) is in the region.
        joint = self._joint or (self.region == "finite" and len(counts) > 1)
        rows, sizes = counts.sum(axis=(2, 3)), cells.sum(axis=(2, 3))
        if joint and second is None:
            return [(rows.sum(), int(sizes.sum()))]
        margins = [(rows.sum(), rows.size if joint else len(rows))]
        if second is not None:
            margins += [(row.sum(), len(row)) for row in second]
            sizes = cells.any(axis=3).sum(axis=2)
        return [*margins, *zip(rows[rows > 0].tolist(), sizes[rows > 0].astype(int).tolist(), strict=True)]

    @cached_property
    def _moment_bounds(self) -> tuple[Floats, Floats]:
        """Return slopes s and log Π G(s), where G(s) bounds E[exp(s · deviance / 2)] for each multinomial."""
        from scipy.special import gammaln, logsumexp

        slopes = 1 - np.geomspace(1e-3, 0.99, 300)
        logs = np.zeros(len(slopes))
        for rows, cells in self._multinomials:
            if cells > 1 and rows > _SERIES_UP_TO:
                # The series' limit as n grows, which is above it.
                logs -= (cells - 1) * np.log1p(-slopes)
            elif cells > 1:
                m = np.arange(round(rows) + 1)
                falling = gammaln(rows + 1) - gammaln(rows - m + 1) - m * np.log(rows)
                terms = falling + gammaln(m + cells - 1) - gammaln(m + 1) - gammaln(cells - 1)
                logs += logsumexp(terms + np.log(slopes)[:, None] * m, axis=1)
        return slopes, logs


def _orders(table: Table, effect_counted: bool) -> Floats:
    """Return as `departures` the inequalities of monotone response, which all bind where there is no effect.

    One of them is the effect's own direction.
    """
    freedom = response_freedom(table) - effect_counted
    freedom -= ONE_SIDED_SAVING * (freedom > 0)
    return np.array([[freedom], [freedom], [1.0]])


def response_freedom(table: Table) -> float:
    """Count the inequalities that monotone response puts on one state, over all the strata."""
    return len(table.cells) * (len(table.treatment) - 1) * (len(table.outcome) - 1)


def link_p_value(table: Table) -> float:
    """Return the p-value of the test that the instrument and the treatment are independent in each stratum."""
    counts, clusters = effective_counts(table)
    deviance = deviance_from_independence(two_way(counts, "treatment"))
    law = Law.of(departures(table, counts, "treatment"), clusters)
    return min(law.tail(deviance) * table.cuts_tried, 1.0)
