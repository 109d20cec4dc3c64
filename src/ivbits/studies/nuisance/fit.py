"""One target, predicted for each row by a model that never saw it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from ivbits.core.arrays import Floats, Indices, Mask, normalised
from ivbits.data.rows import Rows
from ivbits.studies.nuisance.learners.features import Features
from ivbits.studies.nuisance.learners.leftovers import smoothers
from ivbits.studies.nuisance.learners.models import Chances, Learner, Model, Predict, certain, in_cell

if TYPE_CHECKING:
    from ivbits.studies.nuisance.crossfit import CrossFit

# Held-out predictions for the sample are kept if they have at most this many numbers.
_MOST_KEPT = 2_000_000
_LEAST_CHANCE = 1e-9


@dataclass(frozen=True, eq=False)
class Target:
    """Something that each row has.

    Attributes:
        name: Says what it is. Fits are kept by this name, so two targets must not share one.
        values: Gives each row's number, or the position of its level. A row with NaN is left out of fits.
        levels: How many levels there are, or None for a number.
    """

    name: str
    values: Callable[[Rows], NDArray[Any]]
    levels: int | None = None


class Fit:
    """A target's mean, or the chances of its levels, given the covariates and any other targets with levels.

    Each split's models are fitted when first needed. Losses are in bits for levels, and squared errors for numbers.

    Args:
        without: The covariates to leave out.
        possible: The target's levels that the design allows. Axes (cell of `given`, level).
        known: Gives the chances, where the design fixes them. Nothing is then learnt.
    """

    def __init__(
        self,
        study: "CrossFit",
        target: Target,
        given: tuple[Target, ...],
        without: tuple[str, ...],
        learner: Learner,
        possible: Mask | None,
        known: Callable[[Rows], Floats] | None = None,
    ) -> None:
        self._study, self.target, self.given, self.without = study, target, given, without
        self.chosen, self._possible, self.known = learner, possible, known
        self._shape = tuple(one.levels or 0 for one in given)
        self._last = () if target.levels is None else (target.levels,)
        self._models: dict[tuple[int, int], Predict] = {}
        self._kept: dict[tuple[int, bool], Floats] = {}

    @property
    def learner(self) -> str:
        """The name of the learner."""
        return "the arms' shares" if self.known else self.chosen.name

    def predict(self, rows: Rows, repeat: int, fold: int | None = None) -> Floats:
        """Predict for every cell of what is given. Axes (row, *levels given, level of the target, if any).

        Each row gets the model that held it out, unless `fold` names the model to use for all.
        """
        if not self.given:
            return self.observed(rows, repeat, fold)
        return self._predict(rows, repeat, fold, own=False).reshape(len(rows), *self._shape, *self._last)

    def observed(self, rows: Rows, repeat: int, fold: int | None = None) -> Floats:
        """Predict for each row's own cell. Axes (row, level of the target, if any).

        No one can be compared with a row whose fixed effect was never learnt. If nothing is given, such a row is
        predicted to be what it is, as in a regression with dummies. For the instrument, that says it has no overlap.
        """
        predicted = self._own(rows, repeat, fold)
        if (
            self.given
            or self.known
            or not (alone := self._study.unlearnt(rows, repeat, fold, self.without)).any()
        ):
            return predicted
        actual, predicted = self._actual(rows)[alone], predicted.copy()
        predicted[alone] = normalised(actual + _LEAST_CHANCE, 1) if self._last else np.nan_to_num(actual)
        return predicted

    def residuals(self, rows: Rows, repeat: int, fold: int | None = None) -> Floats:
        """Return the target less its prediction. For levels, the target is a dummy for each."""
        return self._actual(rows) - self.observed(rows, repeat, fold)

    def losses(self, rows: Rows, repeat: int, fold: int | None = None) -> Floats:
        """Return each row's loss, or 0 where its target is missing."""
        predicted, values = self._own(rows, repeat, fold), self._values(rows)
        if self.target.levels is None:
            return np.where(np.isnan(values), 0.0, (values - predicted) ** 2)
        return np.asarray(-np.log2(predicted[np.arange(len(rows)), values]))

    def forget_predictions(self) -> None:
        """Drop what was kept, after a change to the learner's models."""
        self._kept.clear()

    @cached_property
    def loss(self) -> float:
        """The mean held-out loss in the sample, over all splits."""
        sample = self._study.sample
        losses = np.mean([self.losses(sample, repeat) for repeat in range(self._study.repeats)], axis=0)
        return float(np.average(losses, weights=sample.weight))

    @cached_property
    def training_loss(self) -> float:
        """The models' mean loss on the rows that they saw."""
        study, total, weights = self._study, 0.0, 0.0
        for repeat, fold in np.ndindex(study.repeats, study.folds):
            weight = study.sample.weight * study.training(repeat, fold)
            total += float(weight @ self.losses(study.sample, repeat, fold))
            weights += weight.sum()
        return float(total / weights)

    @property
    def allowance(self) -> float:
        """How far the held-out loss exceeds the training loss, which measures the models' own error."""
        return max(self.loss - self.training_loss, 0.0)

    @cached_property
    def relative_error(self) -> float:
        """The models' variance within the levels of any fixed effects, as a share of the residuals' variance.

        It is measured by how two folds' models differ, given the share of their rows that they do not have in common.
        """
        study, sample = self._study, self._study.sample
        apart = (self._own(sample, 0, 0) - self._own(sample, 0, 1)).reshape(len(sample), -1)
        for level in study.features(sample).codes.T:
            means = np.column_stack([np.bincount(level, one) for one in apart.T])
            apart = apart - (means / np.bincount(level).clip(1)[:, None])[level]
        unshared = (study.training(0, 0) ^ study.training(0, 1)).sum() / max(study.training(0, 0).sum(), 1)
        left = unshared * np.nansum(self.residuals(sample, 0) ** 2)
        return float((apart**2).sum() / left) if left else 0.0

    @cached_property
    def mean_residuals(self) -> Floats:
        """The sample's residuals over all splits, with 0 for a missing target. Axes (row, level after the first)."""
        each = [self.residuals(self._study.sample, repeat) for repeat in range(self._study.repeats)]
        return np.asarray(
            np.nan_to_num(np.mean(each, axis=0)).reshape(len(each[0]), -1)[:, len(self._last) :]
        )

    @cached_property
    def missed(self) -> list[Floats]:
        """Predictions of `mean_residuals`, each row's from rows unrelated to it, by each of a few smoothers."""
        study, sample, residuals, found = self._study, self._study.sample, self.mean_residuals, []
        cells = self.predict(sample, 0).reshape(len(sample), math.prod(self._shape), -1)
        for smooth in smoothers(study.features(sample), cells.mean(axis=1)[:, len(self._last) :], study.seed):
            found.append(np.zeros(residuals.shape))
            for held, others in study.strangers():
                weight = sample.weight * others
                found[-1][held] = smooth(weight, weight[:, None] * residuals)[held]
        return found

    def _own(self, rows: Rows, repeat: int, fold: int | None) -> Floats:
        return self._predict(rows, repeat, fold, own=True).reshape(len(rows), *self._last)

    def _actual(self, rows: Rows) -> Floats:
        values = self._values(rows)
        return values if self.target.levels is None else np.eye(self.target.levels)[values]

    def _values(self, rows: Rows) -> NDArray[Any]:
        return np.asarray(self.target.values(rows), float if self.target.levels is None else np.intp)

    def _features(self, rows: Rows) -> Features:
        cell: Indices | int = 0
        for one, size in zip(self.given, self._shape, strict=True):
            cell = cell * size + np.asarray(one.values(rows), np.intp)
        return in_cell(self._study.features(rows).without(self.without), cell, math.prod(self._shape))

    def _model(self, repeat: int, fold: int) -> Predict:
        if self.target.levels == 1:
            return certain
        if (repeat, fold) not in self._models:
            sample = self._study.sample
            values = self._values(sample)
            seen = self._study.training(repeat, fold) & ~np.isnan(values)
            data = self.chosen, self._features(sample).take(seen), values[seen], sample.weight[seen]
            levels = self.target.levels
            # More threads would round differently, and the search for prices magnifies that.
            with threadpool_limits(1, "blas"):
                self._models[repeat, fold] = (
                    Model(*data, binary=False) if levels is None else Chances(*data, levels)
                )
        return self._models[repeat, fold]

    def _predict(self, rows: Rows, repeat: int, fold: int | None, *, own: bool) -> Floats:
        """Return predictions with axes (row, cell, level), where `own` leaves one cell."""
        if self.known:
            return normalised(self.known(rows) + _LEAST_CHANCE, 1)[:, None]
        keep = rows is self._study.sample and fold is None
        if keep and (repeat, own) in self._kept:
            return self._kept[repeat, own]
        features = self._features(rows)
        folds = self._study.fold_of(rows, repeat) if fold is None else np.full(len(rows), fold)
        predicted = np.empty((len(rows), 1 if own else features.cells, self.target.levels or 1))
        for held in np.unique(folds).tolist():
            model, among = self._model(repeat, held), folds == held
            part = features.take(among) if fold is None else features
            for cell in range(predicted.shape[1]):
                placed = part if own else in_cell(part, cell, features.cells)
                value = model(placed).reshape(len(part), -1)
                allowed = self._possible
                predicted[among, cell] = (
                    value if allowed is None else normalised(value * allowed[placed.cell], 1)
                )
        if keep and predicted.size <= _MOST_KEPT:
            predicted.flags.writeable = False
            self._kept[repeat, own] = predicted
        return predicted
