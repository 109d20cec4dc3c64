"""Estimated lower bounds on a study's quantities, each a ratio of two means of scores."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import stdtr, stdtrit

from ivbits.core.arrays import Floats
from ivbits.core.progress import advance
from ivbits.data.rows import Rows
from ivbits.inference.mean import Estimate, Mean, pooled
from ivbits.studies.method import Goal, Limit, Method, Rule
from ivbits.studies.nuisance.crossfit import CrossFit

_NO_ONE = 1e-12


@dataclass(frozen=True)
class LowerBound:
    """An estimate of a number that is at most some quantity, with its standard error and degrees of freedom.

    Attributes:
        reason: Why the value is −inf, if it is.
        saving: What the value would gain, at the same dual variables, under another limit with the same parts.
        bias: The part of the error, in squares, that allows for the learners' bias.
    """

    value: float
    error: float = 0.0
    df: float = math.inf
    reason: str | None = None
    saving: Callable[[Limit], float] | None = None
    bias: float = 0.0

    def margin(self, alpha: float) -> float:
        """Return the one-sided margin of error."""
        return float(-stdtrit(self.df, alpha) * self.error)

    def lower(self, alpha: float) -> float:
        """Return a one-sided confidence limit."""
        return self.value - self.margin(alpha)

    def excess(self, alpha: float, threshold: float = 0.0) -> "LowerBound":
        """Return how far the confidence limit is above a threshold."""
        return replace(self, value=self.lower(alpha) - threshold, error=0.0)

    def under(self, limit: Limit) -> "LowerBound":
        """Return the lower bound that the same dual variables give under another limit with the same parts."""
        return (
            replace(self, value=self.value + self.saving(limit), saving=None)
            if self.saving
            else LowerBound(-math.inf)
        )

    def at_the_boundary(self) -> "LowerBound":
        """Return the lower bound for a one-sided test of a limit that only just holds.

        There the dual variables follow the noise, so the folds' means are correlated, and the variance may double. A
        bias that is added in squares keeps the level only of a two-sided interval, so it is taken off the value.
        """
        return replace(
            self,
            value=self.value - self.bias,
            error=math.sqrt(2 * max(self.error**2 - self.bias**2, 0.0)),
            bias=0.0,
        )

    @property
    def p_value(self) -> float:
        """The one-sided p-value of the claim that the quantity is zero."""
        return float(stdtr(self.df, -self.value / self.error)) if self.value > 0 < self.error else 1.0


@dataclass(frozen=True)
class Request:
    """A goal, as an average over those who count in it.

    Attributes:
        treated: For an average over the treated alone, the position of their treatment.
        observed: A factor on the observed outcome of those who count, which is added to the goal.
        everyone: Whether `observed` applies to the untreated too.
    """

    method: Method
    goal: Goal
    limit: Limit
    treated: int | None = None
    observed: float = 0.0
    everyone: bool = False


def estimated(study: CrossFit, requests: Sequence[Request]) -> list[LowerBound]:
    """Answer several requests in one pass over the rows."""
    rules = [request.method.lower_bound(request.goal, request.limit) for request in requests]
    # Each has its own means, since a clustered variance depends on which scores are taken together.
    means = [[(Mean(rule.allowance), Mean()) for _ in range(study.repeats)] for rule in rules]
    for rows in study.batches():
        for repeat in range(study.repeats):
            advance()
            for request, rule, mean in zip(requests, rules, means, strict=True):
                (everyone, within), terms = mean[repeat], _terms(request, rule, rows, repeat)
                everyone.add(rows, terms)
                members = request.goal.members(rows)
                within.add(rows.take(members), terms[members])
    lower_bounds = []
    for rule, mean in zip(rules, means, strict=True):
        lower_bound, own = (
            _ratio(rule, pooled([one.estimate() for one in some])) for some in zip(*mean, strict=True)
        )
        # A subgroup may lie in few rows or clusters, which the variance over everyone does not show.
        error = max(lower_bound.error, own.error)
        bias = math.sqrt(error**2 - own.error**2)
        lower_bounds.append(
            replace(lower_bound, error=error, df=own.df, bias=bias) if own.value > -math.inf else own
        )
    return lower_bounds


def _terms(request: Request, rule: Rule, rows: Rows, repeat: int) -> Floats:
    """Return each row's score, and whether it counts in the average."""
    counted = members = request.goal.members(rows)
    scores = np.zeros(len(rows)) if rule.scores is None else rule.scores(rows, repeat)
    if request.treated is not None:
        counted = members & (rows.x == request.treated)
        scores = scores + request.observed * request.method.values(rows) * (
            members if request.everyone else counted
        )
    return np.column_stack([scores, counted])


def _ratio(rule: Rule, means: Estimate) -> LowerBound:
    total, share = means.value.tolist()
    if rule.scores is None or share <= _NO_ONE or not np.isfinite(means.covariance).all():
        return LowerBound(-math.inf, reason=rule.reason)
    error = math.hypot(means.combination([1, -total / share]).error[0], rule.unseen)
    return LowerBound(
        total / share, error / share, means.df, saving=rule.saving and partial(_divided, rule.saving, share)
    )


def _divided(saving: Callable[[Limit], float], share: float, limit: Limit) -> float:
    return saving(limit) / share
