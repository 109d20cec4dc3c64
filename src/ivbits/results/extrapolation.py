"""The average effect for everyone, carried over from the compliers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from ivbits.core.arrays import Pair
from ivbits.core.description import Description
from ivbits.core.public import public
from ivbits.core.record import Record
from ivbits.results.complier import Units
from ivbits.results.result import Result, Rows, columns


@public
@dataclass(frozen=True, eq=False)
class AverageEffect(Record):
    """One group's average effect, as `extrapolate` finds it.

    Attributes:
        estimate: If only the covariates change the effect. NaN if the instrument is too weak to give one.
        covariates_only: Its confidence interval.
        bounds: The range of the estimates if a hidden factor changes it too, without sampling error.
        interval: The confidence interval with that factor.
    """

    estimate: float
    covariates_only: Pair
    bounds: Pair
    interval: Pair


@public
@dataclass(frozen=True, eq=False, repr=False)
class Extrapolation(Result, AverageEffect):
    """What `extrapolate` returns: the `AverageEffect` for everyone (ATE), and what would overturn it.

    Attributes:
        like: The benchmark: the covariates that were named, and then any transforms of them.
        times: The multiple of it that was assumed.
        on_treated: The effect on the treated (ATT). None for a dose.
        one_sided: Whether one arm has no one treated. The treated are then compliers, and need no extrapolation.
        breakdown: The greatest multiple at which the interval was found to keep its sign. 0 if it never has one.
        curve: Some multiples, each with the two ends of its interval.
        multiples: For each covariate, how far it sets the compliers' effect apart, over how far `like` does.
        curved: The covariates in which the data show the effect to curve, so that it is taken as quadratic.
        pooled: Those across whose rare levels, or fixed effects, the effect is taken to be the same.
        no_limit: The interval with no limit and no model, within which the answer lies. Finite only for a chance.
        failure: Why the interval is just `no_limit`, if it is: the first stages are "weak", there is "no twin" of that
            multiple to measure, or the model is in "conflict" with those bounds.
        falsified: Whether those bounds' test rejects the instrument.
        disagree: Whether several instruments are shown not to estimate one effect.
    """

    table: Description
    units: Units
    alpha: float
    like: tuple[str, ...]
    times: float
    on_treated: AverageEffect | None
    one_sided: bool
    breakdown: float
    curve: tuple[tuple[float, ...], ...]
    multiples: Mapping[str, float]
    curved: tuple[str, ...]
    pooled: tuple[str, ...]
    no_limit: Pair
    failure: Literal["weak", "no twin", "conflict"] | None
    falsified: bool = False
    disagree: bool = False

    def _rows(self) -> Rows:
        return [
            {"estimand": name, "times": times, "estimate": one.estimate, **columns(pair)}
            for name, one in (("ATE", self), ("ATT", self.on_treated))
            if one
            for times, pair in ((0.0, one.covariates_only), (self.times, one.interval))
        ]
