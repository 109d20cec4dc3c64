"""The least odds ratio over a polygon that holds every pair of risks (r₀, r₁).

Each side of the polygon is a proven lower bound on (1 - w)·r₁ - w·r₀, for a weight w from 0 to 1. The odds ratio rises
with r₁ and falls with r₀, so its least value lies on those sides.
"""

import math
from collections.abc import Callable, Mapping
from itertools import combinations

import numpy as np

from ivbits.core.arrays import Pair
from ivbits.tables.model.goal import Bracket

_ROUNDING = 1e-13


def odds_ratio(control: float, treated: float) -> float:
    """Return the odds ratio of two risks, which is NaN if both are 0 or both are 1."""
    top, bottom = treated * (1 - control), control * (1 - treated)
    return top / bottom if bottom > 0 else math.inf if top > 0 else math.nan


def least_on_polygon(lower_bounds: Mapping[float, float]) -> tuple[float, Pair]:
    """Return the least odds ratio that lower bounds at several weights allow, and the risks that have it."""
    most = min(_ROUNDING - lower_bounds.get(1.0, -1.0), 1.0)
    # r₁ is at least start + slope·r₀ on each line.
    lines = [(0.0, 0.0)] + [
        ((lower_bound - _ROUNDING) / (1 - w), w / (1 - w))
        for w, lower_bound in lower_bounds.items()
        if w < 1 and lower_bound > -math.inf
    ]
    places = [most, *((a - c) / (d - b) for (a, b), (c, d) in combinations(lines, 2) if b != d)]
    for start, slope in lines:
        # Along a line, the ratio is stationary where slope·r₀·(1 - r₀) = r₁·(1 - r₁).
        places += np.roots([slope * (slope - 1), 2 * start * slope, start * (start - 1)]).real.tolist()
    points = [
        (control, min(max(start + slope * control for start, slope in lines), 1.0))
        for control in np.clip(places, _ROUNDING, max(most, _ROUNDING)).tolist()
    ]
    least, at = min((0.0 if math.isnan(ratio := odds_ratio(*point)) else ratio, point) for point in points)
    return least * (1 - 1e-9), at


def tangent_weight(control: float, treated: float) -> float:
    """Return the weight whose side is parallel to the curve of equal odds ratios through a point."""
    spreads = [risk * (1 - risk) for risk in (control, treated)]
    return spreads[1] / sum(spreads) if min(spreads) > 0 else 0.5


def least_odds_ratio(
    side: Callable[[float, float], Bracket], gap: float, most_sides: int
) -> tuple[Bracket, list[Bracket]]:
    """Add sides where the polygon's least point is, until it is within a share `gap` of what the searches reach.

    `side` takes a weight and the scale of the risks, and watches (r₀, r₁). Return the lower bound, and every search.
    """
    found = {0.5: side(0.5, 1.0)}
    if found[0.5].lower < math.inf:
        found |= {weight: side(weight, _scale(found[0.5].watched)) for weight in (0.0, 1.0)}
    while True:
        if any(one.lower == math.inf for one in found.values()):
            return Bracket(math.inf), []
        least, at = least_on_polygon({weight: one.lower for weight, one in found.items()})
        reached = [odds_ratio(*np.clip(one.watched, 0, 1)) for one in found.values() if one.watched]
        close = any(ratio <= least * (1 + gap) for ratio in reached)
        weight = tangent_weight(*at)
        if close or len(found) >= most_sides or min(abs(weight - tried) for tried in found) <= gap:
            stopped = not close and any(one.stopped for one in found.values())
            return Bracket(min(least, 1 / _ROUNDING), stopped=stopped), list(found.values())
        found[weight] = side(weight, _scale(at))


def _scale(risks: tuple[float, ...]) -> float:
    return max(min((4 * risk * (1 - risk) for risk in risks), default=1.0), 0.01)
