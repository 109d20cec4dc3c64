"""Bounds on a causal quantity."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from ivbits.core.arrays import Pair
from ivbits.core.assumptions import Assumptions
from ivbits.core.description import Description
from ivbits.core.estimand import Estimand
from ivbits.core.public import Region, public, words
from ivbits.core.record import Record
from ivbits.core.table import Table
from ivbits.core.variable import Level
from ivbits.results.falsification import Explained, Falsification, Violation
from ivbits.results.result import Rows, columns
from ivbits.results.witness import Witness


@public
@dataclass(frozen=True)
class StratumBounds(Record):
    """The effect in one stratum. Each interval holds by itself, not together with the other strata's."""

    stratum: Level
    share: float
    bounds: Pair | None
    interval: Pair | None


@public
@dataclass(frozen=True)
class Comparison(Record):
    """A familiar point estimate, which is not of the quantity that is bounded.

    Attributes:
        name: "naive difference", "intention to treat" or "Wald estimate".
        confidence_set: For the Wald estimate in a sample: one range, or two rays.
    """

    name: str
    value: float
    confidence_set: tuple[Pair, ...] | None = None
    _arms: tuple[str, Level] | None = None

    _shown = ("meaning",)

    @cached_property
    def meaning(self) -> str:
        """What it estimates."""
        return words(self, self._arms)


@public
@dataclass(frozen=True, eq=False, repr=False)
class Bounds(Explained):
    """Bounds on a causal quantity.

    Attributes:
        lower, upper: Proven outer bounds for the table as given, or for a study their estimates. None if `empty`.
        interval: A confidence interval for the quantity. None for a known distribution, and when no table in
            the confidence region meets the assumptions.
        attained: Values reached by `witnesses`. The identified set ends between these and the outer bounds.
        information: The bounds of Theorem 4.2 of the paper. None where they are empty or do not apply.
        least_confounding: A proven lower bound, in bits, on the confounding that the table as given needs.
        comparisons: The naive, intention-to-treat and Wald estimates.
        strata: The bounds in each stratum of the covariates, or in each subgroup of a study.
        falsification: The test of the assumptions. If they are falsified, no range here can be relied on.
        stopped_early: Whether a search ran out of work, so that a larger `budget` may narrow the answer.
        unbounded: Why a study's mean has no bounds, if it has none: "no_limit", "open_limit" or "absent_treatment".
        without_instrument: The `interval`, or for a known distribution the bounds, under the same limit with the
            instrument left out. None if there is no limit, no instrument, or no such range to compare.
    """

    table: Table | Description
    assumptions: Assumptions
    estimand: Estimand
    lower: float | None
    upper: float | None
    interval: Pair | None
    attained: Pair | None = None
    witnesses: tuple[Witness, Witness] | None = None
    information: Pair | None = None
    least_confounding: float = 0.0
    comparisons: tuple[Comparison, ...] = ()
    strata: tuple[StratumBounds, ...] = ()
    alpha: float = 0.05
    region: Region | Literal["scores"] = "scores"
    falsification: Falsification | None = None
    stopped_early: bool = False
    _violation: Violation | None = None
    unbounded: str | None = None
    without_instrument: Pair | None = None

    _shown = ("empty", "gap", "reason")

    @property
    def empty(self) -> bool:
        """Whether it is proven that no model within the limits fits the table as given."""
        return self.lower is None

    @property
    def outer(self) -> Pair | None:
        """`lower` and `upper` as a pair."""
        return None if self.lower is None or self.upper is None else (self.lower, self.upper)

    @property
    def gap(self) -> float | None:
        """The most by which either outer end can differ from the sharp one. None without witnesses."""
        if self.outer is None or self.attained is None:
            return None
        return max(0.0 if a == b else abs(a - b) for a, b in zip(self.outer, self.attained, strict=True))

    def sentences(self) -> list[str]:
        """Return the ranges in words, the one to report first."""
        return words(self, "ranges").split("\n")

    def _rows(self) -> Rows:
        overall = {
            "interval": self.interval,
            "outer": self.outer,
            "attained": self.attained,
            "information": self.information,
            "without_instrument": self.without_instrument,
        }
        pairs: list[tuple[Level | None, str, Pair | None]] = [(None, *item) for item in overall.items()]
        for part in self.strata:
            pairs += [(part.stratum, "interval", part.interval), (part.stratum, "outer", part.bounds)]
        return [
            {"estimand": self.estimand.kind, "stratum": stratum, "kind": kind, **columns(pair)}
            for stratum, kind, pair in pairs
        ]
