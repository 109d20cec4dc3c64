"""The default learner's first stage: a penalised linear or logistic model that grows as the data ask.

It starts with a term for each column, cell and fixed effect. Each round adds the terms that the residuals call for,
and fits again. Noise lets few in, so the model stays small, and its training loss stays near its held-out loss.
"""

import warnings
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu
from scipy.special import expit

from ivbits.core.arrays import Floats
from ivbits.studies.nuisance.learners.features import Features
from ivbits.studies.nuisance.learners.terms import Residual, Terms

_ROUNDS = 5
_MOST_DENSE_CELLS = 40
# The penalty is a normal prior, on the log-odds or on a target of variance 1. The columns share this variance.
_PRIOR_VARIANCE = 4.0
_CELL_PRIOR_SD = 10.0
# Fixed effects are hardly shrunk, since what shrinking leaves of them confounds the instrument.
_LEVEL_PRIOR_VARIANCE = {True: 4.0, False: 100.0}
_NEWTON_STEPS = 30
_NEWTON_TOLERANCE = 1e-3
_HALVINGS = 20


class Additive:
    """A fitted model of the log-odds of a binary target, or of the mean of one with variance 1."""

    def __init__(
        self, features: Features, target: Floats, weight: Floats, *, binary: bool, grows: bool
    ) -> None:
        self._binary = binary
        self._terms = Terms(features, weight)
        for remaining in reversed(range(_ROUNDS if grows else 1)):
            self._fit(self._design(features), features, target, weight)
            mean = expit(self.fitted) if binary else self.fitted
            variance = mean * (1 - mean) if binary else (target - mean) ** 2
            residual = Residual(weight * (target - mean), weight**2 * variance)
            if not remaining or not self._terms.grow(features, residual):
                break

    def predict(self, features: Features) -> Floats:
        """Return the log-odds or the mean."""
        return self._predict(self._design(features), features)

    def _predict(self, design: Floats, features: Features) -> Floats:
        levels = 0.0 if (dummies := self._dummies(features)) is None else dummies @ self._effects
        return np.asarray(self._intercept + design @ self._slopes + levels)

    def _design(self, features: Features) -> Floats:
        """Return the terms, each scaled by its prior's standard deviation."""
        scale = np.sqrt(_PRIOR_VARIANCE / max(len(features.columns), 4))
        cells = (
            np.eye(features.cells)[features.cell]
            if features.cells <= _MOST_DENSE_CELLS
            else np.ones((len(features), 1))
        )
        return np.hstack([self._terms.design(features) * scale, np.asfortranarray(cells) * _CELL_PRIOR_SD])

    def _dummies(self, features: Features) -> Any:
        """Return the dummies of the factors, and of the cells if they are many, or None if there are neither."""
        parts = [features.dummies(self._terms.factors)] if self._terms.factors else []
        if features.cells > _MOST_DENSE_CELLS:
            parts.append(sparse.eye_array(features.cells, format="csr")[features.cell])
        return sparse.hstack(parts, format="csr") if parts else None

    def _fit(self, design: Floats, features: Features, target: Floats, weight: Floats) -> None:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import LogisticRegression, Ridge

        if (dummies := self._dummies(features)) is not None:
            self._intercept = 0.0
            self._slopes, self._effects = _newton(design, dummies, target, weight, binary=self._binary)
        else:
            model = LogisticRegression(solver="newton-cholesky") if self._binary else Ridge()
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                model.fit(design, target, sample_weight=weight)
            self._intercept, self._slopes = np.ravel(model.intercept_)[0], model.coef_.ravel()
        self.fitted = self._predict(design, features)


def _newton(design: Floats, dummies: Any, target: Floats, weight: Floats, *, binary: bool) -> list[Floats]:
    """Return the slopes and the levels' effects. Each step eliminates the levels, which scikit-learn's cannot do."""
    design, precision = np.ascontiguousarray(design), 1 / _LEVEL_PRIOR_VARIANCE[binary]

    def objective(slopes: Floats, effects: Floats, fitted: Floats) -> float:
        losses = np.logaddexp(0, fitted) - target * fitted if binary else (target - fitted) ** 2 / 2
        return float(weight @ losses + (slopes @ slopes + precision * effects @ effects) / 2)

    point: list[Floats] = [np.zeros(size) for size in (design.shape[1], dummies.shape[1], len(target))]
    for _ in range(_NEWTON_STEPS if binary else 1):
        fitted, before = point[2], objective(*point)
        mean = expit(fitted) if binary else fitted
        curvature = weight * mean * (1 - mean) if binary else weight
        pull, root = curvature * fitted + weight * (target - mean), np.sqrt(curvature)[:, None]
        dense, thin = design * root, (dummies * root).tocsr()
        levels = splu((thin.T @ thin + precision * sparse.eye_array(thin.shape[1])).tocsc(), "MMD_AT_PLUS_A")
        cross = thin.T @ dense
        absorbed, alone = levels.solve(cross), levels.solve(dummies.T @ pull)
        normal = dense.T @ dense + np.eye(design.shape[1]) - cross.T @ absorbed
        slopes = np.linalg.solve(normal, design.T @ pull - cross.T @ alone)
        effects = alone - absorbed @ slopes
        trial = [slopes, effects, design @ slopes + dummies @ effects]
        for _ in range(_HALVINGS):
            if (after := objective(*trial)) <= before:
                point = trial
                break
            trial = [(old + new) / 2 for old, new in zip(point, trial, strict=True)]
        if before - after < _NEWTON_TOLERANCE * curvature.sum():
            break
    return point[:2]
