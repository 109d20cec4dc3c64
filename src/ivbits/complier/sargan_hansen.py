"""Whether several instruments give one effect (Sargan, 1958; Hansen, 1982), and which of them stand apart.

The statistic is Kleibergen's (2007) form at the limited-information estimate, which weak instruments do not inflate.
"""

import numpy as np
from scipy.linalg import eigh
from scipy.special import chdtrc, ndtri

from ivbits.complier.moments import Moments
from ivbits.core.arrays import Floats, ratio

MOST_OUTLIERS = 50
_NEGLIGIBLE = 1e-10


def agreement(moments: Moments) -> float | None:
    """Return the p-value of the test that one effect fits every instrument, or None if nothing is left to chance."""
    spread = np.einsum("abkk->ab", moments.covariance)
    if not np.linalg.det(spread) > _NEGLIGIBLE * spread[0, 0] * spread[1, 1] > 0 or spread[0, 0] < 0:
        return None
    direction = eigh(moments.totals @ moments.totals.T, spread)[1][:, 0]
    misfit, first_stage, _ = _standardised(moments, direction, [])
    return float(chdtrc(moments.rank - 1, np.sum(_apart(misfit, first_stage[:, None]) ** 2)))


def outliers(moments: Moments, alpha: float) -> list[int]:
    """Give instruments a direct effect, the worst first, while one needs it. Most must be sound."""
    columns = moments.loadings.shape[1]
    critical, found = -ndtri(alpha / 2 / columns), list[int]()
    while len(found) < min((moments.rank - 1) // 2, MOST_OUTLIERS):
        outcome, treatment = _apart(moments.totals.T, moments.loadings[:, found]).T
        misfit, first_stage, loadings = _standardised(
            moments, np.array([treatment @ treatment, -outcome @ treatment]), found
        )
        free = _apart(loadings, np.column_stack([first_stage, loadings[:, found]]))
        lengths = np.linalg.norm(free, axis=0)
        sizes = ratio(np.abs(misfit @ free), lengths * (lengths**2 > _NEGLIGIBLE * (loadings**2).sum(axis=0)))
        if sizes.max() <= critical:
            break
        found.append(int(sizes.argmax()))
    return found


def _standardised(moments: Moments, direction: Floats, direct: list[int]) -> tuple[Floats, Floats, Floats]:
    """Return W's moments, a first stage independent of them, and the loadings, all on a scale of unit variance."""
    inverse = np.linalg.inv(np.linalg.cholesky(moments.guarded(direction)))
    loadings = inverse @ moments.loadings
    misfit = _apart(inverse @ (direction @ moments.totals), loadings[:, direct])
    other = np.array([0.0, 1.0]) if direction[0] else np.array([1.0, 0.0])
    shared = moments.between(other, direction) @ (misfit @ inverse)
    return misfit, inverse @ (other @ moments.totals - shared), loadings


def _apart(values: Floats, columns: Floats) -> Floats:
    """Return what least squares on the columns leaves of the values."""
    columns = ratio(columns, np.linalg.norm(columns, axis=0))
    return np.asarray(values - columns @ np.linalg.lstsq(columns, values)[0])
