"""Who the compliers are: their share, and their covariates' means (Abadie, 2003)."""

import numpy as np
from scipy.sparse import csr_array

from ivbits.complier.estimator import Design, Moment
from ivbits.core.arrays import Floats, Mask
from ivbits.inference.variance import indicators

# The largest gap between several arms is overstated by noise, so it is given only if it is this many standard errors.
_CLEAR_GAP = 5


def share(design: Design, moment: Moment) -> float | None:
    """Return the share of people whose treatment of two levels differs between the two arms furthest apart."""
    given, stage = design.instruments, design.stage
    if design.arm is not None and stage.net is not None:
        step = np.ptp(given.dense()[:, stage.lone])
        return min(abs(float(moment.score.totals[1] / moment.response_to_unit * step)), 1.0)
    if (moments := moment.moments) is None or len(given.factors) != 1 or given.values.size:
        return None
    seen = moments.loadings.any(axis=0)
    if stage.rank < seen.sum() - 1:  # Some arms are never found with the same covariates as the rest.
        return None
    slopes = np.linalg.pinv(moments.loadings)[seen]
    uptake = slopes @ moments.totals[1]
    contrast = slopes[uptake.argmax()] - slopes[uptake.argmin()]
    gap, variance = float(np.ptp(uptake)), contrast @ moments.covariance[1, 1] @ contrast
    return min(gap, 1.0) if gap**2 > _CLEAR_GAP**2 * variance else None


def means(
    moment: Moment, covariates: csr_array, known: Mask, weighted: bool
) -> tuple[Floats, Floats, Floats]:
    """Return covariates' means among compliers, their standard errors, and their means among everyone.

    A complier counts as the estimate counts them, by index·X̃. Everyone counts as they would if all complied.
    """
    sample, stage, treatment = moment.sample, moment.design.stage, moment.design.residuals[:, 1:]
    scale = abs(covariates).max() or 1.0
    covariates = csr_array(covariates / scale)
    moved = moment.index * treatment[:, 0] * known
    reach = (
        moment.index * (moment.index if stage.rank == 1 else stage.fitted(treatment)[:, 0])
        if weighted
        else 1.0
    )
    counted, total = sample.mass * reach * known, sample.mass @ moved or np.nan
    found, variances = (sample.mass * moved) @ covariates / total, np.zeros(covariates.shape[1])
    for way in sample.ways:
        unit = np.arange(len(moved)) if way.unit is None else way.unit
        totals = indicators(unit, np.sqrt(way.mass * way.inside) * moved).T
        each, plain = totals @ covariates, totals.sum(axis=1)
        variances += way.sign * (
            (each**2).sum(axis=0) - 2 * found * (plain @ each) + found**2 * (plain @ plain)
        )
    errors, everyone = (
        np.sqrt(np.maximum(variances, 0)) / abs(total),
        counted @ covariates / (counted.sum() or np.nan),
    )
    return scale * found, scale * errors, scale * everyone
