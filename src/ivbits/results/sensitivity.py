"""The bounds as the limits vary, and the limits at which a conclusion is lost."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ivbits.core.arrays import Pair
from ivbits.core.assumptions import Assumptions, Influence
from ivbits.core.description import Description
from ivbits.core.estimand import Estimand
from ivbits.core.information import odds_ratio, share_apart
from ivbits.core.public import public
from ivbits.core.ranges import Side
from ivbits.core.record import Fields, Record, picked
from ivbits.core.table import Table
from ivbits.results.falsification import Falsification
from ivbits.results.least import CommonEntropy, LeastInfluence
from ivbits.results.result import Result, Rows, columns


@public
@dataclass(frozen=True)
class Breakdown(Record):
    """The estimand is proven to be on one side of the threshold at every limit below `bits`, which may be inf."""

    bits: float
    side: Side

    _shown = ("share",)

    @property
    def share(self) -> float:
        """The most people that an entropy of `bits` can set apart."""
        return share_apart(self.bits)


@public
@dataclass(frozen=True)
class InfluenceBreakdown(Record):
    """The estimand is proven to be on one side of the threshold at every total influence below `bits`."""

    bits: float
    side: Side

    _shown = ("odds_ratio",)

    @property
    def odds_ratio(self) -> float:
        """A yes-or-no factor with no larger odds ratios for the treatment and the outcome has less influence."""
        return odds_ratio(self.bits / 2)


@public
@dataclass(frozen=True)
class AttritionBreakdown(Record):
    """The estimand is proven to be on one side of the threshold at every `attrition` up to `limit`. 1 is any."""

    limit: float
    side: Side


@public
@dataclass(frozen=True)
class Multiple(Record):
    """The estimand is on one side of the threshold under up to `times` twins of a covariate, which may be inf."""

    times: float
    side: Side


@public
@dataclass(frozen=True)
class Point(Record):
    """The bounds at one pair of limits, in bits. A pair is None where no model fits, or it does not apply.

    Attributes:
        bounds: Proven for the table as given. They get less work than in `ivbits.bounds`, so may be wider.
        band: With sampling error.
        information: By Theorem 4.2.
    """

    confounding: float
    leakage: float
    bounds: Pair | None
    band: Pair | None
    information: Pair | None

    _shown = ("confounding_share", "leakage_share")

    @property
    def confounding_share(self) -> float:
        """The most people that the confounder can set apart."""
        return share_apart(self.confounding)

    @property
    def leakage_share(self) -> float:
        """The most people that the leak can touch."""
        return share_apart(self.leakage)

    def row(self) -> Fields:
        """Return the point with a column for each end."""
        limits = picked(self, "confounding leakage confounding_share leakage_share")
        return (
            limits
            | columns(self.bounds)
            | columns(self.band, "band_")
            | columns(self.information, "information_")
        )


@public
@dataclass(frozen=True)
class InfluencePoint(Record):
    """The bounds as given, and the confidence interval, at one limit on influence. None where no model fits."""

    influence: Influence
    bounds: Pair | None
    interval: Pair | None

    def row(self) -> Fields:
        """Return the point with a column for each part and each end."""
        parts = {f"{part}_influence": bits for part, bits in self.influence.to_dict().items()}
        return parts | columns(self.bounds) | columns(self.interval, "interval_")


@public
@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity(Result):
    """The bounds as the limits vary, and the limits at which the conclusion is lost.

    Attributes:
        threshold: The value that the conclusion is about: no effect, unless the user named another.
        least_confounding: What the data need, at the assumed leakage.
        least_leakage: A proven lower bound, and a witness's value, for the table as given at the assumed confounding.
        least_leakage_limit: A lower confidence limit for the same.
        by_confounding, by_leakage: The breakdowns, allowing for sampling error if the table is a sample. None
            where the conclusion holds at no limit that the data allow.
        by_confounding_as_given, by_leakage_as_given: The same without sampling error.
        confounding_curve: The bounds along θ, at the assumed leakage.
        leakage_curve: The bounds along φ, at the assumed confounding.
        grid: The bounds at every pair of θ and φ, with φ varying fastest. Empty unless asked for.
        yardsticks: Entropies of measured columns, to compare limits with.
        least_influence, by_influence, by_influence_as_given: The same for the total influence.
        by_influence_without_instrument: The breakdown if a coin flip stood in for the instrument.
        influence_curve: The bounds along the total influence.
        influence_grid: The bounds at pairs of the treatment's and the outcome's parts, with the outcome's varying
            fastest. Empty unless asked for. For a table with sampling error, `bounds` only repeats `interval`.
        benchmarks: The influence of each covariate of a study.
        twins: The limits that each sets as `like`, under the instrument's `assumptions`. Empty in a result of
            version 0.2.0 or before, whose multiples were of the benchmark itself.
        multiples: For each of a study's `benchmarks`, the breakdown as `times` with that as `like`. None where the
            conclusion holds at no multiple that the data allow.
        multiples_exchangeable: Whether those leave the instrument alone, as they do with `exchangeable=True`.
        by_attrition: The breakdown in `attrition`, at the assumed confounding. None if no outcome is missing, or
            the conclusion holds at no value.
        falsification: The test of the assumptions. If they are falsified, no range here can be relied on.
        stopped_early: Whether a search ran out of work, so that a larger `budget` may narrow the answer.
    """

    table: Table | Description
    assumptions: Assumptions
    estimand: Estimand
    threshold: float | None
    alpha: float
    least_confounding: CommonEntropy | None = None
    least_leakage: Pair | None = None
    least_leakage_limit: float | None = None
    by_confounding: Breakdown | None = None
    by_confounding_as_given: Breakdown | None = None
    by_leakage: Breakdown | None = None
    by_leakage_as_given: Breakdown | None = None
    confounding_curve: tuple[Point, ...] = ()
    leakage_curve: tuple[Point, ...] = ()
    grid: tuple[Point, ...] = ()
    yardsticks: Mapping[str, float] = field(default_factory=dict)
    least_influence: LeastInfluence | None = None
    by_influence: InfluenceBreakdown | None = None
    by_influence_as_given: InfluenceBreakdown | None = None
    by_influence_without_instrument: InfluenceBreakdown | None = None
    influence_curve: tuple[InfluencePoint, ...] = ()
    influence_grid: tuple[InfluencePoint, ...] = ()
    benchmarks: Mapping[str, Influence] = field(default_factory=dict)
    multiples: Mapping[str, Multiple | None] = field(default_factory=dict)
    multiples_exchangeable: bool = False
    falsification: Falsification | None = None
    stopped_early: bool = False
    by_attrition: AttritionBreakdown | None = None
    twins: Mapping[str, Influence] = field(default_factory=dict)

    _shown = ("influence_breakdown", "breakdown", "leakage_breakdown", "attrition_breakdown")

    @property
    def influence_breakdown(self) -> float | None:
        """The total influence, in bits, below which the sign is proven: inf if at every limit, None if at none."""
        return None if self.by_influence is None else self.by_influence.bits

    @property
    def breakdown(self) -> float | None:
        """The same for the confounder's entropy."""
        return None if self.by_confounding is None else self.by_confounding.bits

    @property
    def leakage_breakdown(self) -> float | None:
        """The same for leakage, at the assumed confounding."""
        return None if self.by_leakage is None else self.by_leakage.bits

    @property
    def attrition_breakdown(self) -> float | None:
        """How far the risk of those with no outcome may differ from that of the rest: 1 if by any amount."""
        return None if self.by_attrition is None else self.by_attrition.limit

    def _rows(self) -> Rows:
        curves: dict[str, Sequence[Point | InfluencePoint]] = {
            "confounding": self.confounding_curve,
            "leakage": self.leakage_curve,
            "grid": self.grid,
            "influence": self.influence_curve,
            "influence_grid": self.influence_grid,
        }
        return [{"curve": name, **point.row()} for name, curve in curves.items() for point in curve]
