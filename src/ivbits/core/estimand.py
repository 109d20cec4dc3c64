"""The causal quantity that is to be bounded."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypedDict, get_args

import numpy as np

from ivbits.core import defaults
from ivbits.core.arrays import Floats, Pair
from ivbits.core.contrast import Contrast
from ivbits.core.description import Description
from ivbits.core.numbers import real_number
from ivbits.core.public import public, words
from ivbits.core.table import Table
from ivbits.core.variable import Level, Variable
from ivbits.errors import InputError, Parameter

EstimandName = Literal[
    "risk_difference",
    "risk_ratio",
    "odds_ratio",
    "risk",
    "effect_on_treated",
    "mean_difference",
    "mean",
    "mean_effect_on_treated",
]


class Asked(TypedDict, total=False):
    """The keywords that choose the estimand. See `Estimand.of`."""

    estimand: EstimandName
    treated: Level | None
    control: Level | None
    event: Level | Sequence[Level] | None
    outcome_range: Pair | None


@public
@dataclass(frozen=True, eq=False)
class Estimand:
    """A quantity made of E[score(Y_treated)] and E[score(Y_control)].

    Attributes:
        treated, control, events: Positions on the table's axes.
        low, high: The least and the greatest score of each outcome level. They differ only within bins.
            A study's mean takes the outcome's own values, so it has one pair, which may be infinite.
    """

    kind: EstimandName
    treatment: Variable
    outcome: Variable
    treated: int
    control: int
    events: tuple[int, ...]
    low: Floats
    high: Floats

    @classmethod
    def of(
        cls,
        table: Table | Description,
        *,
        estimand: EstimandName = "risk_difference",
        treated: Level | None = None,
        control: Level | None = None,
        event: Level | Sequence[Level] | None = None,
        outcome_range: Pair | None = None,
        in_full: bool = False,
    ) -> "Estimand":
        """Resolve levels given by label, as `ivbits.bounds` describes. `in_full` says that each outcome is kept."""
        if estimand not in get_args(EstimandName):
            raise InputError(
                Parameter("estimand"),
                f" must be one of {', '.join(get_args(EstimandName))}, not {estimand!r}.",
            )
        treatment, outcome = table.treatment, table.outcome
        compares = estimand not in ("risk", "mean")
        treated_at, control_at = defaults.contrast(table, treated, control, compares=compares)

        events: tuple[int, ...] = ()
        if estimand.startswith("mean"):
            if outcome.by:
                raise InputError(
                    f"With a time to an event, the levels of {outcome.name!r} only name events, so they have no mean. "
                    "Ask for a risk with ",
                    Parameter("estimand"),
                    ".",
                )
            if event is not None:
                raise InputError(
                    Parameter("event"),
                    " cannot be combined with ",
                    Parameter("estimand", estimand),
                    ", which uses every level.",
                )
            low, high = (_ends if in_full else _values)(outcome, outcome_range)
        else:
            if outcome_range is not None:
                raise InputError(
                    Parameter("outcome_range"),
                    " is for a mean, and cannot be combined with ",
                    Parameter("estimand", estimand),
                    ".",
                )
            mean = {"risk": "mean", "effect_on_treated": "mean_effect_on_treated"}.get(estimand)
            events = defaults.events(table, event, mean or "mean_difference")
            low = high = np.isin(np.arange(len(outcome)), events).astype(float)
        on_treated = estimand.endswith("on_treated")
        if on_treated and table.exact and table.outcome_sample is not None:
            raise InputError(
                "The effect on the treated depends on P(z), which P(x | z) and P(y | z) do not give."
            )
        if on_treated and not table.cells[:, :, treated_at].any():
            raise InputError(
                f"No one has {treatment.phrase(treated_at)}, so there is no effect on the treated."
            )
        return cls(estimand, treatment, outcome, treated_at, control_at, events, low, high)

    @property
    def compares(self) -> bool:
        """Whether it sets the treated level against the control."""
        return self.kind not in ("risk", "mean")

    @property
    def on_treated(self) -> bool:
        """Whether it is an average over those who have the treated level, and not over everyone."""
        return self.kind.endswith("on_treated")

    @property
    def two_valued(self) -> bool:
        """Whether the score has two values and no others, as an event has."""
        return bool(self.events) or sorted(self.outcome.numbers or ()) == [self.low.min(), self.high.max()]

    @property
    def is_ratio(self) -> bool:
        """Whether it runs from 0 to infinity, with 1 for no effect."""
        return self.kind in ("risk_ratio", "odds_ratio")

    @property
    def null(self) -> float | None:
        """The value that means no effect."""
        return None if not self.compares else 1.0 if self.is_ratio else 0.0

    def threshold(self, given: float | None) -> float | None:
        """Return the value that a conclusion is about: the one given, or else no effect."""
        value, (least, most) = self.null if given is None else real_number("threshold", given), self.extremes
        if value is not None and not least < value < most:
            raise InputError(
                Parameter("threshold"),
                f" must lie between {least:g} and {most:g}, the ends of the {self.name}, not {value:g}.",
            )
        if self.kind == "odds_ratio" and value != 1:
            raise InputError(
                "An odds ratio's breakdown is found only at 1. For another ",
                Parameter("threshold"),
                ", use ",
                Parameter("estimand", "risk_ratio"),
                ".",
            )
        return value

    @property
    def scale(self) -> float:
        """The range of the scores, which `fraction` divides out."""
        return float(self.high.max() - self.low.min()) or 1.0

    @property
    def offset(self) -> float:
        """What `fraction` leaves out: the estimand is offset + scale · fraction."""
        return 0.0 if self.compares else float(self.low.min())

    @property
    def extremes(self) -> Pair:
        """The values that it can take, whatever the data."""
        if self.is_ratio:
            return 0.0, math.inf
        return (-self.scale, self.scale) if self.compares else (self.offset, float(self.high.max()))

    def with_sign(self, sign: int) -> Pair:
        """Return the values that it can take if no one's own effect has the opposite sign. A sign of 0 says nothing."""
        least, most = self.extremes
        if self.null is None or not sign:
            return least, most
        return (self.null, most) if sign > 0 else (least, self.null)

    def fraction(self, side: int) -> tuple[Contrast, Contrast | None]:
        """Return its numerator and any denominator, scored for the lower (side 0) or the upper (1) end.

        An odds ratio is no such fraction. It gets that of the risk ratio, which is on the same side of 1.
        """
        scores = [(values - self.low.min()) / self.scale for values in (self.low, self.high)]
        numerator, denominator = np.zeros((2, len(self.treatment), len(self.outcome)))
        numerator[self.treated] = scores[side]
        if self.is_ratio:
            denominator[self.control] = scores[1 - side]
            return Contrast(numerator), Contrast(denominator)
        if self.compares:
            numerator[self.control] = -scores[1 - side]
        if not self.on_treated:
            return Contrast(numerator), None
        denominator[self.treated] = 1.0
        return Contrast(numerator, self.treated), Contrast(denominator, self.treated)

    def combine(self, bound: Callable[[int, Floats], Pair | None], joint: Floats) -> Pair | None:
        """Bound it from separate bounds on each E[score(Y_x)]. None if one of those is, or they do not suffice."""
        ends = []
        for level in (self.treated, self.control)[: 1 + self.compares]:
            lower = bound(level, self.low)
            upper = lower if self.high is self.low else bound(level, self.high)
            if lower is None or upper is None:
                return None
            ends.append((lower[0], upper[1]))
        if not self.compares:
            return ends[0]
        (least, most), (least_control, most_control) = ends
        if self.kind == "odds_ratio":
            least, most, least_control, most_control = (
                risk / (1 - risk) if risk < 1 else math.inf
                for risk in (least, most, least_control, most_control)
            )
            if math.inf in (least, least_control):
                return self.extremes
        if self.is_ratio:
            return (
                least / most_control if most_control > 0 else 0.0,
                most / least_control if least_control > 0 else math.inf,
            )
        if not self.on_treated:
            return least - most_control, most - least_control
        if len(self.treatment) > 2:
            return None
        # With two levels, the untreated show their own Y_control, so only the treated make it differ from Y.
        low, high = (float(joint.sum(axis=(0, 1)) @ scores) for scores in (self.low, self.high))
        share = float(joint[:, self.treated].sum())
        return (low - most_control) / share, (high - least_control) / share

    @property
    def name(self) -> str:
        """Its short name, such as "risk difference"."""
        return self.kind.replace("_on_", "_on_the_").replace("_", " ")

    def describe(self) -> str:
        """Say which level is treated, which is the control, and which is the event."""
        return words(self)

    def to_dict(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "treated": self.treatment.levels[self.treated],
            "control": self.treatment.levels[self.control] if self.compares else None,
            "event": [self.outcome.levels[event] for event in self.events],
            "description": self.describe(),
        }


def _values(outcome: Variable, outcome_range: Pair | None) -> tuple[Floats, Floats]:
    """Return the least and the greatest value in each level."""
    if outcome.cuts is None:
        if outcome.numbers is None or outcome.merged:
            raise InputError(
                f"A mean needs a numeric outcome, but {outcome.name!r} has levels {outcome.listing()}."
            )
        if outcome_range is not None:
            raise InputError(
                Parameter("outcome_range"), f" is for a binned outcome, but {outcome.name!r} is not binned."
            )
        values = np.array(outcome.numbers)
        return values, values
    if outcome_range is None:
        raise InputError(
            f"The mean of the binned outcome {outcome.name!r} needs ",
            Parameter("outcome_range"),
            ", its least and greatest possible values.",
        )
    least, most = _covering(outcome, outcome_range, [*outcome.cuts, *(outcome.extent or ())])
    return np.array([least, *outcome.cuts]), np.array([*outcome.cuts, most])


def _ends(outcome: Variable, outcome_range: Pair | None) -> tuple[Floats, Floats]:
    """Return the least and the greatest possible outcome in a study, which keeps the values behind any bins."""
    if len(outcome) and outcome.cuts is None:
        seen = _values(outcome, None)[0].tolist()
        least, most = min(seen), max(seen)
    else:
        seen, least, most = outcome.extent or outcome.cuts or (0.0,), -math.inf, math.inf
    if outcome_range is not None:
        least, most = _covering(outcome, outcome_range, seen)
    return np.array([least]), np.array([most])


def _covering(outcome: Variable, outcome_range: Pair, seen: Sequence[float]) -> Pair:
    if np.shape(outcome_range) != (2,):
        raise InputError(
            Parameter("outcome_range"), " must be two numbers: the least and the greatest outcome."
        )
    least, most = (real_number("Each end of outcome_range", end) for end in outcome_range)
    smallest, largest = min(seen), max(seen)
    if not (-math.inf < least <= smallest and largest <= most < math.inf):
        raise InputError(
            Parameter("outcome_range"),
            f" must be finite and cover the values{' and cuts' * bool(outcome.cuts)} of {outcome.name!r}, "
            f"{smallest:.10g} to {largest:.10g}, but it is {least:g} to {most:g}.",
        )
    return least, most
