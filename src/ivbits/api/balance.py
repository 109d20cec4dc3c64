"""Whether the instrument goes with the covariates, and with outcomes that it cannot affect."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import chdtrc

from ivbits.api.checks import check_instrument, no_variation
from ivbits.complier.coding import MOST_LEVELS_SHOWN, Trait, phrases
from ivbits.complier.estimator import Design, Moment, NoVariation, moment_of
from ivbits.complier.projection import Columns
from ivbits.core.numbers import proportion
from ivbits.core.table import Table
from ivbits.errors import InputError, Parameter
from ivbits.results.checks import Association, Balance
from ivbits.tables.design import table_design, table_traits

if TYPE_CHECKING:
    from ivbits.studies.nuisance.crossfit import CrossFit

_LINK = np.array([1.0, 0.0])


def balance(table: "Table | CrossFit", *, alpha: float = 0.05) -> Balance:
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
    alpha, described = proportion("alpha", alpha), check_instrument(table)
    if isinstance(table, Table):
        table.require_one_rate("Balance")
        design = table_design(table, np.zeros(len(table.outcome)), np.zeros(len(table.treatment)))
        traits = [one for one in table_traits(table) if len(one.names) <= MOST_LEVELS_SHOWN]
        names, placebos = phrases(table.instrument), []
    else:
        from ivbits.studies.linear import design as studies

        design = studies.study_design(table)
        names, traits = studies.instrument_names(table), list(studies.traits(table))
        placebos = list(_placebos(table, design))
    raw = Design(design.sample, Columns((), design.responses[:, :0]), design.instruments, design.responses)
    try:
        lone = names[raw.stage.lone] if raw.stage.rank == 1 else None
    except NoVariation:
        raise no_variation(described) from None
    links = tuple(one for trait in traits for one in _covariates(raw, trait))
    return Balance(described, alpha, links, tuple(placebos), lone)


def _covariates(raw: Design, trait: Trait) -> Iterator[Association]:
    known = raw if trait.known.all() else raw.part(np.flatnonzero(trait.known))
    for name, values in zip(trait.names, trait.values[trait.known].T.toarray(), strict=True):
        try:
            yield _association(name, moment_of(known.of(np.column_stack([values, values]))))
        except NoVariation:
            yield Association(name, None, 0.0, 1.0)


def _placebos(study: "CrossFit", design: Design) -> Iterator[Association]:
    from ivbits.studies.linear.design import columns_of, holds_amounts
    from ivbits.studies.linear.moment import fitted, with_judges

    for variable in (study.variables[name] for name in study.description.placebos):
        as_levels = not holds_amounts(study, variable)
        if as_levels and len(variable) > MOST_LEVELS_SHOWN:
            raise InputError(
                "Each of the ",
                Parameter("placebos"),
                f" is a number or has a few levels, but {variable.name!r} has {len(variable):,}.",
            )
        for label, values in columns_of(study, variable, as_levels=as_levels):
            rows = np.flatnonzero(~np.isnan(values))
            try:
                known = replace(
                    with_judges(study, design)[0], responses=np.column_stack([values, values])
                ).part(rows)
                _ = known.stage
            except NoVariation:
                yield Association(label, None, 0.0, math.nan)
            else:
                yield _association(label, fitted(study, known, rows)[1])


def _association(name: str, moment: Moment) -> Association:
    """Test the link of a moment's first response to its instruments."""
    stage, values, score = moment.design.stage, moment.design.residuals[:, :1], moment.score
    if not values.any():
        return Association(name, None, 0.0, 1.0)
    explained, whole = stage.sample.mass @ np.hstack([stage.fitted(values), values]) ** 2
    correlation, p_value = float(np.sqrt(explained / whole)), score.p_value(_LINK)
    if stage.rank == 1:
        difference = float(score.totals[0] / moment.response_to_unit)
        return Association(name, difference, float(np.sign(difference)) * correlation, p_value)
    if (moments := moment.moments) is not None:
        allowed = score.variance(_LINK[None]).item() / (
            replace(score, biases=()).variance(_LINK[None]).item() or 1.0
        )
        statistic = moments.totals[0] @ np.linalg.solve(moments.guarded(_LINK), moments.totals[0])
        p_value = float(chdtrc(moments.rank, statistic / max(allowed, 1.0)))
    return Association(name, None, correlation, p_value)
