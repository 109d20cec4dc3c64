"""The complier effect as a ratio."""

from dataclasses import dataclass
from typing import Any, Literal

from ivbits.core.arrays import Pair
from ivbits.core.public import public
from ivbits.results.complier import ComplierEffect, ConfidenceSet, Difference, LocalEffect, hull, row_of_set
from ivbits.results.result import Result, Rows

RatioName = Literal["risk_ratio", "odds_ratio"]
RATIOS: tuple[RatioName, ...] = "risk_ratio", "odds_ratio"


@public
@dataclass(frozen=True, eq=False, repr=False)
class ComplierRatio(Result):
    """The compliers' risk ratio or odds ratio, or for a treatment that is an amount, the ratio for each unit.

    Attributes:
        estimate: NaN with no first stage.
        confidence_set: One interval or two, within [0, ∞].
        difference: The complier effect as a risk difference, with the first stage and all that stands beside it.
        risks: The compliers' risk under control, and when treated. Empty for an amount.
        model: For an amount, what is assumed of the risk: "logistic" or "log-linear" in the predicted treatment.
    """

    estimand: RatioName
    estimate: float
    confidence_set: ConfidenceSet
    difference: ComplierEffect
    risks: tuple[LocalEffect, ...] = ()
    model: str | None = None

    _shown = ("interval", "intention_to_treat")

    @property
    def interval(self) -> Pair:
        """The hull of the confidence set, which may be infinite."""
        return hull(self.confidence_set)

    @property
    def intention_to_treat(self) -> Difference | None:
        """That of the `difference`."""
        return self.difference.intention_to_treat

    @property
    def table(self) -> Any:
        """The table, or the study's description."""
        return self.difference.table

    def _rows(self) -> Rows:
        return [
            row_of_set(self.estimand, self.estimate, self.confidence_set),
            *map(LocalEffect.row, self.risks),
        ]
