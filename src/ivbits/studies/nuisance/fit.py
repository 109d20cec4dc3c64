"""A nuisance model: one target, predicted for each row by a model that never saw it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ivbits.complier.fixed_effects import FixedEffects
from ivbits.core.arrays import Floats, Indices, Mask, normalised
from ivbits.core.parallel import one_thread, share_out
from ivbits.data.rows import Rows
from ivbits.studies.nuisance.learners import leftovers
from ivbits.studies.nuisance.learners.features import Features
from ivbits.studies.nuisance.learners.models import Chances, Default, Learner, Model, Predict
from ivbits.studies.nuisance.splits import Splits

# Held-out predictions are kept, for the sample or for all rows, if they have at most this many numbers.
_MOST_KEPT = 4_000_000
_ROWS_FOR_THREADS = 4000
LEAST_CHANCE = 1e-9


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
        full: The default learner's fit with all the covariates, from whose models these start.

    Attributes:
        known: Whether the predictions are exact, so that they leave no bias.
    """

    known = False

    def __init__(
        self,
        study: Splits,
        target: Target,
        given: tuple[Target, ...],
        without: tuple[str, ...],
        learner: Learner,
        possible: Mask | None = None,
        full: "Fit | None" = None,
    ) -> None:
        self._study, self.target, self.given, self.without = study, target, given, without
        self.chosen, self.learner, self._possible = learner, learner.name, possible
        self._full = full if without and isinstance(learner, Default) else None
        self._shape = tuple(one.levels or 0 for one in given)
        self._last = () if target.levels is None else (target.levels,)
        self._models: dict[int, list[Predict]] = {}
        self._kept: dict[tuple[int | None, int, bool], Floats] = {}

    def predict(self, rows: Rows, repeat: int) -> Floats:
        """Predict for every cell of what is given. Axes (row, *levels given, level of the target, if any)."""
        if not self.given:
            return self.observed(rows, repeat)
        return self._held_out(rows, repeat, own=False).reshape(len(rows), *self._shape, *self._last)

    def observed(self, rows: Rows, repeat: int) -> Floats:
        """Predict for each row's own cell. Axes (row, level of the target, if any).

        No one can be compared with a row whose fixed effect was never learnt. If nothing is given, such a row is
        predicted to be what it is, as in a regression with dummies. For the instrument, that says it has no overlap.
        """
        predicted = self._held_out(rows, repeat, own=True).reshape(len(rows), *self._last)
        if not self.given and (alone := self._alone(rows, repeat)).any():
            actual, predicted = self._actual(rows)[alone], predicted.copy()
            predicted[alone] = normalised(actual + LEAST_CHANCE, 1) if self._last else np.nan_to_num(actual)
        return predicted

    def residuals(self, rows: Rows, repeat: int) -> Floats:
        """Return the target less its prediction. For levels, the target is a dummy for each."""
        return self._actual(rows) - self.observed(rows, repeat)

    def losses(self, rows: Rows, repeat: int) -> Floats:
        """Return each row's loss, or 0 where its target is missing."""
        return self._losses(rows, self._held_out(rows, repeat, own=True))

    def blinded(self, covariate: str) -> Floats:
        """Return the sample's losses in the first split, if the same models cannot see a covariate."""
        sample = self._study.sample
        return self._losses(
            sample, self._predicted(self._features(sample).blanked([covariate]), sample, 0, True)
        )

    @cached_property
    def loss(self) -> float:
        """The mean held-out loss in the sample, over all splits."""
        sample = self._study.sample
        losses = np.mean([self.losses(sample, repeat) for repeat in range(self._study.repeats)], axis=0)
        return float(np.average(losses, weights=sample.weight))

    @cached_property
    def allowance(self) -> float:
        """How far the held-out loss exceeds the training loss, which measures the models' own error."""
        study, sample, total, weights = self._study, self._study.sample, 0.0, 0.0
        for repeat, fold in np.ndindex(study.repeats, study.folds):
            weight = sample.weight * study.training(repeat, fold)
            total += float(weight @ self._losses(sample, self._in_sample(repeat, fold)))
            weights += weight.sum()
        return max(self.loss - float(total / weights), 0.0)

    @cached_property
    def relative_error(self) -> float:
        """The models' variance within the levels of any fixed effects, as a share of the residuals' variance.

        It is measured by how two folds' models differ, given the share of their rows that they do not have in common.
        """
        study, sample = self._study, self._study.sample
        apart = (self._in_sample(0, 0) - self._in_sample(0, 1))[:, 0]
        for level in study.features(sample).codes.T:
            apart = FixedEffects([level], np.ones(len(level))).residuals(apart)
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
        """Predictions of `mean_residuals`, each row's from rows unrelated to it, by each of a few smoothers.

        The smoothers follow a model of the whole sample, which is the same whatever the splits.
        """
        study, sample, features = self._study, self._study.sample, self._features(self._study.sample)
        with one_thread():
            learner = self.chosen if isinstance(self.chosen, Default) else Default()
            model = self._fitted(learner, features, sample.weight > 0)
        small = [factor.small for factor in features.factors]
        fitted = self._cells(model, replace(features, codes=np.where(small, -1, features.codes)), own=False)
        fitted = fitted.mean(axis=1)[:, len(self._last) :]
        return leftovers.missed(features, fitted, self.mean_residuals, sample.weight, study.related)

    def _alone(self, rows: Rows, repeat: int) -> Mask:
        return self._study.unlearnt(rows, repeat, self.without)

    def _values(self, rows: Rows) -> NDArray[Any]:
        return np.asarray(self.target.values(rows), float if self.target.levels is None else np.intp)

    def _actual(self, rows: Rows) -> Floats:
        values = self._values(rows)
        return values if self.target.levels is None else np.eye(self.target.levels)[values]

    def _losses(self, rows: Rows, predicted: Floats) -> Floats:
        values = self._values(rows)
        if self.target.levels is None:
            return np.where(np.isnan(values), 0.0, (values - predicted[:, 0, 0]) ** 2)
        return np.asarray(-np.log2(predicted[np.arange(len(rows)), 0, values]))

    def _features(self, rows: Rows) -> Features:
        cell: Indices | int = 0
        for one, size in zip(self.given, self._shape, strict=True):
            cell = cell * size + np.asarray(one.values(rows), np.intp)
        features = self._study.features(rows)
        features = features.blanked(self.without) if self._full else features.without(self.without)
        return features.in_cell(cell, math.prod(self._shape))

    def _fitted(
        self, learner: Learner, features: Features, seen: Mask, start: Predict | None = None
    ) -> Predict:
        sample, levels = self._study.sample, self.target.levels
        values = self._values(sample)
        rows = np.flatnonzero(seen & ~np.isnan(values))
        data = learner, features.take(rows), values[rows], sample.weight[rows], start
        return Model(*data, binary=False) if levels is None else Chances(*data, levels)

    def _models_of(self, repeat: int) -> list[Predict]:
        if repeat not in self._models:
            study, features = self._study, self._features(self._study.sample)
            starts = self._full._models_of(repeat) if self._full else [None] * study.folds
            tasks = [
                partial(self._fitted, self.chosen, features, study.training(repeat, fold), start)
                for fold, start in enumerate(starts)
            ]
            # A user's estimator has its own ways to use the cores.
            shared = isinstance(self.chosen, Default) and (
                not self._full or len(features) > _ROWS_FOR_THREADS
            )
            with one_thread():
                self._models[repeat] = share_out(tasks) if shared else [task() for task in tasks]
        return self._models[repeat]

    def _cells(self, model: Predict, features: Features, *, own: bool) -> Floats:
        """Return predictions with axes (row, cell, level), where `own` leaves one cell."""
        found, allowed = [], self._possible
        for cell in [features.cell] if own else range(features.cells):
            value = model(features.in_cell(cell, features.cells)).reshape(len(features), -1)
            found.append(value if allowed is None else normalised(value * allowed[cell], 1))
        return np.stack(found, axis=1)

    def _in_sample(self, repeat: int, fold: int) -> Floats:
        return self._cells(self._models_of(repeat)[fold], self._features(self._study.sample), own=True)

    def _held_out(self, rows: Rows, repeat: int, *, own: bool) -> Floats:
        """Predict each row by the model that never saw it.

        The propensity score is given the arms' counts in a small level. So in a tiny one, an effect that was learnt
        from the other rows would tell of the row's own arm, and it is withheld. The training loss keeps it, and so the
        `allowance` charges for all that it would have told.
        """
        if (key := (self._study.place(rows), repeat, own)) in self._kept:
            return self._kept[key]
        predicted = self._predicted(self._features(rows), rows, repeat, own)
        if (
            key[0] is not None
            and predicted[:1].size * (self._study.people.store.people if key[0] else len(rows)) <= _MOST_KEPT
        ):
            predicted.flags.writeable = False
            self._kept[key] = predicted
        return predicted

    def _predicted(self, features: Features, rows: Rows, repeat: int, own: bool) -> Floats:
        study, folds = self._study, self._study.fold_of(rows, repeat)
        features = replace(features, codes=features.codes.copy())
        for factor, codes in zip(features.factors, features.codes.T, strict=True):
            codes[study.tiny[factor.covariate][codes] & bool(self.given and self._last)] = -1
        predicted = np.empty((len(rows), 1 if own else features.cells, self.target.levels or 1))
        for fold in np.flatnonzero(np.bincount(folds)).tolist():
            held = folds == fold
            predicted[held] = self._cells(self._models_of(repeat)[fold], features.take(held), own=own)
        return predicted
