"""Checks on an instrument that need no limit on confounding."""

from dataclasses import dataclass
from typing import Any

from ivbits.core.public import public
from ivbits.core.record import Record
from ivbits.core.variable import Level
from ivbits.results.result import Result, Rows


@public
@dataclass(frozen=True)
class Monotonicity(Record):
    """Kitagawa's test of no defiers, and where the data come nearest to failing it.

    Attributes:
        p_value: For the whole search, over arms, their order and ranges of the outcome.
        arms: Two levels of the instrument, in the declared order or in that which the data contradict less.
        treatments, outcomes: The first and the last value of a range of each. `outcomes` is None for any outcome.
        rises: Whether no defiers makes the share of people in both ranges rise from the first arm to the second.
        gap: How far that share moves the other way, given the covariates.
    """

    p_value: float
    arms: tuple[Level, Level]
    treatments: tuple[Level, Level]
    outcomes: tuple[Level, Level] | None
    rises: bool
    gap: float


@public
@dataclass(frozen=True)
class Association(Record):
    """A variable's link to the instrument.

    Attributes:
        difference: In its mean, between two arms or for a unit of the instrument. None with more instruments.
        correlation: With the instrument, or with the mixture of several that fits it best.
        p_value: NaN for a placebo that cannot be tested, since the instrument does not vary where it is known.
    """

    name: str
    difference: float | None
    correlation: float
    p_value: float


@public
@dataclass(frozen=True, eq=False, repr=False)
class Balance(Result):
    """Whether the instrument goes with things that it should not affect.

    Attributes:
        covariates: Each one's link, with nothing adjusted. The analyses adjust for these, so a link falsifies nothing.
        placebos: Each placebo outcome's link, given the covariates. A sound instrument has none.
        per_instrument: The one instrument, or the arm that is set against the other.
    """

    table: Any
    alpha: float
    covariates: tuple[Association, ...]
    placebos: tuple[Association, ...]
    per_instrument: str | None

    _shown = ("imbalanced", "failed_placebos")

    @property
    def imbalanced(self) -> tuple[str, ...]:
        """The covariates with a link, at level `alpha` for all of them together."""
        return self._linked(self.covariates)

    @property
    def failed_placebos(self) -> tuple[str, ...]:
        """The placebo outcomes with a link, at level `alpha` for all of them together."""
        return self._linked(self.placebos)

    def _linked(self, links: tuple[Association, ...]) -> tuple[str, ...]:
        return tuple(one.name for one in links if one.p_value * len(links) <= self.alpha)

    def _rows(self) -> Rows:
        kinds = {"covariate": self.covariates, "placebo": self.placebos}
        return [{"kind": kind, **one.to_dict()} for kind, links in kinds.items() for one in links]
