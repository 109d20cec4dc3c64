"""The influence of observed covariates, as a yardstick for a hidden one."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ivbits.core.arrays import Floats
from ivbits.core.assumptions import Influence
from ivbits.core.description import Benchmark
from ivbits.data.labels.spelling import name_key
from ivbits.data.request import as_list
from ivbits.data.rows import Rows
from ivbits.errors import InputError
from ivbits.studies.nuisance.fit import Fit, Target
from ivbits.studies.nuisance.learners.features import MOST_DUMMIES
from ivbits.studies.nuisance.learners.models import Default
from ivbits.studies.nuisance.splits import Splits
from ivbits.studies.twin import twin_limits

PARTS = ("instrument", "treatment", "outcome")
# A part is lost in noise if its one-sided confidence limit at this level reaches zero.
_NOISE_ALPHA = 0.025
_UPPER_ALPHA = 0.05
_LEAST_STEP = 1e-7
# Keeps the bits of a covariate that the others all but determine from overflowing.
_LEAST_ENTROPY = 0.01
# One covariate is a transform of another if rows that are neighbours in the other leave this share of its variance.
_TRANSFORM_LEAVES = 0.01
_FEWEST_NEIGHBOURS = 20


class Measured:
    """Means of some scores, which are never negative in the population.

    Attributes:
        clear: Which can be told from zero.
        value: Their estimates, or for the rest their upper confidence limits.
    """

    def __init__(self, study: Splits, scores: Callable[[Rows, int], Floats]) -> None:
        self._study, self._scores = study, scores
        self.estimate = estimate = study.mean(scores)
        self.clear = estimate.lower(_NOISE_ALPHA) > 0
        # Fitting a useless covariate costs loss, but its influence is not below zero.
        upper = estimate.value.clip(0) + estimate.critical(_UPPER_ALPHA) * estimate.error
        self.value: Floats = np.where(self.clear, estimate.value, upper)

    def terms(self, rows: Rows, repeat: int) -> Floats:
        """Return scores whose means are the values, so that their error can join a bound's. Axes (row, value)."""
        return np.where(self.clear, self._scores(rows, repeat), self.value)


class Yardstick(Measured):
    """The held-out log-loss that leaving out some covariates adds, for each of three targets given those before it.

    Args:
        fits: For each target, its model with the covariates and without them.

    Attributes:
        entropy: The bits in the covariates that the others leave, or inf unless all have a few levels.

    Raises:
        InputError: If no part can be told from zero.
    """

    def __init__(self, study: Splits, group: tuple[str, ...], fits: Sequence[tuple[Fit, Fit]]) -> None:
        self._fits = fits
        super().__init__(study, self._gains)
        if not self.clear.any():
            raise InputError(
                f"The influence of {', '.join(group)} cannot be told from zero, so it is no yardstick for a hidden "
                "factor. Name a covariate that matters more, or name it in a list with those that stand in for it."
            )
        noisy = ~self.clear & (self.estimate.error > 0)
        shares, entropies = zip(*(_own_part(study, name, group) for name in group), strict=True)
        self.entropy = max(sum(entropies), _LEAST_ENTROPY)
        instrument, treatment, outcome = self.value.tolist()
        self.influence = Benchmark(
            instrument,
            treatment,
            outcome,
            covariates=group,
            errors=tuple(self.estimate.error.tolist()),
            in_noise=tuple(part for part, lost in zip(PARTS, noisy, strict=True) if lost),
            unexplained=shares,
        )

    def _gains(self, rows: Rows, repeat: int) -> Floats:
        return np.column_stack(
            [less.losses(rows, repeat) - full.losses(rows, repeat) for full, less in self._fits]
        )

    @cached_property
    def unlinked(self) -> Measured:
        """The bits on the treatment and the outcome that the covariates would have if they left the instrument alone.

        Rows are reweighted to make it so. Where an arm lacks some kinds of people that falls short, so a part is
        never less than it would be for normal variables.
        """
        normal = 4 ** self.value[0]

        def added(rows: Rows, repeat: int) -> Floats:
            gains = self._gains(rows, repeat)
            return np.asarray(gains * (2 ** -gains[:, :1] - normal) * [0, 1, 1])

        more = self._study.mean(added).value > 0
        return Measured(self._study, lambda *at: self._gains(*at) * [1, normal, normal] + more * added(*at))


class Twin:
    """The limits that cover `times` hidden twins of a yardstick: three in bits, and then any on variance.

    Attributes:
        limits: Each is inf if none follows, at the estimates or at a measure's upper confidence limit.
        upper: Those in bits, if every part were at its upper confidence limit.
        covariance: Of those in bits.
    """

    def __init__(self, yardstick: Yardstick, times: float, exchangeable: bool, *variances: Measured) -> None:
        bits = yardstick.unlinked if exchangeable and yardstick.value[0] else yardstick
        at = partial(twin_limits, times=times, exchangeable=exchangeable, entropy=yardstick.entropy)
        self._measures = bits, *variances
        self._value = np.hstack([one.value for one in self._measures])
        margins = [one.clear * (one.estimate.upper(_NOISE_ALPHA) - one.value) for one in self._measures]
        steps = np.hstack(margins).clip(_LEAST_STEP)
        # The limits curve upward, so a chord to the confidence limit is safe where a tangent is not.
        points = self._value + np.vstack([0 * steps, np.diag(steps)])
        limits = np.array([*map(at, points)])
        self._finite = np.isfinite(limits).all(axis=0)
        self.limits: Floats = np.where(self._finite, limits[0], math.inf)
        self._centre, *raised = np.where(self._finite, limits, 0.0)
        self._slopes = (raised - self._centre) / steps[:, None]
        self.covariance = bits.estimate.combination(self._slopes[:3, :3].T).covariance
        self.upper = at(np.maximum(bits.estimate.upper(_NOISE_ALPHA), bits.value))

    @property
    def influence(self) -> Influence:
        """The limits in bits."""
        return Influence(*self.limits[:3].tolist())

    def terms(self, rows: Rows, repeat: int) -> Floats:
        """Return scores whose means are the limits, or 0 where there is none. Axes (row, limit)."""
        measured = np.hstack([one.terms(rows, repeat) for one in self._measures])
        return np.asarray(self._centre + (measured - self._value) @ self._slopes)


def _own_part(study: Splits, name: str, group: tuple[str, ...]) -> tuple[float | None, float]:
    """Return the share of a covariate's variance, and the bits of it, that those outside its group leave."""
    sample = study.sample
    values = _values(sample, name)
    levels, level = np.unique(values, return_inverse=True)
    known, amount = ~np.isnan(values), name in sample.numbers and name not in study.always_levels
    if len(levels) <= (2 + (not known.all()) if amount else MOST_DUMMIES):
        target, actual = Target(name, lambda _: level, len(levels)), np.eye(len(levels))[level]
    elif amount:
        target, actual = Target(name, lambda _: values), values[:, None]
    else:
        return None, math.inf
    fit, weight = Fit(study, target, (), group, Default()), sample.weight[known]
    left = weight @ fit.residuals(sample, 0)[known] ** 2
    whole = weight @ (actual[known] - np.average(actual[known], 0, weight)) ** 2
    bits = np.average(fit.losses(sample, 0), weights=sample.weight) if target.levels else math.inf
    return min(float(left.sum() / whole.sum()), 1.0) if whole.any() else None, float(bits)


def with_transforms(sample: Rows, covariates: Sequence[str], names: str | Iterable[str]) -> tuple[str, ...]:
    """Return the covariates named, and then any other that is a function of one, or the product of one and another."""
    group = list(dict.fromkeys(_covariate(str(name), covariates) for name in as_list(names)))
    if not group:
        raise InputError("Name at least one covariate to measure.")
    for name in group:
        group += [
            other
            for other in covariates
            if other not in group
            and (_is_transform(sample, other, name) or _is_product(sample, other, name, covariates))
        ]
    return tuple(group)


def _covariate(name: str, covariates: Sequence[str]) -> str:
    found = [name] if name in covariates else [one for one in covariates if name_key(one) == name_key(name)]
    if len(found) != 1:
        listed = f"those are {', '.join(covariates)}" if covariates else "it has none"
        raise InputError(f"{name!r} is not one of the covariates that the study adjusts for: {listed}.")
    return found[0]


def _values(sample: Rows, name: str) -> NDArray[Any]:
    return sample.numbers[name] if name in sample.numbers else sample.levels[name]


def _is_transform(sample: Rows, other: str, name: str) -> bool:
    """Compare `other` between neighbours in the order of `name`, or between equals if `name` has no order."""
    source, result = _values(sample, name), _values(sample, other)
    known = np.flatnonzero(~np.isnan(source) & ~np.isnan(result))
    # The sample is sorted by its values, which would put equal results side by side among ties.
    known = np.random.default_rng(0).permutation(known)
    order = known[np.argsort(source[known], kind="stable")]
    tied = np.diff(source[order]) == 0
    neighbours = tied if name not in sample.numbers or tied.mean() > 0.5 else np.ones_like(tied)
    if neighbours.sum() < _FEWEST_NEIGHBOURS:
        return False
    _, level, counts = np.unique(result[order], return_inverse=True, return_counts=True)
    if other in sample.numbers:
        rank = (np.cumsum(counts) - counts / 2)[level]
        left, whole = np.diff(rank) ** 2 / 2, rank.var()
    else:
        left, whole = np.diff(level) != 0, 1 - ((counts / counts.sum()) ** 2).sum()
    return bool(left[neighbours].mean() < _TRANSFORM_LEAVES * whole)


def _is_product(sample: Rows, other: str, name: str, covariates: Sequence[str]) -> bool:
    numbers = sample.numbers
    if other not in numbers or name not in numbers:
        return False
    first = slice(None, None, max(len(sample) // 2000, 1))
    return any(
        np.allclose(
            numbers[other][first], numbers[name][first] * numbers[third][first], rtol=1e-4, equal_nan=True
        )
        for third in covariates
        if third in numbers and third != other
    )
