"""Whether the instrument goes with the covariates, and with outcomes that it cannot affect."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np
from scipy.special import chdtrc

from ivbits.complier.estimator import Design, Moment, NoVariation, moment_of
from ivbits.complier.model import Column, Model, check_instrument, no_variation
from ivbits.complier.projection import Columns
from ivbits.core.arrays import Indices
from ivbits.results.checks import Association, Balance

_LINK = np.array([1.0, 0.0])


def balance_of(model: Model, alpha: float) -> Balance:
    """Test each covariate's link to the instrument with nothing adjusted, and each placebo's given the covariates."""
    check_instrument(model)
    design = model.design()
    raw = Design(design.sample, Columns.of(design.responses), design.instruments, design.responses)
    try:
        lone = model.instruments()[raw.stage.lone] if raw.stage.rank == 1 else None
    except NoVariation:
        raise no_variation(model.described) from None
    covariates = _links(model.covariates(), raw, lambda one, rows: moment_of(one.part(rows)), 1.0)
    placebos = _links(model.placebos(), design, lambda one, rows: model.fit(one, rows).moment, math.nan)
    return Balance(model.described, alpha, tuple(covariates), tuple(placebos), lone)


def _links(
    columns: Iterable[Column], design: Design, fit: Callable[[Design, Indices], Moment], untested: float
) -> Iterator[Association]:
    """Take each column as both responses, in the rows where it is known."""
    for name, values in columns:
        try:
            yield _association(name, fit(design.of(np.c_[values, values]), np.flatnonzero(~np.isnan(values))))
        except NoVariation:
            yield Association(name, None, 0.0, untested)


def _association(name: str, moment: Moment) -> Association:
    stage, values, score = moment.design.stage, moment.design.residuals[:, :1], moment.score
    if not values.any():
        return Association(name, None, 0.0, 1.0)
    explained, whole = stage.sample.mass @ np.hstack([stage.fitted(values), values]) ** 2
    correlation, p_value = math.sqrt(explained / whole), score.p_value(_LINK)
    if stage.rank == 1:
        difference = float(score.totals[0] / moment.response_to_unit)
        return Association(name, difference, float(np.sign(difference)) * correlation, p_value)
    if (moments := moment.moments) is not None:
        allowed = score.variance(_LINK) / (replace(score, biases=()).variance(_LINK) or 1.0)
        statistic = moments.totals[0] @ np.linalg.solve(moments.guarded(_LINK), moments.totals[0])
        p_value = float(chdtrc(moments.rank, statistic / np.maximum(allowed, 1.0)))
    return Association(name, None, correlation, p_value)
