"""The largest tables that ivbits accepts, and the smallest groups that it describes."""

from collections.abc import Mapping

from ivbits.errors import InputError, Parameter

MAX_LEVELS = {"instrument": 1000, "treatment": 200, "outcome": 100, "covariates": 1000}
MAX_CELLS = 100_000
# No result names a covariate's level that fewer people share, or gives a figure for it.
FEWEST_SHOWN = 5

_BINS = Parameter("bins")
_ADVICE: dict[str, tuple[str | Parameter, ...]] = {
    "instrument": ("Group its levels with ", _BINS, ", or check that it is not an identifier."),
    "treatment": ("Check that it is not an identifier, or group its levels with ", _BINS, "."),
    "outcome": ("Group its levels with ", _BINS, ", which keeps the model intact."),
    "covariates": ("Use fewer covariates, or group their levels with ", _BINS, "."),
}


def check_levels(role: str, name: str, levels: int) -> None:
    """Refuse a variable with more levels than its role allows."""
    if levels > MAX_LEVELS[role]:
        raise InputError(
            f"{name!r} has more than {MAX_LEVELS[role]} levels, the limit for the {role}. ", *_ADVICE[role]
        )


def check_cells(levels: Mapping[str, int]) -> None:
    """Refuse a table with too many cells, given the number of levels under each variable's name."""
    cells = 1
    for size in levels.values():
        cells *= size
    if cells > MAX_CELLS:
        sizes = " × ".join(f"{size} ({name})" for name, size in levels.items())
        raise InputError(
            f"The table would have {cells:,} cells, {sizes}; the limit is {MAX_CELLS:,}. "
            "Group the levels of the outcome or the instrument with ",
            _BINS,
            ", or use fewer covariates.",
        )
