"""From the compliers' effect to everyone's."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any

from ivbits.api.bounds import bounds
from ivbits.api.complier_effect import complier_effect
from ivbits.complier.coding import Coding
from ivbits.complier.confounding import Limit
from ivbits.core.arrays import Pair
from ivbits.core.numbers import proportion
from ivbits.core.progress import showing
from ivbits.core.variable import Level
from ivbits.errors import InputError, Parameter
from ivbits.results.bounds import Bounds
from ivbits.results.extrapolation import Extrapolation
from ivbits.studies.extrapolation.multiples import extrapolation
from ivbits.studies.extrapolation.subvector import EVERY_VALUE
from ivbits.studies.study import Study


@showing("Fitting")
def extrapolate(
    study: Study,
    *,
    like: str | Sequence[str] | None = None,
    times: float = 1.0,
    treated: Level | None = None,
    control: Level | None = None,
    event: Level | Sequence[Level] | None = None,
    alpha: float = 0.05,
) -> Extrapolation:
    """Carry the complier effect over to everyone (ATE) and to the treated (ATT), and say what would overturn it.

    Confounding has no limit. The limit is on how far the compliers' effects differ from other people's: by the
    covariates, and by a hidden factor that changes both take-up and the effect as one of them does. The instrument
    must be as good as random given the covariates, and meet the exclusion restriction.

    Args:
        study: A study with covariates, from `adjust`. The treatment may be binary or a dose.
        like: The benchmark, which is required: a covariate, or a list taken together. The hidden factor is an
            independent twin of the part that the other covariates leave unexplained.
        times: How many times as strong it may be. It has √times the benchmark's slopes, in take-up and, with either
            sign, in the effect. With 0, only the covariates change the effect.
        treated: The treated level of a treatment that has two, where that is not plain.
        control: The level that it is set against.
        event: The outcome's level, or levels, whose chance is wanted in place of its mean.
        alpha: The chance that the interval misses.

    Returns:
        The `estimate` if only the covariates change the effect, the `interval` if the hidden factor does too, the
        `breakdown` multiple at which its sign is lost, and the effect `on_treated`. If the data prove nothing, the
        interval is unbounded, and `failure` says why.

    Raises:
        InputError: If the covariates determine the instrument, the other covariates determine `like`, or the effect
            varies with too many levels.

    Notes:
        The effect is taken to be linear in the covariates and in any dose. Squares, rare levels and small fixed
        effects join only where a test shows them, and it can miss them. The twin is defined within a model of take-up:
        logistic for a binary treatment, and else linear. A factor of another shape, or one that acts otherwise in the
        two arms, is not covered even if it is weaker. No data can confirm the limit.

        The interval holds a subvector Anderson–Rubin set, so it allows for weak first stages, those of the
        instrument's products with the covariates too, and for error in the benchmark. For the chance of an event it
        is cut to the interval of `bounds` with no limit, which may itself miss.

    See Also:
        `complier_effect`, which needs no model of the effect. `bounds`, which limits confounding instead.

    Examples:
        >>> import ivbits, numpy as np, pandas as pd
        >>> v, hidden, noise, coin = np.random.default_rng(0).normal(size=(4, 20_000))
        >>> took = (coin > 0) & (v + hidden + 3 * noise > 2)
        >>> rows = pd.DataFrame({"v": v, "z": coin > 0, "x": took, "y": took * (2 + (v + hidden) / 2) + noise})
        >>> study = ivbits.adjust(rows, instrument="z", treatment="x", outcome="y", covariates=["v"], linear=True)
        >>> found = ivbits.extrapolate(study, like="v")
        >>> found.interval[0] < 2 < found.covariates_only[0]
        True
    """
    if not (isinstance(study, Study) and like and study.description.instruments):
        raise InputError(
            "Extrapolating needs a study with an instrument and covariates, from ",
            Parameter("adjust"),
            ", and one of them as the benchmark, in ",
            Parameter("like"),
            ".",
        )
    alpha, times = proportion("alpha", alpha), 0.0 if times == 0 else Limit.of(like, times, None).times
    coding, group = Coding.of(study.description, treated, control, event), study.covariate_group(like)
    chance = coding.units.events and coding.units.per == "level"

    @cache
    def no_limit(on_treated: bool) -> Bounds | None:
        if chance:
            with suppress(InputError):  # The instrument has no arms, or too many.
                estimand: Any = "effect_on_treated" if on_treated else "risk_difference"
                return bounds(
                    study, estimand=estimand, treated=treated, control=control, event=event, alpha=alpha
                )
        return None

    def possible(on_treated: bool) -> Pair:
        return ((found := no_limit(on_treated)) and found.interval) or (
            (-1.0, 1.0) if chance else EVERY_VALUE
        )

    answer, tested = extrapolation(study, coding, group, times, alpha, possible), no_limit(False)
    several = len(study.description.instruments) > 1 or len(study.description.instrument) != 2
    return replace(
        answer,
        falsified=bool(tested and tested.falsification and tested.falsification.falsified),
        disagree=several
        and complier_effect(study, treated=treated, control=control, event=event, alpha=alpha).disagree,
    )
