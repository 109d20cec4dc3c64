"""A study's rows, as the columns of a linear model. The rows of its sample come first."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from ivbits.complier.coding import MOST_LEVELS_SHOWN, Coding, Trait, level_trait, phrases
from ivbits.complier.estimator import Design
from ivbits.complier.projection import Columns, Projection
from ivbits.core.arrays import Floats, Indices
from ivbits.core.variable import Variable
from ivbits.data.rows import Rows
from ivbits.inference.variance import Sample, crossed
from ivbits.studies.nuisance.crossfit import CrossFit

# A lottery's chances may differ in each combination of its fixed effects, if those have this many rows on average.
_ROWS_IN_A_CELL = 50
_IMPUTATIONS = 8


def study_design(study: CrossFit, responses: Floats | None = None, without: Collection[str] = ()) -> Design:
    """Return the linear model of some responses, with all the covariates but those named."""
    described, sample, controls = study.description, sample_of(study), _controls(study, without)
    instruments, responses = (
        _instruments(study)[0],
        np.zeros((len(sample.count), 2)) if responses is None else responses,
    )
    if (unknown := np.isnan(instruments.values)).any():
        # A missing instrument, as of a variant that was not read, gets its fit, and so counts for nothing.
        values, fit = (
            np.where(unknown, np.nanmean(instruments.values, axis=0), instruments.values),
            Projection(sample, controls),
        )
        for _ in range(_IMPUTATIONS):
            values -= unknown * fit.residuals(values)
        instruments = replace(instruments, values=values)
    design = Design(sample, controls, instruments, responses, late=described.checked and not described.linear)
    if not described.randomized:
        return design
    strata = [_levels(study, name) + 1 for name in described.fixed_effects if name not in without]
    if len(strata) > 1 and (cells := crossed(*strata)).max() * _ROWS_IN_A_CELL < described.n and design.late:
        strata, design = [cells], replace(design, controls=controls + Columns((cells,), responses[:, :0]))
    return replace(design, assignment=Columns(tuple(strata), responses[:, :0]))


def responses_of(study: CrossFit, coding: Coding) -> Floats:
    """Return the outcome and the treatment. Axes (row, response)."""
    wanted = (coding.units.outcome, coding.outcomes, "y"), (coding.units.treatment, coding.treatments, "x")
    return np.column_stack(
        [
            _numbers(study, variable.name)
            if values is None
            else values[gathered(study, partial(_axis, axis))]
            for variable, values, axis in wanted
        ]
    )


def instrument_names(study: CrossFit) -> tuple[str, ...]:
    return _instruments(study)[1]


def sample_of(study: CrossFit) -> Sample:
    mass, count, clusters = (gathered(study, attrgetter(name)) for name in ("weight", "count", "clusters"))
    return Sample(mass / count / (mass.sum() / count.sum()), 1.0 * count, tuple(clusters.T))


def gathered(study: CrossFit, values: Callable[[Rows], NDArray[Any]]) -> NDArray[Any]:
    """Return a value for every row."""
    return np.concatenate([values(rows) for rows in study.batches()])


def traits(study: CrossFit, names: Collection[str] = (), most: int = MOST_LEVELS_SHOWN) -> Iterator[Trait]:
    """Describe people by each covariate, or each of those named, that is a number or has few levels."""
    for name in names or study.description.covariates:
        if name in study.numeric and name not in study.description.fixed_effects:
            values = _numbers(study, name)
            if np.nanmax(values, initial=-np.inf) > np.nanmin(values, initial=np.inf):
                yield Trait((name,), csr_array(np.nan_to_num(values)[:, None]), ~np.isnan(values))
        elif 1 < len(variable := study.variables[name]) <= most:
            yield level_trait(variable, _levels(study, name))


def subgroups(study: CrossFit) -> Iterator[tuple[str, Indices]]:
    """Yield each subgroup's name and its rows."""
    for variable in study.description.subgroups:
        level = _levels(study, variable.name)
        for at in np.unique(level[level >= 0]).tolist():
            yield variable.phrase(at), np.flatnonzero(level == at)


def columns_of(study: CrossFit, variable: Variable, *, as_levels: bool) -> Iterator[tuple[str, Floats]]:
    """Yield a column's values, or the indicator of each level, with NaN where it is missing. Of two, the second."""
    if not as_levels:
        yield variable.name, _numbers(study, variable.name)
        return
    level = _levels(study, variable.name)
    for at in range(len(variable) == 2, len(variable)):
        yield variable.phrase(at), np.where(level < 0, np.nan, level == at)


def is_categories(study: CrossFit, variable: Variable) -> bool:
    """A lone instrument's levels are arms. Among several, numbers are amounts, such as counts of an allele."""
    described = study.description
    if variable.name in (*described.continuous, *described.amounts):
        return False
    stated = variable.ordered or variable.merged or variable.name in described.categories
    return stated or len(described.instruments) == 1 or not holds_amounts(study, variable)


def holds_amounts(study: CrossFit, variable: Variable) -> bool:
    return variable.codes is None and variable.name in study.sample.numbers


def _instruments(study: CrossFit) -> tuple[Columns, tuple[str, ...]]:
    factors, names, named = list[Indices](), list[str](), list[tuple[str, Floats]]()
    given = study.description.instruments
    for variable in given:
        as_levels = is_categories(study, variable)
        if (
            as_levels
            and (len(given) == 1 or len(variable) > 2)
            and (level := _levels(study, variable.name)).min() >= 0
        ):
            factors.append(level)
            names += phrases(variable)[: level.max() + 1]
        else:
            named += columns_of(study, variable, as_levels=as_levels)
    return _columns(study, factors, [values for _, values in named]), (*names, *(name for name, _ in named))


def _controls(study: CrossFit, without: Collection[str]) -> Columns:
    """A missing value is a level of its own."""
    values: list[Floats] = []
    for column in (_numbers(study, name) for name in sorted(set(study.numeric) - set(without))):
        unknown = np.isnan(column)
        # Scaled, so that no square overflows.
        column = np.nan_to_num(column) / (np.nanmax(np.abs(column), initial=0) or 1.0)
        values += [
            column + unknown * column.sum() / max((~unknown).sum(), 1),
            *[1.0 * unknown] * bool(unknown.any()),
        ]
    return _columns(
        study, [_levels(study, name) + 1 for name in sorted(set(study.always_levels) - set(without))], values
    )


def _columns(study: CrossFit, factors: list[Indices], values: list[Floats]) -> Columns:
    return Columns(tuple(factors), np.column_stack([np.zeros((sum(map(len, study.batches())), 0)), *values]))


def _numbers(study: CrossFit, name: str) -> Floats:
    return gathered(study, study.number(name).values)


def _levels(study: CrossFit, name: str) -> Indices:
    return gathered(study, lambda rows: rows.levels[name])


def _axis(axis: str, rows: Rows) -> Indices:
    return rows.axes[axis]
