"""The largest tables that ivbits accepts, and the smallest groups that it describes."""

import math
from collections.abc import Sequence

from ivbits.errors import InputError, Parameter

MAX_LEVELS = {
    "covariates": 1000,
    "instrument": 1000,
    "treatment": 200,
    "outcome": 100,
}  # In the order of the axes.
MAX_CELLS = 100_000
# No result names a covariate's level that fewer people share, or gives a figure for it.
FEWEST_SHOWN = 5

_CAUTIONS = {"outcome": ", which keeps the model intact", "covariates": ", or use fewer covariates"}


def check_levels(role: str, name: str, levels: int) -> None:
    """Refuse a variable with more levels than its role allows."""
    if levels > MAX_LEVELS[role]:
        raise InputError(
            f"{name!r} has more than {MAX_LEVELS[role]} levels, the limit for the {role}. "
            "Check that it is not an identifier. If not, group its levels with ",
            Parameter("bins"),
            f"{_CAUTIONS.get(role, '')}.",
        )


def check_shape(names: Sequence[str], shape: Sequence[int]) -> None:
    """Refuse a table with too many levels or cells, given the names and the sizes of (stratum, z, x, y)."""
    for role, name, size in zip(MAX_LEVELS, names, shape, strict=True):
        check_levels(role, name, size)
    if math.prod(shape) > MAX_CELLS:
        sizes = " × ".join(f"{size} ({name})" for name, size in zip(names, shape, strict=True) if size > 1)
        raise InputError(
            f"The table would have {math.prod(shape):,} cells, {sizes}; the limit is {MAX_CELLS:,}. "
            "Group the levels of the outcome or the instrument with ",
            Parameter("bins"),
            ", or use fewer covariates.",
        )
