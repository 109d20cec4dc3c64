"""A study's rows, as the columns of a linear model. The rows of its sample come first."""

from collections.abc import Callable, Collection, Iterable
from itertools import chain
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ivbits.complier.coding import phrases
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
    """Return the linear model of some responses, or of zeros, with all the covariates but those named."""
    described, sample = study.description, sample_of(study)
    responses = np.zeros((len(sample.count), 2)) if responses is None else responses

    def columns(factors: Iterable[Indices], values: Iterable[Floats] = ()) -> Columns:
        return Columns(tuple(factors), np.column_stack([responses[:, :0], *values]))

    def fixed(names: Iterable[str]) -> list[Indices]:
        return [levels_of(study, name) + 1 for name in names if name not in without]

    numbers = (numbers_of(study, name) for name in sorted(study.numeric) if name not in without)
    controls = columns(fixed(sorted(study.always_levels)), chain.from_iterable(map(_filled, numbers)))
    instruments = columns(*instruments_of(study)[:2])
    values = instruments.values
    if (unknown := np.isnan(values)).any():
        # A missing instrument, as of a variant that was not read, gets its fit, and so counts for nothing.
        np.copyto(values, sample.count @ np.nan_to_num(values) / (sample.count @ ~unknown), where=unknown)
        fit = Projection(sample, controls)
        for _ in range(_IMPUTATIONS):
            values -= unknown * fit.residuals(values)
    late, strata = described.checked and not described.linear, fixed(described.fixed_effects)
    if not described.randomized:
        return Design(sample, controls, instruments, responses, late)
    if late and len(strata) > 1 and (cells := crossed(*strata)).max() * _ROWS_IN_A_CELL < described.n:
        strata, controls = [cells], controls + columns([cells])
    return Design(sample, controls, instruments, responses, late, columns(strata))


def sample_of(study: CrossFit) -> Sample:
    mass, count, clusters = (gathered(study, attrgetter(name)) for name in ("weight", "count", "clusters"))
    return Sample(mass / count / (mass.sum() / count.sum()), 1.0 * count, tuple(clusters.T))


def gathered(study: CrossFit, values: Callable[[Rows], NDArray[Any]]) -> NDArray[Any]:
    """Return a value for every row."""
    return np.concatenate([values(rows) for rows in study.batches()])


def numbers_of(study: CrossFit, name: str) -> Floats:
    return gathered(study, study.number(name).values)


def levels_of(study: CrossFit, name: str) -> Indices:
    return gathered(study, lambda rows: rows.levels[name])


def holds_amounts(study: CrossFit, variable: Variable) -> bool:
    return variable.codes is None and variable.name in study.sample.numbers


def instruments_of(study: CrossFit) -> tuple[list[Indices], list[Floats], tuple[str, ...]]:
    """Return the instruments that are factors, the other columns, with NaN where missing, and a name for each column.

    A lone instrument's levels are arms. Among several, numbers are amounts, such as counts of an allele.
    """
    described, factors, names, values = (
        study.description,
        list[Indices](),
        list[str](),
        list[tuple[str, Floats]](),
    )
    lone = len(described.instruments) == 1
    for variable in described.instruments:
        name, stated = (
            variable.name,
            variable.ordered or variable.merged or variable.name in described.categories,
        )
        if name in described.continuous + described.amounts or (
            holds_amounts(study, variable) and not (stated or lone)
        ):
            values.append((name, numbers_of(study, name)))
        elif (level := levels_of(study, name)).min() >= 0 and (lone or len(variable) > 2):
            factors.append(level)
            names += phrases(variable)[: level.max() + 1]
        else:
            for at in range(len(variable) == 2, len(variable)):
                values.append((variable.phrase(at), np.where(level < 0, np.nan, level == at)))
    return factors, [column for _, column in values], (*names, *(name for name, _ in values))


def _filled(column: Floats) -> list[Floats]:
    """Return a covariate, scaled so that no square overflows, and a dummy for any missing values."""
    unknown = np.isnan(column)
    column = np.nan_to_num(column) / (np.nanmax(np.abs(column), initial=0) or 1.0)
    return [column + unknown * column.sum() / (~unknown).sum().clip(1), 1.0 * unknown][: 1 + unknown.any()]
