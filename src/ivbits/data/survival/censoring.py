"""Inverse-probability-of-censoring weights (Robins and Rotnitzky, 1992) and pseudo-observations, in one cell.

A person whose outcome Y is seen, at time T, has the weight w = 1 / G(T−), where G is the chance of staying uncensored.
With no covariates G is Kaplan and Meier's, and the weighted mean F of Y is their risk, or Aalen and Johansen's. With
covariates, the hazard of censoring is r times a baseline, as in Cox's model, and r may differ between a few periods.

Everyone, censored or not, has a pseudo-observation: F plus its influence function, with r taken as known,

    F + w·(Y − F) + ∫ q(t) dM(t),    q(t) = Σ w·r·(Y − F) / Σ r over those who are followed beyond t,

where M is their censoring martingale. With no covariates, the squared influences add up to Greenwood's variance.
"""

from itertools import pairwise
from typing import Any

import numpy as np

from ivbits.core.arrays import Floats, Mask
from ivbits.errors import InputError, Parameter

_MOST_LOG_RATIO, _SCALINGS = 30.0, 30
_OUT_OF_STEPS = 1  # The status of L-BFGS-B.
_MOST_SCORE = 0.1  # In standard errors, for a covariate in standard units.
# Each period of follow-up has coefficients of its own, and needs so many censored people for each.
_MOST_PERIODS, _FOR_A_COEFFICIENT = 4, 100


class Censoring:
    """Rows of some `mass`, in steps of time. At a tie, those whose outcome is seen leave the risk set first.

    The rates have axes (row, period), and each step is in one period.
    """

    def __init__(self, time: Floats, censored: Mask, mass: Floats) -> None:
        from scipy.sparse import csr_array  # Slow to import, and a table with no time needs none of it.

        self._censored, self._mass = censored, mass
        self._step = np.unique(2 * np.unique(time, return_inverse=True)[1] + censored, return_inverse=True)[1]
        self._totals: Any = csr_array((mass, (self._step, np.arange(len(mass)))))
        self._leaving = self._totals @ censored
        self._rate, self._period = np.ones((len(mass), 1)), np.ones((len(self._leaving), 1))

    def _at_risk(self, values: Floats) -> Floats:
        return np.asarray((self._totals @ values)[::-1].cumsum(axis=0)[::-1])

    def _rates(self) -> tuple[Floats, Floats]:
        """Return, for each step, the total rate of those who are at risk in it, and of those followed beyond it."""
        at_risk = self._at_risk(self._rate)
        later = np.vstack([at_risk[1:], 0 * at_risk[0]])
        return (at_risk * self._period).sum(axis=1), (later * self._period).sum(axis=1)

    def fit(self, features: Any, ridge: Floats) -> None:
        """Fit Cox's model to sparse features. The censored count half in their own risk set, near Efron's rule."""
        from scipy.optimize import minimize

        total = self._leaving.sum()
        periods = int(np.clip(total / _FOR_A_COEFFICIENT / len(ridge), 1, _MOST_PERIODS))
        before = (self._leaving.cumsum() - self._leaving) / total
        self._period = np.eye(periods)[(before * periods).astype(int).clip(0, periods - 1)]
        left = (self._mass * self._censored)[:, None] * self._period[self._step]

        def loss(flat: Floats) -> tuple[float, Floats]:
            slopes = flat.reshape(-1, periods)
            linear = (features @ slopes).clip(-_MOST_LOG_RATIO, _MOST_LOG_RATIO)
            self._rate = np.exp(linear)
            at_risk, pull = np.mean(self._rates(), axis=0), ridge[:, None] * slopes
            hazard = (self._leaving / at_risk)[:, None] * self._period
            expected = self._mass[:, None] * self._rate * (hazard.cumsum(axis=0) - hazard / 2)[self._step]
            value = self._leaving @ np.log(at_risk) - np.vdot(left, linear) + np.vdot(pull, slopes) / 2
            return value, (features.T @ (expected - left) + pull).ravel()

        found = minimize(loss, np.zeros(len(ridge) * periods), jac=True, method="L-BFGS-B", tol=1e-12)
        # The weights of an unfinished fit would bias every answer.
        if found.status == _OUT_OF_STEPS or not abs(loss(found.x)[1]).max() <= _MOST_SCORE * np.sqrt(total):
            raise InputError(
                "The model of censoring did not converge. Use fewer covariates, or an earlier ",
                Parameter("horizon"),
                ".",
            )

    def _baseline(self) -> Floats:
        """Return the cumulative hazard before each step, and after the last: Kalbfleisch and Prentice's, with tied
        rates at their mean. It ends as infinite if the last person is censored. Axes (step, period)."""
        steps, hazard = self._leaving > 0, np.zeros(len(self._leaving))
        rates = (self._totals @ self._rate * self._period).sum(axis=1)[steps]
        with np.errstate(divide="ignore"):
            hazard[steps] = np.log1p(rates / self._rates()[1][steps]) * self._leaving[steps] / rates
        return np.pad(np.where(self._period, hazard[:, None], 0).cumsum(axis=0), ((1, 0), (0, 0)))

    def staying(self) -> Floats:
        """Return each row's G at the last time."""
        return np.asarray(np.exp(-self._rate @ self._baseline()[-1]))

    def weights(self) -> Floats:
        """Return w, which is 0 for the censored. The last person must not be one of them.

        As in Robins and Finkelstein's (2000) weighted Kaplan–Meier, those at risk are scaled, from time to time, to
        the mass that earlier events have left. With no covariates they have it already.
        """
        baseline, step, mass = self._baseline(), self._step, self._mass
        weights = ~self._censored * np.exp(
            (self._rate * baseline[step]).sum(axis=1).clip(max=_MOST_LOG_RATIO)
        )
        starts, left = np.unique(np.linspace(0, step.max(), _SCALINGS).round().astype(int)), mass.sum()
        for start, stop in pairwise([*starts, len(baseline)]):
            at_risk, rows = step >= start, (step >= start) & (step < stop)
            total = (mass * at_risk) @ np.exp((self._rate @ baseline[start]).clip(max=_MOST_LOG_RATIO))
            weights[rows] *= left / max(total, (mass * rows) @ weights + mass @ (step >= stop))
            left -= (mass * rows) @ weights
        return np.asarray(weights)

    def pseudo(self, outcomes: Floats) -> Floats:
        """Return the pseudo-observations of some indicators, if the last person is not censored. Axes (row, level)."""
        weights, (at_risk, later) = self.weights()[:, None], self._rates()
        risk = self._mass @ (weights * outcomes) / self._mass.sum()
        centred, martingale = weights * (outcomes - risk), np.zeros(outcomes.shape)
        for rate, period in zip(self._rate.T[..., None], self._period.T, strict=True):
            lost = self._at_risk(rate * centred) * (period / np.where(later > 0, later, np.inf))[:, None]
            expected = (lost * (self._leaving / at_risk)[:, None]).cumsum(axis=0)
            martingale += self._censored[:, None] * lost[self._step] - rate * expected[self._step]
        return np.asarray(risk + centred + martingale)
