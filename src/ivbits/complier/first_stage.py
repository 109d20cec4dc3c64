"""The instruments, net of the controls, and the projection H on them."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array, hstack
from scipy.sparse.linalg import LinearOperator, cg, eigsh

from ivbits.complier.leverage import Leverage
from ivbits.complier.projection import Columns, Projection, orthonormal
from ivbits.core.arrays import Floats, Indices, Mask, mixed, ratio
from ivbits.errors import InputError, Parameter
from ivbits.inference.variance import Sample, Way, indicators, spread_over, summed

# Levels, such as judges, get a column each if they are this few, or if rows × levels² is within this much work.
FEW_LEVELS, _MOST_WORK = 64, 5e9
_PROBES, _MOST_RAISED = 64, 4.0
# If more than this share of the rows have an instrument that no other cluster has, clusters cannot be left out.
_MOST_STRANDED = 0.25


class FirstStage:
    """H is the projection on the controls and the instruments, less that on the controls.

    Attributes:
        net: The instruments less their fit on the controls, with axes (row, instrument). None if there are too many.
        basis: Orthonormal, for H. With no `net`, a random sketch, for which basis·basisᵀ has the mean H.
        loadings: Of each instrument on the basis. Axes (direction, instrument).
        nested: Whether the instruments lie within the clusters of some way, as when judges are the clusters.
        units: The sample without any such way. A first stage leaves out one of its units.
        stranded: The few rows whose instrument is found in their own unit alone.
    """

    def __init__(self, controls: Projection, instruments: Columns) -> None:
        self.controls, self.instruments, self.sample = controls, instruments, controls.sample
        mass, levels = self.sample.mass, instruments.levels
        self.net: Floats | None = None
        if levels <= FEW_LEVELS or (len(mass) * levels**2 <= _MOST_WORK and levels <= 1000):
            self.net = controls.residuals(instruments.dense())
            self.basis, self.loadings = orthonormal(self.net, mass)
            self.rank = self.basis.shape[1]
        else:
            self.full = Projection(self.sample, controls.columns + instruments)
            signs = np.random.default_rng(0).choice([-1.0, 1.0], (len(mass), _PROBES))
            self.basis = self.fitted(controls.residuals(signs / np.sqrt(_PROBES * mass)[:, None]))
            self.rank = self.full.rank - controls.rank
        self._blocks: dict[Way, Leverage] = {}
        clusters = self.sample.clusters if self.rank > 1 else ()
        each = [stranded(way, instruments) for way in clusters]
        apart = [at for at, rows in enumerate(each) if self.sample.mean(rows.astype(float)) <= _MOST_STRANDED]
        self.nested = len(apart) < len(each)
        self.units = (
            replace(self.sample, clusters=tuple(clusters[at] for at in apart)) if self.nested else self.sample
        )
        self.stranded = np.any([np.zeros(len(mass), bool), *(each[at] for at in apart)], axis=0)

    @cached_property
    def full(self) -> Projection:
        """The projection on the controls and the instruments."""
        return self.controls.extended(self.basis)

    @property
    def lone(self) -> int:
        """The position of the one instrument, which of two arms is the second."""
        sizes = np.abs(self.loadings[0])
        return int(np.flatnonzero(sizes > 1e-9 * sizes.max())[-1])

    def unit_instrument(self, responses: Floats) -> Floats:
        """Return the one instrument net of the controls, or else the treatment's fit with variance 1."""
        if self.rank == 1 and self.net is not None:
            return self.net[:, self.lone]
        fitted = self.fitted(responses)[:, 1]
        return ratio(fitted, np.sqrt(self.sample.mean(fitted**2)))

    def fitted(self, residuals: Floats) -> Floats:
        """Return H times columns that are net of the controls."""
        if self.net is None:
            return residuals - self.full.residuals(residuals)
        return mixed(self.basis, self.basis.T @ (self.sample.mass[:, None] * residuals))

    def own(self, way: Way, values: Floats) -> Floats:
        """Return the part of H·values that comes from each row's own unit."""
        if self.net is None and self.full.exact and self.controls.exact:
            return self.full.own(way)(values) - self.controls.own(way)(values)
        if way not in self._blocks:
            self._blocks[way] = Leverage(way, self.basis)
        return self._blocks[way](values)

    def left_out(self, residuals: Floats) -> Floats:
        """Return each row's first stage, fitted without its own unit, as in UJIVE (Kolesár, 2013).

        It is H·x − H_gg·(I − P_gg)⁻¹·v, where v is the first stage's residual and P its projection. No part of
        that comes from unit g, or from the controls' effect on x.
        """
        fitted = self.fitted(residuals)
        fitted -= self.units.across(
            lambda way, errors: self.own(way, self.full.restored(errors, way, 1.0)), residuals - fitted
        )
        alone = self.stranded.copy()
        for level in self.instruments.factors:
            alone |= np.bincount(level, self.sample.count)[level] == 1
        return np.asarray(fitted * ~alone[:, None])

    def raised(self, treatment: Floats) -> Floats:
        """Return the factor by which leaving out each row's unit raises the weights of the other rows."""
        way, errors = self.sample.ways[0], self.full.residuals(treatment)
        unit = np.arange(len(errors)) if way.unit is None else way.unit
        weights = self.own(way, errors)[:, 0] * way.mass
        full, short = (
            summed(unit, weights * fit.restored(errors, way, 1.0)[:, 0]) for fit in (self.full, self.controls)
        )
        return np.asarray(ratio(full, short).clip(1, _MOST_RAISED)[unit, None] * ~self.stranded[:, None])

    def spectrum(self, sample: Sample, errors: Floats) -> tuple[float, float, float]:
        """Return the sum, the sum of squares and the largest of the eigenvalues of the moments' covariance."""
        covariance = sample.covariance(self.basis * errors)
        if self.net is not None:
            return covariance.trace(), (covariance**2).sum(), np.linalg.eigvalsh(covariance)[-1]
        root = np.sqrt(sample.mass)[:, None]
        if not (trace := (sample.mass @ (errors * sample.across(self.own, errors))).item()) > 0:
            return trace, 0.0, 0.0

        def product(vector: Floats) -> Floats:
            fitted = self.fitted(self.controls.residuals(vector[:, None] / root))
            shared = sample.across(lambda way, values: Leverage(way, errors)(values), fitted)
            return root * self.fitted(self.controls.residuals(shared))

        operator = LinearOperator((len(root),) * 2, product, dtype=float)
        largest = eigsh(operator, 1, which="LA", v0=root[:, 0] * self.basis[:, 0], tol=1e-3)[0][0]
        # Two different probes give a trace with no bias.
        return trace, 2 * (np.triu(covariance, 1) ** 2).sum() * _PROBES / (_PROBES - 1), largest

    def mixture(self, fitted: Floats) -> Floats:
        """Return a weighted sum of the instruments as given, of which the controls leave `fitted`."""
        mass = self.sample.mass
        given = hstack(
            [*map(indicators, self.instruments.factors), csr_array(self.instruments.values)], "csr"
        )
        given = given * ratio(np.ones(1), np.sqrt(mass @ given**2))

        def product(weights: Floats) -> Floats:
            return np.asarray(mass * self.controls.residuals((given @ weights)[:, None])[:, 0] @ given)

        gram = LinearOperator((given.shape[1],) * 2, product, dtype=float)
        weights, failed = cg(gram, mass * fitted @ given, rtol=1e-9)
        if failed:  # An unfinished mixture could understate a benchmark.
            raise InputError(
                "The instruments are too nearly collinear for ",
                Parameter("like"),
                ". Give a ",
                Parameter("share"),
                ".",
            )
        return np.asarray(given @ weights)


def stranded(unit: Indices, instruments: Columns) -> Mask:
    """Return the rows that have an instrument which no other unit has."""
    found = np.zeros(len(unit), bool)
    for level in instruments.factors:
        found |= spread_over(level, unit)[level] == 1
    for used in instruments.values.T != 0:
        if not (used & (unit != unit[used.argmax()])).any():
            found |= used
    return found
