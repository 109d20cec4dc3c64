"""A study's rows, their folds, and every fit that has been made on them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from ivbits.core.arrays import Floats, Indices, Mask, normalised
from ivbits.core.description import Description
from ivbits.core.variable import Variable
from ivbits.data.rows import Rows
from ivbits.data.rows.people import AXES, People
from ivbits.errors import InputError, Parameter
from ivbits.inference.mean import Estimate, Mean, pooled
from ivbits.studies.benchmark import Yardstick, with_transforms
from ivbits.studies.nuisance.fit import Fit, Target
from ivbits.studies.nuisance.folds import Folds
from ivbits.studies.nuisance.learners.choice import Contest, Learners
from ivbits.studies.nuisance.learners.features import Coding, Features
from ivbits.studies.nuisance.learners.models import Learner
from ivbits.studies.nuisance.overlap import overlap

_Key = tuple[str, tuple[str, ...], tuple[str, ...]]
_ROWS_IN_A_LARGE_LEVEL, _GROUPS_OF_LEVELS = 100, 5


class CrossFit:
    """Rows, and predictions for each by models that never saw it. A fit is made when first needed, and kept.

    Attributes:
        sample: The rows that are in memory, which the models learn from. They are all the rows of most studies.
        variables: Each column's levels, by its name. A continuous column has none.
        numeric, always_levels: The covariates that are used as numbers, and those whose every level has an effect.
        parts: The number of folds that was asked for.
        possible: The pairs of instrument and treatment that the design allows. Axes (z, x).
        with_lost: The study together with those who lack only an outcome, if there are any and all have a place.
    """

    with_lost: "CrossFit | None" = None
    _seen: "CrossFit | None" = None  # In such a study, the one without them.

    def __init__(self, people: People, folds: Folds, learners: Learners, empty: Mask | None = None) -> None:
        self._people, self._folds, self.learners = people, folds, learners
        self.numeric, self.always_levels, self.parts = people.numeric, people.always_levels, folds.asked
        self.sample, self.variables = people.store.sample, people.variables
        self.folds, self.repeats = folds.count, folds.repeats
        self.empty_by_design = np.zeros(people.description.cells.shape[1:], bool) if empty is None else empty
        self.possible: Mask = np.asarray(~self.empty_by_design.all(axis=2))
        self._coding = Coding(self.sample, people.numeric, people.sizes, people.description.fixed_effects)
        self._sample_features = self._coding.features(self.sample)
        self._latest = self.sample, self._sample_features
        self._fits: dict[_Key, Fit] = {}
        self._contests: dict[_Key, Contest] = {}
        self._yardsticks: dict[tuple[object, ...], Yardstick] = {}

    def keep_lost(self, everyone: "CrossFit") -> None:
        """Take another study as `with_lost`."""
        self.with_lost, everyone._seen = everyone, self

    @property
    def seed(self) -> int:
        """The seed of anything that learns from the rows."""
        return self.learners.seed

    @property
    def multiple(self) -> float:
        """How many rows the study has for each in its sample."""
        described = self._people.description
        return (described.n + described.lost * (self._seen is not None)) / len(self.sample)

    @property
    def learns(self) -> bool:
        """Whether there are learners whose error is allowed for. An unchecked one is taken to be right."""
        return self.learners.checked and bool(self._coding.columns or self._coding.factors)

    @property
    def can_miss_terms(self) -> bool:
        """Whether such a learner could miss a curve or a product, which a lone covariate with levels lacks."""
        columns = self._coding.columns
        several = (
            len({one.covariate for one in columns} | {one.covariate for one in self._coding.factors}) > 1
        )
        return self.learns and (several or any(column.curves for column in columns))

    def batches(self) -> Iterator[Rows]:
        """Yield every row once, starting with the `sample`."""
        return map(self._folds.pieces, self._people.store)

    def fold_of(self, rows: Rows, repeat: int) -> Indices:
        """Return each row's fold in one split."""
        return self._folds.of(rows, repeat)

    def training(self, repeat: int, fold: int) -> Mask:
        """Return the rows of the sample that a fold's models learn from."""
        return self._folds.training(repeat, fold)

    def strangers(self) -> Iterator[tuple[Mask, Mask]]:
        """Yield parts of the sample, each with the rows, if any, whose residuals do not depend on its own.

        Those are in other folds, and in other levels of a fixed effect whose few rows predict each other.
        """
        folds, sizes = self.fold_of(self.sample, 0), [factor.size for factor in self._coding.factors]
        groups = np.zeros_like(folds)
        if max(sizes, default=0) * _ROWS_IN_A_LARGE_LEVEL > len(folds):
            groups = self._sample_features.codes[:, np.argmax(sizes)] % _GROUPS_OF_LEVELS
        for fold, group in np.unique(np.column_stack([folds, groups]), axis=0).tolist():
            others = self.training(0, fold) & ((groups != group) | ~groups.any())
            if others.any():
                yield (folds == fold) & (groups == group), others

    def mean(self, score: Callable[[Rows, int], ArrayLike]) -> Estimate:
        """Return the mean over all rows and splits of `score(rows, repeat)`, with axes (row) or (row, score)."""
        means = [Mean() for _ in range(self.repeats)]
        described = self._people.description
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
        if rows is not latest[0]:
            latest = self._latest = rows, self._coding.features(rows)
        return latest[1]

    def design(self, rows: Rows, without: Sequence[str] = ()) -> Any:
        """Return a sparse matrix for a linear model: ones, the covariates, and dummies, which may be collinear."""
        ones = sparse.csr_array(np.ones((len(rows), 1)))
        return sparse.hstack([ones, self.features(rows).without(without).linear()], format="csr")

    @property
    def z(self) -> Target:
        """The instrument's level."""
        return self._axis("z")

    @property
    def x(self) -> Target:
        """The treatment's level."""
        return self._axis("x")

    @property
    def y(self) -> Target:
        """The outcome's level."""
        return self._axis("y")

    def _axis(self, axis: str) -> Target:
        role = AXES[axis]
        variable: Variable = getattr(self._people.description, role)
        if len(variable):
            return Target(variable.name, attrgetter(axis), len(variable))
        if role == "instrument":
            raise InputError(
                f"This needs the instrument's arms, but its columns ({variable.name}) have too many combinations. "
                "Combine them into one score, or ask for the complier effect."
            )
        cut = Parameter("bins", {variable.name: "q2"})
        raise InputError(
            f"This needs levels, but the {role} {variable.name!r} is continuous. Cut it, as in ", cut, "."
        )

    def number(self, column: str) -> Target:
        """Return a column's values, before any binning."""
        if column not in self.sample.numbers:
            raise InputError(f"This needs numbers, but {column!r} does not hold them.")
        return Target(f"the mean of {column}", partial(_number, column))

    def event(self, levels: Iterable[int]) -> Target:
        """Return whether the outcome has one of the levels at some positions."""
        chosen, outcome = sorted(set(levels)), self._people.description.outcome
        if self.y.levels == 2 and chosen == [1]:
            return self.y
        return Target(" or ".join(map(outcome.phrase, chosen)), partial(_has_level, chosen), 2)

    def above(self, threshold: float) -> Target:
        """Return whether the outcome's value is above a threshold."""
        name = self._people.description.outcome.name
        return Target(f"{name} > {float(threshold)!r}", partial(_is_above, self.number(name), threshold), 2)

    def fit(self, target: Target, given: Sequence[Target] = (), without: Iterable[str] = ()) -> Fit:
        """Predict a target from the covariates, less any named in `without`, and from other targets' levels."""
        key = _key(target, given, without)
        if key in self._fits:
            return self._fits[key]
        if key[2]:
            # A benchmark compares two fits, which should differ in their covariates alone.
            fit = self._make(target, given, key[2], self.fit(target, given).chosen)
        else:
            contest = self._contest(target, given)
            fit = contest.own if contest.own is not None and self._is_trusted else contest.safe
        self._fits[key] = fit
        return fit

    def _make(
        self, target: Target, given: Sequence[Target], without: tuple[str, ...], learner: Learner
    ) -> Fit:
        described = self._people.description
        designed = _key(target, given) == (described.treatment.name, (described.instrument.name,), ())
        possible = self.possible if designed and not self.possible.all() else None
        by_lottery = described.randomized and not given and target.name == described.instrument.name
        return Fit(
            self, target, tuple(given), without, learner, possible, self._shares if by_lottery else None
        )

    @cached_property
    def _strata(self) -> tuple[Indices, Floats]:
        """The combinations of the fixed effects, and each arm's share of each. Axes (stratum, z)."""
        each = [(self._stratum(rows), rows.z, rows.weight) for rows in self.batches()]
        stratum, arm, weight = map(np.concatenate, zip(*each, strict=True))
        strata, stratum = np.unique(stratum, return_inverse=True)
        mass = np.zeros((len(strata), self.z.levels or 0))
        np.add.at(mass, (stratum, arm), weight)
        return strata, normalised(mass, 1)

    def _stratum(self, rows: Rows) -> Indices:
        names = self._people.description.fixed_effects
        levels = [0 * rows.serial, *(rows.levels[name] + 1 for name in names)]
        return np.asarray(
            np.ravel_multi_index(levels, [1, *(len(self.variables[name]) + 1 for name in names)])
        )

    def _shares(self, rows: Rows) -> Floats:
        strata, shares = self._strata
        return shares[np.searchsorted(strata, self._stratum(rows))]

    def _contest(self, target: Target, given: Sequence[Target]) -> Contest:
        key = _key(target, given)
        if key not in self._contests:
            self._contests[key] = self.learners.contest(
                partial(self._make, target, given, ()), self.sample, target
            )
        return self._contests[key]

    @cached_property
    def _is_trusted(self) -> bool:
        """Whether the user's estimator holds its own on the instrument, the treatment and the outcome.

        One that clearly misses something in one of them is likely to miss it in the others, if less clearly.
        """
        given: list[Target] = []
        for axis, role in AXES.items():
            variable: Variable = getattr(self._people.description, role)
            if len(variable) or variable.name in self.sample.numbers:
                target = self._axis(axis) if len(variable) else self.number(variable.name)
                if self._contest(target, given).loser is not None:
                    return False
                given += [target] * bool(len(variable))
        return True

    def unlearnt(self, rows: Rows, repeat: int, fold: int | None = None, without: Sequence[str] = ()) -> Mask:
        """Return the rows with a level of a fixed effect that their model, or that of `fold`, never saw."""
        unseen = np.zeros(len(rows), bool)
        for at, factor in enumerate(self._coding.factors if self.learners.checked else ()):
            if not factor.optional and factor.covariate not in without:
                codes = self._sample_features.codes[:, at]
                seen = [
                    np.bincount(codes, self.training(repeat, one), factor.size) for one in range(self.folds)
                ]
                folds = self.fold_of(rows, repeat) if fold is None else fold
                unseen |= np.array(seen)[folds, self.features(rows).codes[:, at]] == 0
        return unseen

    def fit_instrument(self, without: Iterable[str] = ()) -> Fit:
        """Fit P(z | v). Axes (row, z)."""
        return self.fit(self.z, (), without)

    def fit_treatment(self, without: Iterable[str] = ()) -> Fit:
        """Fit P(x | z, v). Axes (row, z, x)."""
        return self.fit(self.x, (self.z,), without)

    def fit_outcome(self, target: Target, without: Iterable[str] = ()) -> Fit:
        """Fit an event's chances or a mean, given z, x and v. Axes (row, z, x, level if any)."""
        return self.fit(target, (self.z, self.x), without)

    def covariate_group(self, names: str | Iterable[str]) -> tuple[str, ...]:
        """Return the covariates named, and then those that are transforms of them."""
        return with_transforms(self.sample, self._people.description.covariates, names)

    def benchmark(
        self, names: str | Iterable[str], *, treatment: Target | None = None, outcome: Target | None = None
    ) -> Yardstick:
        """Measure some covariates' influence on the instrument, and on a treatment and an outcome with levels."""
        if self._seen is not None:
            return self._seen.benchmark(names, treatment=treatment, outcome=outcome)
        group = self.covariate_group(names)
        x, y = treatment or self._in_levels("x"), outcome or self._in_levels("y")
        key = group, x.name, y.name
        if key not in self._yardsticks:
            self._yardsticks[key] = Yardstick(self, group, (self.z, x, y))
        return self._yardsticks[key]

    def _in_levels(self, axis: str) -> Target:
        """Return an axis, or the quintiles of a continuous one, which keep most of what can be known about it."""
        variable: Variable = getattr(self._people.description, AXES[axis])
        if len(variable):
            return self._axis(axis)
        number = self.number(variable.name)
        cuts = np.unique(np.quantile(number.values(self.sample), [0.2, 0.4, 0.6, 0.8]))
        return Target(f"the quintile of {variable.name}", partial(_bin, number, cuts), len(cuts) + 1)

    @property
    def description(self) -> Description:
        """The study's variables, and the learners chosen so far."""
        described = self._people.description
        arms = self._fits.get((described.instrument.name, (), ())) if len(described.instrument) > 1 else None
        chosen = {_phrase(key): fit.learner for key, fit in sorted(self._fits.items()) if not key[2]}
        return replace(
            described,
            folds=self.folds,
            repeats=self.repeats,
            fitted_rows=len(self.sample),
            empty_by_design=self.empty_by_design if self.empty_by_design.any() else None,
            learners=chosen if described.covariates else {},
            rejected={_phrase(key): one.loser for key, one in sorted(self._contests.items()) if one.loser},
            checked=self.learners.checked,
            overlap=None if arms is None else overlap(self.sample, arms.predict(self.sample, 0)),
        )


def _key(target: Target, given: Sequence[Target], without: Iterable[str] = ()) -> _Key:
    return target.name, tuple(one.name for one in given), tuple(sorted(without))


def _phrase(key: _Key) -> str:
    return key[0] + f" (given {' and '.join(key[1])})" * bool(key[1])


def _number(column: str, rows: Rows) -> Floats:
    return rows.numbers[column]


def _has_level(levels: list[int], rows: Rows) -> Indices:
    return np.isin(rows.y, levels).astype(np.intp)


def _is_above(number: Target, threshold: float, rows: Rows) -> Indices:
    return (number.values(rows) > threshold).astype(np.intp)


def _bin(number: Target, cuts: Floats, rows: Rows) -> Indices:
    return np.searchsorted(cuts, number.values(rows))
