"""What a user assumes about the hidden confounder and the instrument."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, TypedDict, cast, get_args

import numpy as np

from ivbits.core.cells import checked_array
from ivbits.core.information import entropy, share_apart
from ivbits.core.numbers import bits, proportion, real_number
from ivbits.core.public import public
from ivbits.core.record import Fields
from ivbits.core.seeds import whole_number
from ivbits.core.variable import Level, as_list
from ivbits.errors import InputError, Parameter

_MOST_KNOWN_STATES = 200

Response = Literal["helps", "harms"]


class Assumed(TypedDict, total=False):
    """The keywords, besides `confounding`, that state assumptions. See `Assumptions`."""

    influence: "float | Influence | None"
    prevalence: float | None
    marginal: Sequence[float] | None
    states: int | None
    leakage: float
    exchangeable: bool | None
    no_defiers: bool
    like: str | Sequence[str] | None
    times: float | None
    response: Response | None
    attrition: bool | float | None


@public
@dataclass(frozen=True)
class Influence:
    """What a confounder U tells about the data, given the covariates V, in bits. A part left out has no limit.

    Attributes:
        instrument: I(U; Z | V), which is zero for an exchangeable instrument.
        treatment: I(U; X | Z, V).
        outcome: I(U; Y | X, Z, V).
        total: Their sum, I(U; Z, X, Y | V).
    """

    instrument: float | None = None
    treatment: float | None = None
    outcome: float | None = None
    total: float | None = None

    def __post_init__(self) -> None:
        for name, given in asdict(self).items():
            vars(self)[name] = _limit(f"The {name} influence", given)

    def __bool__(self) -> bool:
        return any(part is not None for part in asdict(self).values())

    def to_dict(self) -> Fields:
        """Return the parts by name."""
        return asdict(self)


@public
@dataclass(frozen=True)
class Assumptions:
    """The limits under which a result holds. U stands for all hidden confounding together.

    Attributes:
        confounding: θ. The entropy of U is at most this many bits. None sets no limit.
        prevalence: U is a yes-or-no factor that this share of people has.
        marginal: U's states have these probabilities.
        states: U has at most this many states.
        leakage: φ. The instrument reaches the outcome, other than through the treatment, only by a mediator
            of at most this many bits.
        exchangeable: The instrument is independent of U, as it is when randomised. By default True, unless
            `influence` gives the instrument a part, or `like` is given.
        no_defiers: The instrument moves everyone the same way: along its levels if their order was declared, and
            otherwise along some order.
        influence: What U can tell about the data, in bits: a total, or an `Influence` with its parts.
        like: For a study, a covariate or a list of them. U has no more influence, in any part, than a twin of
            theirs: a hidden factor that acts as they do, and is independent of them given the other covariates.
        times: How many such twins U may amount to. By default 1.
        response: "helps" says that the treatment never lowers anyone's outcome, and "harms" that it never raises it,
            each along the order of its levels.
        attrition: True keeps in the people with no outcome, who could have had any. A number is the most by which
            their risk differs from that of the rest in their stratum, arm and treatment. True is stored as 1.
        benchmark: In a result, the influence that was measured for `like`.
        twin: The limits that follow from it, with None for a part that has none. None in a result of version 0.2.0
            or before, whose limits were `times` the benchmark, and too small for a twin.
        variances: In a result for a study's mean, pairs of a treatment and the most variance in the outcome under it
            that U explains. They take the place of the outcome's part of the influence.
    """

    confounding: float | None = None
    prevalence: float | None = None
    marginal: Sequence[float] | None = None
    states: int | None = None
    leakage: float = 0.0
    exchangeable: bool | None = None
    no_defiers: bool = False
    influence: float | Influence | None = None
    like: str | Sequence[str] | None = None
    times: float | None = None
    response: Response | None = None
    attrition: bool | float | None = None
    benchmark: Influence | None = field(default=None, init=False)
    variances: tuple[tuple[Level, float], ...] | None = field(default=None, init=False)
    twin: Influence | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        for name in ("exchangeable", "no_defiers"):
            if getattr(self, name) not in (True, False, None):
                raise InputError(Parameter(name), f" must be True or False, not {getattr(self, name)!r}.")
        if self.response not in (None, *get_args(Response)):
            raise InputError(Parameter("response"), f" must be helps or harms, not {self.response!r}.")
        own, influence, unstated = vars(self), self.parts, self.exchangeable is None
        for name, check in _CHECKS.items():
            if own[name] is not None:
                own[name] = check(name, own[name])
        own.update(
            _checked_likeness(self.like, self.times),
            leakage=bits("leakage", self.leakage),
            exchangeable=not influence.instrument and self.like is None
            if unstated
            else bool(self.exchangeable),
            no_defiers=bool(self.no_defiers),
            influence=influence or None,
        )
        given = [
            name for name in ("prevalence", "marginal", "confounding", "states") if own[name] is not None
        ]
        if len(given) > 1 and given[0] in ("prevalence", "marginal"):
            first, second = map(Parameter, given[:2])
            raise InputError(
                first,
                " and ",
                second,
                " cannot be combined: ",
                first,
                " already fixes the confounder's distribution.",
            )
        if self.no_defiers and not self.exchangeable:
            if unstated:
                raise InputError(
                    Parameter("no_defiers"),
                    " needs an instrument that is independent of the hidden factors, but ",
                    Parameter("influence" if self.like is None else "like"),
                    " lets it depend on them. If it is independent, add ",
                    Parameter("exchangeable", True),
                    ".",
                )
            raise InputError(
                Parameter("no_defiers"),
                " and ",
                Parameter("exchangeable", False),
                " cannot be combined: the arms of a confounded instrument hold different people.",
            )

    def measured(self, **found: object) -> "Assumptions":
        """Return the assumptions with the `benchmark`, `twin` and `variances` that a study gave them."""
        known = replace(self)
        vars(known).update(found)
        return known

    def without_limits(self) -> "Assumptions":
        """Return what is assumed of everything but the confounder."""
        return replace(
            self,
            confounding=None,
            prevalence=None,
            marginal=None,
            states=None,
            influence=None,
            like=None,
            times=None,
        )

    def without_instrument(self) -> "Assumptions":
        """Return the same limits with the instrument left out. What U told about it may then reach the treatment."""
        parts = self.parts
        through = 0.0 if self.exchangeable else parts.instrument
        treatment = None if through is None or parts.treatment is None else through + parts.treatment
        influence = replace(parts, instrument=None, treatment=treatment)
        return replace(self, influence=influence, leakage=0.0, exchangeable=None, no_defiers=False)

    def keywords(self) -> Assumed:
        """Return the keywords that state these assumptions, together with `confounding`."""
        return cast(Assumed, {name: getattr(self, name) for name in Assumed.__annotations__})

    @property
    def limited(self) -> bool:
        """Whether anything limits the confounder."""
        return bool(self.influence or self.like) or self.most_entropy < math.inf

    @property
    def parts(self) -> Influence:
        """The limit on influence, in which every part is None if there is none."""
        if self.influence is None or isinstance(self.influence, Influence):
            return self.influence or Influence()
        return Influence(total=bits("influence", self.influence))

    @property
    def weights(self) -> tuple[float, ...] | None:
        """U's known distribution, heaviest first, with no zeros."""
        marginal = self.marginal if self.prevalence is None else (self.prevalence, 1 - self.prevalence)
        return None if marginal is None else tuple(sorted(filter(None, marginal), reverse=True))

    @property
    def most_entropy(self) -> float:
        """The largest H(U) that the limits together allow."""
        counted = entropy(self.weights) if self.weights else math.log2(self.states or math.inf)
        return counted if self.confounding is None else min(self.confounding, counted)

    def to_dict(self) -> Fields:
        """Return the limits, and each entropy as a share of the population."""
        confounding = None if self.confounding is None else share_apart(self.confounding)
        return {**asdict(self), "confounding_share": confounding, "leakage_share": share_apart(self.leakage)}


def _limit(name: str, given: object) -> float | None:
    """Return a limit in bits, or None if there is none."""
    return None if given is None or (limit := bits(name, given)) == math.inf else limit


def _checked_attrition(name: str, given: object) -> float | None:
    if isinstance(given, bool | np.bool_):
        return 1.0 if given else None
    limit = real_number(name, given)
    if not 0 <= limit <= 1:
        raise InputError(Parameter(name), f" is a difference in risk, from 0 to 1, not {limit:g}.")
    return limit


def _checked_likeness(like: str | Sequence[str] | None, times: float | None) -> Fields:
    if like is None:
        if times is not None:
            raise InputError(
                Parameter("times"),
                " multiplies a covariate's influence. Name one with ",
                Parameter("like"),
                ".",
            )
        return {}
    names = tuple(map(str, as_list(like)))
    if not names:
        raise InputError(Parameter("like"), " must name at least one covariate.")
    multiple = 1.0 if times is None else real_number("times", times)
    if not 0 <= multiple < math.inf:
        raise InputError(Parameter("times"), f" must be a finite number of at least 0, not {multiple:g}.")
    return {"like": names, "times": multiple}


def _checked_marginal(name: str, given: Any) -> tuple[float, ...]:
    marginal = checked_array(given, "The confounder's probabilities")
    if marginal.ndim != 1 or abs(marginal.sum() - 1) > 1e-6 or marginal.size > _MOST_KNOWN_STATES:
        raise InputError(
            Parameter(name),
            f" must list at most {_MOST_KNOWN_STATES} probabilities that sum to 1, but its "
            f"{marginal.size} sum to {marginal.sum():.8g}.",
        )
    return tuple((marginal / marginal.sum()).tolist())


# For the keywords that may be None. Each returns the value to keep.
_CHECKS = {
    "confounding": _limit,
    "prevalence": proportion,
    "marginal": _checked_marginal,
    "states": whole_number,
    "attrition": _checked_attrition,
}
