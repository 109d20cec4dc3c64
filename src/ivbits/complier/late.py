"""The complier average causal effect (LATE) of a binary instrument, given covariates V.

With the propensity score p = P(Z = 1 | V), the augmented inverse-probability score of the instrument's effect on a
response R is (Tan, 2006; Frölich, 2007)

    ψ_R = a·(R − m(V) − (1 − 2p)·δ(V)),    a = (Z − p) / (p·(1 − p)),

where m is R's mean and δ the instrument's effect on it. So the LATE is the linear moment with the instrument a.
"""

import numpy as np
from scipy.special import chdtrc, expit

from ivbits.complier.fixed_effects import FixedEffects
from ivbits.complier.projection import Columns, Projection, orthonormal
from ivbits.core.arrays import Floats, Indices, ratio
from ivbits.errors import InputError, Parameter
from ivbits.inference.variance import Sample, summed

# The arms do not overlap where the propensity score of one is under this fraction of its share.
_TRIMMED = 0.02
# In standard errors.
_CLEAR = 3.0
_MOST_STEPS, _MOST_HALVINGS, _TOLERANCE = 100, 30, 1e-5
# A stratum teaches its own δ only if each arm has this many people in it.
_FEWEST_IN_AN_ARM = 10


def propensity(controls: Projection, arm: Floats) -> Floats:
    """Return each row's chance of the second arm, which is exactly 0 or 1 where the arms do not overlap.

    Within strata alone it is their share. Otherwise it is logistic in the controls. Those that clearly go with the arm
    are apart from the rest, and each kind is shrunk by as much of its fit as noise would give (James and Stein). So
    useless controls cost no width, and do not shrink the useful ones.
    """
    sample, strata, values = controls.sample, controls.effects.first, controls.columns.values
    share = (summed(strata, sample.mass * arm) / controls.effects.sizes)[strata]
    left = (arm - share)[:, None]
    fixed = (
        strata,
        *(one for one in controls.effects.others if not controls.exact or _matters(sample, one, left)),
    )
    totals, variances = _scores(sample, FixedEffects(fixed, sample.mass).residuals(values), left)
    clear = Projection(sample, Columns(fixed, values[:, totals**2 > _CLEAR**2 * variances]))
    rest = orthonormal(clear.residuals(controls.directions), sample.mass)[0]
    directions, penalties = [left[:, :0]], []
    for basis, unexplained in ((clear.basis, left), (rest, clear.residuals(left))):
        totals, variances = _scores(sample, basis, unexplained)
        if totals @ totals > (noise := variances.sum()) > 0:
            directions.append(basis)
            penalties += [sample.mean(share * (1 - share)) * noise / (totals @ totals - noise)] * len(totals)
    mixed = (share > 0) & (share < 1)
    if mixed.any() and (penalties or len(fixed) > 1):
        part, overall = sample.part(mixed), sample.part(mixed).mean(arm[mixed])
        factors = [one[mixed] for one in fixed]
        chance = _logistic(arm[mixed], part.mass, factors, np.hstack(directions)[mixed], np.array(penalties))
        chance[chance < _TRIMMED * overall] = 0
        chance[1 - chance < _TRIMMED * (1 - overall)] = 1
        share[mixed] = chance
    return share


def _scores(sample: Sample, columns: Floats, left: Floats) -> tuple[Floats, Floats]:
    """Return each column's total with what is left of the arm, and its variance."""
    scores = columns * left
    return sample.mass @ scores, sample.variances(scores)


def _matters(sample: Sample, level: Indices, left: Floats) -> bool:
    """Whether the arm differs between a factor's levels."""
    totals, sizes = summed(level, sample.mass * left[:, 0]), summed(level, sample.mass * sample.weight)
    statistic = ratio(ratio(totals**2, sizes).sum(), sample.mean(left**2)).item()
    return bool(chdtrc(len(sizes) - 1, statistic) < chdtrc(1, _CLEAR**2))


def _logistic(
    arm: Floats, mass: Floats, factors: list[Indices], directions: Floats, penalties: Floats
) -> Floats:
    """Minimise the deviance, plus penalties on the directions' squared slopes, by Newton's method."""
    logit: Floats = np.zeros(len(arm))
    slopes: Floats = np.zeros(directions.shape[1])

    def loss(logit: Floats, slopes: Floats) -> float:
        return float(mass @ (np.logaddexp(0, logit) - arm * logit) + penalties @ slopes**2 / 2)

    for _ in range(_MOST_STEPS):
        chance, before = expit(logit), loss(logit, slopes)
        curvature = np.maximum(chance * (1 - chance), 1e-9)
        working = logit + (arm - chance) / curvature
        within = FixedEffects(factors, mass * curvature).residuals(np.column_stack([working, directions]))
        gram = (within.T * (mass * curvature)) @ within
        best: Floats = np.asarray(np.linalg.solve(gram[1:, 1:] + np.diag(penalties), gram[1:, 0]))
        trial = working - within @ np.r_[1, -best], best
        if np.abs((found := expit(trial[0])) - chance).max() < _TOLERANCE:
            return np.asarray(found)
        for _ in range(_MOST_HALVINGS):
            if loss(*trial) <= before * (1 + 1e-12):
                break
            trial = (logit + trial[0]) / 2, (slopes + trial[1]) / 2
        logit, slopes = trial
    raise InputError(
        "The propensity score does not converge, as where the covariates all but determine the instrument. "
        "Use fewer of them, or ask for the linear model with ",
        Parameter("linear", True),
        ".",
    )


def augmented(
    controls: Projection, index: Floats, chance: Floats, responses: Floats, noise: Floats
) -> list[Floats]:
    """Take (1 − 2p)·δ(V) out of the responses and out of their noise, as far as that lowers the held-out variance.

    The term has mean zero with the index, whatever δ is. Its constant stays in, to keep the variance under the null.
    """
    sample, strata = controls.sample, controls.effects.first
    taught = summed(strata, sample.count * np.minimum(chance, 1 - chance))[strata] >= _FEWEST_IN_AN_ARM
    tilt, effects = ((1 - 2 * chance) * taught)[:, None], index[:, None] * responses
    totals = sample.mass @ effects
    effects -= sample.mean(effects)
    left = controls.residuals(effects)
    fitted, held_out = tilt * (effects - left), tilt * (effects - controls.restored(left, power=1.0))
    misfit = np.array([totals[1], -totals[0]])
    covariance = sample.covariance(index[:, None] * np.column_stack([noise @ misfit, held_out @ misfit]))
    useful = covariance[1, 1] > 1e-12 * covariance[0, 0] > 0
    part = np.clip(ratio(covariance[0, 1], covariance[1, 1]), 0, 1) * useful
    return [responses - part * fitted, noise - part * held_out]
