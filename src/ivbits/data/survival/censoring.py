"""Inverse-probability-of-censoring weights (Robins and Rotnitzky, 1992) and pseudo-observations, in one cell.

A person whose outcome Y is seen, at time T, has the weight w = 1 / G(T−), where G is the chance of staying uncensored.
With no covariates G is Kaplan and Meier's, and the weighted mean F of Y is their risk, or Aalen and Johansen's. With
covariates, the hazard of censoring is r times a baseline, as in Cox's model.

Everyone, censored or not, has a pseudo-observation: F plus its influence function, with r taken as known,

    F + w·(Y − F) + ∫ q(t) dM(t),    q(t) = Σ w·r·(Y − F) / Σ r over those who are followed beyond t,

where M is their censoring martingale. With no covariates, the squared influences add up to Greenwood's variance.
"""

from itertools import pairwise
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ivbits.core.arrays import Floats, Mask

# A normal prior with standard deviation 1/2 on each log hazard ratio keeps small cells' weights finite.
_RIDGE, _MOST_LOG_RATIO, _SCALINGS = 4.0, 30.0, 30


class Censoring:
    """Rows of some `mass`, in steps of time. At a tie, those whose outcome is seen leave the risk set first."""

    def __init__(self, time: Floats, censored: Mask, mass: Floats) -> None:
        self._censored, self._mass = censored, mass
        self._step = np.unique(2 * np.unique(time, return_inverse=True)[1] + censored, return_inverse=True)[1]
        self._totals: Any = csr_array((mass, (self._step, np.arange(len(mass)))))
        self._leaving = self._totals @ censored
        self._rate = np.ones(len(mass))

    def _at_risk(self, values: Floats) -> Floats:
        return np.asarray((self._totals @ values)[::-1].cumsum(axis=0)[::-1])

    def _later(self) -> Floats:
        """Return the total rate of those who are followed beyond each step."""
        return np.append(self._at_risk(self._rate)[1:], 0)

    def fit(self, features: Any) -> None:
        """Fit Cox's model to sparse features. The censored count half in their own risk set, near Efron's rule."""
        from scipy.optimize import minimize

        def loss(slopes: Floats) -> tuple[float, Floats]:
            linear = (features @ slopes).clip(-_MOST_LOG_RATIO, _MOST_LOG_RATIO)
            self._rate = np.exp(linear)
            at_risk = (self._at_risk(self._rate) + self._later()) / 2
            hazard = self._leaving / at_risk
            expected = self._rate * (hazard.cumsum() - hazard / 2)[self._step]
            value = self._leaving @ np.log(at_risk) - (self._mass * self._censored) @ linear
            gradient = features.T @ (self._mass * (expected - self._censored))
            return value + _RIDGE * slopes @ slopes / 2, gradient + _RIDGE * slopes

        loss(minimize(loss, np.zeros(features.shape[1]), jac=True, method="L-BFGS-B", tol=1e-12).x)

    def _baseline(self) -> Floats:
        """Return the cumulative hazard before each step, and after the last: Kalbfleisch and Prentice's, with tied
        rates at their mean. It ends as infinite if the last person is censored."""
        steps = self._leaving > 0
        rates, hazard = (self._totals @ (self._rate * self._censored))[steps], np.zeros(len(steps))
        with np.errstate(divide="ignore"):
            hazard[steps] = np.log1p(rates / self._later()[steps]) * self._leaving[steps] / rates
        return np.append(0, hazard.cumsum())

    def staying(self) -> Floats:
        """Return each row's G at the last time."""
        return np.asarray(np.exp(-self._rate * self._baseline()[-1]))

    def weights(self) -> Floats:
        """Return w, which is 0 for the censored. The last person must not be one of them.

        As in Robins and Finkelstein's (2000) weighted Kaplan–Meier, those at risk are scaled, from time to time, to
        the mass that earlier events have left. With no covariates they have it already.
        """
        baseline, step, mass = self._baseline(), self._step, self._mass
        weights = ~self._censored * np.exp((self._rate * baseline[step]).clip(max=_MOST_LOG_RATIO))
        starts, left = np.unique(np.linspace(0, step.max(), _SCALINGS).round().astype(int)), mass.sum()
        for start, stop in pairwise([*starts, len(baseline)]):
            at_risk, rows = step >= start, (step >= start) & (step < stop)
            total = (mass * at_risk) @ np.exp((self._rate * baseline[start]).clip(max=_MOST_LOG_RATIO))
            weights[rows] *= left / max(total, (mass * rows) @ weights + mass @ (step >= stop))
            left -= (mass * rows) @ weights
        return np.asarray(weights)

    def pseudo(self, outcomes: Floats) -> Floats:
        """Return the pseudo-observations of some indicators, if the last person is not censored. Axes (row, level)."""
        weights, rate = self.weights()[:, None], self._rate[:, None]
        risk = self._mass @ (weights * outcomes) / self._mass.sum()
        centred, later = weights * (outcomes - risk), self._later()[:, None]
        lost = self._at_risk(rate * centred) / np.where(later > 0, later, np.inf)
        expected = (lost * self._leaving[:, None] / self._at_risk(rate)).cumsum(axis=0)
        martingale = self._censored[:, None] * lost[self._step] - rate * expected[self._step]
        return np.asarray(risk + centred + martingale)
