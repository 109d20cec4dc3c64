"""The size of a limit at which a claim stops holding."""

import math
from collections.abc import Callable

from ivbits.studies.lower_bounds import LowerBound
from ivbits.studies.method import Limit

_TOLERANCE = 0.02
_MOST_STEPS = 14
_LONGEST_STEP = 8.0


def crossing(
    claim: Callable[[Limit], LowerBound],
    limit_at: Callable[[float], Limit],
    guess: float,
    *,
    past: bool = False,
) -> float:
    """Return a size at which a claim's value is positive, but only just; or 0, if it is not positive even there.

    With `past`, return a size at which it has only just stopped being positive, or inf if none was found. Each size
    that is returned has been tried. The steps are secants, but the first is Newton's if the slope is known.
    """
    last, height = 0.0, claim(limit_at(0.0)).value
    inside, outside, size = 0.0, math.inf if height > 0 else 0.0, guess
    for _ in range(_MOST_STEPS):
        if inside >= outside * (1 - _TOLERANCE):
            break
        lower_bound = claim(limit_at(size))
        inside, outside = (size, outside) if lower_bound.value > 0 else (inside, size)
        slope = (lower_bound.value - height) / (size - last)
        if lower_bound.saving is not None and not last:
            # A smaller limit has every part that this one has, and a larger one may not.
            slope = lower_bound.saving(limit_at((1 - _TOLERANCE) * size)) / (-_TOLERANCE * size) or slope
        root = size - lower_bound.value / slope if -math.inf < slope < 0 else math.inf
        if (lower_bound.value > 0) != past and abs(root - size) < _TOLERANCE * size:
            break
        last, height, size = (
            size,
            lower_bound.value,
            min(root * (1 + (past - 0.5) * _TOLERANCE), _LONGEST_STEP * size),
        )
        if not inside < size < outside:
            size = (inside + outside) / 2 if inside else outside / 4
            size = min(size, _LONGEST_STEP * last)
    return outside if past else inside
