"""The default learner: a penalised linear or logistic model that grows as the data ask.

It starts with a term for each column, cell and fixed effect. Each round adds the terms that the residuals call for,
and fits again. Noise lets few in, so the model stays small, and its training loss stays near its held-out loss.
"""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu
from scipy.special import expit

from ivbits.core.arrays import Floats, Indices, columns_of
from ivbits.inference.variance import crossed
from ivbits.studies.nuisance.learners.features import Features
from ivbits.studies.nuisance.learners.terms import ROUNDS, Residual, Terms, pair_products

_MOST_DENSE_CELLS = 40
# The penalty is a normal prior, on the log-odds or on a target of variance 1. The columns share this variance.
_PRIOR_VARIANCE = 4.0
_CELL_PRIOR_SD = 10.0
# Fixed effects are hardly shrunk, since what shrinking leaves of them is confounding. Small ones, in a model of a
# chance, are the exception: the bounds charge for that model's divergence, which their noise would swamp.
_LEVEL_PRIOR_SD = {True: 2.0, False: 10.0}
# Their variance is then taken this many standard errors above its estimate.
_SPREAD_MARGIN = 2.0
_NEWTON_STEPS, _NEWTON_TOLERANCE, _HALVINGS = 30, 2e-3, 20


class Additive:
    """A fitted model of the chance of a binary target, or of the mean of any other.

    With a `start` that was fitted to the same rows, it has that one's terms already, and grows no tree. One that
    needed boxes is no start: inheriting them makes a benchmark too small where only part of a step was found.
    """

    def __init__(
        self,
        features: Features,
        target: Floats,
        weight: Floats,
        *,
        binary: bool,
        grows: bool,
        start: "Additive | None" = None,
    ) -> None:
        self._binary, start = binary, None if start and start._terms.has_boxes else start
        self._terms: Terms = start._terms.inherited() if start else Terms(features, weight)
        self._centre, self._scale = (0.0, 1.0) if binary else (float(target.mean()), float(target.std()))
        target, fitted = (target - self._centre) / self._scale, np.zeros(len(target))

        def refit() -> Residual:
            self._slopes, self._effects, fitted[:] = _newton(
                *self._design(features), target, weight, fitted, binary=binary
            )
            mean = expit(fitted) if binary else fitted
            variance = mean * (1 - mean) if binary else (target - mean) ** 2
            return Residual(weight * (target - mean), weight**2 * variance)

        small = np.array([binary and factor.small for factor in features.factors], bool)
        self._spreads = np.where(small, 0.0, _LEVEL_PRIOR_SD[binary])
        residual = refit()
        if small.any():
            self._spreads[small] = [
                max(_spread(level, residual, weight) for level in (codes, crossed(codes, features.cell)))
                for codes in features.codes.T[small]
            ]
            residual = refit()
        tried = self._terms.candidates(features) if grows else None
        for _ in range(ROUNDS - 1):
            if not (tried and self._terms.grow(tried, residual)):
                break
            residual = refit()
        if grows and not start and self._terms.cut(features, residual, target):
            residual = refit()
        self._bent: bool = (
            grows and (not start or start._bent) and self._terms.bend(features, residual, self._slopes)
        )
        if self._bent:
            refit()

    def __call__(self, features: Features) -> Floats:
        design, dummies = self._design(features)
        value = design @ self._slopes + (0.0 if dummies is None else dummies @ self._effects)
        return np.asarray(expit(value) if self._binary else self._centre + self._scale * value)

    def _design(self, features: Features) -> tuple[Floats, Any]:
        """Return the dense terms, and any sparse dummies, each scaled by its prior's standard deviation."""
        factors, few = self._terms.factors, features.cells <= _MOST_DENSE_CELLS
        terms = self._terms.design(features) * np.sqrt(_PRIOR_VARIANCE / max(len(features.columns), 4))
        cells = np.eye(features.cells).take(features.cell, axis=1).T if few else np.ones((len(features), 1))
        dummies = [features.dummies(factors, self._spreads[factors])] if factors else []
        if not few:
            dummies.append(features.cell_dummies() * _LEVEL_PRIOR_SD[self._binary])
        return columns_of([terms, cells * _CELL_PRIOR_SD]), sparse.hstack(dummies, "csr") if dummies else None


def _spread(level: Indices, residual: Residual, weight: Floats) -> float:
    """Return an upper limit on the deviation of the levels' effects, from how a level's residuals go together."""
    agreement, error = pair_products(level, residual.value)
    information = pair_products(level, residual.variance / weight)[0]
    variance = (max(agreement, 0) + _SPREAD_MARGIN * error) / information if information > 0 else np.inf
    return float(min(np.sqrt(variance), _LEVEL_PRIOR_SD[True]))


def _newton(
    design: Floats, dummies: Any, target: Floats, weight: Floats, fitted: Floats, *, binary: bool
) -> list[Floats]:
    """Return the slopes, the dummies' effects and the fitted values, starting from some others.

    Each step eliminates the dummies, which scikit-learn's solvers cannot do. Their checks also outlast a small fit.
    """

    def objective(slopes: Floats, effects: Floats, fitted: Floats) -> float:
        losses = (
            np.log1p(np.exp(-abs(fitted))) + fitted.clip(0) - target * fitted
            if binary
            else (target - fitted) ** 2 / 2
        )
        return float(weight @ losses + (slopes @ slopes + effects @ effects) / 2)

    levels = 0 if dummies is None else dummies.shape[1]
    point: list[Floats] = [np.zeros(size) for size in (design.shape[1], levels, len(target))]
    least = objective(*point)
    for _ in range(_NEWTON_STEPS if binary else 1):
        mean = expit(fitted) if binary else fitted
        curvature = weight * mean * (1 - mean) if binary else weight
        trial = _ridge(design, dummies, curvature, curvature * fitted + weight * (target - mean))
        moved = curvature @ (trial[2] - fitted) ** 2
        for _ in range(_HALVINGS):
            if (value := objective(*trial)) <= least:
                point, least = trial, value
                break
            trial = [(old + new) / 2 for old, new in zip(point, trial, strict=True)]
        fitted = point[2]
        if moved < _NEWTON_TOLERANCE * curvature.sum():
            break
    return point


def _ridge(design: Floats, dummies: Any, weight: Floats, pull: Floats) -> list[Floats]:
    """Solve weighted least squares with a unit penalty, where `pull` is the weight times the target."""
    root = np.sqrt(weight)[:, None]
    dense = design * root
    normal = dense.T @ dense + np.eye(design.shape[1])
    if dummies is None:
        slopes: Any = np.linalg.solve(normal, pull @ design)
        return [slopes, slopes[:0], design @ slopes]
    thin = (dummies * root).tocsr()
    levels = splu((thin.T @ thin + sparse.eye_array(thin.shape[1])).tocsc(), "MMD_AT_PLUS_A")
    cross = thin.T @ dense
    absorbed, alone = levels.solve(cross), levels.solve(pull @ dummies)
    slopes = np.linalg.solve(normal - cross.T @ absorbed, pull @ design - alone @ cross)
    effects = alone - absorbed @ slopes
    return [slopes, effects, design @ slopes + dummies @ effects]
