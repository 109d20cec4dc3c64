"""What the tests of an instrument ask of their data."""

from typing import Any

from ivbits.core.description import Description
from ivbits.core.table import Table
from ivbits.errors import InputError, Parameter


def check_instrument(data: object) -> Any:
    """Return a table, or a study's description. Refuse anything else, and either of them with no instrument."""
    described = getattr(data, "description", data)
    if not (isinstance(data, Table) or (described is not data and isinstance(described, Description))):
        raise InputError(f"table must be what tabulate or adjust returns, not a {type(data).__name__}.")
    if len(described.instrument) == 1:  # type: ignore[attr-defined]
        raise InputError("This needs an ", Parameter("instrument"), " with at least two values.")
    return described


def no_variation(described: Table | Description) -> InputError:
    within = "" if described.strata is None else f" within any stratum of {described.strata.name}"
    return InputError(f"This needs an instrument, but {described.instrument.name!r} does not vary{within}.")
