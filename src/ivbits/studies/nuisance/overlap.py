"""Whether people with like covariates are found in every arm of the instrument."""

import numpy as np

from ivbits.core.arrays import Floats, Mask
from ivbits.core.description import SCARCE, Overlap
from ivbits.data.rows import Rows

_BINS = 20


def overlap(rows: Rows, chances: Floats) -> Overlap:
    """Summarise the propensity scores of the arms, which have axes (row, z)."""
    weight, arms = rows.weight / rows.weight.sum(), range(chances.shape[1])
    shares = np.bincount(rows.z, weight, len(arms))
    scarce = chances < SCARCE * shares
    reach = np.ones(2) if len(arms) == 2 else np.ceil(chances.max(axis=0) * 100) / 100

    def spread(arm: int, among: Mask) -> tuple[float, ...]:
        mass = np.histogram(chances[among, arm], _BINS, (0, reach[arm]), weights=weight[among])[0]
        return tuple((mass / max(mass.sum(), 1e-300)).tolist())

    return Overlap(
        tuple(shares.tolist()),
        tuple((weight @ scarce).tolist()),
        float(weight @ (scarce.sum(axis=1) == len(arms) - 1)),
        tuple(spread(arm, rows.z == arm) for arm in arms),
        tuple(spread(arm, rows.z != arm) for arm in arms),
        tuple(reach.tolist()),
    )
