"""The familiar point estimates, for orientation. None of them is the effect that is bounded."""

import numpy as np

from ivbits.core.arrays import normalised
from ivbits.core.estimand import Estimand
from ivbits.core.table import Table
from ivbits.results.bounds import Comparison


def comparisons(table: Table, estimand: Estimand) -> tuple[Comparison, ...]:
    """Return the naive difference and the intention-to-treat effect, where each exists.

    With covariates each is an average over the strata that hold both groups, weighted by their size.
    """
    if estimand.high is not estimand.low or not estimand.compares or table.rate_varies:
        return ()
    mass, scores, found = table.mass, estimand.low, []
    shares = mass.sum(axis=(1, 2, 3))

    def difference(groups: np.ndarray, high: int, low: int, values: np.ndarray) -> float | None:
        """Compare the mean value in two groups. Axes (v, group, level)."""
        both = groups[:, high].any(axis=1) & groups[:, low].any(axis=1)
        means = normalised(groups[both], 2) @ values
        return float(np.average(means[:, high] - means[:, low], weights=shares[both])) if both.any() else None

    naive = difference(mass.sum(axis=1), estimand.treated, estimand.control, scores)
    if naive is not None and table.outcome_sample is None:
        found.append(Comparison("naive difference", naive))
    taking = (np.arange(len(table.treatment)) == estimand.treated).astype(float)
    uptake = mass.sum(axis=(0, 3))
    arms = np.flatnonzero(uptake.any(axis=1))
    order = arms[np.argsort(normalised(uptake[arms], 1) @ taking, kind="stable")]
    high, low = int(order[-1]), int(order[0])
    intention = difference(mass.sum(axis=2), high, low, scores)
    if high == low or intention is None:
        return tuple(found)
    compared = table.instrument.phrase(high), table.instrument.levels[low]
    found.append(Comparison("intention to treat", intention, _arms=compared))
    return tuple(found)
