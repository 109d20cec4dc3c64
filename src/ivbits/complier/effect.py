"""The complier average causal effect (LATE, CACE), with the figures that stand beside it."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import ndtri

from ivbits.complier import compliers, sargan_hansen, trial
from ivbits.complier.anderson_rubin import WHOLE_LINE, Score, each_instrument, invert
from ivbits.complier.balance import balance_of
from ivbits.complier.coding import Coding
from ivbits.complier.confounding import Limit, under_confounding
from ivbits.complier.estimator import Design, NoVariation, moment_of
from ivbits.complier.least_squares import LinearModel
from ivbits.complier.model import Fitted, Model, is_shared, no_variation
from ivbits.complier.pleiotropy import with_pleiotropy
from ivbits.core.arrays import Indices
from ivbits.errors import InputError, Parameter
from ivbits.results.complier import ComplierEffect, LocalEffect

_NO_EFFECT, NO_FIRST_STAGE = np.eye(2)


def effect_of(
    model: Model, coding: Coding, limit: Limit, alpha: float, invalid: int | None
) -> ComplierEffect:
    """Return all that `complier_effect` does."""
    table = model.described
    if limit.like is None and invalid is None and (summed := model.summed(coding, limit.share, alpha)):
        return summed
    try:
        linear = _varying(table, model.design(coding))
        fitted = model.fit(linear)
    except NoVariation:
        raise no_variation(table) from None
    design, moment = _varying(table, fitted.design), fitted.moment
    if limit.like is not None:
        like, without = model.without(design, limit.like)
        limit = replace(limit, like=like, without=without)
    found = _unconfounded(model, coding, linear, fitted, alpha, invalid)
    if invalid is not None:
        if found.invalid is None:
            count = len(found.pleiotropy.sets) if found.pleiotropy else 0
            raise InputError(
                Parameter("invalid"),
                f" must be less than the number of instruments with an effect of their own, which is {count:,}."
                if count
                else " needs a study of several instruments, each a number that the others do not determine. "
                "The arms of one instrument, or of a table, are not.",
            )
        return found
    if (arm := trial.arm_of(table, linear)) is not None:
        critical = 0.0 if table.exact else critical_value(table, alpha)
        found = replace(found, intention_to_treat=trial.intention_to_treat(moment, arm, critical))
        if critical and coding.units.per == "level" and table.outcome_sample is None:
            found = replace(found, adherence=trial.adherence(table, linear, arm, critical))
    if table.outcome_sample is not None:
        if limit.share is not None:
            raise InputError(
                Parameter("share"),
                " needs the treatment and the outcome together, which two samples do not show.",
            )
        return replace(found, ols=None)
    if moment.score.p_value(NO_FIRST_STAGE) <= alpha:
        arms = coding.units.per == "level" and fitted.judges is None
        found = replace(
            found,
            complier_share=compliers.share(design, moment) if arms else None,
            compliers=tuple(compliers.means(design, moment, model.covariates())),
        )
    return under_confounding(found, design, moment, limit, critical_value(table, alpha))


def wald(model: Model, coding: Coding, alpha: float) -> LocalEffect:
    """Return just the estimate and its confidence set."""
    score = model.fit(_varying(model.described, model.design(coding))).moment.score
    return _local("", score, model.described, alpha)


def _unconfounded(
    model: Model, coding: Coding, linear: Design, fitted: Fitted, alpha: float, invalid: int | None
) -> ComplierEffect:
    """Return the fitted moment's answer, beside the figures of the `linear` model."""
    table, names, moment, stage = model.described, model.instruments(), fitted.moment, linear.stage
    used = moment.design.stage

    def local(name: str, score: Score | None) -> LocalEffect:
        return LocalEffect(name, math.nan, WHOLE_LINE) if score is None else _local(name, score, table, alpha)

    people, assignment = linear.sample.people, linear.assignment or linear.controls
    trimmed = float(np.delete(people, moment.rows).sum())
    # With a chance that is the same for everyone, the linear model's weights are equal.
    even = fitted.design.arm is not None and not (assignment.factors or assignment.values.size)
    found = effect_from(
        table,
        coding,
        alpha,
        moment.score,
        moment.response_to_unit,
        **LinearModel(linear, table.exact).figures(),
        rank=max(stage.rank, used.rank),
        per_instrument=names[stage.lone] if stage.rank == 1 and stage.net is not None else None,
        weighted=linear.chance is None and not even,
        trimmed=float(trimmed / people.sum()) if table.exact else round(trimmed),
        left_out=None if used.rank == 1 else "row" if used.units.ways[0].unit is None else "cluster",
        nested=used.nested,
        judges=fitted.judges,
        leniency=fitted.design.leak is not None,
        learners=fitted.learners,
        subgroups=tuple(local(name, _within(fitted, rows)) for name, rows in model.subgroups()),
        balance=balance_of(model, alpha) if any(model.placebos()) else None,
    )
    # Judges that stand in for a leniency have no names, and no figures of their own.
    if (moments := moment.moments) is None or fitted.judges is not None:
        return found
    agreement = sargan_hansen.agreement(moments) if moments.rank < used.units.units - 1 else None
    outliers = sargan_hansen.outliers(moments, alpha) if agreement is not None and agreement <= alpha else []
    scores = each_instrument(moments, used.units.units)
    shown = [at for at, values in enumerate(linear.instruments.dense().T) if is_shared(values, people)]
    return replace(
        with_pleiotropy(found, moment, {at: names[at] for at in shown}, invalid),
        instruments=tuple(local(names[at], scores[at]) for at in shown),
        agreement_p_value=agreement,
        outliers=tuple(names[at] for at in shown if at in outliers),
    )


def effect_from(
    table: Any, coding: Coding, alpha: float, score: Score, unit: float, **beside: Any
) -> ComplierEffect:
    """Return a score's answer. `unit` is what a direct effect of 1 adds to its total."""
    pieces, undoing = (
        _local("", score, table, alpha).confidence_set,
        float(score.totals[0] / unit) if unit else 0.0,
    )
    margin = critical_value(table, alpha) * math.sqrt(score.variance(_NO_EFFECT)) / (abs(unit) or 1.0)
    return ComplierEffect(
        table=table,
        units=coding.units,
        alpha=alpha,
        estimate=score.estimate,
        confidence_set=pieces,
        unconfounded_set=pieces,
        p_value=min(score.p_value(_NO_EFFECT) * table.cuts_tried, 1.0),
        direct_effect=math.copysign(max(0.0, abs(undoing) - margin), undoing) + 0.0,
        undoing_effect=undoing,
        **beside,
    )


def _local(name: str, score: Score, table: Any, alpha: float) -> LocalEffect:
    point = table.exact and not math.isnan(score.estimate)
    pieces = ((score.estimate,) * 2,) if point else invert(score, critical_value(table, alpha))
    return LocalEffect(name, score.estimate, pieces)


def _within(fitted: Fitted, rows: Indices) -> Score | None:
    """Return the score of some rows, which have controls' slopes and a first stage of their own."""
    try:
        part = fitted.design.part(rows)
        return fitted.allowing(moment_of(part), rows).score if part.residuals.any(axis=0).all() else None
    except NoVariation:
        return None


def critical_value(table: Any, alpha: float) -> float:
    return float(-ndtri(alpha / 2 / table.cuts_tried))


def _varying(table: Any, design: Design) -> Design:
    for variable, residuals in zip((table.outcome, table.treatment), design.residuals.T, strict=True):
        if not residuals.any():
            raise InputError(
                f"{variable.name!r} does not vary among people with the same covariates, if there are any, "
                "so the data cannot show an effect or its sampling error."
            )
    return design
