"""A study's rows, and every nuisance model that has been fitted to them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from operator import attrgetter

import numpy as np

from ivbits.core.arrays import Floats, Indices, Mask
from ivbits.core.description import Description
from ivbits.core.variable import Variable, as_list
from ivbits.data.rows import Rows
from ivbits.data.rows.people import People
from ivbits.data.rows.store import AXES
from ivbits.errors import InputError, Parameter
from ivbits.inference.mean import Mean
from ivbits.studies.benchmark import Yardstick, with_transforms
from ivbits.studies.nuisance.fit import Fit, Target
from ivbits.studies.nuisance.folds import Folds
from ivbits.studies.nuisance.learners.choice import Learners, loses
from ivbits.studies.nuisance.learners.models import Default, Learner
from ivbits.studies.nuisance.overlap import overlap
from ivbits.studies.nuisance.propensity import Propensity
from ivbits.studies.nuisance.splits import Splits

_Key = tuple[str, tuple[str, ...], tuple[str, ...]]


class CrossFit(Splits):
    """Rows, and predictions for each by models that never saw it. A model is fitted when first needed, and kept.

    Attributes:
        possible: The pairs of instrument and treatment that the design allows. Axes (z, x).
        with_lost: The study together with those who lack only an outcome, if there are any and all have a place.
    """

    with_lost: "CrossFit | None" = None
    _seen: "CrossFit | None" = None  # In such a study, the one without them.

    def __init__(
        self, people: People, split: Callable[[], Folds], learners: Learners, empty: Mask | None = None
    ) -> None:
        super().__init__(people, split)
        self.learners, self.seed = learners, learners.seed
        self.empty_by_design = np.zeros(people.description.cells.shape[1:], bool) if empty is None else empty
        self.possible: Mask = np.asarray(~self.empty_by_design.all(axis=2))
        self._fits: dict[_Key, Fit] = {}
        self._contests: dict[_Key, tuple[Fit, Fit]] = {}
        self._groups: dict[tuple[str, ...], tuple[str, ...]] = {}
        self._rejected: dict[_Key, str] = {}
        self._yardsticks: dict[tuple[object, ...], Yardstick] = {}

    def keep_lost(self, everyone: "CrossFit") -> None:
        """Take another study as `with_lost`."""
        self.with_lost, everyone._seen = everyone, self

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
        variable: Variable = getattr(self.people.description, role)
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
        chosen, outcome = sorted(set(levels)), self.people.description.outcome
        if self.y.levels == 2 and chosen == [1]:
            return self.y
        return Target(" or ".join(map(outcome.phrase, chosen)), partial(_has_level, chosen), 2)

    def above(self, threshold: float) -> Target:
        """Return whether the outcome's value is above a threshold."""
        name = self.people.description.outcome.name
        return Target(f"{name} > {float(threshold)!r}", partial(_is_above, self.number(name), threshold), 2)

    def fit(self, target: Target, given: Sequence[Target] = (), without: Iterable[str] = ()) -> Fit:
        """Predict a target from the covariates, less any named in `without`, and from other targets' levels."""
        key = _key(target, given, without)
        if key not in self._fits:
            if key[2]:
                # A benchmark compares two fits, which should differ in their covariates alone.
                self._fits[key] = self._make(target, given, self.fit(target, given).chosen, key[2])
            else:
                default, preferred = self._contest(target, given)
                self._fits[key] = preferred if preferred is default or self._is_trusted else default
        return self._fits[key]

    def _make(
        self, target: Target, given: Sequence[Target], learner: Learner, without: tuple[str, ...] = ()
    ) -> Fit:
        described, key = self.people.description, _key(target, given)[:2]
        small = self.learns and any(factor.small for factor in self.factors)
        if key == (described.instrument.name, ()) and (described.randomized or small):
            lottery = described.fixed_effects if described.randomized else None
            return Propensity(self, target, without, Default(not described.linear), lottery)
        designed = key == (described.treatment.name, (described.instrument.name,))
        possible = self.possible if designed and not self.possible.all() else None
        return Fit(self, target, tuple(given), without, learner, possible, self._fits.get((*key, ())))

    def _contest(self, target: Target, given: Sequence[Target]) -> tuple[Fit, Fit]:
        """Return the default's fit, and then the user's if it holds its own, or else the default's again."""
        key = _key(target, given)
        if key not in self._contests:
            default = preferred = self._make(target, given, Default(not self.people.description.linear))
            if (own := self.learners.own(target)) and not isinstance(default, Propensity):
                preferred = self._make(target, given, own)
                if not self.learners.checked:
                    default = preferred
                elif loses(preferred, default, self.sample):
                    preferred, self._rejected[key] = default, own.name
            self._contests[key] = default, preferred
        return self._contests[key]

    @cached_property
    def _is_trusted(self) -> bool:
        """Whether the user's estimator holds its own on the instrument, the treatment and the outcome.

        One that clearly misses something in one of them is likely to miss it in the others, if less clearly.
        """
        given: list[Target] = []
        for axis, role in AXES.items():
            variable: Variable = getattr(self.people.description, role)
            if len(variable) or variable.name in self.sample.numbers:
                target = self._axis(axis) if len(variable) else self.number(variable.name)
                self._contest(target, given)
                if _key(target, given) in self._rejected:
                    return False
                given += [target] * bool(len(variable))
        return True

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
        if (key := tuple(as_list(names))) not in self._groups:
            self._groups[key] = with_transforms(self.sample, self.people.description.covariates, key)
        return self._groups[key]

    def benchmark(self, names: str | Iterable[str]) -> Yardstick:
        """Measure some covariates' influence on the instrument, and on a treatment and an outcome with levels."""
        if self._seen is not None:
            return self._seen.benchmark(names)
        if (group := self.covariate_group(names)) not in self._yardsticks:
            fits = [(self.fit(*one), self.fit(*one, group)) for one in self._chain()]
            self._yardsticks[group] = Yardstick(self, group, fits)
        return self._yardsticks[group]

    def may_matter(self, name: str) -> bool:
        """Say whether hiding a covariate costs the first split's models a standard error. That needs no new fit."""
        study, mean = self._seen or self, Mean()
        fits = [study.fit(*one) for one in study._chain()]
        mean.add(
            study.sample, np.column_stack([fit.blinded(name) - fit.losses(study.sample, 0) for fit in fits])
        )
        return bool(((found := mean.estimate()).value > found.error).any())

    def _chain(self) -> list[tuple[Target, tuple[Target, ...]]]:
        x, y = self._in_levels("x"), self._in_levels("y")
        return [(self.z, ()), (x, (self.z,)), (y, (self.z, x))]

    def _in_levels(self, axis: str) -> Target:
        """Return an axis, or the quintiles of a continuous one, which keep most of what can be known about it."""
        variable: Variable = getattr(self.people.description, AXES[axis])
        if len(variable):
            return self._axis(axis)
        number = self.number(variable.name)
        cuts = np.unique(np.quantile(number.values(self.sample), [0.2, 0.4, 0.6, 0.8]))
        return Target(f"the quintile of {variable.name}", partial(_bin, number, cuts), len(cuts) + 1)

    @property
    def unfitted(self) -> Description:
        """The study's variables, for an answer that needs no folds."""
        described, empty = self.people.description, self.empty_by_design
        return replace(described, fitted_rows=described.n, empty_by_design=empty if empty.any() else None)

    @property
    def description(self) -> Description:
        """The study's variables, and the learners chosen so far."""
        described = self.unfitted
        arms = self._fits.get((described.instrument.name, (), ())) if len(described.instrument) > 1 else None
        chosen = {_phrase(key): fit.learner for key, fit in sorted(self._fits.items()) if not key[2]}
        return replace(
            described,
            notes=(*described.notes, *self._folds.notes),
            folds=self.folds,
            repeats=self.repeats,
            fitted_rows=len(self.sample),
            learners=chosen if described.covariates else {},
            rejected={_phrase(key): name for key, name in sorted(self._rejected.items())},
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
