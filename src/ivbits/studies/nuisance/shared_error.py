"""The bias that two fits leave in a score, which is the covariance of their errors, and the allowance for it.

An *allowance* is a squared bias, as a multiple of the variance that the score's mean would have over independent rows.
It is added to the variance. An interval of 1.96 root mean squared errors holds 95%, whatever part of that is bias.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ivbits.core.arrays import Floats, ratio
from ivbits.inference.mean import Mean
from ivbits.inference.variance import crossed
from ivbits.studies.nuisance.fit import Fit
from ivbits.studies.nuisance.learners.terms import pair_products
from ivbits.studies.nuisance.splits import Splits

# About the χ² at which the default learner admits a term. One that falls just short is missed by both fits.
_JUST_MISSED = 10.0
# A smoother finds only a part of what is missed, and counts only beyond this multiple of its own variance.
_PART_FOUND, _NOISE = 0.4, 3.0
# A bias that nothing shows is taken to be at most the standard error that the sample alone would give.
_MOST_UNSEEN = 1.0
# An interaction counts beyond this many standard errors.
_CLEAR = 2.0


def beyond_noise(squares: Floats, variances: Floats) -> Floats:
    """Return the squared bias that a smoother's finding stands for. It is negative where noise explains the finding."""
    return (squares - _NOISE * variances) / _PART_FOUND**2


def unseen(study: Splits, first: Fit, second: Sequence[Fit]) -> float:
    """Return the allowance for a bias that the rows which the models learn from are too few to show."""
    sample, allowance = study.sample, 0.0
    multiple, rows = study.multiple, _effective(sample.weight)
    taught = _effective(sample.weight[study.training(0, 0)])
    if study.can_miss_terms:
        allowance += multiple * min(rows * (_JUST_MISSED / taught) ** 2, _MOST_UNSEEN)
    if study.learns and multiple > 1 and study.folds > 1:
        # Further rows shrink the variance, but not the models' errors, whose product bounds the bias.
        errors = first.relative_error, max(fit.relative_error for fit in second)
        # Fixed effects are not shrunk, so two fits' errors in them go together only by chance.
        by_chance = sum(factor.size for factor in study.factors) / taught**2
        allowance += (multiple - 1) * min(rows * (errors[0] * errors[1] + by_chance), _MOST_UNSEEN)
    return float(allowance)


def seen(study: Splits, residuals: Floats, fit: Fit) -> float:
    """Return the allowance for what a fit has missed, as far as that goes with some other residuals in the sample."""
    if not study.can_miss_terms or fit.target.levels == 1:
        return 0.0
    sample, found = study.sample, np.zeros(len(fit.missed))
    for column, own in enumerate(fit.mean_residuals.T):
        products = (sample.weight * own / sample.weight.sum())[:, None] * residuals
        for at, missed in enumerate(fit.missed):
            mean = Mean()
            mean.add(sample, residuals * missed[:, [column]])
            bias = mean.estimate()
            found[at] += ratio(beyond_noise(bias.value**2, bias.error**2), (products**2).sum(axis=0)).sum()
    return float(found.max(initial=0)) * study.multiple


def whole(study: Splits, first: Fit, others: Sequence[Fit]) -> float:
    """Return both allowances, for a score whose bias is one fit's error times those of some others."""
    if first.target.levels == 1 or first.known:
        return 0.0
    return unseen(study, first, others) + sum(seen(study, first.mean_residuals, fit) for fit in others)


def interaction(study: Splits, outcome: Fit) -> float:
    """Return the variance that the model of a mean misses where the treatment's effect differs between small levels.

    Their propensity scores are too rough to correct that. Two residuals of one level then go together more if they
    have one treatment than if they do not.
    """
    sample, found = study.sample, 0.0
    for level in study.features(sample).codes.T[[factor.small for factor in study.factors]]:
        within, anywhere = (
            np.array(
                [
                    *pair_products(group, outcome.mean_residuals[:, 0]),
                    pair_products(group, np.ones(len(level)))[0],
                ]
            )
            ** [1, 2, 1]
            for group in (crossed(level, sample.x), level)
        )
        sums, variances, pairs = np.transpose([within, anywhere - within])
        gap = np.subtract(*ratio(sums, pairs))
        found += gap * (gap > _CLEAR * np.sqrt(ratio(variances, pairs**2).sum()))
    return float(found)


@dataclass
class Allowances:
    """The allowances for bounds, from the fits of Z, of X given Z, and of Y given both."""

    study: Splits
    instrument: Fit
    treatment: Fit
    outcome: Fit

    def of(self, *, limited: bool, exchangeable: bool) -> float:
        """With no limit, a score weights by the instrument's chances if it is exchangeable, and else by nothing."""
        if limited:
            return max(self._by_instrument, self._by_treatment)
        return self._by_instrument if exchangeable else 0.0

    @cached_property
    def _by_instrument(self) -> float:
        return whole(self.study, self.instrument, [self.treatment, self.outcome])

    @cached_property
    def _by_treatment(self) -> float:
        return whole(self.study, self.treatment, [self.outcome])


def _effective(weight: Floats) -> float:
    """Return Kish's effective number of rows."""
    return float(weight.sum() ** 2 / (weight @ weight)) if len(weight) else 1.0
