"""The textbook interval's region: the deviance in one effect's own direction, once the arms are pooled."""

import math

import numpy as np

from ivbits.core.arrays import Floats, normalised, ratio
from ivbits.core.estimand import Estimand
from ivbits.tables.regions.design_effect import independent, two_way
from ivbits.tables.regions.law import Law

# At this step, a count of zero is covered as by an exact interval. A second group smooths it, so it fades sooner.
_STEP, _FADING = 0.6, {False: 0.5, True: 0.7}
_REACH = (
    2.0  # With this many roots of the events confounded, the bias allowed is about 3 standard errors or more.
)


def textbook_law(counts: Floats, estimand: Estimand, clusters: float) -> Law:
    """Return χ² with one degree of freedom, corrected for small groups and for few events. Axes (v, x, y)."""
    strata, own = counts.sum(axis=(1, 2))[:, None], _compared(counts, estimand)
    # Bessel's correction: a group of n shows 1 - 1/n of its variance, and a little more as a difference of strata.
    groups, shares = np.maximum(own.sum(axis=2), 1), strata / strata.sum()
    variances = shares**2 / groups * own.any(axis=2)
    shown = (variances * (1 - 1 / groups + (1 - shares) / np.maximum(strata, 1))).sum()
    mean = max(variances.sum() / shown, 1.0) if shown > 0 else 1.0
    step = _STEP / (1 + _events(counts, estimand).min()) ** _FADING[estimand.compares]
    return Law(1, float(mean), clusters, float(step))


def explained(counts: Floats, estimand: Estimand) -> Floats:
    """Return shares of the people, and about how much of the arms' dependence it removes to set so many apart.

    The shares stop where they would allow so much bias that the textbook interval can no longer miss.
    """
    layers = two_way(counts, "outcome")
    slopes = 2 * np.log(np.maximum(ratio(layers, independent(layers)), 1)).ravel()
    order = np.argsort(-slopes, kind="stable")
    most = _REACH * math.sqrt(1 + _events(counts.sum(axis=1), estimand).max())
    people = np.minimum(np.cumsum(np.append(0.0, layers.ravel()[order])), most)
    return np.stack([people / counts.sum(), np.cumsum(np.append(0.0, np.diff(people) * slopes[order]))])


def _compared(counts: Floats, estimand: Estimand) -> Floats:
    return counts[:, [estimand.treated, estimand.control][: 1 + estimand.compares]]


def _events(counts: Floats, estimand: Estimand) -> Floats:
    """Return the scores' sum of squares under each compared treatment, which for an event is n·p·(1 - p)."""
    levels, scores = _compared(counts, estimand).sum(axis=0), estimand.low / estimand.scale
    return np.asarray((levels * (scores - (normalised(levels, 1) @ scores)[:, None]) ** 2).sum(axis=1))
