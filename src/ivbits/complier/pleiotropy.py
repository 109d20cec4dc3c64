"""From a moment of several instruments to each one's effects, and the sets that allow some of them to be invalid."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from ivbits.complier.anderson_rubin import Score
from ivbits.complier.estimator import Moment
from ivbits.complier.first_stage import FirstStage
from ivbits.complier.moments import Moments
from ivbits.complier.trimmed import TrimmedTest, critical_values
from ivbits.core.arrays import Floats, ratio
from ivbits.inference.variance import positive_part
from ivbits.results.complier import Coefficient, ComplierEffect, Pleiotropy, Variant, hull

# The t statistics' correlations change slowly with the effect, and are taken at their worst among these angles.
_ANGLES = np.linspace(0, math.pi, 6, endpoint=False)


def with_pleiotropy(
    found: ComplierEffect, moment: Moment, names: Mapping[int, str], invalid: int | None
) -> ComplierEffect:
    """Add the sets across s, and make that of `invalid` the answer. Only instruments with `names` are shown."""
    if (test := trimmed_test(moment, found.alpha / found.table.cuts_tried)) is None:
        return found
    values, errors = test.coefficients, np.sqrt(np.einsum("fjrr->fjr", test.variances).max(axis=0))
    variants = tuple(
        Variant(names[at], *map(Coefficient, *figures))
        for at, figures in zip(
            test.positions, (np.stack([values, errors], 1) * test.sizes).tolist(), strict=True
        )
        if at in names
    )
    sets = test.sets()
    found = replace(found, pleiotropy=Pleiotropy(sets, variants))
    if invalid is None or invalid >= len(sets):
        return found
    return replace(
        found,
        invalid=invalid,
        estimate=test.estimate(invalid, *hull(sets[invalid])),
        confidence_set=sets[invalid],
        unconfounded_set=sets[invalid],
        p_value=math.nan,
        direct_effect=math.nan,
        undoing_effect=None,
    )


def trimmed_test(moment: Moment, alpha: float) -> TrimmedTest | None:
    """Return the test, if several instruments have an effect of their own.

    One that the others determine, as an arm is by the other arms, has none, and is only a control.
    """
    moments, design, stage = moment.moments, moment.design, moment.design.stage
    freedom = stage.sample.count.sum() - stage.full.rank
    if moments is None or not design.instruments.values.size or freedom < 1:
        return None
    lengths = np.linalg.norm(moments.loadings, axis=0)
    inverse = ratio(np.asarray(np.linalg.pinv(ratio(moments.loadings, lengths))), lengths[:, None])
    own = np.flatnonzero(np.diag(inverse @ moments.loadings) > 1 - 1e-9).tolist()
    if len(own) < 2:
        return None
    inverse, sizes = inverse[own], np.sqrt(stage.sample.mean(design.residuals**2))
    critical = [critical_values(one, alpha, freedom) for one in _correlations(moments, inverse, sizes)]
    fit = _regression(stage, inverse, design.residuals / sizes)
    return TrimmedTest(own, sizes, *fit, np.max(critical, axis=0) * _allowance(moment.score))


def _regression(stage: FirstStage, inverse: Floats, responses: Floats) -> tuple[Floats, Floats]:
    """Return the coefficients, and their robust and pooled variances, of which the larger counts.

    The robust one alone fails with a rare outcome, when by chance a variant's carriers hold few cases. Its residuals
    keep the instrument's own fit, as a score test's do, and with clusters, which may be few, every instrument's.
    """
    sample, fit = stage.units, stage.controls if stage.sample.clusters else stage.full
    noise, count = fit.restored(fit.residuals(responses)), sample.count
    # Weight and residual go together, since a case-control sample gives its least weights to its largest residuals.
    pooled = (noise.T * sample.mass * sample.weight) @ noise / count.sum()
    coefficients, columns = (
        inverse @ (stage.basis.T @ (sample.mass[:, None] * responses)),
        inverse @ stage.basis.T,
    )
    # Each instrument's scores, for the two responses and then for its own fit, which the residuals lost.
    mixtures = np.concatenate(
        [np.broadcast_to(np.eye(2), (len(columns), 2, 2)), coefficients[:, None]], axis=1
    )
    variances, scores = [], np.empty((3, len(count)))
    for column, mixture in zip(columns, mixtures, strict=True):
        np.multiply(noise.T, column, out=scores[:2])
        squares = np.square(column, out=scores[2])
        mixture[2] *= (fit is stage.full) / (sample.mass @ squares)
        robust = positive_part(mixture.T @ sample.covariance(scores.T) @ mixture, np.ones(2))
        # The last is for a sample in which the treatment fits the outcome exactly.
        variances.append([robust, *(count @ squares * np.array([pooled, np.eye(2) / count.sum()]))])
    return coefficients, np.swapaxes(variances, 0, 1)


def _correlations(moments: Moments, inverse: Floats, sizes: Floats) -> Iterator[Floats]:
    directions = np.column_stack([np.cos(_ANGLES), -np.sin(_ANGLES)]) / sizes
    for middle in (moments.gram, *map(moments.between, directions, directions)):
        covariance = inverse @ middle @ inverse.T
        errors = np.sqrt(np.diag(covariance).clip(0))
        yield ratio(covariance, np.outer(errors, errors))


def _allowance(score: Score) -> float:
    """Return the most by which the learners' bias multiplies the variance of the instruments' joint moment."""
    directions = score.directions(np.linspace(0, math.pi, 721))
    return float(
        ratio(score.variance(directions), replace(score, biases=()).variance(directions)).max(initial=1)
    )
