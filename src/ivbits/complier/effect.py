"""The complier average causal effect (LATE, CACE), with the figures that stand beside it."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import ndtri

from ivbits.complier import compliers, sargan_hansen, trial
from ivbits.complier.anderson_rubin import NEGLIGIBLE, WHOLE_LINE, Score, each_instrument, invert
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

_NO_EFFECT, _NO_FIRST_STAGE = np.eye(2)


def effect_of(
    model: Model, coding: Coding, limit: Limit, alpha: float, invalid: int | None
) -> ComplierEffect:
    """Return all that `complier_effect` does."""
    table = model.described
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
        critical = 0.0 if table.exact else _critical(table, alpha)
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
    if moment.score.p_value(_NO_FIRST_STAGE) <= alpha:
        arms = coding.units.per == "level" and fitted.judges is None
        found = replace(
            found,
            complier_share=compliers.share(design, moment) if arms else None,
            compliers=tuple(compliers.means(design, moment, model.covariates())),
        )
    return under_confounding(found, design, moment, limit, _critical(table, alpha))


def _unconfounded(
    model: Model, coding: Coding, linear: Design, fitted: Fitted, alpha: float, invalid: int | None
) -> ComplierEffect:
    """Return the fitted moment's answer, beside the figures of the `linear` model."""
    table, names, moment, stage = model.described, model.instruments(), fitted.moment, linear.stage
    score, unit, used, critical = (
        moment.score,
        moment.response_to_unit,
        moment.design.stage,
        _critical(table, alpha),
    )

    def local(name: str, score: Score | None) -> LocalEffect:
        if score is None:
            return LocalEffect(name, math.nan, WHOLE_LINE)
        point = table.exact and not math.isnan(score.estimate)
        return LocalEffect(
            name, score.estimate, ((score.estimate,) * 2,) if point else invert(score, critical)
        )

    least_squares, pieces = LinearModel(linear, table.exact), local("", score).confidence_set
    strength, critical_f = (None, None) if table.exact else least_squares.strength
    undoing = float(score.totals[0] / unit) if unit else 0.0
    margin = critical * math.sqrt(score.variance(_NO_EFFECT)) / (abs(unit) or 1.0)
    people, assignment = linear.sample.people, linear.assignment or linear.controls
    trimmed = float(np.delete(people, moment.rows).sum())
    # With a chance that is the same for everyone, the linear model's weights are equal.
    even = fitted.design.arm is not None and not (assignment.factors or assignment.values.size)
    found = ComplierEffect(
        table=table,
        units=coding.units,
        alpha=alpha,
        estimate=score.estimate,
        confidence_set=pieces,
        unconfounded_set=pieces,
        p_value=min(score.p_value(_NO_EFFECT) * table.cuts_tried, 1.0),
        rank=max(stage.rank, used.rank),
        first_stage_f=strength,
        critical_f=critical_f,
        first_stage=least_squares.effect(1),
        reduced_form=least_squares.effect(0),
        per_instrument=names[stage.lone] if stage.rank == 1 and stage.net is not None else None,
        direct_effect=math.copysign(max(0.0, abs(undoing) - margin), undoing) + 0.0,
        undoing_effect=undoing,
        two_stage=least_squares.slope(least_squares.instrument)
        if least_squares.strength[0] > NEGLIGIBLE
        else None,
        ols=least_squares.slope(linear.residuals[:, 1]),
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


def _within(fitted: Fitted, rows: Indices) -> Score | None:
    """Return the score of some rows, which have controls' slopes and a first stage of their own."""
    try:
        part = fitted.design.part(rows)
        return fitted.allowing(moment_of(part), rows).score if part.residuals.any(axis=0).all() else None
    except NoVariation:
        return None


def _critical(table: Any, alpha: float) -> float:
    return float(-ndtri(alpha / 2 / table.cuts_tried))


def _varying(table: Any, design: Design) -> Design:
    for variable, residuals in zip((table.outcome, table.treatment), design.residuals.T, strict=True):
        if not residuals.any():
            raise InputError(
                f"{variable.name!r} does not vary among people with the same covariates, if there are any, "
                "so the data cannot show an effect or its sampling error."
            )
    return design
