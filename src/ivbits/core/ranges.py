"""Closed ranges of numbers, where None is the empty one."""

import math
from collections.abc import Iterable
from functools import reduce
from typing import Literal

import numpy as np

from ivbits.core.arrays import Pair
from ivbits.core.variable import Variable

Side = Literal["above", "below"]


def hull(first: Pair, second: Pair | None) -> Pair:
    """Return the smallest range that holds both."""
    return first if second is None else (min(first[0], second[0]), max(first[1], second[1]))


def overlap(first: Pair | None, second: Pair | None) -> Pair | None:
    """Return what two ranges share."""
    if first is None or second is None:
        return None
    lower, upper = max(first[0], second[0]), min(first[1], second[1])
    # Ends that cross by rounding alone are one point.
    return (min(lower, upper), max(lower, upper)) if lower <= upper + 1e-9 * max(1.0, abs(upper)) else None


def shared(first: Pair | None, others: Iterable[Pair | None]) -> Pair | None:
    """Return what any number of ranges share."""
    return reduce(overlap, others, first)


def side_of(pair: Pair | None, threshold: float) -> Side | None:
    """Return the side of the threshold on which a whole range lies, if it does."""
    return (
        None if pair is None else "above" if pair[0] > threshold else "below" if pair[1] < threshold else None
    )


def in_order(outcome: Variable) -> tuple[list[int], list[float], list[float]]:
    """Return the levels in rising order, with the least and the greatest value in each, if they have values."""
    if outcome.cuts is not None:
        return list(range(len(outcome))), [-math.inf, *outcome.cuts], [*outcome.cuts, math.inf]
    if outcome.numbers is not None and not outcome.merged:
        return np.argsort(outcome.numbers).tolist(), sorted(outcome.numbers), sorted(outcome.numbers)
    return [], [], []


def quantile(steps: list[Pair | None], order: float, least: list[float], most: list[float]) -> Pair | None:
    """Invert bounds on the distribution function at the top of every level but the last."""
    pairs = [step for step in steps if step is not None]
    if len(pairs) < len(steps):
        return None
    surely_short = [place + 1 for place, (_, upper) in enumerate(pairs) if upper < order - 1e-12]
    surely_there = [place for place, (lower, _) in enumerate(pairs) if lower >= order + 1e-12]
    first, last = max(surely_short, default=0), min(surely_there, default=len(pairs))
    return (least[first], most[last]) if first <= last else None
