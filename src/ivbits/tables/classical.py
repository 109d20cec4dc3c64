"""Results that need no solver. Each takes the joint P(z, x, y) and ignores arms with no mass."""

from typing import NamedTuple

import numpy as np

from ivbits.core.arrays import Floats, Indices, Pair, normalised
from ivbits.tables.model.assumptions import Confounded
from ivbits.tables.model.mixture import Mixture

# More than rounding can move a sum of probabilities. Nothing is called impossible by less than this.
ROUNDING = 1e-12


class Inequality(NamedTuple):
    """The instrumental inequality Σ_y max_z P(x, y | z) ≤ 1 at the treatment where the sum is largest.

    `arms[y]` is the position, in the table as given, of the arm that attains the maximum for outcome y.
    """

    treatment: int
    total: float
    arms: tuple[int, ...]


def fewest_states(joint: Floats) -> int:
    """Return a lower bound on the number of states: each adds a table of rank one to P(z, x, y) at every x."""
    # No table within a witness's tolerance of this one can have a lower rank.
    return int(np.linalg.matrix_rank(joint.swapaxes(0, 1), tol=1e-7).max())


def occupied_arms(joint: Floats) -> tuple[Indices, Floats, Floats]:
    """Return the positions of the arms that have mass, their P(z), and their P(x, y | z)."""
    mass = joint.sum(axis=(1, 2))
    arms = np.flatnonzero(mass > 0)
    return arms, mass[arms] / mass.sum(), joint[arms] / mass[arms, None, None]


def no_assumption_bounds(joint: Floats, treatment: int, scores: Floats) -> Pair:
    """Bound Σ_y scores[y] P(Y_x = y) from P(Y_x = y) ≥ P(x, y) alone (Manski; Tian and Pearl)."""
    return _spread_remainder(joint[:, treatment].sum(axis=0), scores)


def natural_bounds(joint: Floats, treatment: int, scores: Floats) -> Pair | None:
    """Bound Σ_y scores[y] P(Y_x = y) from P(Y_x = y) ≥ P(x, y | z) for every y and z (Robins; Manski).

    Return None if those lower bounds sum to more than one: the instrumental inequality is broken at this treatment.
    """
    lower_bounds = occupied_arms(joint)[2][:, treatment].max(axis=0)
    return None if lower_bounds.sum() > 1 + ROUNDING else _spread_remainder(lower_bounds, scores)


def _spread_remainder(lower_bounds: Floats, scores: Floats) -> Pair:
    """Give the mass that the lower bounds leave over to the lowest score, then to the highest."""
    least, most = float(scores.min()), float(scores.max())
    lower, upper = (
        least + float(lower_bounds @ (scores - least)),
        most - float(lower_bounds @ (most - scores)),
    )
    # Where nothing is left over, rounding can cross the ends.
    return max(least, min(lower, upper)), min(most, max(lower, upper))


def instrumental_inequality(joint: Floats) -> Inequality:
    """Evaluate Pearl's instrumental inequality at every treatment and return the worst."""
    arms, _, conditional = occupied_arms(joint)
    totals = conditional.max(axis=0).sum(axis=1)
    worst = int(totals.argmax())
    return Inequality(worst, float(totals[worst]), tuple(arms[conditional[:, worst].argmax(axis=0)].tolist()))


def heaviest_product(table: Floats) -> Floats:
    """Return the product table m(z) b(y) of greatest mass that lies under a nonnegative 2×2 table.

    Three cells are tight at the optimum. The fourth is the lighter cell of the diagonal with the larger
    product, lowered until the determinant vanishes, which costs less than lowering the heavier one.
    """
    product = table.astype(float)
    flipped = table[0, 0] * table[1, 1] < table[0, 1] * table[1, 0]
    view = product[:, ::-1] if flipped else product
    light = int(view[1, 1] < view[0, 0])
    heavier = view[1 - light, 1 - light]
    if heavier > 0:
        view[light, light] = min(view[light, light], view[0, 1] * view[1, 0] / heavier)
    return product


def two_states(joint: Floats) -> Mixture:
    """Return the best model of plain CCE for binary Z and Y: the heaviest product tables, and what they leave.

    Under each treatment the heaviest product table leaves a single cell, itself a product table. So two states
    suffice, and no distribution has less entropy than the two with the first as heavy as it can be.
    """
    heavy = np.stack([heaviest_product(table) for table in joint.swapaxes(0, 1)], axis=1)
    tables = np.stack([heavy, np.maximum(joint - heavy, 0.0)])[None]
    model = Mixture.without_leak(
        tables.sum(axis=(2, 3, 4)), tables.sum(axis=4), normalised(tables.sum(axis=2), 3)
    )
    return model.tidied(Confounded())
