"""The complier effect when a hidden confounder moves the instrument too."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ivbits.complier.estimator import Design, Moment
from ivbits.complier.omitted_variable import Explained, explained, squares
from ivbits.core.arrays import Floats, Pair
from ivbits.core.numbers import real_number
from ivbits.errors import InputError, Parameter
from ivbits.results.complier import ComplierEffect, Robustness, VarianceLimit, hull

_RESPONSES = np.eye(2)
# The contours to draw, as multiples of the share that explains the estimate away.
_CONTOURS = (0.125, 0.25, 0.5, 1.0)


@dataclass(frozen=True)
class Limit:
    """What the user allows a confounder, with the design that leaves out `like` once it is fitted."""

    like: tuple[str, ...] | None
    times: float
    share: Pair | None
    without: Design | None = None

    @classmethod
    def of(cls, like: str | Sequence[str] | None, times: float, share: float | Pair | None) -> "Limit":
        times = real_number("times", times)
        if not 0 < times < math.inf:
            raise InputError(Parameter("times"), f" must be a positive number, not {times:g}.")
        if like is None and times != 1:
            raise InputError(
                Parameter("times"), " multiplies a benchmark. Name one with ", Parameter("like"), "."
            )
        if share is None:
            return cls(
                None if like is None else (like,) if isinstance(like, str) else tuple(like), times, None
            )
        if like is not None:
            raise InputError(Parameter("like"), " and ", Parameter("share"), " are two limits. Give one.")
        shares = [
            real_number("share", one) for one in (share if isinstance(share, tuple | list) else [share] * 2)
        ]
        if len(shares) != 2 or not all(0 <= one < 1 for one in shares):
            raise InputError(
                Parameter("share"),
                f" is a share of variance, at least 0 and under 1, or a pair of them, not {share!r}.",
            )
        return cls(None, times, (shares[0], shares[1]))


def under_confounding(
    found: ComplierEffect, design: Design, moment: Moment, limit: Limit, critical: float
) -> ComplierEffect:
    """Add what would overturn the sign, and the confidence set under any limit."""
    sample, score, scores = moment.sample, moment.score, moment.index[:, None] * moment.noise
    stage, responses = moment.design.stage, moment.design.residuals
    # The inequality holds for any mixture of the instruments, so the fitted one can be taken as fixed.
    instrument = moment.index if stage.rank == 1 else stage.fitted(responses)[:, 1]
    left = squares(instrument, responses)
    everything = explained(sample, score, scores, left, critical)
    if limit.like is None or limit.without is None:
        return with_robustness(found, everything, limit.share)
    gained = _squares_without(design, limit.without, moment, instrument) - left
    benchmark = replace(explained(sample, score, scores, gained, critical), whole=everything.totals)
    allowed = VarianceLimit(*_shares(benchmark, everything, limit), like=limit.like, times=limit.times)
    found = replace(found, confidence_set=benchmark.confidence_sets([limit.times])[0], limit=allowed)
    return with_robustness(found, everything, None, benchmark.breakdown())


def with_robustness(
    found: ComplierEffect, everything: Explained, share: Pair | None, times: float | None = None
) -> ComplierEffect:
    """Add the shares of `everything` that would overturn the sign, and the confidence set under any `share`."""
    if share is not None:
        (pieces,) = everything.confidence_sets([math.sqrt(math.prod(share))])
        found = replace(found, confidence_set=pieces, limit=VarianceLimit(*share, share[1]))
    return found if math.isnan(found.estimate) else replace(found, breakdown=_robustness(everything, times))


def _squares_without(design: Design, without: Design, moment: Moment, instrument: Floats) -> Floats:
    """Return the moment's rows' `squares`, with the benchmark left out of the controls."""
    if design.chance is None or without.chance is None:
        wider = without.stage.controls.residuals(design.stage.mixture(instrument)[:, None])[:, 0]
        return squares(wider, without.residuals)
    chance, rows = design.chance[moment.rows], moment.rows
    found = squares(instrument, without.residuals[rows])
    # What the benchmark moves the propensity score, on the scale of the inverse-probability weight.
    found[:, 0] += ((chance - without.chance[rows]) / (chance * (1 - chance))) ** 2
    return found


def _shares(benchmark: Explained, everything: Explained, limit: Limit) -> tuple[float, float, float]:
    """Return the shares of the instrument's, the outcome's and the treatment's variance that are allowed."""
    parts, errors, totals = (
        np.array([one[0, 0], *one[1]])
        for one in (
            *benchmark.parts(benchmark.mixes(_RESPONSES)),
            everything.totals @ everything.mixes(_RESPONSES),
        )
    )
    if (parts <= benchmark.critical * errors).all():
        raise InputError(
            f"Given the other covariates, what {', '.join(limit.like or ())} explains cannot be told from zero, "
            "so it is no yardstick. Name it in ",
            Parameter("like"),
            " together with those that stand in for it, or give a ",
            Parameter("share"),
            " of variance.",
        )
    instrument, outcome, treatment = np.clip(limit.times * parts / totals, 0, 1).tolist()
    return instrument, outcome, treatment


def _robustness(everything: Explained, times: float | None) -> Robustness:
    correlations = np.abs(everything.score.totals) / np.sqrt(everything.totals[0] * everything.totals[[1, 3]])
    share, confident = float(correlations.min()), everything.breakdown()
    shares = [0.0, *(share * multiple for multiple in _CONTOURS if share * multiple < 1)]
    curve = tuple(
        (one, *hull(pieces)) for one, pieces in zip(shares, everything.confidence_sets(shares), strict=True)
    )
    return Robustness(
        share, min(confident, share), times, "treatment" if correlations.argmin() else "outcome", curve
    )
