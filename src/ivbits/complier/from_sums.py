"""The complier effect of one instrument, from the `Sums` of a linear model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ivbits.complier import trial
from ivbits.complier.anderson_rubin import Score, single
from ivbits.complier.coding import Coding
from ivbits.complier.confounding import with_robustness
from ivbits.complier.effect import NO_FIRST_STAGE, critical_value, effect_from
from ivbits.complier.least_squares import coefficient, correction, effective_f, figures_of
from ivbits.complier.omitted_variable import Explained
from ivbits.complier.sums import NOISE, ONE, SHOWN, XX, YX, YY, ZX, ZY, ZZ, Sums
from ivbits.core.arrays import Floats, Pair
from ivbits.core.sizes import FEWEST_SHOWN
from ivbits.inference.variance import doubt_of
from ivbits.results.complier import Coefficient, ComplierEffect, ComplierMean


@dataclass(frozen=True)
class Meaning:
    """What the columns stand for.

    Attributes:
        arms: The instrument's values in its first and second arm, if it has two.
        origin: What was taken off Z, Y and X.
        shown: Each shown column's name, what was taken off it, and what it was then divided by.
        kept_to_arm: Sums the rows whose treatment is their arm (True), or is not.
    """

    instrument: str
    arms: Pair | None
    origin: Floats
    shown: Sequence[tuple[str, float, float]]
    kept_to_arm: Callable[[bool], Sums | None]


def effect_of_sums(
    sums: Sums, meaning: Meaning, table: Any, coding: Coding, share: Pair | None, alpha: float
) -> ComplierEffect:
    """Return all that `complier_effect` does."""
    totals, score, critical = sums.totals, _score(sums, np.eye(3)[1:]), critical_value(table, alpha)
    effects = _slope(sums, ZY, ZZ), _slope(sums, ZX, ZZ)
    variance = _variance(sums.plain, totals, ZX, ZZ) / totals[ZZ]
    strength = effective_f(
        totals[ZX] ** 2 / totals[ZZ], variance, variance**2, variance, correction(1, *sums.terms)
    )
    figures = figures_of(effects, strength, _slope(sums, ZY, ZX), _slope(sums, YX, XX))
    even = meaning.arms and not (table.fixed_effects if table.randomized else table.covariates)
    found = effect_from(
        table,
        coding,
        alpha,
        score,
        totals[ZZ],
        **figures,
        rank=1,
        per_instrument=meaning.instrument,
        weighted=not even,
    )
    step, binary = meaning.arms and meaning.arms[1] - meaning.arms[0], coding.units.per == "level"
    if step:
        offered = _score(sums, np.array([[0, 1, 0], [1 / step, 0, 0]]))
        found = replace(found, intention_to_treat=trial.difference(offered, critical))
    if step and binary:
        parts = (
            lambda: _compared(meaning.kept_to_arm(totals[ZX] * step >= 0), meaning),
            lambda: _compared(sums, meaning),
        )
        found = replace(
            found, adherence=trial.adherence_of(table, _arm_means(sums, meaning), parts, critical)
        )
    if score.p_value(NO_FIRST_STAGE) <= alpha:
        moved = min(abs(float(totals[ZX] / totals[ZZ] * step)), 1.0) if step and binary else None
        means = (_complier_mean(sums, at, *one) for at, one in enumerate(meaning.shown))
        found = replace(found, complier_share=moved, compliers=tuple(means))
    squares = [ZZ, YY, YX, XX]
    centred = np.eye(len(totals))[[NOISE.start + 1, NOISE.start + 2, *squares]]
    centred[2:, ONE] = -totals[squares] / totals[ONE]
    return with_robustness(
        found, Explained(score, totals[squares], centred @ sums.robust @ centred.T, critical), share
    )


def _score(sums: Sums, responses: Floats) -> Score:
    """Return the score of two multiples of the residuals. Axes (response, r)."""
    totals, chosen = sums.totals, responses.any(axis=0)
    kurtosis = sums.fourths * totals[ONE] / totals[[ZZ, YY, XX]] ** 2
    return single(
        responses @ totals[ZZ:YY],
        responses @ sums.robust[NOISE, NOISE] @ responses.T,
        responses @ sums.spread @ responses.T * sums.carried[0] / totals[ONE],
        float(doubt_of(sums.carried[0] ** 2 / sums.carried[1], kurtosis[chosen])),
        sums.counted[0],
    )


def _variance(covariance: Floats, totals: Floats, top: int, bottom: int) -> float:
    """Return the variance of the moment of one total over another."""
    misfit = np.array([1, -totals[top] / (totals[bottom] or np.inf)])
    return max(float(misfit @ covariance[np.ix_([top, bottom], [top, bottom])] @ misfit), 0.0)


def _slope(sums: Sums, top: int, bottom: int) -> Coefficient:
    variance = _variance(sums.plain, sums.totals, top, bottom) * correction(1, *sums.terms)
    return coefficient(float(sums.totals[top]), float(sums.totals[bottom]), variance)


def _compared(sums: Sums | None, meaning: Meaning) -> Coefficient | None:
    if sums is None:
        return None
    treated = round(sums.counted[-1] + meaning.origin[-1] * sums.counted[0])
    return _slope(sums, YX, XX) if min(treated, sums.counted[0] - treated) >= FEWEST_SHOWN else None


def _arm_means(sums: Sums, meaning: Meaning) -> list[float]:
    """With two arms, the outcome's line in the instrument passes through both means."""
    line = np.linalg.solve(sums.gram[np.ix_([0, -3], [0, -3])], sums.gram[[0, -3], -2])
    return [float(meaning.origin[1] + line @ [1, arm - meaning.origin[0]]) for arm in meaning.arms or ()]


def _complier_mean(sums: Sums, at: int, name: str, origin: float, scale: float) -> ComplierMean:
    totals, own = sums.totals, SHOWN.start + at
    error = _variance(sums.robust, totals, own, ZX) ** 0.5 / abs(totals[ZX])
    means = origin + scale * np.array([totals[own] / totals[ZX], sums.everyone[at] / totals[ZZ]])
    return ComplierMean(name, float(means[0]), float(scale * error), float(means[1]))
