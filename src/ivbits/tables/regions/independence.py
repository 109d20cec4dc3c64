"""How far sampling noise carries a table from independence: the deviance's degrees of freedom and its mean."""

import numpy as np

from ivbits.core.arrays import Floats, normalised, ratio
from ivbits.core.table import Table
from ivbits.tables.regions.design_effect import Response, independent, two_way, two_way_units

_EXACT_MEAN_BELOW = 1e9  # With more rows than this, rounding outweighs what the exact mean would add.
# The even mixture of χ² laws with k - 1 and k degrees is just inside that with k - 0.4.
ONE_SIDED_SAVING = 0.4


def possible_cells(table: Table) -> Floats:
    """Return which (v, z, x, y) can be filled, as ones and zeros."""
    return np.ones(table.cells.shape) * (1 if table.empty_by_design is None else ~table.empty_by_design)


def deviance_from_independence(layers: Floats) -> float:
    """Return the deviance from independence of the last two axes in every layer."""
    from scipy.special import kl_div

    return 2 * float(kl_div(layers, independent(layers)).sum())


def obliqueness(mass: Floats) -> float:
    """Say how far a limit that binds at this table can turn from the directions of dependence.

    Up to 1, it stands for the squared sine of that angle. That grows with the arms' difference in one treatment's
    outcome, in standard deviations, and with the mass that departs, relative to the rarest treatment in an arm.
    """
    layers = two_way(normalised(mass, 2, 3), "outcome")
    uptake = layers.sum(axis=2, keepdims=True)
    risks = ratio(layers, uptake)
    spread = ((risks[:, :, None] - risks[:, None]) ** 2 / np.maximum(risks[:, None], 1e-12)).sum(axis=3)
    both = (uptake * uptake.swapaxes(1, 2)) > 0
    departing = np.abs(layers - independent(layers)).max() / uptake[uptake > 0].min()
    return float(max(spread[both].max(), departing**2))


def pearson(layers: Floats) -> tuple[float, int]:
    """Return χ² and its degrees of freedom, for independence of the last two axes in every layer."""
    expected = independent(layers)
    rows, columns = (np.maximum(layers.any(axis=axis).sum(axis=-1) - 1, 0) for axis in (-1, -2))
    filled = expected > 0
    return float(((layers - expected)[filled] ** 2 / expected[filled]).sum()), int((rows * columns).sum())


def departures(
    table: Table, counts: Floats, response: Response, *, unseen_level: bool = False, one_sided: bool = False
) -> Floats:
    """Describe the deviance from independence in each `two_way` table.

    Return, along the first axis, its degrees of freedom, its mean, and its unit as a share of the largest. Only
    the rows and columns that hold someone count, and with `unseen_level` one empty column too.
    """
    mass, units = two_way(table.mass, response), two_way_units(table, response)
    arms, levels = mass.any(axis=2).sum(axis=1), mass.any(axis=1).sum(axis=1)
    rows = np.maximum(np.round(ratio(mass, units[:, None, None])), mass > 0)
    mean, uneven = (
        np.zeros(len(mass)),
        (arms > 1) & (levels > 1) & (rows.sum(axis=(1, 2)) < _EXACT_MEAN_BELOW),
    )
    mean[uneven] = shuffled_deviance(rows[uneven])
    most = two_way(possible_cells(table), response).any(axis=1).sum(axis=1)
    freedom = np.maximum(arms - 1, 0) * np.maximum(np.minimum(levels + unseen_level, most) - 1, 0)
    # Where the confounder is at work the deviance can reach its degrees of freedom, however low the shuffled mean.
    moments = np.stack([freedom, np.maximum(mean, freedom)])
    if one_sided:
        moments *= 1 - ONE_SIDED_SAVING / np.maximum(freedom, 1)
    return np.vstack([moments, np.minimum(units * counts.sum() / mass.sum(), 1)])


def hidden_by_chance(table: Table, counts: Floats, counted: Floats) -> Floats:
    """Return the departures that an interval needs beyond those `counted`, where a treatment has just one outcome.

    If U sets both the treatment and the outcome, the true effect is reached only where the arms' treatments
    agree. A small stratum can by chance keep each treatment to one arm, and would then count for nothing.
    """
    extra = departures(table, counts, "treatment")
    single = (table.mass.any(axis=1).sum(axis=2) == 1).any(axis=1)
    extra[:2] = np.maximum(extra[:2] - counted[:2].reshape(2, len(counts), -1).sum(axis=2), 0) * single
    extra[1] = np.maximum(extra[0], extra[1])
    return extra


def shuffled_deviance(tables: Floats) -> Floats:
    """Return the mean deviance from independence over all tables with the same margins. Axes (table, row, column)."""
    from scipy.special import gammaln, kl_div, softmax

    row, column, total = (tables.sum(axis=axes, keepdims=True)[..., None] for axes in (2, 1, (1, 2)))
    expected = row * column / total
    # Each cell is hypergeometric. Points a standard deviation apart sum a wide one to many digits.
    stride = np.maximum(np.floor(np.sqrt(expected * (1 - row / total) * (1 - column / total))), 1)
    cell = np.round(expected) + stride * np.arange(-14, 15)
    corners = (cell, row - cell, column - cell, total - row - column + cell)
    chances = softmax(-sum(gammaln(np.maximum(corner + 1, 0)) for corner in corners), axis=3)
    return np.asarray(2 * (chances * kl_div(np.where(chances > 0, cell, 0), expected)).sum(axis=(1, 2, 3)))


def mean_excess(counts: Floats) -> Floats:
    """Estimate by how much each cell's mean deviance exceeds 1. On average it errs high, whatever the cell's mean."""
    return np.asarray(np.minimum(0.17, 0.45 / np.maximum(counts, 1)))
