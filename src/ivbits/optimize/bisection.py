"""Bisection that keeps both ends, so that a proof can take the safe one."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from ivbits.core.arrays import Floats

Ends = TypeVar("Ends", float, Floats)


def bisected(passed: Callable[[Ends], Any], start: Ends, end: Ends, halvings: int) -> tuple[Ends, Ends]:
    """Close in, entry by entry, on where `passed` turns true between `start` and `end`.

    Each of the two that are returned is either as it was given, or was tested: the first as false, the second as true.
    """
    ends: Any = start, end
    for _ in range(halvings):
        middle = (ends[0] + ends[1]) / 2
        beyond = passed(middle)
        ends = np.where(beyond, ends[0], middle), np.where(beyond, middle, ends[1])
    return ends[0], ends[1]
