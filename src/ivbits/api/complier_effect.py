"""The complier average causal effect, of a table or a study."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import ndtri

from ivbits.api.balance import balance
from ivbits.api.checks import check_instrument, no_variation
from ivbits.complier import compliers, jackknife, sargan_hansen
from ivbits.complier.anderson_rubin import WHOLE_LINE, Pieces, Score, confidence_set, each_instrument
from ivbits.complier.coding import Coding, Trait, phrases
from ivbits.complier.confounding import Limit, under_confounding
from ivbits.complier.estimator import Design, Moment, NoVariation, moment_of
from ivbits.complier.least_squares import LinearModel, linear_model, two_sample_model
from ivbits.complier.moments import Moments, of_two_samples
from ivbits.core.arrays import Indices, Pair
from ivbits.core.numbers import proportion
from ivbits.core.table import Table
from ivbits.core.variable import Level
from ivbits.errors import InputError, Parameter
from ivbits.results.complier import Coefficient, ComplierEffect, ComplierMean, LocalEffect
from ivbits.tables.design import POPULATION, table_design, table_traits

if TYPE_CHECKING:
    from ivbits.studies.linear.controls import Learnt
    from ivbits.studies.nuisance.crossfit import CrossFit

_NO_EFFECT, _NO_FIRST_STAGE = np.eye(2)


def complier_effect(
    table: "Table | CrossFit",
    *,
    like: str | Sequence[str] | None = None,
    times: float = 1.0,
    share: float | Pair | None = None,
    treated: Level | None = None,
    control: Level | None = None,
    event: Level | Sequence[Level] | None = None,
    alpha: float = 0.05,
) -> ComplierEffect:
    """Estimate the complier average causal effect (LATE, CACE), however weak or many the instruments.

    It assumes that, given the covariates, the instrument is as good as random, reaches the outcome only through
    the treatment (the exclusion restriction), and moves everyone the same way (monotonicity). Numbers are taken as
    they are: the effect is then on the outcome's mean, for each unit of the treatment.

    An instrument with two values gives the LATE where its arms overlap. Any other, and any linear study, gives an
    average that is `weighted`, as that of two-stage least squares is.

    Args:
        table: A table, or a study from `adjust`.
        like: A covariate of a study, or a list taken together. A hidden confounder as strong may move the
            instrument and the outcome.
        times: How many times the variance that `like` explains the confounder may explain.
        share: In place of `like`, the share of variance that it may explain, or the instrument's and the outcome's.
        treated, control: The levels of a treatment that has two, where they are not plain.
        event: The outcome's level, or levels, whose chance is wanted in place of its mean.
        alpha: The chance that the confidence set misses.

    Returns:
        The `estimate`, its `confidence_set` and that set's hull `interval`, with two-stage least squares, the first
        stage, what would overturn the sign, who the compliers are, and whether several instruments agree.

    Raises:
        InputError: If the contrast or the kind of instrument is unclear, or the covariates determine a variable.

    >>> import ivbits
    >>> effect = ivbits.complier_effect(ivbits.example("lipid"))
    >>> [round(value, 2) for value in (effect.estimate, *effect.interval)]
    [0.76, 0.64, 0.89]
    """
    alpha, limit = proportion("alpha", alpha), Limit.of(like, times, share)
    described = check_instrument(table)
    coding = Coding.of(described, treated, control, event)
    if not isinstance(table, Table):
        return _from_study(table, coding, limit, alpha)
    table.require_one_rate("The complier effect")
    if limit.like is not None:
        raise InputError(
            Parameter("like"),
            " needs a study, whose covariates were given to ",
            Parameter("adjust"),
            ". For a table, give a ",
            Parameter("share"),
            " of variance.",
        )
    if table.outcome_sample is not None:
        return _from_two_samples(table, coding, limit, alpha)
    design = table_design(table, *coding.on_levels())
    try:
        _check_variation(table, design)
        moment = moment_of(design)
    except NoVariation:
        raise no_variation(table) from None
    found = _from_moment(table, coding, design, moment, phrases(table.instrument), alpha)
    return _described(found, design, moment, table_traits(table), limit)


def _from_study(study: "CrossFit", coding: Coding, limit: Limit, alpha: float) -> ComplierEffect:
    from ivbits.studies.linear.design import instrument_names, responses_of, study_design, subgroups, traits
    from ivbits.studies.linear.moment import fitted, linear_design, with_judges

    described, responses = study.description, responses_of(study, coding)
    linear = linear_design(study, responses)
    _check_variation(described, linear)
    design, judges = with_judges(study, linear)
    learnt, moment = fitted(study, design)
    _check_variation(described, learnt.design)
    if limit.like is not None:
        group = study.covariate_group(limit.like)
        fewer = replace(study_design(study, responses, group), instruments=design.instruments)
        limit = replace(limit, like=group, without=fitted(study, fewer, without=group)[0].design)
    found = _from_moment(described, coding, linear, moment, instrument_names(study), alpha)
    # With a chance that is the same for everyone, the linear model's weights are equal.
    even = not described.covariates or (described.randomized and not described.fixed_effects)
    return replace(
        _described(found, learnt.design, moment, list(traits(study)), limit),
        weighted=found.weighted and not (even and design.arm is not None),
        judges=judges,
        leniency=design.leak is not None,
        learners=learnt.names,
        subgroups=tuple(_within(found, name, learnt, rows) for name, rows in subgroups(study)),
        balance=balance(study, alpha=alpha) if described.placebos else None,
    )


def _within(found: ComplierEffect, name: str, learnt: "Learnt", rows: Indices) -> LocalEffect:
    """Return the effect in some rows, which have controls' slopes and a first stage of their own."""
    try:
        if not (part := learnt.design.part(rows)).residuals.any(axis=0).all():
            raise NoVariation
        score = learnt.allowing(moment_of(part), rows).score
    except NoVariation:
        return LocalEffect(name, math.nan, WHOLE_LINE)
    return LocalEffect(name, score.estimate, confidence_set(score, _critical(found.table, found.alpha)))


def _from_moment(
    table: Any, coding: Coding, linear: Design, moment: Moment, names: tuple[str, ...], alpha: float
) -> ComplierEffect:
    """Return the moment's answer, beside the figures of the `linear` model."""
    stage, used = linear.stage, moment.design.stage
    model = linear_model(stage, linear.residuals)
    # Judges that stand in for a leniency have no names, and no figures of their own.
    moments = moment.moments if moment.design.instruments is linear.instruments else None
    units = used.units.units
    found = _result(table, coding, model, moment.score, moment.response_to_unit, moments, names, alpha, units)
    trimmed = float(
        np.delete(
            linear.sample.count if linear.sample.heads is None else linear.sample.heads, moment.rows
        ).sum()
    )
    return replace(
        found,
        rank=max(stage.rank, used.rank),
        per_instrument=names[stage.lone] if stage.rank == 1 and stage.net is not None else None,
        weighted=linear.chance is None,
        trimmed=trimmed / POPULATION if table.exact else round(trimmed),
        left_out=None if used.rank == 1 else "row" if used.units.ways[0].unit is None else "cluster",
        nested=used.nested,
    )


def _described(
    found: ComplierEffect, design: Design, moment: Moment, traits: Sequence[Trait], limit: Limit
) -> ComplierEffect:
    """Add who the compliers are, if the data show any, and what hidden confounding would do."""
    if moment.score.p_value(_NO_FIRST_STAGE) <= found.alpha:
        arms = found.units.per == "level" and found.judges is None
        share = compliers.share(design, moment) if arms else None
        found = replace(found, complier_share=share, compliers=tuple(_means(design, moment, traits)))
    return under_confounding(found, design, moment, limit, _critical(found.table, found.alpha))


def _means(design: Design, moment: Moment, traits: Sequence[Trait]) -> Iterator[ComplierMean]:
    for trait in traits:
        figures = compliers.means(
            moment, trait.values[moment.rows], trait.known[moment.rows], design.chance is None
        )
        yield from map(ComplierMean, trait.names, *(one.tolist() for one in figures))


def _from_two_samples(table: Table, coding: Coding, limit: Limit, alpha: float) -> ComplierEffect:
    if limit.share is not None:
        raise InputError(
            Parameter("share"),
            " needs the treatment and the outcome together, which two samples do not show.",
        )
    assert table.outcome_sample is not None
    uptake, results = (
        one * (POPULATION if table.exact else 1) for one in (table.cells[0].sum(axis=2), table.outcome_sample)
    )
    outcomes, treatments = coding.on_levels()
    moments, people, names = (
        of_two_samples(uptake, results, treatments, outcomes),
        uptake.sum(),
        phrases(table.instrument),
    )
    if not moments.rank:
        raise no_variation(table)
    model, unit = two_sample_model(moments, people)
    several = moments if moments.rank > 1 else None
    found = _result(
        table, coding, model, jackknife.score_of_two_samples(moments), unit, several, names, alpha, people
    )
    if several is None:
        return replace(found, per_instrument=names[-1], weighted=False)
    return replace(found, rank=moments.rank, left_out="row")


def _result(
    table: Any,
    coding: Coding,
    model: LinearModel,
    score: Score,
    unit: float,
    moments: Moments | None,
    names: tuple[str, ...],
    alpha: float,
    units: float,
) -> ComplierEffect:
    """Return what the score gives, and any several instruments' `moments`. A direct effect of 1 adds `unit` to it."""
    critical = _critical(table, alpha)
    undoing = float(score.totals[0] / unit) if unit else 0.0
    margin = critical * math.sqrt(score.variance(_NO_EFFECT[None])[0]) / (abs(unit) or 1.0)
    pieces = _confidence_set(table, score, critical)
    agreement = sargan_hansen.agreement(moments) if moments and moments.rank < units - 1 else None
    outliers = (
        sargan_hansen.outliers(moments, alpha)
        if moments and agreement is not None and agreement <= alpha
        else []
    )
    each = enumerate(each_instrument(moments, units) if moments else [])

    def coefficient(pair: Pair) -> Coefficient:
        return Coefficient(float(pair[0]), 0.0 if table.exact else float(pair[1]))

    return ComplierEffect(
        table=table,
        units=coding.units,
        alpha=alpha,
        estimate=score.estimate,
        confidence_set=pieces,
        unconfounded_set=pieces,
        p_value=min(score.p_value(_NO_EFFECT) * table.cuts_tried, 1.0),
        rank=1,
        first_stage_f=None if table.exact else model.effective_f,
        critical_f=None if table.exact else model.critical_f,
        first_stage=coefficient(model.first_stage),
        reduced_form=coefficient(model.reduced_form),
        per_instrument=None,
        direct_effect=math.copysign(max(0.0, abs(undoing) - margin), undoing) + 0.0,
        undoing_effect=undoing,
        two_stage=model.two_stage and coefficient(model.two_stage),
        ols=model.ols and coefficient(model.ols),
        instruments=tuple(
            LocalEffect(names[at], one.estimate, _confidence_set(table, one, critical)) for at, one in each
        ),
        agreement_p_value=agreement,
        outliers=tuple(names[at] for at in sorted(outliers)),
    )


def _critical(table: Any, alpha: float) -> float:
    return float(-ndtri(alpha / 2 / table.cuts_tried))


def _confidence_set(table: Any, score: Score, critical: float) -> Pieces:
    if table.exact:
        return WHOLE_LINE if math.isnan(score.estimate) else ((score.estimate, score.estimate),)
    return confidence_set(score, critical)


def _check_variation(table: Any, design: Design) -> None:
    for variable, residuals in zip((table.outcome, table.treatment), design.residuals.T, strict=True):
        if not residuals.any():
            raise InputError(
                f"{variable.name!r} does not vary among people with the same covariates, if there are any, "
                "so the data cannot show an effect or its sampling error."
            )
