"""The linear model's own figures, with the robust errors that fixest gives: HC1, or CR1 with clusters."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse.linalg import LinearOperator, eigsh
from scipy.special import chndtrix

from ivbits.complier.first_stage import FirstStage
from ivbits.complier.moments import Moments
from ivbits.complier.projection import Projection
from ivbits.core.arrays import Floats, Pair
from ivbits.inference.variance import Sample, indicators, spread_over

# The test of weak instruments is of a Nagar bias over a tenth of the worst case's, at the level 0.05.
_BIAS, _LEVEL = 0.1, 0.05


@dataclass(frozen=True)
class LinearModel:
    """Slopes, each with its standard error, and the effective F with its critical value.

    With several instruments, the first stage and the reduced form are for a standard deviation of their fit.
    """

    ols: Pair | None
    two_stage: Pair | None
    first_stage: Pair
    reduced_form: Pair
    effective_f: float
    critical_f: float


def linear_model(stage: FirstStage, responses: Floats) -> LinearModel:
    """Fit the outcome and the treatment, which are net of the controls. Axes (row, response)."""
    given, (outcome, treatment) = stage.sample, responses.T
    sample, fitted = replace(given, blocks=None), stage.fitted(responses)
    errors, instrument = stage.full.residuals(responses), unit_instrument(stage, fitted[:, 1])
    # Within a cluster that is one level of the instrument, the first stage's residuals sum to nothing.
    units = replace(stage.units, blocks=None)
    correction, of_first_stage = (
        _correction(sample, stage.controls, 1),
        _correction(units, stage.controls, stage.rank),
    )

    def slope(instrument: Floats, regressor: Floats, response: Floats) -> Pair:
        value = _quotient(sample.mass * instrument @ response, sample.mass * instrument @ regressor)
        return value, _error(sample, instrument, regressor, response - value * regressor, correction)

    def effect(response: int) -> Pair:
        value = slope(instrument, instrument, responses[:, response])[0]
        return value, _error(units, instrument, instrument, errors[:, response], of_first_stage)

    effective_f, critical_f = _strength(stage, units, fitted[:, 1], errors[:, 1], of_first_stage)
    two_stage = slope(instrument, treatment, outcome) if effective_f > 1e-10 else None
    return LinearModel(
        slope(treatment, treatment, outcome), two_stage, effect(1), effect(0), effective_f, critical_f
    )


def two_sample_model(moments: Moments, people: float) -> tuple[LinearModel, float]:
    """Return the model of two samples, and what a direct effect of 1 adds to the total of their score."""
    totals, covariance = moments.totals, moments.covariance
    length = math.hypot(*totals[1])
    # The unit instrument, in terms of the orthonormal ones.
    unit = moments.loadings[:, -1] if moments.rank == 1 else totals[1] * _quotient(math.sqrt(people), length)
    totals, variances, squares = totals @ unit, covariance @ unit @ unit, float(unit @ unit)
    reduced_form, first_stage = (
        (_quotient(totals[at], squares), _quotient(math.sqrt(variances[at, at]), squares)) for at in range(2)
    )
    direction, noise = np.array([1, -_quotient(*totals)]), covariance[1, 1]
    strength = length**2 / np.trace(noise)
    two_stage = -direction[1], abs(_quotient(math.sqrt(direction @ variances @ direction), totals[1]))
    critical = critical_f(np.trace(noise), (noise**2).sum(), np.linalg.eigvalsh(noise)[-1])
    model = LinearModel(
        None, two_stage if strength > 1e-10 else None, first_stage, reduced_form, strength, critical
    )
    return model, float(unit[0] if moments.rank == 1 else totals[1])


def unit_instrument(stage: FirstStage, fitted: Floats) -> Floats:
    """Return the one instrument net of the controls, or else the first stage's fit with variance 1."""
    if stage.rank == 1 and stage.net is not None:
        return stage.net[:, stage.lone]
    return fitted / (math.sqrt(stage.sample.mean(fitted**2)) or 1.0)


def critical_f(trace: float, squares: float, largest: float) -> float:
    """Return Montiel Olea and Pflueger's (2013) simplified critical value.

    It takes the eigenvalues of the first stage's covariance: their sum, that of their squares, and the largest.
    """
    degrees = trace**2 * (1 + 2 / _BIAS) / (squares + 2 / _BIAS * trace * largest) if largest > 0 else 1.0
    return float(chndtrix(1 - _LEVEL, degrees, degrees / _BIAS) / degrees)


def _strength(stage: FirstStage, sample: Sample, fitted: Floats, errors: Floats, correction: float) -> Pair:
    """Return the effective F, which for one instrument is the robust F, and its critical value."""
    explained, covariance = sample.mass @ fitted**2, sample.covariance(stage.basis * errors[:, None])
    if stage.net is None:
        own = sum(way.sign * stage.own(way, errors[:, None])[:, 0] for way in sample.ways)
        trace, probes = float(sample.mass * errors @ own), len(covariance)
        squares = ((covariance**2).sum() - (np.diag(covariance) ** 2).sum()) * probes / (probes - 1)
        largest = _largest(stage, sample, errors) if trace > 0 else 0.0
    else:
        trace, squares, largest = (
            np.trace(covariance),
            (covariance**2).sum(),
            np.linalg.eigvalsh(covariance)[-1],
        )
    exact = abs(trace) <= 1e-24 * explained
    strength = math.inf if exact else float(explained / abs(trace) / correction)
    return strength, critical_f(trace, squares, largest * (not exact))


def _largest(stage: FirstStage, sample: Sample, errors: Floats) -> float:
    """Return the largest eigenvalue of the first stage's covariance, without forming it."""
    root = np.sqrt(sample.mass)

    def projected(values: Floats) -> Floats:
        return stage.fitted(stage.controls.residuals(values[:, None]))[:, 0]

    def product(vector: Floats) -> Floats:
        scores, shared = errors * projected(vector / root), np.zeros(len(root))
        for way in sample.ways:
            totals = way.inside * scores
            shared += way.sign * (totals if way.unit is None else (totals @ indicators(way.unit))[way.unit])
        return np.asarray(root * projected(errors * shared))

    operator = LinearOperator((len(root),) * 2, product, dtype=float)
    return float(eigsh(operator, 1, which="LA", v0=root * stage.basis[:, 0], tol=1e-3)[0][0])


def _correction(sample: Sample, controls: Projection, slopes: int) -> float:
    """Return fixest's factor for small samples. It drops singletons, and counts no effects nested in clusters."""
    factors, count = controls.columns.factors, sample.count if sample.heads is None else sample.heads
    while (
        alone := [np.isclose(np.bincount(one, count)[one], 1) & (count > 0) for one in factors]
    ) and np.any(alone):
        count = count * ~np.any(alone, axis=0)
    terms, people, kept = slopes + controls.basis.shape[1] + 1, count.sum(), count > 0
    for level in factors:
        if not any(spread_over(level, way).max() == 1 for way in sample.clusters):
            terms += int(np.count_nonzero(np.bincount(level, count))) - 1
    clusters = sample.part(kept).units if sample.clusters else people
    if people <= terms or clusters < 2:
        return math.inf
    return float((people - 1) / (people - terms) * clusters / (clusters - 1))


def _error(
    sample: Sample, instrument: Floats, regressor: Floats, residuals: Floats, correction: float
) -> float:
    """NaN if a two-way variance is negative."""
    variance = sample.covariance((instrument * residuals)[:, None]).item() * correction
    return (
        abs(_quotient(math.sqrt(variance), sample.mass * instrument @ regressor))
        if variance >= 0
        else math.nan
    )


def _quotient(top: float | Floats, bottom: float | Floats) -> float:
    return float(top / bottom) if bottom else 0.0
