"""Who the compliers are: their share, and their covariates' means (Abadie, 2003)."""

from collections.abc import Iterable, Iterator

import numpy as np

from ivbits.complier.estimator import Design, Moment
from ivbits.complier.model import Column
from ivbits.results.complier import ComplierMean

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


def means(design: Design, moment: Moment, covariates: Iterable[Column]) -> Iterator[ComplierMean]:
    """Yield each covariate's mean among compliers, with its standard error, and its mean among everyone.

    A complier counts as the estimate counts them, by index·X̃. Everyone counts as they would if all complied.
    """
    sample, responses = moment.sample, moment.design.residuals
    reach = moment.index * moment.design.stage.unit_instrument(responses) if design.chance is None else 1.0
    moved, counted = moment.index * responses[:, 1], sample.mass * reach
    for name, values in covariates:
        values, own, everyone = values if len(values) == len(moved) else values[moment.rows], moved, counted
        if not (known := ~np.isnan(values)).all():
            values, own, everyone = np.nan_to_num(values), moved * known, counted * known
        # Scaled, so that no square overflows.
        total, scale = sample.mass @ own or np.nan, max(values.max(), -values.min()) or 1.0
        found = sample.mass * own @ values / total
        error = scale * np.sqrt(sample.variances(own * (values - found) / scale).clip(0)) / abs(total)
        yield ComplierMean(name, *map(float, (found, error, everyone @ values / (everyone.sum() or np.nan))))
