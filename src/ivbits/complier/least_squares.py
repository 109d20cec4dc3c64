"""The linear model's own figures, with the robust errors that fixest gives: HC1, or CR1 with clusters."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import chndtrix

from ivbits.complier.anderson_rubin import NEGLIGIBLE
from ivbits.complier.estimator import Design
from ivbits.complier.projection import Projection
from ivbits.core.arrays import Floats, Pair
from ivbits.inference.variance import Sample, is_function
from ivbits.results.complier import Coefficient

# The test of weak instruments is of a Nagar bias over a tenth of the worst case's, at the level 0.05.
_BIAS, _LEVEL = 0.1, 0.05


class LinearModel:
    """Least squares on a design. If it is `exact`, its errors are zero."""

    def __init__(self, design: Design, exact: bool = False) -> None:
        self._stage, self._responses, self._exact = design.stage, design.residuals, exact
        self._sample, self._terms = (
            design.stage.sample.unblocked,
            _terms(design.stage.sample, design.stage.controls),
        )

    def slope(self, instrument: Floats) -> Coefficient:
        """Return the outcome's slope on the treatment. With the treatment as its instrument, that is OLS."""
        outcome, treatment = self._responses.T
        return self._fit(self._sample, instrument, treatment, outcome, correction(1, *self._terms))

    def figures(self) -> dict[str, Any]:
        """Return the fields of a result that are the linear model's."""
        stage, responses = self._stage, self._responses
        # Within a cluster that is one level of the instrument, the first stage's residuals sum to nothing.
        units, fitted, instrument = (
            stage.units.unblocked,
            stage.fitted(responses),
            stage.unit_instrument(responses),
        )
        factor = correction(stage.rank, *_terms(units, stage.controls) if stage.nested else self._terms)
        errors, explained = responses - fitted, float(units.mass @ fitted[:, 1] ** 2)
        errors *= units.mass @ errors**2 > 1e-12 * (units.mass @ responses**2)
        effects = [
            self._fit(units, instrument, instrument, one, factor, left)
            for one, left in zip(responses.T, errors.T, strict=True)
        ]
        strength = effective_f(explained, *stage.spectrum(units, errors[:, 1:]), factor)
        found = figures_of(effects, strength, self.slope(instrument), self.slope(responses[:, 1]))
        return found | {"first_stage_f": None, "critical_f": None} if self._exact else found

    def _fit(
        self,
        sample: Sample,
        instrument: Floats,
        regressor: Floats,
        response: Floats,
        factor: float,
        errors: Floats | None = None,
    ) -> Coefficient:
        top, bottom = (float((sample.mass * instrument) @ one) for one in (response, regressor))
        errors = response - top / (bottom or math.inf) * regressor if errors is None else errors
        found = coefficient(top, bottom, float(sample.variances(instrument * errors)) * factor)
        return replace(found, error=0.0) if self._exact else found


def figures_of(
    effects: Sequence[Coefficient], strength: Pair, two_stage: Coefficient, ols: Coefficient
) -> dict[str, Any]:
    """Name the instrument's effects on the outcome and the treatment, its F, and the two slopes."""
    return {
        "reduced_form": effects[0],
        "first_stage": effects[1],
        "first_stage_f": strength[0],
        "critical_f": strength[1],
        "two_stage": two_stage if strength[0] > NEGLIGIBLE else None,
        "ols": ols,
    }


def coefficient(top: float, bottom: float, variance: float) -> Coefficient:
    """Return a ratio, given the variance of its moment. The error is NaN if a two-way one is negative."""
    top, bottom = 0.0 if top**2 < NEGLIGIBLE * variance < math.inf else top, bottom or math.inf
    return Coefficient(top / bottom + 0.0, math.sqrt(variance) / abs(bottom) if variance >= 0 else math.nan)


def effective_f(explained: float, trace: float, squares: float, largest: float, factor: float) -> Pair:
    """Return Montiel Olea and Pflueger's (2013) effective F, and their simplified critical value.

    That takes the eigenvalues of the first stage's covariance: their sum, that of their squares, and the largest.
    """
    least, degrees = 1e-24 * explained, 1.0
    if trace > least:
        degrees = trace**2 * (1 + 2 / _BIAS) / (squares + 2 / _BIAS * trace * largest)
    strength = float(explained / abs(trace) / factor) if abs(trace) > least else math.inf
    return strength, float(chndtrix(1 - _LEVEL, degrees, degrees / _BIAS) / degrees)


def correction(slopes: int, terms: int, people: float, units: float) -> float:
    """Return fixest's factor for small samples, where the controls have so many `terms`."""
    if people <= slopes + terms or units < 2:
        return math.inf
    return float((people - 1) / (people - slopes - terms) * units / (units - 1))


def _terms(sample: Sample, controls: Projection) -> tuple[int, float, float]:
    """Count terms, people and units as fixest does. It drops singletons, and counts no effects nested in clusters."""
    factors, count = controls.columns.factors, sample.people
    while True:
        sizes = [np.bincount(one, count) for one in factors]
        alone = [
            lone[one]
            for one, size in zip(factors, sizes, strict=True)
            if (lone := abs(size - 1) < 1e-5).any()
        ]
        if not alone:
            break
        count = count * ~np.any(alone, axis=0)
    terms = controls.basis.shape[1] + 1
    for level, size in zip(factors, sizes, strict=True):
        if not any(is_function(way, level) for way in sample.clusters):
            terms += int(np.count_nonzero(size)) - 1
    units = (np.count_nonzero(np.bincount(way, count)) for way in sample.clusters)
    return terms, count.sum(), float(min(units, default=count.sum()))
