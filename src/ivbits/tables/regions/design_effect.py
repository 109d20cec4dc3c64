"""What a weighted or clustered sample is worth in independent rows.

A *unit* is the mass that is as noisy as one independent row. It differs from one direction in the table to
another. The counts are divided by the largest, and the directions with smaller units then count as less than one
degree of freedom each, after Rao and Scott.
"""

import math
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from ivbits.core.arrays import Floats, Indices, normalised, ratio
from ivbits.core.table import Table
from ivbits.core.weights import Clusters

Response = Literal["treatment", "outcome"]
Margins = dict[tuple[int, ...], int]  # The axes that each sums over, and its sign by inclusion and exclusion.

# The constant is no direction; nor are the arms within a stratum, unless their shares are used.
_CONSTANT: Margins = {(0, 1, 2, 3): 1}
_ARMS = _CONSTANT | {(2, 3): 1, (1, 2, 3): -1}
_ARMS_AND_OUTCOMES: Margins = {(1,): 1, (3,): 1, (1, 3): -1}


def effective_counts(table: Table, *, arm_shares: bool = False) -> tuple[Floats, float]:
    """Return counts with the table's own proportions, and the degrees of freedom of their variance.

    They are scaled down until independent rows would be at least as noisy, in every direction, as the design.
    Noise in P(z | v) counts only with `arm_shares`. The degrees of freedom are infinite without clusters.
    """
    mass = table.mass
    unit = float(_weight_units(table).max())
    if table.clusters is None:
        return mass / unit, math.inf
    unit, freedom = _cluster_unit(mass, table.clusters, unit, arm_shares)
    return mass / unit, freedom


def dependence_unit(table: Table) -> float:
    """Return the largest unit among the directions in which z and y depend on each other, given v and x.

    Clusters are measured from the independent table, as in a score test. A cluster that departs far from it
    raises the unit as much as the deviance, so a small number of them needs no F law.
    """
    from scipy.sparse import diags_array

    mass, units = table.mass, _weight_units(table)
    expected, scale = independent(mass.swapaxes(1, 2)).swapaxes(1, 2), float(units.max())
    designs = [diags_array(np.sqrt(np.where(mass > 0, units, scale) * expected).ravel())]
    designs += [_totals(table.clusters, mass.size)] if table.clusters else []
    # A table with one arm has no such direction.
    return max(_largest_unit(one, expected, scale, _ARMS_AND_OUTCOMES) for one in designs) or scale


def cell_units(table: Table) -> Floats:
    """Return a ceiling on each cell's own unit, and 0 for an empty cell. Axes (v, z, x, y)."""
    units, clusters = _weight_units(table), table.clusters
    if clusters is None:
        return units
    return np.maximum(units, ratio(_cluster_squares(clusters, clusters.cell, units), table.mass))


def two_way(cells: Floats, response: Response) -> Floats:
    """Stack the tables of z against y in each (v, x), or of z against x in each v. Axes (table, z, response)."""
    if response == "treatment":
        return np.asarray(cells.sum(axis=3))
    return cells.swapaxes(1, 2).reshape(-1, cells.shape[1], cells.shape[3])


def two_way_units(table: Table, response: Response) -> Floats:
    """Return, for each of the `two_way` tables, the mean unit of the directions that depart from independence."""
    mass, squares = two_way(table.mass, response), two_way(_squares(table), response)
    rows, columns, total = (mass.sum(axis=axes, keepdims=True) for axes in (2, 1, (1, 2)))
    expected = independent(mass)
    leverage = (1 - ratio(rows, total)) * (1 - ratio(columns, total)) * (expected > 0)
    # A cell with few rows is often empty just when it adds most, so it borrows its like's unit in all strata.
    pooled = [two_way(sums.sum(axis=0, keepdims=True), response) for sums in (_squares(table), table.mass)]
    borrowed = np.where(pooled[1] > 0, ratio(*pooled), ratio(squares, mass).max())
    own = np.where(mass > 0, ratio(squares, mass), np.tile(borrowed, (len(table.cells), 1, 1)))
    units = ratio((own * leverage).sum(axis=(1, 2)), leverage.sum(axis=(1, 2)))
    if (clusters := table.clusters) is not None:
        v, z, x, y = np.unravel_index(clusters.cell, table.cells.shape)
        place = (v, z, x) if response == "treatment" else (v * len(table.treatment) + x, z, y)

        def pearson(margin: Floats) -> Floats:
            index = np.ravel_multi_index(place, margin.shape, mode="clip")
            return np.asarray(ratio(_cluster_squares(clusters, index, margin), margin).sum(axis=(1, 2)))

        trace = pearson(expected) - pearson(rows) - pearson(columns) + pearson(total)
        units = np.maximum(units, ratio(trace, ratio(mass * leverage, expected).sum(axis=(1, 2))))
    # A table with one row or one column has no such direction, and takes its cells' mean.
    degenerate = (np.count_nonzero(rows, axis=(1, 2)) < 2) | (np.count_nonzero(columns, axis=(1, 2)) < 2)
    plain = ratio(two_way(cell_units(table) * table.mass, response).sum(axis=(1, 2)), total.ravel())
    return np.where(degenerate, plain, units)


def independent(layers: Floats) -> Floats:
    """Return the counts with the same margins under which the last two axes are independent."""
    return np.asarray(layers.sum(axis=-1, keepdims=True) * normalised(layers.sum(axis=-2, keepdims=True), -1))


def _squares(table: Table) -> Floats:
    return table.cells if table.weights is None else table.weights.squares


def _weight_units(table: Table) -> Floats:
    """Return each cell's unit, raised where it rests on few rows, which tend to miss the heavy weights."""
    mass, squares = table.mass, _squares(table)
    unevenness = max(1 - mass.sum() ** 2 / (squares.sum() * table.cells[mass > 0].sum()), 0.0)
    return np.asarray(ratio(squares, mass) * (1 + 2 * unevenness * ratio(squares, mass**2)))


def _totals(clusters: Clusters, size: int) -> Any:
    """Return a sparse matrix with axes (cluster, cell)."""
    from scipy.sparse import csr_array

    return csr_array((clusters.totals, (clusters.cluster, clusters.cell)), (clusters.cluster.max() + 1, size))


def _cluster_squares(clusters: Clusters, place: Indices, like: Floats) -> Floats:
    """Total each cluster in each place of an array, and add up the squares."""
    return np.reshape((_totals(replace(clusters, cell=place), like.size) ** 2).sum(axis=0), like.shape)


def _cluster_unit(mass: Floats, clusters: Clusters, least: float, arm_shares: bool) -> tuple[float, float]:
    """Return the largest unit, which is `least` or more, and the degrees of freedom of its estimate."""
    from scipy.special import chdtri, fdtri

    # No unit can exceed what it would be if everyone in a cluster were alike, and that needs no estimate.
    sizes = np.bincount(clusters.cluster, clusters.totals)
    weighted = clusters.totals * sizes[clusters.cluster]
    alike = np.bincount(clusters.cell, weighted, mass.size).astype(float).reshape(mass.shape)
    ceiling = max(float(ratio(alike, mass).max()), least)

    arms = mass.sum(axis=(0, 2, 3))
    arm_ceilings = ratio(alike.sum(axis=(0, 2, 3)), arms)
    arm = np.unravel_index(clusters.cell, mass.shape)[1]
    arm_clusters = ratio(arms**2, _cluster_squares(clusters, arm, arms))  # Kish's effective number.
    largest = _largest_unit(_totals(clusters, mass.size), mass, least, _CONSTANT if arm_shares else _ARMS)
    # An arm that is worth fewer than two clusters shows nothing of its own variance.
    unit = max(least, largest, arm_ceilings[arm_clusters < 2].max(initial=0))
    doubtful = arm_clusters[arm_ceilings > unit * (1 + 1e-9)]
    freedom = max(float(doubtful.min(initial=sizes.sum() ** 2 / (sizes**2).sum())) - 1, 1e-3)
    unit *= 1 + 1 / freedom
    if unit * 2 * fdtri(2, freedom, 0.95) >= ceiling * chdtri(2, 0.05):
        return ceiling, math.inf
    return unit, freedom


def _largest_unit(totals: Any, mass: Floats, scale: float, removed: Margins) -> float:
    """Return the largest eigenvalue of the covariance totalsᵀ·totals, relative to the cells' mass.

    Only the directions that leave some margins alone count. `scale` is a typical unit.
    """
    from scipy.sparse.linalg import LinearOperator, eigsh

    bases = {axes: np.sqrt(ratio(mass, mass.sum(axis=axes, keepdims=True))) for axes in removed}
    scaled = (totals * ratio(np.ones(1), np.sqrt(mass * scale).ravel())).tocsr()
    transposed = scaled.T

    def centred(flat: Floats) -> Floats:
        cells = flat.reshape(mass.shape) * (mass > 0)
        parts = (
            removed[axes] * basis * (basis * cells).sum(axis=axes, keepdims=True)
            for axes, basis in bases.items()
        )
        return np.ravel(cells - sum(parts))

    # The identity is added so that a covariance of zero still has an eigenvector to find.
    shifted = LinearOperator(
        (mass.size,) * 2, lambda flat: centred(transposed @ (scaled @ centred(flat))) + flat, dtype=float
    )
    largest = eigsh(shifted, k=1, v0=np.cos(np.arange(mass.size)), return_eigenvectors=False)[0]
    # The solver may restart from a random vector, which must not show in the answer.
    return scale * round(float(largest) - 1, 8)
