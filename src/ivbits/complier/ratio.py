"""The complier effect as a risk ratio or an odds ratio.

For a treatment X of 0 and 1, let Δ be the instrument's effect. The compliers' risks are p₁ = Δ[XY] / Δ[X] and
p₀ = Δ[(X − 1)Y] / Δ[X] (Imbens and Rubin, 1997). Their ratio is Δ[XY] / Δ[(X − 1)Y], so Anderson and Rubin's test of
those two responses holds with any first stage. The odds ratio is no such ratio. Its set is Wald's, and unless the first
stage is clearly strong it also spans every odds ratio within the two risks' Anderson–Rubin sets, each at α/2.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import expit, logit, ndtri

from ivbits.complier.anderson_rubin import Bias, Pieces, invert
from ivbits.complier.coding import Coding
from ivbits.complier.estimator import Design, Moment
from ivbits.complier.model import Model
from ivbits.complier.projection import Columns, Projection
from ivbits.core.arrays import Floats
from ivbits.errors import InputError, Parameter
from ivbits.results.complier import ComplierEffect, LocalEffect, hull
from ivbits.results.ratio import ComplierRatio, RatioName

_MOST_STEPS, _TOLERANCE, _MOST_LOGIT = 100, 1e-7, 18.0
_CLEARLY_STRONG = 100  # A first stage's F.


def ratio_of(model: Model, coding: Coding, difference: ComplierEffect, name: RatioName) -> ComplierRatio:
    """Return the ratio that goes with a difference."""
    if not coding.units.events or model.described.outcome_sample is not None:
        raise InputError(
            "A ratio needs one sample, and an ",
            Parameter("event"),
            ": a level of the outcome, or of its ",
            Parameter("bins"),
            ".",
        )
    if difference.invalid is not None:
        raise InputError(
            Parameter("invalid"), " is for the difference. Leave out ", Parameter("estimand"), "."
        )
    table, design = model.described, model.design(coding)
    y, x = design.responses.T
    critical = 0.0 if table.exact else float(-ndtri(difference.alpha / 2 / table.cuts_tried))
    if difference.units.per != "level":
        score = model.fit(_linearised(design, name == "odds_ratio")).moment.score
        with np.errstate(over="ignore"):
            estimate, ends = float(np.exp(score.estimate)), np.exp(invert(score, critical)).tolist()
        model_name = "logistic" if name == "odds_ratio" else "log-linear"
        return ComplierRatio(name, estimate, tuple(map(tuple, ends)), difference, model=model_name)

    def moment(responses: Callable[[Floats], tuple[Floats, Floats]]) -> Moment:
        """Fit two responses, which are linear in the outcome."""
        unseen = design.unseen
        if unseen is not None:
            unseen = np.column_stack(responses(unseen[:, 0])) - np.column_stack(responses(0 * y))
        return model.fit(design.of(np.column_stack(responses(y)), unseen)).moment

    def risk(label: str, found: Moment, critical: float) -> LocalEffect:
        estimate = float(np.clip(found.score.estimate, 0, 1))
        return LocalEffect(label, estimate, _within(_with_unseen(found, critical), 1.0))

    moments = {"control": moment(lambda y: ((x - 1) * y, x)), "treated": moment(lambda y: (x * y, x))}
    risks = tuple(risk(*one, critical) for one in moments.items())
    p0, p1 = (one.estimate for one in risks)
    if math.isnan(p0 + p1):
        return ComplierRatio(name, math.nan, ((0.0, math.inf),), difference, risks)
    if name == "risk_ratio":
        top, bottom = p1, p0
        pieces = _within(_with_unseen(moment(lambda y: (x * y, (x - 1) * y)), critical), math.inf)
    else:
        # Wald's test of p₁(1 − p₀) = θ·p₀(1 − p₁), times Δ[X]². Linearised, each product counts twice.
        top, bottom = p1 * (1 - p0), p0 * (1 - p1)
        products = moment(
            lambda y: ((1 - p0) * x * y + p1 * (x - 1) * (1 - y), p0 * x * (1 - y) + (1 - p1) * (x - 1) * y)
        )
        pieces = _within(_with_unseen(products, critical, 2.0), math.inf)
        if critical and moments["treated"].score.excess(np.array([0.0, 1.0]), _CLEARLY_STRONG**0.5) <= 0:
            each = float(-ndtri(difference.alpha / 4 / table.cuts_tried))
            control, treated = (logit(hull(risk(*one, each).confidence_set)) for one in moments.items())
            lower, upper = np.exp(treated - control[::-1]).tolist()
            pieces = ((min(lower, pieces[0][0]), max(upper, pieces[-1][1])),)
    estimate = top / bottom if bottom else math.inf if top else math.nan
    return ComplierRatio(name, estimate, pieces, difference, risks)


def _with_unseen(moment: Moment, critical: float, times: float = 1.0) -> Pieces:
    """Invert the test. Too few events understate a variance, so that side gains `critical`² events, as in Wilson's."""
    count, squares = moment.sample.count, (moment.sample.weight * moment.index) ** 2
    unseen = critical**2 * (count @ squares**2) / (count @ squares or 1.0)
    sign = math.copysign(1, moment.score.totals.sum())
    guards = (Bias(-sign * one, np.diag(unseen * one)) for one in np.eye(2))
    return invert(replace(moment.score, biases=(*moment.score.biases, *guards)), times * critical)


def _within(pieces: Pieces, most: float) -> Pieces:
    """Keep the possible values. Noise alone can leave none, so then none is ruled out."""
    kept = tuple((max(lower, 0.0), min(upper, most)) for lower, upper in pieces if upper > 0 and lower < most)
    return kept or ((0.0, most),)


def _linearised(design: Design, logistic: bool) -> Design:
    """Fit the event to the controls and the first stage, and return the weighted design of the working response.

    Its ratio is Wald's: the instrument's effect on the log odds, or the log risk, over that on the treatment.
    """
    sample, (y, x) = design.sample, design.responses.T
    columns = design.controls + Columns((), design.stage.unit_instrument(design.residuals)[:, None])
    mean = sample.mean(y)
    linear, before = np.full(len(y), np.log(mean / (1 - mean * logistic))), np.full(len(y), np.inf)
    for _ in range(_MOST_STEPS):
        risk = expit(linear) if logistic else np.exp(linear)
        slope = risk * (1 - risk * logistic)
        working, weighted = linear + (y - risk) / slope, replace(sample, weight=sample.weight * slope / mean)
        if np.abs(risk - before).max() < _TOLERANCE:
            unseen = None if design.unseen is None else design.unseen / slope[:, None]
            return replace(design, sample=weighted, responses=np.c_[working, x], late=False, unseen=unseen)
        fitted = working - Projection(weighted, columns).residuals(working[:, None])[:, 0]
        linear, before = fitted.clip(linear - 2, linear + 2).clip(-_MOST_LOGIT, _MOST_LOGIT), risk
    raise InputError(
        "The model of the event does not converge. Use fewer covariates, or ask for the difference."
    )
