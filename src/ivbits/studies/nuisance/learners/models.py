"""Fitted models of a mean, or of the chances of some levels, by the default learner or by a user's estimator."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from scipy import sparse
from scipy.special import expit

from ivbits.core.arrays import Floats, Indices, Mask
from ivbits.errors import InputError, Parameter
from ivbits.studies.nuisance.learners.additive import Additive
from ivbits.studies.nuisance.learners.features import Features

Predict = Callable[[Features], Floats]

_TREES = {"max_iter": 200, "learning_rate": 0.15, "max_leaf_nodes": 8, "min_samples_leaf": 30}
_TREES |= {"l2_regularization": 10.0, "n_iter_no_change": 5, "validation_fraction": 0.2}
_FEWEST_ROWS_FOR_TREES = 200
# An estimator gets a sparse matrix once a dense one would have this many columns.
_MOST_DENSE_COLUMNS = 500


class Learner(Protocol):
    """Fits the chance of a binary target, or the mean of any other."""

    @property
    def name(self) -> str: ...

    def fit(self, features: Features, target: Floats, weight: Floats, *, binary: bool) -> Predict: ...


@dataclass
class Default:
    """An additive model with splines and products, and then, if `trees`, boosted trees on what it leaves.

    Setting `trees` to False also takes them out of the models already fitted, so a trial of them costs no second fit.
    """

    trees: bool
    seed: int
    grows: bool = True

    @property
    def name(self) -> str:
        return "splines and boosted trees" if self.trees else "splines" if self.grows else "linear terms"

    def fit(self, features: Features, target: Floats, weight: Floats, *, binary: bool) -> Predict:
        centre, scale = (0.0, 1.0) if binary else (target.mean(), target.std())
        target = (target - centre) / scale
        additive, trees = Additive(features, target, weight, binary=binary, grows=self.grows), None
        if self.trees and len(target) >= _FEWEST_ROWS_FOR_TREES:
            from sklearn.ensemble import HistGradientBoostingRegressor

            # For a chance, this is one Newton step on the log-odds.
            mean = expit(additive.fitted).clip(1e-6, 1 - 1e-6) if binary else additive.fitted
            curvature = mean * (1 - mean) if binary else 1.0
            trees = HistGradientBoostingRegressor(**_TREES, early_stopping=True, random_state=self.seed)
            trees.fit(_for_trees(features), (target - mean) / curvature, sample_weight=weight * curvature)
        return _Stack(self, additive, trees, binary, centre, scale)


@dataclass(frozen=True)
class _Stack:
    learner: Default
    additive: Additive
    trees: Any
    binary: bool
    centre: float
    scale: float

    def __call__(self, features: Features) -> Floats:
        value = self.additive.predict(features)
        if self.learner.trees and self.trees is not None:
            value = value + self.trees.predict(_for_trees(features))
        return np.asarray(expit(value) if self.binary else self.centre + self.scale * value)


def _for_trees(features: Features) -> Floats:
    return np.column_stack([np.rint(features.places), features.cell])


@dataclass(frozen=True)
class Estimator:
    """A user's estimator. It gets the scaled covariates, and dummies for their levels and for the cells."""

    estimator: Any
    seed: int

    @property
    def name(self) -> str:
        steps = getattr(self.estimator, "steps", [("", self.estimator)])
        return " and ".join(type(step).__name__ for _, step in steps)

    def fit(self, features: Features, target: Floats, weight: Floats, *, binary: bool) -> Predict:
        from sklearn.base import clone
        from sklearn.utils.validation import has_fit_parameter

        model = clone(self.estimator)
        unseeded = [name for name, value in model.get_params().items() if value is None]
        model.set_params(**{name: self.seed for name in unseeded if name.endswith("random_state")})
        weighted = np.ptp(weight) > 0 and has_fit_parameter(model, "sample_weight")
        try:
            model.fit(_matrix(features), target, **({"sample_weight": weight} if weighted else {}))
        except (ValueError, TypeError) as error:
            raise InputError(
                "The ", Parameter("learner"), f" {self.name} cannot be fitted: {error}"
            ) from error
        return _Estimated(model)


@dataclass(frozen=True)
class _Estimated:
    model: Any

    def __call__(self, features: Features) -> Floats:
        if hasattr(self.model, "predict_proba"):
            return np.asarray(self.model.predict_proba(_matrix(features))[:, 1], float)
        return np.asarray(self.model.predict(_matrix(features)), float).ravel()


def _matrix(features: Features) -> Any:
    cells = sparse.eye_array(features.cells, format="csr")[features.cell][:, 1:]
    matrix = sparse.hstack([features.linear(), cells], format="csr")
    if matrix.shape[1] <= _MOST_DENSE_COLUMNS:
        return matrix.toarray()
    # scikit-learn's trees and several of its solvers take only 32-bit indices.
    return sparse.csr_array(
        (matrix.data, matrix.indices.astype("i4"), matrix.indptr.astype("i4")), matrix.shape
    )


class Model:
    """A model of a mean, or of the chance of a binary target, in each cell.

    A cell in which the target never varies teaches nothing about the others, as when no one in a control arm is
    treated. It gets a constant. A chance is never nearer to 0 or 1 than the rows can show.
    """

    def __init__(
        self, learner: Learner, features: Features, target: Floats, weight: Floats, *, binary: bool
    ) -> None:
        rows, totals = (np.bincount(features.cell, one, features.cells) for one in (None, weight))
        prior = 0.5 if binary or not len(target) else np.average(target, weights=weight)
        sums = np.bincount(features.cell, weight * target, features.cells)
        self._constants = np.divide(sums, totals, out=np.full(features.cells, prior), where=rows > 0)
        example = np.zeros(features.cells)
        example[features.cell] = target
        varies = target != example[features.cell]
        learnable = bool(features.columns or features.factors)
        self._learned: Mask = (np.bincount(features.cell, varies, features.cells) > 0) & learnable
        self._floor = 0.5 / (len(target) + 1) if binary else None
        if binary:
            self._constants = self._constants.clip(0.5 / (rows + 1), 1 - 0.5 / (rows + 1))
        self._predict: Predict | None = None
        if self._learned.any():
            used = self._learned[features.cell]
            features = features if used.all() else features.take(used)
            self._predict = learner.fit(
                features, target[used], weight[used] / weight[used].mean(), binary=binary
            )

    def __call__(self, features: Features) -> Floats:
        value: Floats = self._constants[features.cell]
        learned = self._learned[features.cell]
        if self._predict is not None and learned.any():
            value[learned] = self._predict(features if learned.all() else features.take(learned))
        return value if self._floor is None else value.clip(self._floor, 1 - self._floor)


class Chances:
    """A model of the chances of some levels: which half of them a row is in, and so on within each half."""

    def __init__(
        self, learner: Learner, features: Features, level: Indices, weight: Floats, size: int
    ) -> None:
        middle = size // 2
        upper = level >= middle
        self._upper = Model(learner, features, upper.astype(float), weight, binary=True)
        self._halves = [
            Chances(learner, features.take(rows), level[rows] - first, weight[rows], count)
            if count > 1
            else None
            for rows, first, count in ((~upper, 0, middle), (upper, middle, size - middle))
        ]

    def __call__(self, features: Features) -> Floats:
        upper = self._upper(features)[:, None]
        below, above = (1.0 if half is None else half(features) for half in self._halves)
        return np.column_stack([(1 - upper) * below, upper * above])


def certain(features: Features) -> Floats:
    """Return the chance of a lone level."""
    return np.ones((len(features), 1))


def in_cell(features: Features, cell: Indices | int, cells: int) -> Features:
    """Return the same covariates, with the rows in other cells."""
    return replace(features, cell=np.broadcast_to(cell, len(features)), cells=cells)
