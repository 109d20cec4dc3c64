"""One test however many the instruments: the jackknife score (Matsushita and Otsu, 2024).

Each unit's instrument is the first stage fitted to all the other units. With u_g^X and u_g^W a unit's moments,

    T = Σ_{g ≠ h} u_h^X · u_g^W,

which has mean zero at the true τ, whatever the instruments' strength.
"""

from dataclasses import replace

import numpy as np

from ivbits.core.arrays import Floats
from ivbits.inference.complier.anderson_rubin import Score, single
from ivbits.inference.complier.moments import Moments, Projection
from ivbits.inference.complier.residuals import Residuals, Sample
from ivbits.inference.design_effect import ratio
from ivbits.inference.shared_error import beyond_noise

_TREATMENT = np.array([0.0, 1.0])


def score_of(residuals: Residuals, projection: Projection) -> tuple[Score, Floats]:
    """Return the score, and the index that it uses as each row's instrument."""
    sample, moments, noise = residuals.sample, projection.moments, projection.noise
    if moments.rank == 1:
        # The first stage is a common factor, which may be zero.
        index = (residuals.instruments @ np.linalg.pinv(moments.loadings))[residuals.pattern, 0]
    else:
        index = projection.fitted - projection.own
    squares = sample.count @ (sample.weight * index) ** 2
    carrying = ratio(np.asarray(squares**2), np.asarray(sample.count @ (sample.weight * index) ** 4))
    score = single(
        moments.totals[:, 0],
        sample.covariance(index[:, None] * noise),
        squares * moments.spread,
        float(sample.doubt(carrying, residuals.responses)),
        sample.count.sum(),
        sample.allowance,
    )
    if moments.rank > 1:
        score = _jackknifed(score, moments, sample.covariance(projection.own[:, None] * noise))
    return replace(score, biases=tuple(_bias(sample, index, missed) for missed in residuals.missed)), index


def _bias(sample: Sample, index: Floats, missed: Floats) -> tuple[Floats, Floats]:
    """Return how far the index goes with what the fits have missed in the first rows, and the form for its square."""
    first, scores = sample.part(np.arange(len(missed))), index[: len(missed), None] * missed
    scores *= sample.mass.sum() / first.mass.sum()
    totals = first.mass @ scores
    return totals, beyond_noise(np.outer(totals, totals), first.covariance(scores - first.mean(scores)))


def score_of_two_samples(moments: Moments) -> Score:
    """Return the score from moments alone, where each person is too small a part of them to matter."""
    weights = moments.totals[1] if moments.rank > 1 else np.ones(1)
    variance = moments.covariance @ weights @ weights
    score = single(moments.totals[:, 0], variance, variance, 0.0, np.inf)
    return score if moments.rank == 1 else _jackknifed(score, moments, np.zeros((2, 2)))


def _jackknifed(linear: Score, moments: Moments, own_squares: Floats) -> Score:
    """Complete a score whose variance is that of Σ index·W with the index taken as fixed."""
    crossed = moments.covariance[1]
    totals = moments.totals @ moments.totals[1] - np.einsum("akk->a", crossed)
    # Each pair of units enters T twice, and the two terms covary: Σ_{g ≠ h} (u_h^X·u_g^W)(u_g^X·u_h^W).
    pairs = np.einsum("akl,blk->ab", crossed, crossed) - own_squares
    scaling = np.outer([linear.scale, 1], [linear.scale, 1])
    values, vectors = np.linalg.eigh(pairs / scaling)
    added = (vectors * np.maximum(values, 0)) @ vectors.T * scaling
    if totals[1] <= 0:
        # The first stage does no better out of sample than none at all, so nothing is rejected.
        return replace(linear, totals=np.zeros(2))
    added[0, 0] += _disagreement(moments, np.array([1, -totals[0] / totals[1]]))
    return replace(linear, totals=totals, variances=linear.variances + added)


def _disagreement(moments: Moments, direction: Floats) -> float:
    """Return the variance that unequal effects add, since noise in the first stage then reweights them (Lee, 2018)."""
    first_stage, misfit = moments.totals[1], direction @ moments.totals
    treatment, crossed = moments.covariance[1, 1], moments.between(direction, _TREATMENT)
    seen = np.array([misfit @ treatment @ misfit, 2 * first_stage @ crossed @ misfit])
    by_chance = np.array(
        [np.vdot(treatment, moments.between(direction, direction)), 2 * np.vdot(crossed, crossed.T)]
    )
    # The estimate uses up one instrument's noise. Sparing a second's, and any negative part, keeps the level
    # with two weak instruments whose effects are opposite.
    return float(np.maximum(seen - by_chance * (1 - np.array([2, 1]) / moments.rank), 0).sum())
