"""The first-stage F: the test that the arms add nothing to the strata in a linear model of the treatment."""

import numpy as np

from ivbits.core.arrays import Floats, normalised
from ivbits.core.table import Table

_NO_VARIANCE = 1e-12


def first_stage_f(table: Table, values: Floats) -> float:
    """Return F for a treatment with these values. With weights or clusters its variance is the robust one."""
    mass, rows = table.mass.sum(axis=3), table.cells.sum(axis=3)  # (v, z, x)
    sizes = mass.sum(axis=2)
    shares = normalised(sizes, 1)
    centred = values - (normalised(mass.sum(axis=1), 1) @ values)[:, None, None]
    # The arms' indicators less their means in each stratum have these products with each other and the treatment.
    gram, moments = np.diag(sizes.sum(axis=0)) - sizes.T @ shares, (mass * centred).sum(axis=(0, 2))
    tested, slopes = (
        np.linalg.matrix_rank(gram, hermitian=True),
        np.linalg.pinv(gram, hermitian=True) @ moments,
    )
    explained = float(slopes @ moments)
    residuals = centred - (slopes - (shares @ slopes)[:, None])[..., None]
    spare, unexplained = rows.sum() - sizes.any(axis=1).sum() - tested, float((mass * residuals**2).sum())
    if tested == 0 or spare <= 0 or explained <= _NO_VARIANCE * unexplained:
        return 0.0
    if unexplained <= _NO_VARIANCE * explained:
        return float("inf")
    if table.weights is None and table.clusters is None:
        return float(explained / tested / (unexplained / spare))
    variance = _score_variance(table, residuals, shares) * (rows.sum() - (table.clusters is not None)) / spare
    return float(moments @ np.linalg.pinv(variance, rtol=1e-10, hermitian=True) @ moments / tested)


def _score_variance(table: Table, residuals: Floats, shares: Floats) -> Floats:
    """Add up, over rows or clusters, the outer products of each one's residual times its centred indicators."""
    from scipy.sparse import csr_array

    if (clusters := table.clusters) is None:
        assert table.weights is not None
        squares = (table.weights.squares.sum(axis=3) * residuals**2).sum(axis=2)  # (v, z)
        cross = squares.T @ shares
        return np.asarray(
            np.diag(squares.sum(axis=0)) - cross - cross.T + (shares.T * squares.sum(axis=1)) @ shares
        )
    v, z, x, _ = np.unravel_index(clusters.cell, table.cells.shape)
    count, totals = int(clusters.cluster.max()) + 1, clusters.totals * residuals[v, z, x]
    by_arm, by_stratum = (
        csr_array((totals, (clusters.cluster, axis)), (count, size))
        for axis, size in ((z, shares.shape[1]), (v, len(shares)))
    )
    cross = (by_arm.T @ by_stratum) @ shares
    outer = (
        (by_arm.T @ by_arm).toarray() - cross - cross.T + shares.T @ ((by_stratum.T @ by_stratum) @ shares)
    )
    return np.asarray(outer * count / max(count - 1, 1))
