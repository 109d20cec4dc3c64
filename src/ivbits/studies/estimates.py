"""A study, what is assumed of it, and every lower bound that has been estimated so far."""

import math
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np

from ivbits.core.arrays import Pair
from ivbits.core.assumptions import Assumptions
from ivbits.core.defaults import discrete_treatment
from ivbits.core.description import Description
from ivbits.core.estimand import Estimand
from ivbits.core.numbers import proportion
from ivbits.errors import InputError, Parameter
from ivbits.studies.events.attrition import Lost
from ivbits.studies.events.scores import Events
from ivbits.studies.lower_bounds import LowerBound, Request, estimated
from ivbits.studies.means.method import Means, TwoValues
from ivbits.studies.method import Goal, Limit, Method
from ivbits.studies.nuisance.crossfit import CrossFit
from ivbits.studies.nuisance.fit import Target
from ivbits.studies.nuisance.no_instrument import without_instrument
from ivbits.tables.model_class import check_direction, check_lost, influence_limit, monotone_response


class Estimates:
    """Every answer about a study comes from one of these, so that the answers agree.

    Attributes:
        limit: The user's limit. A limit on entropy is served as the same limit on the total influence.
        rate: `alpha`, shared among any cuts that were tried in choosing bins.
        alone: Whether there is no instrument.
        randomised: Whether the user said that the instrument is exchangeable, so that no benchmark moves it.
    """

    def __init__(
        self,
        study: CrossFit,
        assumptions: Assumptions,
        randomised: bool = False,
        alpha: float = 0.05,
        region: str = "profile",
        effort: float = 1.0,
    ) -> None:
        self.alpha, self.effort = proportion("alpha", alpha), effort
        _refuse_unsound(study, assumptions, region)
        self._seen, self._response = study, monotone_response(assumptions, study.description)
        self._reach = None if study.with_lost is None else assumptions.attrition
        self.study = study if self._reach is None else study.with_lost or study
        self.rate = self.alpha / study.description.cuts_tried
        self.alone = len(study.description.instrument) == 1
        bits = influence_limit(assumptions.parts)
        self.limit = Limit(
            replace(bits, total=min(bits.total, assumptions.most_entropy)),
            study.covariate_group(assumptions.like) if assumptions.like else (),
            1.0 if assumptions.times is None else assumptions.times,
            self.alone or bool(assumptions.exchangeable),
        )
        self.assumptions, self.randomised = assumptions, self.alone or randomised
        self._by_attrition: dict[float, Self] = {}
        self._methods: dict[tuple[object, ...], Method] = {}
        self._lower_bounds: dict[Request, LowerBound] = {}
        self._anchors: Sequence[Limit] = ()

    @property
    def table(self) -> Description:
        """The study as a result describes it."""
        return replace(self.study.description, attrition=self._reach)

    def _of(self, study: CrossFit, assumptions: Assumptions) -> Self:
        return type(self)(study, assumptions, self.randomised, self.alpha, effort=self.effort)

    def with_attrition(self, limit: float) -> Self:
        """Return the problem under another limit on the missing outcomes."""
        if limit == self.assumptions.attrition:
            return self
        if limit not in self._by_attrition:
            self._by_attrition[limit] = self._of(self._seen, replace(self.assumptions, attrition=limit))
        return self._by_attrition[limit]

    def without_instrument(self) -> Self:
        """Return the problem under the same limit, for the treatment and the outcome alone."""
        return self._of(without_instrument(self._seen), self.assumptions.without_instrument())

    def unlimited(self, exchangeable: bool | None = None) -> Self:
        """Return the problem with no limit on the confounder. It shares all that either estimates."""
        other = copy(self)
        other.limit = (
            self.limit.lifted() if exchangeable is None else Limit(exchangeable=exchangeable or self.alone)
        )
        # No defiers narrows no range of a study. It is only tested.
        other.assumptions = replace(
            self.assumptions.without_limits(), exchangeable=other.limit.exchangeable, no_defiers=False
        )
        other._by_attrition = {}
        return other

    def possible(self, estimand: Estimand) -> Pair:
        """Return the values that an estimand can take under any monotone response."""
        if not (self._response and estimand.compares):
            return estimand.extremes
        scores = (
            estimand.low
            if estimand.events
            else np.array(estimand.outcome.numbers or range(len(self._response.outcomes)))
        )
        return estimand.with_sign(self._response.direction(estimand.control, estimand.treated, scores))

    def assumed(self, estimand: Estimand | None = None) -> Assumptions:
        """Return the assumptions as a result states them."""
        limit, method = self.limit, estimand and not estimand.events and self.method(estimand)
        return self.assumptions.measured(
            benchmark=self.study.benchmark(limit.like).influence if limit.like else None,
            twin=limit.twin(self.study).influence if limit.like else None,
            variances=method.variances(limit) if limit and isinstance(method, Means) else None,
        )

    def method(self, estimand: Estimand, effort: float = 1.0) -> Method:
        """Return what scores an estimand's outcome."""
        check_direction(self.assumptions, estimand)
        if self._reach is not None and not self.allows_attrition(estimand):
            raise InputError(
                Parameter("attrition"),
                f" is not available for a study's {estimand.name}. Ask for the chance "
                "of an event over everyone, or use a table.",
            )
        pair, values = (estimand.treated, estimand.control), estimand.outcome.numbers or ()
        if estimand.events:
            return self.events(self.study.event(estimand.events), *pair, effort)
        low, high = estimand.low.item(), estimand.high.item()
        if estimand.two_valued:
            event = self.events(self.study.event([values.index(high)]), *pair, effort)
            return self._kept((event,), lambda: TwoValues(event, estimand.treated, low, high))
        if self.assumptions.most_entropy < math.inf:
            raise _entropy_and_a_mean()
        return self._kept((estimand.kind, pair, low, high), lambda: Means(self.study, estimand))

    def allows_attrition(self, estimand: Estimand) -> bool:
        """Say whether the study has people with no outcome, and can keep them in for an estimand."""
        event = bool(estimand.events) or estimand.two_valued
        return self._seen.with_lost is not None and event and not estimand.on_treated

    def events(self, event: Target, treated: int, control: int, effort: float = 1.0) -> Method:
        """Return what scores an event, with a multiple of the usual work."""
        key = event.name, treated, control, effort
        about = (
            self.study,
            event,
            treated,
            control,
            effort * self.effort,
            self._direction(event, treated, control),
        )
        return self._kept(key, lambda: Events(*about) if self._reach is None else Lost(*about, self._reach))

    def _direction(self, event: Target, treated: int, control: int) -> int:
        """Return the way in which a monotone response moves an event, by trying the event on each outcome."""
        if not self._response:
            return 0
        outcome, levels = self.study.description.outcome, np.arange(len(self._response.outcomes))
        values = np.array(outcome.numbers or (-math.inf, math.inf))
        each = replace(self.study.sample, axes={"y": levels}, numbers={outcome.name: values})
        return self._response.direction(control, treated, event.values(each))

    def _kept(self, key: tuple[Any, ...], make: Callable[[], Method]) -> Method:
        if key not in self._methods:
            self._methods[key] = make()
        return self._methods[key]

    def lower_bounds(self, requests: Sequence[Request]) -> list[LowerBound]:
        """Answer requests, with one pass over the rows for all that are new."""
        requests = [replace(request, limit=_plainest(request.limit)) for request in requests]
        if self._anchors:
            return [self._interpolated(request) for request in requests]
        return self._estimated(requests)

    def _estimated(self, requests: Sequence[Request]) -> list[LowerBound]:
        if new := [request for request in dict.fromkeys(requests) if request not in self._lower_bounds]:
            self._lower_bounds.update(zip(new, estimated(self.study, new), strict=True))
        return [self._lower_bounds[request] for request in requests]

    def between(self, anchors: Sequence[Limit]) -> Self:
        """Return the problem, answering each limit by the best duals of a few anchors with the same parts."""
        other = copy(self)
        other._anchors = anchors
        return other

    def _interpolated(self, request: Request) -> LowerBound:
        if not request.limit:
            return self._estimated([request])[0]
        anchored = self._estimated([replace(request, limit=anchor) for anchor in self._anchors])
        lower_bounds = [lower_bound.under(request.limit) for lower_bound in anchored]
        return max(lower_bounds, key=lambda lower_bound: lower_bound.lower(self.rate / 2))

    def tests(self, limit: Limit, estimand: Estimand | None = None) -> list[Request]:
        """Return lower bounds on zero. Each sees the two commonest treatments, and one way to split the outcome."""
        if limit and estimand is not None and isinstance(method := self.method(estimand), Means):
            # A mean's limit is on variance, which says nothing of events. They still test the instrument.
            return [Request(method, Goal(), limit), *self.tests(limit.lifted())]
        levels = len(discrete_treatment(self.study.description))
        sizes = np.bincount(self.study.sample.x, minlength=levels)
        control, treated = sorted(np.argsort(-sizes, kind="stable")[:2].tolist())
        return [Request(self.events(event, treated, control), Goal(), limit) for event in _splits(self.study)]

    def evidence(self, limit: Limit, estimand: Estimand | None = None) -> list[LowerBound]:
        """Return the lower bounds of `tests`, as they are where the limit only just holds."""
        return [one.at_the_boundary() for one in self.lower_bounds(self.tests(limit, estimand))]

    def p_value(self, limit: Limit, estimand: Estimand | None = None) -> float:
        """Test a limit, together with the instrument."""
        lower_bounds = self.evidence(limit, estimand)
        return min(
            len(lower_bounds)
            * min(lower_bound.p_value for lower_bound in lower_bounds)
            * self.alpha
            / self.rate,
            1.0,
        )


def _plainest(limit: Limit) -> Limit:
    """No multiple of any covariate is the same limit, whichever is named."""
    if limit.like and not limit.times:
        return Limit(replace(limit.bits, total=0.0), exchangeable=limit.exchangeable)
    return limit


def _splits(study: CrossFit) -> list[Target]:
    """Return up to three events: the quartiles of an outcome with an order, or else its commonest levels."""
    outcome, sample = study.description.outcome, study.sample
    if len(outcome) == 2:
        return [study.y]
    if not len(outcome) or (outcome.numbers is not None and outcome.name in sample.numbers):
        values = sample.numbers[outcome.name]
        cuts = np.unique(
            np.quantile(values, [0.25, 0.5, 0.75], method="lower").clip(max=np.unique(values)[-2])
        )
        return [study.above(cut) for cut in cuts]
    if outcome.cuts is not None or outcome.ordered:
        tops = np.unique(np.quantile(sample.y, [0.25, 0.5, 0.75], method="lower").clip(max=len(outcome) - 2))
        return [study.event(range(top + 1, len(outcome))) for top in tops]
    return [study.event([level]) for level in np.argsort(-np.bincount(sample.y), kind="stable")[:3].tolist()]


def _entropy_and_a_mean() -> InputError:
    return InputError(
        "A limit on the confounder's entropy does not bound a study's mean, since a rare group could have any outcome. "
        "Limit the variance that it explains, with ",
        Parameter("like"),
        " or ",
        Parameter("influence"),
        ". Or use a table, with ",
        Parameter("bins"),
        " and ",
        Parameter("outcome_range"),
        ".",
    )


def _refuse_unsound(study: CrossFit, assumptions: Assumptions, region: str) -> None:
    if assumptions.response or assumptions.attrition is not None:
        _ = study.x  # Both are about treatments with levels.
    if assumptions.attrition is not None:
        check_lost(study.description, placed=study.with_lost is not None)
    if assumptions.leakage:
        raise InputError(
            Parameter("leakage"),
            " is not available for an adjusted study. Leave it out, or make strata with ",
            Parameter("covariates"),
            " in a table.",
        )
    if assumptions.no_defiers and study.z.levels == 1:
        raise InputError(Parameter("no_defiers"), " is about an instrument, but the study has none.")
    if region != "profile":
        raise InputError(
            Parameter("region"),
            " is for a table. A study's intervals come from the mean of a score, in large samples.",
        )
    if not study.description.checked and len(study.description.instrument):
        raise InputError(
            "A learner that fits poorly would make these bounds narrow and wrong, so they need ",
            Parameter("check_learner", True),
            ".",
        )
