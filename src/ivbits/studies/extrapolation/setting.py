"""From a study to the moments of the effect for everyone, and to the twin of a benchmark."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ivbits.complier.anderson_rubin import invert
from ivbits.complier.coding import Coding
from ivbits.complier.estimator import Design, NoVariation, moment_of
from ivbits.complier.model import Fitted
from ivbits.complier.projection import Columns, Projection, orthonormal
from ivbits.core.arrays import Floats, ratio
from ivbits.core.description import SCARCE
from ivbits.errors import InputError, Parameter
from ivbits.inference.variance import Sample
from ivbits.results.complier import hull
from ivbits.results.extrapolation import AverageEffect
from ivbits.studies.extrapolation.system import System
from ivbits.studies.extrapolation.take_up import TakeUp, Twin, grid, products
from ivbits.studies.extrapolation.terms import Terms
from ivbits.studies.linear.controls import Schooling
from ivbits.studies.linear.design import study_design
from ivbits.studies.linear.moment import StudyModel, refuse_rules
from ivbits.studies.nuisance.crossfit import CrossFit
from ivbits.studies.study import Study

# So few people, if they are so small a share, move no answer by a part of its error that matters.
_FEW, _SLIGHT = 10, 0.01


def fit(study: Study, coding: Coding) -> Fitted:
    """Fit the linear core, and refuse an instrument that is a rule even if the study states a form for it."""
    model = StudyModel(study, study.pseudo, in_order=True)
    design = model.design(coding)
    if not design.residuals.any(axis=0).all():
        raise InputError("The treatment and the outcome must vary among people with the same covariates.")
    if study.description.linear:
        rows = study.pseudo or study
        features = rows.features(rows.sample)
        try:
            moment_of(replace(design, late=True))
            if features.columns:
                refuse_rules(rows, design, Schooling(features, {}, len(features), rows.parts, 1, 0, True))
        except (NoVariation, InputError):
            raise InputError(
                "The covariates determine the instrument, as in a regression discontinuity or a difference in "
                "differences. So nothing shows how the effect varies with them, and it cannot be extrapolated."
            ) from None
    return model.fit(design)


def system_of(fitted: Fitted, binary: bool, critical: float) -> Callable[[Floats], System]:
    """Return what makes some terms' moments. The allowances in the complier effect's variance hold in proportion."""
    design, moment, score = fitted.design, fitted.moment, fitted.moment.score
    ends = hull(invert(score, critical))
    directions = score.directions(np.arctan(np.divide(ends, score.scale)))
    plain = moment.sample.variances(moment.index[:, None] * moment.noise @ directions.T)
    return partial(
        System,
        design.stage.controls,
        (moment.index if design.chance is None else _inverse_weights(design)[0]) * np.isfinite(ends).all(),
        design.responses - design.sample.mean(design.responses) * [1, not binary],
        critical**2 * ratio(score.variance(directions), plain).max(initial=1),
    )


def twin_of(study: CrossFit, design: Design, terms: Terms, binary: bool) -> Twin:
    """Return the twin of what the other covariates leave of the benchmark."""
    sample, mass = Sample(design.sample.weight, design.sample.count), design.sample.mass
    given, others = terms.columns(terms.like), terms.columns(terms.parts.keys() - terms.like)
    rest = Projection(
        sample, study_design(study.people, study.all_rows(), None, terms.like).controls + Columns((), others)
    )
    left = rest.residuals(given)
    own = orthonormal(left, mass / mass.sum())[0]
    if not own.size:
        raise InputError(
            "The other covariates determine ",
            Parameter("like", list(terms.like)),
            ", so it has no part of its own for a hidden factor to be like. Name another, or several together.",
        )
    law = rest.restored(own)
    nodes, chances = grid(law, mass)
    regressors = orthonormal(np.c_[others, given - left, terms.common], mass / mass.sum())[0]
    models, treatment = [], terms.system.responses[:, 1]
    # Each arm is weighted to stand for everyone.
    arms = (
        np.ones((1, len(mass)))
        if design.arm is None
        else abs(_inverse_weights(design)[0]) * [design.arm, 1 - design.arm]
    )
    for weight in arms:
        rows = np.flatnonzero(weight)
        part = replace(design.sample, weight=sample.weight * weight / np.mean(weight[rows])).part(rows)
        fewer = min(part.count @ treatment[rows], part.count @ (1 - treatment[rows]))
        if not binary or fewer > min(_FEW, _SLIGHT * part.count.sum()):
            by = orthonormal(np.vander(terms.system.index[rows], 3 - len(arms)), part.mass / part.mass.sum())[
                0
            ]
            columns = np.c_[products(by, own[rows]), products(by, regressors[rows])]
            models.append(TakeUp(rows, part, treatment[rows], by, columns, nodes, chances, binary))
    return Twin(law, (own.T * mass) @ terms.system.terms / mass.sum(), models, mass)


def one_sided(fitted: Fitted, critical: float, most: float) -> AverageEffect | None:
    """Return the effect on the treated, up to ±`most`, if one arm has none, so that they are all compliers."""
    design, moment = fitted.design, fitted.moment
    if design.arm is None:
        return None
    (index, chance), treated = _inverse_weights(design), design.sample.mass * design.responses[:, 1]
    if (treated @ design.arm and treated @ (1 - design.arm)) or treated @ (
        index == 0
    ) > _SLIGHT * treated.sum():
        return None
    if np.ptp(chance):
        weighted = Columns((), (index * (chance if treated @ design.arm else 1 - chance))[:, None])
        moment = fitted.allowing(
            moment_of(replace(design, instruments=weighted, late=False)), np.arange(len(index))
        )
    estimate, *ends = np.clip(
        [moment.score.estimate, *hull(invert(moment.score, critical))], -most, most
    ).tolist()
    return AverageEffect(estimate, tuple(ends), (estimate, estimate), tuple(ends))


def _inverse_weights(design: Design) -> tuple[Floats, Floats]:
    """Return (Z − p) / (p·(1 − p)), which is 0 where the arms do not overlap, and the propensity score p."""
    arm, chance = design.arm, design.chance
    assert arm is not None
    if chance is not None:
        return ratio(arm - chance, chance * (1 - chance)), chance
    # A linear fit may leave (0, 1). Clipping it only in the divisor keeps the mean zero.
    left, share = design.stage.controls.residuals(arm[:, None])[:, 0].round(9), design.sample.mean(arm)
    chance = (arm - left).round(9).clip(SCARCE * share, 1 - SCARCE * (1 - share))
    return left / (chance * (1 - chance)), chance
