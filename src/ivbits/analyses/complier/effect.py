"""The effect on those whom the instrument moves."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import ndtri

from ivbits.analyses.complier.balance import balance
from ivbits.analyses.complier.confounding import Limit, under_confounding
from ivbits.analyses.complier.design import (
    Coding,
    Design,
    check_instrument,
    check_kind,
    lone_instrument,
    phrases,
    table_design,
)
from ivbits.core.arrays import Floats, Indices, Pair
from ivbits.core.numbers import proportion
from ivbits.core.table import Table
from ivbits.core.variable import Level
from ivbits.errors import InputError, Parameter
from ivbits.inference.complier import jackknife, least_squares, sargan_hansen
from ivbits.inference.complier.anderson_rubin import (
    WHOLE_LINE,
    Pieces,
    Score,
    confidence_set,
    each_instrument,
)
from ivbits.inference.complier.moments import Moments, Projection, of_two_samples, project
from ivbits.inference.complier.residuals import Residuals, beyond_rounding
from ivbits.results.complier import Coefficient, ComplierEffect, ComplierMean, LocalEffect

if TYPE_CHECKING:
    from ivbits.analyses.study import Study

_NO_EFFECT, _NO_FIRST_STAGE = np.eye(2)
# The largest gap between several arms is overstated by noise, so it is given only if it is this many standard errors.
_CLEAR_GAP = 5


def complier_effect(
    table: "Table | Study",
    *,
    like: str | Sequence[str] | None = None,
    times: float = 1.0,
    share: float | Pair | None = None,
    treated: Level | None = None,
    control: Level | None = None,
    event: Level | Sequence[Level] | None = None,
    alpha: float = 0.05,
) -> ComplierEffect:
    """Estimate the treatment's effect on those whom the instrument moves, however weak or many the instruments.

    It assumes that, given the covariates, the instrument is as good as random, reaches the outcome only through
    the treatment, and moves everyone the same way. Numbers are taken as they are: the effect is then on the
    outcome's mean, for each unit of the treatment.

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
        The `estimate`, its `confidence_set` and that set's hull `interval`, with the first stage, what would
        overturn the sign, who the compliers are, and whether several instruments agree.

    Raises:
        InputError: If the contrast is unclear, or the covariates leave no variation in a variable.

    >>> import ivbits
    >>> effect = ivbits.complier_effect(ivbits.example("lipid"))
    >>> [round(value, 2) for value in (effect.estimate, *effect.interval)]
    [0.76, 0.64, 0.89]
    """
    alpha, limit = proportion("alpha", alpha), Limit.of(like, times, share)
    check_kind(table)
    if isinstance(table, Table):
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
        coding = Coding.of(table, treated, control, event)
        if table.outcome_sample is not None:
            return _from_two_samples(table, coding, limit, alpha)
        return _from_design(table, coding, table_design(table, coding), limit, alpha)
    check_instrument(table.description, True)
    return _from_study(table, Coding.of(table.description, treated, control, event), limit, alpha)


def _from_study(study: "Study", coding: Coding, limit: Limit, alpha: float) -> ComplierEffect:
    from ivbits.analyses.complier import studies

    if limit.like is not None:
        group = study.covariate_group(limit.like)
        limit = replace(limit, like=group, without=studies.without(study, coding, group))
    design = studies.study_design(study, coding)
    checks = balance(study, alpha=alpha) if study.description.placebos else None
    found = _from_design(study.description, coding, design, limit, alpha)
    parts = (_within(found, name, design.residuals, rows) for name, rows in studies.subgroups(study))
    return replace(found, subgroups=tuple(parts), balance=checks)


def _within(found: ComplierEffect, name: str, residuals: Residuals, rows: Indices) -> LocalEffect:
    """Return the effect in some rows, which have a first stage of their own."""
    assert residuals.sample.strata is not None
    sample = residuals.sample.part(rows, residuals.sample.strata[rows])
    instruments, responses = (
        beyond_rounding(sample.centred(one[rows]), one)
        for one in (residuals.instruments, residuals.responses)
    )
    if not (instruments.any() and responses.any(axis=0).all()):
        return LocalEffect(name, math.nan, WHOLE_LINE)
    missed = tuple(one[rows[rows < len(one)]] for one in residuals.missed if rows[0] < len(one))
    part = Residuals(sample, instruments, np.arange(len(rows)), responses, missed)
    score, _ = jackknife.score_of(part, project(part))
    return LocalEffect(name, score.estimate, confidence_set(score, _critical(found.table, found.alpha)))


def _from_design(table: Any, coding: Coding, design: Design, limit: Limit, alpha: float) -> ComplierEffect:
    residuals, sample = design.residuals, design.residuals.sample
    _check_variation(table, design)
    projection = project(residuals)
    score, index = jackknife.score_of(residuals, projection)
    found = _from_moments(
        table, coding, projection.moments, score, design.instruments, alpha, sample.mass.sum(), sample.units
    )
    found = replace(found, ols=_coefficient(table, least_squares.ordinary(residuals, projection.noise)))
    if score.p_value(_NO_FIRST_STAGE) <= alpha:
        found = replace(
            found,
            complier_share=_complier_share(found, design, projection),
            compliers=tuple(_compliers(design, index)),
        )
    return under_confounding(found, residuals, projection, score, index, limit, _critical(table, alpha))


def _from_two_samples(table: Table, coding: Coding, limit: Limit, alpha: float) -> ComplierEffect:
    if limit.share is not None:
        raise InputError(
            Parameter("share"),
            " needs the treatment and the outcome together, which two samples do not show.",
        )
    assert table.outcome_sample is not None
    outcomes, treatments = coding.on_levels()
    moments, people = of_two_samples(table, treatments, outcomes)
    check_instrument(table, moments.rank > 0)
    score = jackknife.score_of_two_samples(moments)
    return _from_moments(table, coding, moments, score, phrases(table.instrument), alpha, people, people)


def _from_moments(
    table: Any,
    coding: Coding,
    moments: Moments,
    score: Score,
    names: tuple[str, ...],
    alpha: float,
    mass: float,
    units: float,
) -> ComplierEffect:
    """Return all that the moments alone give."""
    critical, linked = _critical(table, alpha), not math.isnan(score.estimate)
    per_instrument, unit = lone_instrument(moments, names)
    if per_instrument is None and linked:
        unit = 1 / math.sqrt(score.totals[1] * mass)
    margins = np.sqrt(score.variance(np.eye(2))) * abs(unit)
    errors = least_squares.standard_errors(moments) * abs(unit) if moments.rank == 1 else margins
    reduced_form, first_stage = (
        _coefficient(table, pair) for pair in zip(score.totals * unit, errors, strict=True)
    )
    least_direct = max(0.0, abs(reduced_form.value) - critical * float(margins[0]))
    strength = least_squares.effective_f(moments)
    pieces = _confidence_set(table, score, critical)
    agreement = sargan_hansen.agreement(moments) if 1 < moments.rank < units - 1 else None
    outliers = [] if agreement is None or agreement > alpha else sargan_hansen.outliers(moments, alpha)
    each = enumerate(each_instrument(moments, units) if moments.rank > 1 else [])
    return ComplierEffect(
        table=table,
        units=coding.units,
        alpha=alpha,
        estimate=score.estimate,
        confidence_set=pieces,
        unconfounded_set=pieces,
        p_value=min(score.p_value(_NO_EFFECT) * table.cuts_tried, 1.0),
        rank=moments.rank,
        first_stage_f=None if table.exact else strength,
        first_stage=first_stage,
        reduced_form=reduced_form,
        per_instrument=per_instrument,
        direct_effect=math.copysign(least_direct, reduced_form.value) + 0.0,
        two_stage=_coefficient(table, least_squares.two_stage(moments)) if strength > 1e-10 else None,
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


def _coefficient(table: Any, pair: Pair) -> Coefficient:
    return Coefficient(float(pair[0]), 0.0 if table.exact else float(pair[1]))


def _check_variation(table: Any, design: Design) -> None:
    check_instrument(table, bool(design.residuals.instruments.any()))
    for variable, residuals in zip(
        (table.outcome, table.treatment), design.residuals.responses.T, strict=True
    ):
        if not residuals.any():
            raise InputError(
                f"{variable.name!r} does not vary among people with the same covariates, if there are any, "
                "so the data cannot show an effect or its sampling error."
            )


def _complier_share(found: ComplierEffect, design: Design, projection: Projection) -> float | None:
    if found.units.per != "level" or not design.arms:
        return None
    moments = projection.moments
    seen = moments.loadings.any(axis=0)
    if found.rank < seen.sum() - 1:  # Some arms are never found with the same covariates as the rest.
        return None
    slopes = np.linalg.pinv(moments.loadings)[seen]
    uptake = slopes @ moments.totals[1]
    contrast = slopes[uptake.argmax()] - slopes[uptake.argmin()]
    gap, variance = float(np.ptp(uptake)), contrast @ moments.covariance[1, 1] @ contrast
    return min(gap, 1.0) if found.rank == 1 or gap**2 > _CLEAR_GAP**2 * variance else None


def _compliers(design: Design, index: Floats) -> Iterator[ComplierMean]:
    moved = index * design.residuals.responses[:, 1]
    for trait in design.traits:
        rows = np.flatnonzero(trait.known)
        sample, values = design.residuals.sample.part(rows), trait.values[rows]
        means, errors = least_squares.complier_means(sample, moved[rows], values)
        everyone = sample.mass @ values / sample.mass.sum()
        yield from map(ComplierMean, trait.names, means.tolist(), errors.tolist(), everyone.tolist())
