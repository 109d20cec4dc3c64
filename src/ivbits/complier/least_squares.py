"""The linear model's own figures, with the robust errors that fixest gives: HC1, or CR1 with clusters."""

import math
from dataclasses import replace
from functools import cached_property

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
    """Least squares on a design. If it is `exact`, its errors are zero.

    Attributes:
        instrument: The one instrument, or else the first stage's fit with variance 1, net of the controls.
    """

    def __init__(self, design: Design, exact: bool = False) -> None:
        self._stage = stage = design.stage
        self._responses, self._errors, self._exact = (
            design.residuals,
            stage.full.residuals(design.residuals),
            exact,
        )
        self.instrument = stage.unit_instrument(design.residuals)
        # Within a cluster that is one level of the instrument, the first stage's residuals sum to nothing.
        self._units = replace(stage.units, blocks=None)
        self._correction = _correction(self._units, stage.controls, stage.rank)

    def slope(self, instrument: Floats) -> Coefficient:
        """Return the outcome's slope on the treatment. With the treatment as its instrument, that is OLS."""
        sample, (outcome, treatment) = replace(self._stage.sample, blocks=None), self._responses.T
        return self._fit(sample, instrument, treatment, outcome, _correction(sample, self._stage.controls, 1))

    def effect(self, response: int) -> Coefficient:
        """Return the instrument's effect on the outcome (0), which is the intention to treat, or on the treatment."""
        values, errors = self._responses[:, response], self._errors[:, response]
        return self._fit(self._units, self.instrument, self.instrument, values, self._correction, errors)

    def _fit(
        self,
        sample: Sample,
        instrument: Floats,
        regressor: Floats,
        response: Floats,
        correction: float,
        errors: Floats | None = None,
    ) -> Coefficient:
        """The error is NaN if a two-way variance is negative."""
        weights = instrument / (sample.mass * instrument @ regressor or math.inf)
        value = float(sample.mass * weights @ response)
        variance = (
            float(sample.variances(weights * (response - value * regressor if errors is None else errors)))
            * correction
        )
        value = 0.0 if value**2 < NEGLIGIBLE * variance < math.inf else value
        return Coefficient(value, 0.0 if self._exact else math.sqrt(variance) if variance >= 0 else math.nan)

    @cached_property
    def strength(self) -> Pair:
        """Montiel Olea and Pflueger's (2013) effective F, and their simplified critical value.

        That takes the eigenvalues of the first stage's covariance: their sum, that of their squares, and the largest.
        """
        stage, sample, errors = self._stage, self._units, self._errors[:, 1:]
        explained, degrees = sample.mass @ stage.fitted(self._responses)[:, 1] ** 2, 1.0
        trace = (sample.mass @ (errors * sample.across(stage.own, errors))).item()
        if trace > 1e-24 * explained:
            squares, largest = stage.spectrum(sample, errors)
            degrees = trace**2 * (1 + 2 / _BIAS) / (squares + 2 / _BIAS * trace * largest)
        strength = (
            float(explained / abs(trace) / self._correction) if abs(trace) > 1e-24 * explained else math.inf
        )
        return strength, float(chndtrix(1 - _LEVEL, degrees, degrees / _BIAS) / degrees)


def _correction(sample: Sample, controls: Projection, slopes: int) -> float:
    """Return fixest's factor for small samples. It drops singletons, and counts no effects nested in clusters."""
    factors, count = controls.columns.factors, sample.people
    while np.any(alone := [np.isclose(np.bincount(one, count)[one], 1) & (count > 0) for one in factors]):
        count = count * ~np.any(alone, axis=0)
    terms, people = slopes + controls.basis.shape[1] + 1, count.sum()
    for level in factors:
        if not any(is_function(way, level) for way in sample.clusters):
            terms += int(np.count_nonzero(np.bincount(level, count))) - 1
    clusters = sample.part(count > 0).units if sample.clusters else people
    if people <= terms or clusters < 2:
        return math.inf
    return float((people - 1) / (people - terms) * clusters / (clusters - 1))
