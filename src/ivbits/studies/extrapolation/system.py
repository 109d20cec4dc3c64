"""The moments that identify the effect for everyone, and their interval at one multiple s² of the twin.

With terms t(V), the mean effect given V, U and the type of complier is θ·t(V) ± s·γ·U, where γ holds that effect's
slopes in the benchmark's own part. So Y − θ·X·t ∓ s·γ·C has a mean that does not depend on the instrument, which gives
a moment for each term. Since γ is linear in θ, the twin only changes the regressors X·t.
"""

import numpy as np

from ivbits.complier.projection import Projection, orthonormal
from ivbits.core.arrays import Floats
from ivbits.inference.variance import positive_part
from ivbits.studies.extrapolation.subvector import projected
from ivbits.studies.extrapolation.take_up import NoTwin, Twin


class System:
    """Two-stage least squares, with the instrument and the treatment each multiplied by some terms.

    Attributes:
        index: The instrument, whose mean is zero given the covariates.
        critical: Of a squared t statistic.
        terms: Orthonormal, and spanning the constant. Axes (row, term).
        columns: The outcome, and then the regressors. Their `noise` is as the variance takes them.
        totals: Axes (moment, column).
        direction: (1, −θ), at the estimate with no twin.
    """

    def __init__(
        self, controls: Projection, index: Floats, responses: Floats, critical: float, terms: Floats
    ) -> None:
        self.controls, self.index, self.responses, self.critical = controls, index, responses, critical
        mass = controls.sample.mass
        self.terms = orthonormal(terms, mass)[0]
        self.instruments = orthonormal(controls.residuals(index[:, None] * self.terms), mass)[0]
        self.columns = np.c_[responses[:, 0], responses[:, 1:] * self.terms]
        self.noise = controls.restored(controls.residuals(self.columns))
        self.totals = (self.instruments.T * mass) @ self.columns
        self.inverse = np.linalg.pinv(self.totals[:, 1:])
        self.direction = np.r_[1, -self.inverse @ self.totals[:, 0]]

    def answers(self, twin: Twin, root: float, treated_too: bool) -> Floats:
        """Return an estimate and its interval's ends, for everyone and then the treated. Axes (sign, group, figure)."""
        sample, mass, ones = self.controls.sample, self.controls.sample.mass, np.ones(len(self.index))
        found = np.full((2, 2, 3), [np.nan, -np.inf, np.inf])
        if len(self.totals) < len(self.inverse):  # The instrument does not vary where some term does.
            return found
        selection, error = twin.selection(root, self.critical)
        noise = self.controls.restored(self.controls.residuals(selection))

        def scores(instrument: Floats) -> Floats:
            return np.hstack(
                [instrument[:, None] * self.noise, instrument[:, None] * noise + error(instrument)]
            )

        def form(totals: Floats, covariance: Floats) -> Floats:
            return totals.T @ totals - self.critical * positive_part(
                covariance, abs(np.diag(covariance)) ** 0.5
            )

        alone = sum(sample.covariance(scores(one)) for one in self.instruments.T)
        loadings = root * twin.loadings
        moved = (self.instruments.T * mass) @ selection
        # If the regressors lose their rank at a weaker twin, its answer is not between those of the two signs.
        poles = np.linalg.eigvals(loadings @ self.inverse @ moved)
        if (abs(poles[poles.imag == 0]) >= 1).any():
            raise NoTwin
        for at, signed in enumerate([loadings, -loadings]):
            mixed = np.r_[np.eye(len(self.direction)), np.pad(signed, ((0, 0), (1, 0)))]
            totals = np.c_[self.totals, moved] @ mixed
            for treated, member in enumerate([ones, self.responses[:, 1]][: 1 + treated_too]):
                parts, size = member[:, None] * self.terms + treated * selection @ signed, mass @ member
                target = mass @ parts / size
                mixture = target @ np.linalg.pinv(totals[:, 1:])
                chosen = scores(self.instruments @ mixture) @ mixed
                # The group's mean of the terms is estimated too.
                chosen[:, 1:] -= (parts - np.outer(member, target) + error(treated * ones) @ signed) / size
                interval = projected(
                    form(mixture[None] @ totals, sample.covariance(chosen)),
                    form(totals, mixed.T @ alone @ mixed) * (mixture @ mixture),
                    target,
                )
                found[at, treated] = mixture @ totals[:, 0], *interval
        return found
