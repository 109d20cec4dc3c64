"""A study's cross-fitted residuals."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from ivbits.analyses.complier.design import MOST_LEVELS_SHOWN, Coding, Design, Trait, indicators, phrases
from ivbits.core.arrays import Floats, Indices
from ivbits.core.variable import Variable
from ivbits.data.rows import Rows
from ivbits.inference import shared_error
from ivbits.inference.complier.residuals import Residuals, Sample, beyond_rounding
from ivbits.inference.crossfit import CrossFit
from ivbits.inference.fit import Fit, Target

# With more instruments than this, the noise of one split averages out over them.
_MOST_REPEATED = 8
# An instrument with less of its variance left is determined by the covariates: the rest is the learner's error.
_LEAST_LEFT = 1e-3


def study_design(study: CrossFit, coding: Coding) -> Design:
    responses = _responses(study, coding)
    residuals = residuals_of(study, responses)
    if study.learns:
        fits = [study.fit(target) for target in responses]
        each = zip(*(fit.missed for fit in fits if study.can_miss_terms), strict=True)
        missed = tuple(map(np.hstack, each))
        residuals = replace(residuals, sample=_allowing(study, residuals.sample, fits), missed=missed)
    return Design(residuals, instrument_names(study), has_arms(study), traits(study))


def placebo(study: CrossFit, target: Target) -> Residuals:
    """Return the residuals for one outcome, with the whole allowance for the learners' bias."""
    residuals = residuals_of(study, [target])
    if not study.learns:
        return residuals
    # Two arms are one instrument.
    instruments = residuals.instruments[: len(study.sample), int(has_arms(study)) :]
    found = shared_error.seen(study, instruments, fit := study.fit(target), signed=True)
    return replace(residuals, sample=_allowing(study, residuals.sample, [fit], found))


def _allowing(study: CrossFit, sample: Sample, fits: Sequence[Fit], seen: float = 0.0) -> Sample:
    instruments = [study.fit(target) for column in _instruments(study) for _, target in column]
    return replace(sample, allowance=shared_error.unseen(study, instruments, fits) + seen)


def instrument_names(study: CrossFit) -> tuple[str, ...]:
    if has_arms(study):
        return phrases(study.description.instrument)
    return tuple(name for column in _instruments(study) for name, _ in column)


def unadjusted(study: CrossFit) -> Residuals:
    """Return the instruments as they are, in the study's sample, with NaN where one is missing."""
    rows = study.sample
    sample, responses = sample_of(study).part(np.arange(len(rows))), np.zeros((len(rows), 2))
    if has_arms(study):
        return Residuals(sample, np.eye(len(study.description.instrument)), rows.z, responses)
    values = [target.values(rows) for column in _instruments(study) for _, target in column]
    return Residuals(sample, np.column_stack(values), np.arange(len(rows)), responses)


def without(study: CrossFit, coding: Coding, covariates: Sequence[str]) -> Residuals:
    """Return the residuals of fits that leave some covariates out."""
    return residuals_of(study, _responses(study, coding), covariates)


def has_arms(study: CrossFit) -> bool:
    """One column's levels are arms. Among several columns, numbers are amounts, such as counts of an allele."""
    described = study.description
    return len(described.instruments) == 1 and described.instrument.name not in described.continuous


def residuals_of(study: CrossFit, responses: Sequence[Target], left_out: Sequence[str] = ()) -> Residuals:
    """Return residuals averaged over the splits. A missing value has none, and so counts for nothing."""
    sample, columns = sample_of(study, left_out), _instruments(study)

    def unexplained(target: Target, repeats: int, rows: Rows) -> Floats:
        if set(study.description.covariates) <= set(left_out):
            return np.asarray(target.values(rows) - np.nanmean(target.values(study.sample)))
        fit = study.fit(target, without=left_out)
        return np.asarray(np.mean([fit.residuals(rows, repeat) for repeat in range(repeats)], axis=0))

    def net(targets: Sequence[Target], repeats: int) -> Floats:
        found = [gathered(study, partial(unexplained, one, repeats)) for one in targets]
        values = np.column_stack([np.nan_to_num(target.values(study.sample)) for target in targets])
        return beyond_rounding(sample.centred(np.nan_to_num(np.column_stack(found))), values)

    repeats, parts = study.repeats if sum(map(len, columns)) <= _MOST_REPEATED else 1, []
    for column in columns:
        part = net([target for _, target in column], repeats)
        # The indicators of all the levels sum to one, so their residuals should sum to nothing.
        free = part.var(axis=0) > [
            _LEAST_LEFT * np.nanvar(target.values(study.sample)) for _, target in column
        ]
        parts.append((part - part[:, free].mean(axis=1, keepdims=True) if free.sum() > 1 else part) * free)
    instruments = np.hstack(parts)
    if has_arms(study) and instruments.shape[1] == 1:
        instruments = np.hstack([-instruments, instruments])
    return Residuals(sample, instruments, np.arange(len(instruments)), net(responses, study.repeats))


def sample_of(study: CrossFit, left_out: Sequence[str] = ()) -> Sample:
    """Return the rows' weights and clusters, in strata of the fixed effect with the most levels.

    A level's few rows predict each other, which ties their residuals together. Strata allow for that.
    """
    weight, clusters = gathered(study, lambda rows: rows.weight), gathered(study, lambda rows: rows.clusters)
    factors = [one for one in study.features(study.sample).without(left_out).factors if not one.optional]
    strata = np.zeros(len(weight), np.intp)
    if factors:
        name = max(factors, key=lambda factor: factor.size).covariate
        strata = gathered(study, lambda rows: rows.levels[name] + 1)
    return Sample(weight / weight.mean(), np.ones(len(weight)), tuple(clusters.T), strata)


def gathered(study: CrossFit, values: Callable[[Rows], NDArray[Any]]) -> NDArray[Any]:
    """Return a value for every row, starting with the rows of the study's sample."""
    return np.concatenate([values(rows) for rows in study.batches()])


def traits(study: CrossFit) -> tuple[Trait, ...]:
    """Describe the people in the study's sample by each covariate that is a number or has few levels."""
    rows, found = study.sample, []
    numeric = {column.covariate for column in study.features(rows).columns if column.level is None}
    for name in study.description.covariates:
        variable = study.variables[name]
        if name in numeric and name not in study.description.fixed_effects:
            values = rows.numbers[name]
            found.append(Trait((name,), csr_array(np.nan_to_num(values)[:, None]), ~np.isnan(values)))
        elif 1 < len(variable) <= MOST_LEVELS_SHOWN:
            level, first = rows.levels[name], int(len(variable) == 2)
            found.append(
                Trait(phrases(variable)[first:], indicators(level, len(variable))[:, first:], level >= 0)
            )
    return tuple(found)


def subgroups(study: CrossFit) -> Iterator[tuple[str, Indices]]:
    """Yield each subgroup's name and its rows."""
    for variable in study.description.subgroups:
        level = gathered(study, partial(_column_level, variable.name))
        for at in np.unique(level[level >= 0]).tolist():
            yield variable.phrase(at), np.flatnonzero(level == at)


def targets_of(study: CrossFit, variable: Variable, *, as_levels: bool) -> Iterator[tuple[str, Target]]:
    """Yield a column's values, or the indicator of each level. Of two levels, the second is enough."""
    if not as_levels and variable.codes is None and variable.name in study.sample.numbers:
        yield variable.name, study.number(variable.name)
        return
    for at in range(len(variable) == 2, len(variable)):
        yield (
            variable.phrase(at),
            _coded(variable, np.eye(len(variable))[at], partial(_column_level, variable.name)),
        )


def _instruments(study: CrossFit) -> list[list[tuple[str, Target]]]:
    described, arms = study.description, has_arms(study)
    return [
        list(
            targets_of(
                study,
                one,
                as_levels=(arms or one.ordered or one.merged) and one.name not in described.continuous,
            )
        )
        for one in described.instruments
    ]


def _responses(study: CrossFit, coding: Coding) -> list[Target]:
    outcome, treatment = coding.units.outcome, coding.units.treatment
    return [
        study.number(variable.name)
        if values is None
        else _coded(variable, values, partial(_axis_level, axis))
        for variable, values, axis in ((outcome, coding.outcomes, "y"), (treatment, coding.treatments, "x"))
    ]


def _coded(variable: Variable, values: Floats, level: Callable[[Rows], Indices]) -> Target:
    """Return the target that has a number for each level."""
    chosen = " or ".join(map(variable.phrase, np.flatnonzero(values).tolist()))
    name = f"the share with {chosen}" if values.max() == 1 else f"the mean step of {variable.name}"
    return Target(name, partial(_looked_up, np.append(values, np.nan), level))


def _looked_up(values: Floats, level: Callable[[Rows], Indices], rows: Rows) -> Floats:
    return values[level(rows)]


def _column_level(name: str, rows: Rows) -> Indices:
    return rows.levels[name]


def _axis_level(axis: str, rows: Rows) -> Indices:
    return rows.axes[axis]
