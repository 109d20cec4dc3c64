"""Fitted models of a mean, or of the chances of some levels, by the default learner or by a user's estimator."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ivbits.core.arrays import Floats, Indices
from ivbits.studies.nuisance.learners.additive import Additive
from ivbits.studies.nuisance.learners.estimator import Estimator
from ivbits.studies.nuisance.learners.features import Features

Predict = Callable[[Features], Floats]


@dataclass(frozen=True)
class Default:
    """The default learner, or only its linear terms."""

    grows: bool = True

    @property
    def name(self) -> str:
        return "splines" if self.grows else "linear terms"

    def fit(
        self, features: Features, target: Floats, weight: Floats, *, binary: bool, start: Any = None
    ) -> Predict:
        return Additive(features, target, weight, binary=binary, grows=self.grows, start=start)


Learner = Default | Estimator


class Model:
    """A model of a mean, or of the chance of a binary target, in each cell.

    A cell in which the target never varies teaches nothing about the others, as when no one in a control arm is
    treated. It gets a constant. A chance is never nearer to 0 or 1 than the rows can show.
    The default learner can `start` from a model of the same rows.
    """

    def __init__(
        self,
        learner: Learner,
        features: Features,
        target: Floats,
        weight: Floats,
        start: Any,
        *,
        binary: bool,
    ) -> None:
        rows, totals = (np.bincount(features.cell, one, features.cells) for one in (None, weight))
        prior = 0.5 if binary or not len(target) else np.average(target, weights=weight)
        sums = np.bincount(features.cell, weight * target, features.cells)
        self._constants = np.divide(sums, totals, out=np.full(features.cells, prior), where=rows > 0)
        example = np.zeros(features.cells)
        example[features.cell] = target
        varies = target != example[features.cell]
        learnable = bool(features.columns or features.factors)
        self._learned = (np.bincount(features.cell, varies, features.cells) > 0) & learnable
        self._lower_bound = 0.5 / (len(target) + 1) if binary else None
        if binary:
            self._constants = self._constants.clip(0.5 / (rows + 1), 1 - 0.5 / (rows + 1))
        self._predict: Predict | None = None
        if self._learned.any():
            used = self._learned[features.cell]
            features = features if used.all() else features.take(used)
            options = {"binary": binary} | ({"start": start._predict} if start else {})
            self._predict = learner.fit(features, target[used], weight[used] / weight[used].mean(), **options)

    def __call__(self, features: Features) -> Floats:
        value: Floats = self._constants[features.cell]
        learned = self._learned[features.cell]
        if self._predict is not None and learned.any():
            value[learned] = self._predict(features if learned.all() else features.take(learned))
        return value if self._lower_bound is None else value.clip(self._lower_bound, 1 - self._lower_bound)


class Chances:
    """A model of the chances of some levels: which half of them a row is in, and so on within each half."""

    def __init__(
        self, learner: Learner, features: Features, level: Indices, weight: Floats, start: Any, size: int
    ) -> None:
        middle, self._halves = size // 2, []
        if middle:
            upper = level >= middle
            self._upper = Model(
                learner, features, upper.astype(float), weight, start and start._upper, binary=True
            )
            self._halves = [
                Chances(
                    learner,
                    features.take(rows) if count > 1 else features,
                    level[rows] - first,
                    weight[rows],
                    start and start._halves[first > 0],
                    count,
                )
                for rows, first, count in ((~upper, 0, middle), (upper, middle, size - middle))
            ]

    def __call__(self, features: Features) -> Floats:
        if not self._halves:
            return np.ones((len(features), 1))
        upper, (below, above) = self._upper(features)[:, None], self._halves
        return np.hstack([(1 - upper) * below(features), upper * above(features)])
