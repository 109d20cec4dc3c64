"""Checks on numeric arguments."""

import math
from numbers import Real

from ivbits.core.variable import as_list
from ivbits.errors import InputError, Parameter


def named(name: str) -> str | Parameter:
    """Mark a name as a keyword, unless it is a phrase."""
    return Parameter(name) if name.isidentifier() else name


def real_number(name: str, value: object) -> float:
    """Return the argument called `name`, refusing anything that is not a number."""
    if isinstance(value, bool) or not isinstance(value, Real) or math.isnan(value):
        raise InputError(named(name), f" must be a number, not {value!r}.")
    return float(value)


def proportion(name: str, value: object) -> float:
    """Return an argument that must lie strictly between 0 and 1."""
    number = real_number(name, value)
    if not 0 < number < 1:
        raise InputError(named(name), f" must lie strictly between 0 and 1, not {value!r}.")
    return number


def bits(name: str, value: object) -> float:
    """Return an argument that is a number of bits."""
    number = real_number(name, value)
    if number < 0:
        raise InputError(named(name), f" is a limit in bits and cannot be negative, but it is {number:g}.")
    return number


def rate_range(name: str, given: object) -> tuple[float, float]:
    """Return the ends of a range of proportions, which may be given as one number."""
    rates = [proportion(name, end) for end in as_list(given)]
    if len(rates) not in (1, 2) or rates[0] > rates[-1]:
        raise InputError(
            Parameter(name), f" must be one number, or the least and then the greatest, not {given!r}."
        )
    return rates[0], rates[-1]
