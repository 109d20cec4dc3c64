"""A study's rows, as the columns of a linear model."""

from collections.abc import Collection, Iterable
from itertools import chain

import numpy as np

from ivbits.complier.coding import Coding, phrases
from ivbits.complier.estimator import Design
from ivbits.complier.projection import Columns, Projection
from ivbits.core.arrays import Floats, Indices, columns_of
from ivbits.core.description import Description
from ivbits.core.variable import Variable
from ivbits.data.rows import Rows
from ivbits.data.rows.people import People
from ivbits.inference.variance import Sample, crossed

# A lottery's chances may differ in each combination of its fixed effects, if those have this many rows on average.
_ROWS_IN_A_CELL = 50
_IMPUTATIONS = 8


def study_design(
    people: People, rows: Rows, responses: Floats | None = None, without: Collection[str] = ()
) -> Design:
    """Return the linear model of some responses, or of zeros, with all the covariates but those named."""
    described, sample = people.description, sample_of(rows)
    responses = np.zeros((2, len(rows))).T if responses is None else responses

    def columns(factors: Iterable[Indices], values: Iterable[Floats] = ()) -> Columns:
        return Columns(tuple(factors), columns_of([responses[:, :0], *values]))

    def fixed(names: Iterable[str]) -> list[Indices]:
        return [rows.levels[name] + 1 for name in names if name not in without]

    numbers = (rows.numbers[name] for name in sorted(people.numeric) if name not in without)
    controls = columns(fixed(sorted(people.always_levels)), chain.from_iterable(map(_filled, numbers)))
    instruments = columns(*instruments_of(described, rows)[:2])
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


def sample_of(rows: Rows) -> Sample:
    count = rows.count.astype(float)
    return Sample(rows.weight / count * (count.sum() / rows.weight.sum()), count, tuple(rows.clusters.T))


def responses_of(coding: Coding, rows: Rows) -> list[Floats]:
    """Return the outcome and the treatment."""
    wanted = (coding.units.outcome, coding.outcomes, "y"), (coding.units.treatment, coding.treatments, "x")
    return [
        rows.numbers[variable.name] if values is None else values.take(rows.axes[axis])
        for variable, values, axis in wanted
    ]


def treatment_of(described: Description, rows: Rows) -> Floats:
    """Return the treatment as a leniency would average it."""
    name = described.treatment.name
    return rows.numbers[name] if name in rows.numbers else rows.x.astype(float)


def holds_amounts(rows: Rows, variable: Variable) -> bool:
    return variable.codes is None and variable.name in rows.numbers


def instruments_of(described: Description, rows: Rows) -> tuple[list[Indices], list[Floats], tuple[str, ...]]:
    """Return the instruments that are factors, the other columns, with NaN where missing, and a name for each column.

    A lone instrument's levels are arms. Among several, numbers are amounts, such as counts of an allele.
    """
    factors, names, values = list[Indices](), list[str](), list[tuple[str, Floats]]()
    lone = len(described.instruments) == 1
    for variable in described.instruments:
        name, stated = (
            variable.name,
            variable.ordered or variable.merged or variable.name in described.categories,
        )
        if name in described.continuous + described.amounts or (
            holds_amounts(rows, variable) and not (stated or lone)
        ):
            values.append((name, rows.numbers[name]))
        elif (level := rows.levels[name]).min() >= 0 and (lone or len(variable) > 2):
            factors.append(level)
            names += phrases(variable)[: level.max() + 1]
        else:
            for at in range(len(variable) == 2, len(variable)):
                values.append((variable.phrase(at), np.where(level < 0, np.nan, level == at)))
    return factors, [column for _, column in values], (*names, *(name for name, _ in values))


def _filled(column: Floats) -> list[Floats]:
    """Return a covariate, scaled so that no square overflows, and a dummy for any missing values."""
    if not np.isnan(largest := max(column.max(), -column.min())):
        return [column / (largest or 1.0)]
    unknown = np.isnan(column)
    column = np.nan_to_num(column) / (np.nanmax(np.abs(column), initial=0) or 1.0)
    return [column + unknown * column.sum() / (~unknown).sum().clip(1), 1.0 * unknown]
