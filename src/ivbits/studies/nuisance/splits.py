"""A study's rows, their folds, and their covariates as the learners see them."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from operator import attrgetter
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike

from ivbits.core.arrays import Indices, Mask
from ivbits.data.rows import Rows
from ivbits.data.rows.people import People
from ivbits.data.rows.store import joined
from ivbits.inference.mean import Estimate, Mean, pooled
from ivbits.inference.variance import spread_over
from ivbits.studies.nuisance.folds import Folds
from ivbits.studies.nuisance.learners.features import LARGE_LEVEL, Coding, Features

# A level with at most this many rows, or clusters if it has several, is tiny.
_TINY_LEVEL = 10
_PLACES: WeakKeyDictionary[Rows, tuple[int, int]] = WeakKeyDictionary()


class Splits:
    """Rows, split into folds once or more.

    Attributes:
        variables: Each column's levels, by its name. A continuous column has none.
        numeric, always_levels: The covariates that are used as numbers, and those whose every level has an effect.
    """

    def __init__(self, people: People, split: Callable[[], Folds]) -> None:
        self.people, self._split = people, split
        self.numeric, self.always_levels, self.variables = (
            people.numeric,
            people.always_levels,
            people.variables,
        )
        self._latest: tuple[Rows, Features] | None = None

    @cached_property
    def sample(self) -> Rows:
        """The rows that the models learn from. They are all the rows of most studies."""
        return self.people.store.sample

    @cached_property
    def _folds(self) -> Folds:
        return self._split()

    @cached_property
    def _coding(self) -> Coding:
        return Coding(self.people)

    @cached_property
    def _sample_features(self) -> Features:
        return self._coding.features(self.sample)

    folds, repeats, parts = (property(attrgetter(f"_folds.{name}")) for name in ("count", "repeats", "asked"))
    factors = property(attrgetter("_coding.factors"))

    @property
    def learns(self) -> bool:
        """Whether there are learners whose error is allowed for. An unchecked one is taken to be right."""
        return self.people.description.checked and bool(self._coding.columns or self.factors)

    @property
    def multiple(self) -> float:
        """How many rows the study has for each in its sample."""
        return self.people.store.people / len(self.sample)

    @property
    def can_miss_terms(self) -> bool:
        """Whether such a learner could miss a curve or a product, which a lone covariate with levels lacks."""
        curved = any(column.curves for column in self._coding.columns)
        return self.learns and (curved or len({*self.numeric, *self.people.sizes}) > 1)

    def batches(self) -> Iterator[Rows]:
        """Yield every row once, starting with the `sample`."""
        for place, rows in enumerate(map(self._folds.pieces, self.people.store)):
            _PLACES[rows] = id(self), place
            yield rows

    def place(self, rows: Rows) -> int | None:
        """Return the position of one of the `batches`, or None for any other rows."""
        owner, place = _PLACES.get(rows, (None, None))
        return 0 if rows is self.sample else place if owner == id(self) else None

    def all_rows(self) -> Rows:
        """Return the `batches` as one."""
        return joined(self.batches()) if self.people.store.is_large else self.sample

    def fold_of(self, rows: Rows, repeat: int) -> Indices:
        """Return each row's fold in one split."""
        return self._folds.of(rows, repeat)

    def training(self, repeat: int, fold: int) -> Mask:
        """Return the rows of the sample that a fold's models learn from."""
        return self._folds.training(repeat, fold)

    def mean(self, score: Callable[[Rows, int], ArrayLike]) -> Estimate:
        """Return the mean over all rows and splits of `score(rows, repeat)`, with axes (row) or (row, score)."""
        means = [Mean() for _ in range(self.repeats)]
        described = self.people.description
        stratified = described.outcome_rate is not None and not described.clusters
        for rows in self.batches():
            for repeat, mean in enumerate(means):
                scores = score(rows, repeat)
                mean.add(rows, np.column_stack([scores, rows.y]) if stratified else scores)
        return pooled([mean.estimate().given_last() if stratified else mean.estimate() for mean in means])

    def features(self, rows: Rows) -> Features:
        """Return the covariates as the learners see them."""
        if rows is self.sample:
            return self._sample_features
        latest = self._latest
        if latest is None or rows is not latest[0]:
            latest = self._latest = rows, self._coding.features(rows)
        return latest[1]

    @property
    def related(self) -> list[Indices]:
        """Groups of the sample whose residuals depend on each other: clusters, and levels that have few rows."""
        largest = max(self._sample_features.codes.T, key=np.max, default=0 * self.sample.serial)
        levels = [largest] if largest.max() * LARGE_LEVEL > len(largest) else []
        return [*self.sample.clusters.T, *levels] or [np.arange(len(largest))]

    @cached_property
    def tiny(self) -> dict[str, Mask]:
        """For each small fixed effect, the levels in which the other rows all but tell a row's own arm."""
        found, clusters = {}, self.sample.clusters.T
        for factor, codes in zip(self.factors, self._sample_features.codes.T, strict=True):
            units = np.bincount(codes, minlength=factor.size)
            for spread in (spread_over(codes, way)[codes] for way in clusters):
                units[codes] = np.where(spread > 1, np.minimum(spread, units[codes]), units[codes])
            found[factor.covariate] = factor.small & (units <= _TINY_LEVEL)
        return found

    def unlearnt(self, rows: Rows, repeat: int, without: Sequence[str] = ()) -> Mask:
        """Return the rows with a level of a fixed effect that their model never saw."""
        unseen = np.zeros(len(rows), bool)
        for at, factor in enumerate(self.factors if self.learns else ()):
            if not factor.optional and factor.covariate not in without:
                codes = self._sample_features.codes[:, at]
                seen = [
                    np.bincount(codes, self.training(repeat, one), factor.size) for one in range(self.folds)
                ]
                unseen |= np.array(seen)[self.fold_of(rows, repeat), self.features(rows).codes[:, at]] == 0
        return unseen
