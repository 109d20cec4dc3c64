"""Whether the instrument goes with the covariates, and with outcomes that it cannot affect."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import chdtrc

from ivbits.analyses.complier.design import (
    MOST_LEVELS_SHOWN,
    Trait,
    check_instrument,
    check_kind,
    lone_instrument,
    phrases,
    table_traits,
)
from ivbits.core.arrays import Floats
from ivbits.core.numbers import proportion
from ivbits.core.table import Table
from ivbits.errors import InputError, Parameter
from ivbits.inference.complier.moments import project
from ivbits.inference.complier.residuals import Residuals, beyond_rounding, rows_of
from ivbits.results.checks import Association, Balance

if TYPE_CHECKING:
    from ivbits.analyses.study import Study


def balance(table: "Table | Study", *, alpha: float = 0.05) -> Balance:
    """Test the instrument's link to each covariate, and to each placebo outcome given the covariates.

    A placebo outcome is one that the treatment cannot affect, such as earnings in the year before. Name them in
    `adjust(..., placebos=)`. Covariates with more than 12 levels are left out.

    Args:
        table: A study from `adjust`, or a table, whose covariates are its strata.
        alpha: The chance of naming any covariate wrongly, and that of naming any placebo wrongly.

    Returns:
        The links, with the names of the `imbalanced` covariates and the `failed_placebos`.

    Raises:
        InputError: If there is no instrument, or a placebo is neither a number nor of a few levels.

    >>> import ivbits
    >>> young, old = [[[40, 10], [5, 5]], [[5, 5], [5, 5]]], [[[5, 5], [5, 5]], [[5, 5], [10, 40]]]
    >>> ivbits.balance(ivbits.Table.from_counts([young, old])).imbalanced
    ('stratum = 1',)
    """
    alpha = proportion("alpha", alpha)
    check_kind(table)
    if isinstance(table, Table):
        table.require_one_rate("Balance")
        sample, (_, arm, _, _) = rows_of(table)
        traits = [one for one in table_traits(table, sample) if len(one.names) <= MOST_LEVELS_SHOWN]
        raw = Residuals(sample, np.eye(len(table.instrument)), arm, np.zeros((len(arm), 2)))
        names, placebos = phrases(table.instrument), []
    else:
        from ivbits.analyses.complier import studies

        check_instrument(table.description, bool(table.description.instruments))
        raw, names, traits = (
            studies.unadjusted(table),
            studies.instrument_names(table),
            list(studies.traits(table)),
        )
        placebos = [one for name in table.description.placebos for one in _placebos(table, name)]
    described = table if isinstance(table, Table) else table.description
    centred = _among(raw, np.arange(len(raw.pattern)))
    check_instrument(described, bool(centred.instruments.any()))
    links = tuple(one for trait in traits for one in _covariates(raw, trait))
    return Balance(
        described, alpha, links, tuple(placebos), lone_instrument(project(centred).moments, names)[0]
    )


def _covariates(raw: Residuals, trait: Trait) -> Iterator[Association]:
    rows = np.flatnonzero(trait.known)
    known, values = _among(raw, rows), trait.values[rows].toarray()
    for name, column in zip(
        trait.names, beyond_rounding(known.sample.centred(values), values).T, strict=True
    ):
        yield _association(name, known, column)


def _placebos(study: "Study", name: str) -> Iterator[Association]:
    from ivbits.analyses.complier import studies

    variable = study.variables[name]
    if len(variable) > MOST_LEVELS_SHOWN and (variable.numbers is None or variable.codes is not None):
        raise InputError(
            "Each of the ",
            Parameter("placebos"),
            f" is a number or has a few levels, but {name!r} has {len(variable):,}.",
        )
    for label, target in studies.targets_of(study, variable, as_levels=False):
        residuals = studies.placebo(study, target)
        yield _association(label, residuals, residuals.responses[:, 0])


def _among(raw: Residuals, rows: np.ndarray) -> Residuals:
    """Return some rows, with the instruments less their means in those rows. A missing one gets the mean."""
    part = replace(
        raw, sample=raw.sample.part(rows), pattern=raw.pattern[rows], responses=raw.responses[rows]
    )
    mass, values = part.by_pattern(part.sample.mass), np.nan_to_num(raw.instruments)
    means = mass @ values / np.maximum(mass @ ~np.isnan(raw.instruments), 1e-300)
    centred = np.nan_to_num(raw.instruments - means) * (mass > 0)[:, None]
    return replace(part, instruments=beyond_rounding(centred, values))


def _association(name: str, residuals: Residuals, values: Floats) -> Association:
    if not (values.any() and residuals.instruments.any()):
        return Association(name, None, 0.0, 1.0)
    moments = project(replace(residuals, responses=np.column_stack([values, values]))).moments
    totals = moments.totals[0]
    p_value = float(chdtrc(moments.rank, totals @ np.linalg.solve(moments.guarded(np.eye(2)[0]), totals)))
    correlation = float(np.sqrt(totals @ totals / (residuals.sample.mass @ values**2)))
    if moments.rank > 1:
        return Association(name, None, correlation, p_value)
    difference = float(totals[0] * lone_instrument(moments, ("",) * moments.loadings.shape[1])[1])
    return Association(name, difference, float(np.sign(difference)) * correlation, p_value)
