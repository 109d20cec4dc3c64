"""Scores for the mean of an outcome: turn a limit into one on variance, and choose the rule that applies."""

import math
from dataclasses import astuple, dataclass
from functools import partial

import numpy as np

from ivbits.core.arrays import Floats
from ivbits.core.estimand import Estimand
from ivbits.core.variable import Level
from ivbits.data.rows import Rows
from ivbits.studies.benchmark import Measured, Twin
from ivbits.studies.means.fits import MeanFits
from ivbits.studies.means.rules import Combination, Limited, Limits, Ranged
from ivbits.studies.method import Goal, Limit, Method, Rule
from ivbits.studies.nuisance.crossfit import CrossFit
from ivbits.studies.nuisance.shared_error import Allowances, interaction

_NATS = math.log(2)
# A limit that allows this many times the outcome's own variance is no limit.
_MOST_SHARE, _MOST_NATS = 1e12, 100.0
# Up to this total, the treatment and the outcome share it. Beyond, it is narrower to give each of them all of it.
_MOST_SHARED_BITS = 1.0
# So many people in each arm could be missed by a sample, and have any outcome in the range.
_UNSEEN = 2.0


class Means:
    """The mean of an outcome's own values, under the treatments of an estimand. See docs/proofs/means.md.

    Limits are listed as I_z and I_x in nats, and then a variance for each treatment, as a multiple of σ².
    """

    def __init__(self, study: CrossFit, estimand: Estimand) -> None:
        self._study, self._estimand = study, estimand
        self._pair = np.array([estimand.control, estimand.treated])
        # The places in the pair whose variance the estimand needs a limit on.
        self._needed = [0] if estimand.on_treated else [0, 1] if estimand.compares else [1]
        self._fits = MeanFits(study, self._pair[self._needed])
        self._ends = np.r_[estimand.low, estimand.high] / self._fits.unit
        self._bias = Allowances(
            study, study.fit_instrument(), study.fit_treatment(), study.fit_outcome(self._fits.outcome)
        )
        self._added: dict[tuple[str, ...], Measured] = {}

    def values(self, rows: Rows) -> Floats:
        return np.asarray(self._fits.outcome.values(rows), float)

    def variances(self, limit: Limit) -> tuple[tuple[Level, float], ...]:
        """Return each treatment, and the most variance in the outcome under it that a limit lets U explain."""
        most = np.minimum(self._by_bits(limit), self._by_likeness(limit))[2:] * self._fits.unit**2
        levels = self._estimand.treatment.levels
        return tuple(zip((levels[at] for at in self._fits.levels), most.tolist(), strict=True))

    def lower_bound(self, goal: Goal, limit: Limit) -> Rule:
        rule, unit = self._in_units(goal, limit), self._fits.unit
        if (scores := rule.scores) is None:
            return rule
        allowance = self._bias.of(limited=bool(limit), exchangeable=limit.exchangeable)
        # A row beyond the sample may still lack a treatment. It has no score, so the lower bound is then infinite.
        return Rule(
            lambda rows, repeat: unit * scores(rows, repeat),
            unit * rule.unseen,
            "absent_treatment",
            allowance=allowance,
        )

    def _in_units(self, goal: Goal, limit: Limit) -> Rule:
        study, fits, ranged = self._study, self._fits, np.isfinite(self._ends).all()
        coefficients = np.array([goal.control, goal.treated], float)[self._needed]
        if goal.counterfactual:
            fits, coefficients = MeanFits(study, self._pair), np.array([goal.counterfactual, 0.0])
        asked = Combination(
            fits, coefficients, goal.members, bool(goal.counterfactual), limit.exchangeable, self._ends
        )
        limits = self._limits(limit, [0, 0] if goal.counterfactual else [*range(len(self._needed))])
        if not coefficients.any() and (limits is None or study.z.levels == 1):
            return Rule(None)
        if limits is not None:
            among = goal.members(study.sample)
            absent = np.array([fits.rare_treatments(repeat, among) for repeat in range(study.repeats)])
            if not ranged and (absent[:, coefficients != 0] >= 0).any():
                return Rule(None, reason="absent_treatment")
            return Rule(Limited(asked, limits, absent).scores)
        if limit.exchangeable and not goal.counterfactual and fits.identified():
            return Rule(asked.from_sure_arms)
        if not ranged:
            return Rule(None, reason="open_limit" if limit else "no_limit")
        unseen = _UNSEEN * np.ptp(self._ends) * (study.z.levels or 1) / study.description.n
        return Rule(Ranged(asked).scores, float(unseen))

    def _limits(self, limit: Limit, terms: list[int]) -> Limits | None:
        """Return the limits for some terms, with the fits' allowances. None if they leave the variance open."""
        study, fits, exchange = self._study, self._fits, _exchange(limit)
        given, measured = self._by_bits(limit), self._by_likeness(limit)
        if np.minimum(given, measured).max() > _MOST_SHARE:
            return None
        errors = study.fit_instrument().allowance * (not limit.exchangeable), study.fit_treatment().allowance
        allowance = _NATS * np.r_[errors, np.full(len(self._needed), exchange * sum(errors))]
        allowance[2:] += interaction(study, study.fit_outcome(fits.outcome)) / fits.unit**2

        twin = self._twin(limit) if limit.like else None

        def columns(rows: Rows, repeat: int) -> Floats:
            found = np.tile(np.where(given <= measured, given, 0.0), (len(rows), 1))
            found[:, 2:] *= study.fit_outcome(fits.outcome).losses(rows, repeat)[:, None] / fits.unit**2
            if twin is not None:
                found += _for_a_mean(twin.terms(rows, repeat)) * (measured < given)
            return np.asarray(found + allowance)[:, [0, 1, *(2 + term for term in terms)]]

        return Limits(columns, exchange)

    def _by_bits(self, limit: Limit) -> Floats:
        *parts, total = _NATS * np.array(astuple(limit.bits))
        instrument, treatment, outcome = np.minimum(parts, total)
        instrument = 0.0 if limit.exchangeable else instrument
        # S/σ² for normal variables.
        share = _growth(min(instrument + treatment, total)) * -math.expm1(-2 * outcome) if outcome else 0.0
        if exchange := _exchange(limit):
            share = exchange * total
        most = np.log([self._study.z.levels or 1, self._study.x.levels or 1])
        return np.asarray(np.r_[np.minimum([instrument, treatment], most), np.full(len(self._needed), share)])

    def _by_likeness(self, limit: Limit) -> Floats:
        if not limit.like:
            return np.full(2 + len(self._needed), math.inf)
        return _for_a_mean(self._twin(limit).limits)

    def _twin(self, limit: Limit) -> Twin:
        if limit.like not in self._added:
            self._added[limit.like] = Measured(self._study, partial(self._fits.added_variance, limit.like))
        return limit.twin(self._study, self._added[limit.like])


def _for_a_mean(limits: Floats) -> Floats:
    """Turn a twin's bits into nats, and drop those on the outcome, whose place the variances take."""
    return np.concatenate([_NATS * limits[..., :2], limits[..., 3:]], axis=-1)


def _exchange(limit: Limit) -> float:
    """Return k such that S/σ² ≤ k·(total − I_z − I_x) in nats, or 0 if each part is to have its own limit."""
    bits = limit.bits
    alone = not limit.like and 0 < bits.total <= min(bits.treatment, bits.outcome, _MOST_SHARED_BITS)
    return 2 * _growth(_NATS * bits.total) if alone else 0.0


def _growth(nats: float) -> float:
    return math.exp(2 * nats) if nats < _MOST_NATS else math.inf


@dataclass(frozen=True, eq=False)
class TwoValues:
    """The mean of an outcome that is `high` in an event and `low` otherwise. Its limits are the event's."""

    event: Method
    treated: int
    low: float
    high: float

    def values(self, rows: Rows) -> Floats:
        return self.low + (self.high - self.low) * self.event.values(rows)

    def lower_bound(self, goal: Goal, limit: Limit) -> Rule:
        rule, width = self.event.lower_bound(goal, limit), self.high - self.low
        if (chances := rule.scores) is None:
            return rule

        def scores(rows: Rows, repeat: int) -> Floats:
            counted = goal.treated + goal.control + goal.counterfactual * (rows.x == self.treated)
            return np.asarray(width * chances(rows, repeat) + self.low * counted * goal.members(rows))

        return Rule(scores, width * rule.unseen, allowance=rule.allowance)
