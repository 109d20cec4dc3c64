"""From the arrays that a user types to checked cells with labelled axes."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from ivbits.core.arrays import Floats
from ivbits.core.variable import Level, Variable, numbered
from ivbits.errors import InputError

Labels = Mapping[str, Sequence[Level]]


def checked_array(values: ArrayLike, what: str) -> Floats:
    """Copy `values` to an array, refusing anything but finite numbers that are not negative."""
    try:
        array = np.array(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be a rectangular array of numbers: {error}") from None
    for bad, rule in ((~np.isfinite(array), "be finite"), (array < 0, "not be negative")):
        if bad.any():
            where = tuple(np.argwhere(bad)[0].tolist())
            raise InputError(f"{what} must {rule}, but the entry at {where} is {array[where]}.")
    return array


def checked_counts(values: ArrayLike) -> Floats:
    """Like `checked_array`, and refuse fractions."""
    counts = checked_array(values, "Counts")
    fractional = counts != np.round(counts)
    if fractional.any():
        raise InputError(
            f"Counts must be whole numbers, but one is {counts[fractional][0]}. Use Table.from_probabilities "
            "for a distribution, or tabulate with a weight for survey weights."
        )
    return counts


def checked_joint(joint: ArrayLike) -> Floats:
    """Like `checked_array`, and refuse anything but one joint distribution."""
    cells = checked_array(joint, "Probabilities")
    if abs(cells.sum() - 1) > 1e-6:
        raise InputError(
            f"Probabilities must sum to 1 over the whole table, but these sum to {cells.sum():.8g}. "
            "Multiply P(x, y | z) by P(z), or use Table.from_counts for counts."
        )
    return np.asarray(cells / cells.sum())


def two_sample_cells(treatment: ArrayLike, outcome: ArrayLike, *, exact: bool) -> tuple[Floats, Floats]:
    """Return cells with axes (z, x, y) that have both samples' margins, and the second sample."""
    first, second = (
        checked_array(array, "Probabilities") if exact else checked_counts(array)
        for array in (treatment, outcome)
    )
    if first.ndim != 2 or second.ndim != 2 or len(first) != len(second):
        raise InputError(
            "Two samples have axes (z, x) and (z, y), with the same levels of z, "
            f"but the shapes are {first.shape} and {second.shape}."
        )
    totals = np.stack([first.sum(axis=1), second.sum(axis=1)])
    if not totals.all():
        raise InputError("Each of the two samples needs people at every level of the instrument.")
    if exact and np.abs(totals - 1).max() > 1e-6:
        raise InputError(
            f"Each row of P(x | z) and P(y | z) must sum to 1, but the sums are {totals.tolist()}."
        )
    # Only the margins of these cells mean anything, and only they are ever used.
    cells = first[:, :, None] * (second / totals[1, :, None])[:, None]
    return cells / cells.sum() if exact else cells, second


def require_two_levels(role: str, variable: Variable, left_out: Mapping[str, int]) -> None:
    """Refuse a treatment or an outcome that does not vary."""
    if len(variable) == 1:
        raise InputError(
            f"The {role} {variable.name!r} has only one level, {variable.listing()}. "
            f"It needs at least two.{rows_left_out(left_out)}"
        )


def rows_left_out(left_out: Mapping[str, int]) -> str:
    """Return a sentence to append to a refusal, since rows left out are often its cause."""
    reasons = "; ".join(f"{rows:,} for {reason}" for reason, rows in left_out.items())
    return reasons and f" Rows left out: {reasons}."


def labelled_axes(cells: Floats, labels: Labels | None) -> list[Variable]:
    """Return a variable for each axis of the cells."""
    if cells.ndim not in (3, 4) or cells.size == 0:
        raise InputError(f"A table has axes (z, x, y) or (stratum, z, x, y), but the shape is {cells.shape}.")
    if labels is None:
        return list(map(numbered, ("stratum", "z", "x", "y")[-cells.ndim :], cells.shape))
    if len(labels) != cells.ndim:
        raise InputError(f"labels names {len(labels)} axes, but the table has {cells.ndim}.")
    return [Variable(name, tuple(np.asarray(levels, object).tolist())) for name, levels in labels.items()]
