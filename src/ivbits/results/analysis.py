"""The answers to every question about one set of data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, cast

from ivbits.core.arrays import Pair
from ivbits.core.assumptions import Assumptions
from ivbits.core.description import Description
from ivbits.core.public import words
from ivbits.core.record import Fields, picked
from ivbits.core.table import Table
from ivbits.results.bounds import Bounds
from ivbits.results.checks import Balance
from ivbits.results.classical import Classical
from ivbits.results.complier import ComplierEffect
from ivbits.results.extrapolation import Extrapolation
from ivbits.results.falsification import Falsification
from ivbits.results.least import CommonEntropy, LeastInfluence
from ivbits.results.potential_outcomes import PotentialOutcomes
from ivbits.results.ratio import ComplierRatio
from ivbits.results.result import Result, Rows, columns, document
from ivbits.results.sensitivity import Sensitivity
from ivbits.results.strength import Strength


@dataclass(frozen=True, eq=False, repr=False)
class Findings(Result):
    """The figures of an `Analysis`, which describes them."""

    falsification: Falsification | None = None
    bounds: Bounds | None = None
    sensitivity: Sensitivity | None = None
    strength: Strength | None = None
    classical: Classical | None = None
    potential_outcomes: PotentialOutcomes | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    unlimited: Bounds | None = None
    complier: ComplierEffect | None = None
    no_complier: str | None = None
    balance: Balance | None = None
    worst_case: Bounds | None = None
    complier_ratio: ComplierRatio | None = None
    extrapolation: Extrapolation | None = None
    no_extrapolation: str | None = None

    @property
    def _main(self) -> Bounds | ComplierEffect:
        return self.bounds or cast(ComplierEffect, self.complier)

    @property
    def table(self) -> Table | Description:
        """The table that was analysed, or the description of the study."""
        return self._main.table

    @property
    def alpha(self) -> float:
        """The error rate of its tests and intervals."""
        return self._main.alpha

    @property
    def assumptions(self) -> Assumptions:
        """What was assumed."""
        part = self.bounds or self.falsification
        return part.assumptions if part else Assumptions()

    @property
    def common_entropy(self) -> CommonEntropy | None:
        """The least entropy that a table needs."""
        return None if self.sensitivity is None else self.sensitivity.least_confounding

    @property
    def least_influence(self) -> LeastInfluence | None:
        """The least influence that the data need."""
        return None if self.sensitivity is None else self.sensitivity.least_influence

    def summary(self, details: bool = False) -> str:
        """Return the answer in words: on one screen, as `print` shows it, or with all its `details`."""
        return words(self, details)

    def to_dict(self) -> Fields:
        names = "falsification bounds unlimited common_entropy least_influence sensitivity strength balance classical"
        return document(
            self.table,
            **picked(self, f"{names} potential_outcomes worst_case complier_ratio extrapolation"),
            complier_effect=self.complier,
        )

    def _rows(self) -> Rows:
        ranges: dict[str, Pair | None] = {}
        values: Fields = {}
        if found := self.bounds:
            pairs = {
                "confidence interval": found.interval,
                "bounds": found.outer,
                "attained": found.attained,
                "Theorem 4.2": found.information,
            }
            others = {"with no limit": self.unlimited, "with any lost outcomes": self.worst_case}
            pairs |= {name: one.interval or one.outer for name, one in others.items() if one}
            ranges |= {f"{found.estimand.name}, {name}": pair for name, pair in pairs.items()}
            values |= {other.name: other.value for other in found.comparisons}
        for name, least in (("confounding", self.common_entropy), ("influence", self.least_influence)):
            if least:
                ranges[f"least {name} (bits)"] = least.lower, least.upper
                values[f"least {name}, confidence limit (bits)"] = least.confidence_limit
        if self.falsification:
            values["p-value of the assumptions"] = self.falsification.p_value
        if tipping := self.sensitivity:
            values |= {
                "breakdown influence (bits)": tipping.influence_breakdown,
                "breakdown confounding (bits)": tipping.breakdown,
                "breakdown leakage (bits)": tipping.leakage_breakdown,
            }
        if effect := self.complier:
            ranges["complier effect, confidence set"] = effect.interval
            values |= {"complier effect": effect.estimate, "first-stage F": effect.first_stage_f}
        if ratio := self.complier_ratio:
            ranges[f"complier {ratio.estimand}, confidence set"] = ratio.interval
            values[f"complier {ratio.estimand}"] = ratio.estimate
        if self.extrapolation:
            ranges["extrapolated effect, confidence interval"] = self.extrapolation.interval
        if self.strength:
            values["first-stage F"] = self.strength.statistic
        return [
            *({"quantity": key, **columns(pair)} for key, pair in ranges.items()),
            *({"quantity": key, "value": value} for key, value in {**values, "people": self.table.n}.items()),
        ]
