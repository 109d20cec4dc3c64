"""The complier average causal effect."""

import math
from dataclasses import dataclass
from typing import Any, Literal

from ivbits.core.arrays import Pair
from ivbits.core.public import public
from ivbits.core.record import Fields, Record, picked
from ivbits.core.variable import Variable
from ivbits.results.checks import Balance
from ivbits.results.result import Result, Rows, columns

ConfidenceSet = tuple[Pair, ...]  # Its pieces, in rising order.


@public
@dataclass(frozen=True)
class Units(Record):
    """What an effect is measured in.

    Attributes:
        events: The positions of the outcome's levels whose chance is measured. Empty for its mean.
        per: Each "unit" of the treatment, each "step" along its levels, or the `treated` "level" against `control`.
    """

    treatment: Variable
    outcome: Variable
    events: tuple[int, ...]
    per: Literal["unit", "step", "level"]
    treated: int | None = None
    control: int | None = None

    def to_dict(self) -> Fields:
        treated, control = (
            None if at is None else self.treatment.levels[at] for at in (self.treated, self.control)
        )
        event = [self.outcome.levels[at] for at in self.events]
        return {"per": self.per, "treated": treated, "control": control, "event": event}


@public
@dataclass(frozen=True)
class Coefficient(Record):
    """An estimate and its standard error."""

    value: float
    error: float


@public
@dataclass(frozen=True)
class Difference(Record):
    """A difference between two groups' outcomes, and its confidence interval."""

    value: float
    interval: Pair


@public
@dataclass(frozen=True)
class Adherence(Record):
    """Who took the treatment in each of two arms, and two comparisons that are confounded by who chose to.

    Attributes:
        people: The numbers with each arm and treatment, in the order of their levels. They include the censored.
        outcomes: Each arm's risk, or its mean, with no adjustment for covariates.
        per_protocol: The treated against the untreated, among those who kept to their arm.
        as_treated: The same among everyone. Each is by least squares, or None if a side has under 5 people.
    """

    people: tuple[tuple[int, ...], ...]
    outcomes: tuple[float, ...]
    per_protocol: Difference | None
    as_treated: Difference | None


@public
@dataclass(frozen=True)
class LocalEffect(Record):
    """The complier effect of one instrument alone, or in one subgroup, with no hidden confounder of the instrument."""

    name: str
    estimate: float
    confidence_set: ConfidenceSet

    def row(self) -> Fields:
        """Return it as a row of a frame."""
        return row_of_set(self.name, self.estimate, self.confidence_set)


@public
@dataclass(frozen=True)
class ComplierMean(Record):
    """A covariate's mean among compliers, with its standard error, and among everyone, weighted alike."""

    name: str
    compliers: float
    error: float
    everyone: float


@public
@dataclass(frozen=True)
class VarianceLimit(Record):
    """The shares of variance, given the covariates, that a hidden confounder may explain.

    Attributes:
        like: The covariates that it was measured on, if any. The shares are then `times` theirs.
    """

    instrument: float
    outcome: float
    treatment: float
    like: tuple[str, ...] = ()
    times: float = 1.0


@public
@dataclass(frozen=True)
class Robustness(Record):
    """What would overturn the sign of the complier effect.

    A share is of the variance of the instrument and of Y − τ·X, both, or the geometric mean of two shares.

    Attributes:
        share: The least share with which a hidden confounder could bring the estimate to zero, or past it.
        confident_share: The least with which the confidence set would reach there.
        times: That, as a multiple of the benchmark `like`.
        through: The link with the instrument that such a confounder would explain away first.
        curve: The confidence set's hull under some shares: (share, lower, upper).
    """

    share: float
    confident_share: float
    times: float | None
    through: Literal["outcome", "treatment"]
    curve: tuple[tuple[float, float, float], ...]


@public
@dataclass(frozen=True)
class Variant(Record):
    """One instrument's effects on the outcome and on the treatment, given the other instruments."""

    name: str
    outcome: Coefficient
    treatment: Coefficient


@public
@dataclass(frozen=True)
class Pleiotropy(Record):
    """What several instruments show if some are invalid, and the others all estimate one effect.

    Attributes:
        sets: At position s, the confidence set if at most s are invalid. It is empty if the data reject so few.
    """

    sets: tuple[ConfidenceSet, ...]
    variants: tuple[Variant, ...]

    _shown = ("least_invalid", "most_invalid_with_sign")

    @property
    def least_invalid(self) -> int:
        """A lower confidence limit on the number that are invalid. It is no estimate: the set there often misses."""
        return self.sets.count(())

    @property
    def most_invalid_with_sign(self) -> int | None:
        """The largest s whose set lies on one side of 0, if there is one."""
        ends = enumerate(map(hull, self.sets))
        return max((invalid for invalid, (lower, upper) in ends if lower > 0 or upper < 0), default=None)


@public
@dataclass(frozen=True, eq=False, repr=False)
class ComplierEffect(Result):
    """An average of the treatment's effects on compliers: the LATE, or CACE, unless it is `weighted`.

    Attributes:
        estimate: The root of the test that `confidence_set` inverts. NaN with no first stage.
        confidence_set: One interval, two rays or the whole line, under `limit` if there is one.
        unconfounded_set: The same if the instrument is as good as random given the covariates.
        p_value: Of no effect, for such an instrument.
        rank: The number of instruments, not counting any that the others determine.
        first_stage_f: The effective F of Montiel Olea and Pflueger. None for a known distribution.
        critical_f: Their simplified critical value for it, for a bias of 10% at the level 0.05.
        first_stage, reduced_form: The linear model's effects of the instrument on the treatment and on the outcome,
            `per_instrument`.
        per_instrument: The one instrument, or the arm that is set against the other. With several it is None, and
            effects are for a standard deviation of their prediction of the treatment.
        direct_effect: The direct effect nearest zero with which no effect would not be rejected.
        undoing_effect: The direct effect that would bring the estimate to zero.
        ols, two_stage: Ordinary and two-stage least squares, with the covariates entered as they are.
        weighted: False if every complier counts alike, and True if they count by how much the instrument varies
            among people like them.
        trimmed: How many people, or what share of a known distribution, are left out because the arms do not overlap.
        left_out: What each first stage of several instruments is fitted without: the "row", or its "cluster".
        nested: Whether each instrument lies in one cluster, so that its rows are taken to share no confounder.
        judges: The clusters that are the instruments, in place of a leniency that was computed from them.
        leniency: Whether the instrument is a leniency of judges that are not known, whose bias is allowed for.
        learners: Those that found something beyond the linear model.
        complier_share: The share of people whose treatment of two levels differs between the two arms furthest apart.
        compliers: Who they are. Empty unless the data show a first stage.
        instruments: Each one's own estimate, if there are several. An arm is set against all the others.
        agreement_p_value: Of the test that they all estimate one effect.
        outliers: Those that disagree with most of the rest. If effects differ between people, sound ones can.
        subgroups: The effect within each of a study's subgroups.
        balance: The result of `balance`, if a study has placebo outcomes.
        pleiotropy: The sets under each number of invalid instruments, if there are several and each is a number.
        invalid: The most that were allowed to be invalid. Both sets then allow for that, and are empty if the data
            reject it. The estimate is the best fit to the rest, or NaN if the set is empty or unbounded. There is no
            `p_value`, `direct_effect` or `breakdown`, and every other figure still trusts all the instruments.
        intention_to_treat: The effect of the second of two arms against the first, adjusted as `estimate` is.
        adherence: For a sample with two arms and two treatments.
    """

    table: Any
    units: Units
    alpha: float
    estimate: float
    confidence_set: ConfidenceSet
    unconfounded_set: ConfidenceSet
    p_value: float
    rank: int
    first_stage_f: float | None
    first_stage: Coefficient
    reduced_form: Coefficient
    per_instrument: str | None
    direct_effect: float
    two_stage: Coefficient | None
    ols: Coefficient | None = None
    limit: VarianceLimit | None = None
    breakdown: Robustness | None = None
    complier_share: float | None = None
    compliers: tuple[ComplierMean, ...] = ()
    instruments: tuple[LocalEffect, ...] = ()
    agreement_p_value: float | None = None
    outliers: tuple[str, ...] = ()
    subgroups: tuple[LocalEffect, ...] = ()
    balance: Balance | None = None
    weighted: bool = True
    trimmed: float = 0
    critical_f: float | None = None
    undoing_effect: float | None = None
    left_out: Literal["row", "cluster"] | None = None
    nested: bool = False
    judges: str | None = None
    leniency: bool = False
    learners: tuple[str, ...] = ()
    pleiotropy: Pleiotropy | None = None
    invalid: int | None = None
    intention_to_treat: Difference | None = None
    adherence: Adherence | None = None

    _shown = ("interval",)

    @property
    def disagree(self) -> bool:
        """Whether either test rejects one effect for all the instruments."""
        p_value, allowed = self.agreement_p_value, self.pleiotropy
        return (p_value is not None and p_value <= self.alpha) or bool(allowed and allowed.least_invalid)

    @property
    def interval(self) -> Pair:
        """The hull of the confidence set, which may be infinite. Its ends are NaN if the set is empty."""
        return hull(self.confidence_set)

    def _rows(self) -> Rows:
        rows = [row_of_set("complier effect", self.estimate, self.unconfounded_set)]
        if self.limit:
            rows.append(row_of_set("complier effect under the limit", self.estimate, self.confidence_set))
        rows += (one.row() for one in self.subgroups + self.instruments)
        for invalid, pieces in enumerate(self.pleiotropy.sets if self.pleiotropy else ()):
            rows.append(row_of_set(f"at most {invalid} invalid", math.nan, pieces))
        for name, one in picked(self, "two_stage ols first_stage reduced_form").items():
            if one:
                rows.append({"figure": name, "estimate": one.value, "error": one.error})
        if one := self.intention_to_treat:
            rows.append(row_of_set("intention_to_treat", one.value, (one.interval,)))
        return rows


def row_of_set(name: str, estimate: float, pieces: ConfidenceSet) -> Fields:
    """Return a frame's row for an estimate and the hull of its confidence set."""
    return {"figure": name, "estimate": estimate, **columns(hull(pieces))}


def hull(pieces: ConfidenceSet) -> Pair:
    return (pieces[0][0], pieces[-1][1]) if pieces else (math.nan, math.nan)
