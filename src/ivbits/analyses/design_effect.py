"""Effective counts: what a weighted or clustered sample is worth in independent rows."""

import numpy as np

from ivbits.core.table import Clusters, Table
from ivbits.solvers.arrays import Floats


def effective_counts(table: Table) -> tuple[Floats, float]:
    """Return counts with the table's own proportions, and the degrees of freedom of their variance.

    They are scaled down until independent rows would be at least as noisy, in every direction, as the design.
    The degrees of freedom are infinite without clusters.
    """
    if table.weights is None and table.clusters is None:
        return table.cells, np.inf
    mass = table.mass
    unit = 1.0
    if table.weights is not None:
        unit = float((table.weights.squares[mass > 0] / mass[mass > 0]).max())
    if table.clusters is None:
        return mass / unit, np.inf
    clustered, freedom = _cluster_unit(mass, table.clusters)
    return mass / max(unit, clustered), freedom


def _cluster_unit(mass: Floats, clusters: Clusters) -> tuple[float, float]:
    """Return the largest eigenvalue of the cluster-robust covariance of the cells, relative to their mass."""
    from scipy.sparse import csr_array
    from scipy.sparse.linalg import LinearOperator, eigsh

    flat = mass.ravel()
    root = np.sqrt(np.where(flat > 0, flat, 1.0))
    shape = (int(clusters.cluster.max()) + 1, flat.size)
    totals = csr_array(
        (clusters.totals / root[clusters.cell], (clusters.cluster, clusters.cell)), shape=shape
    )
    sizes = np.bincount(clusters.cluster, clusters.totals)
    expected = flat / root / flat.sum()

    def covariance(direction: Floats) -> Floats:
        residuals = totals @ direction - sizes * (expected @ direction)
        return np.asarray(totals.T @ residuals - expected * (sizes @ residuals) + direction)

    operator = LinearOperator((flat.size, flat.size), matvec=covariance, dtype=float)
    largest = float(eigsh(operator, k=1, v0=np.cos(np.arange(flat.size)), return_eigenvectors=False)[0]) - 1
    effective = sizes.sum() ** 2 / (sizes**2).sum()
    return largest * effective / max(effective - 1, 1e-9), max(effective - 1, 1.0)
