"""The axes that limits in bits are drawn on."""

import math
from collections.abc import Iterable
from typing import Literal

import numpy as np
from matplotlib.axes import Axes

from ivbits.core.arrays import Floats, Pair
from ivbits.core.information import entropy_bound

ENTROPY = "Limit on the confounder's entropy, θ (bits)", "Share of people that it can set apart"
LEAKAGE = (
    "Limit on leakage, φ (bits)",
    "Share of people that the leak can touch",
)
_PERCENTS = (0, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 30, 50, 70, 90, 99)


def ends_of(pairs: Iterable[Pair | None]) -> Floats:
    """Return the lower and the upper ends, with NaN where there are none."""
    return np.array([pair or (math.nan, math.nan) for pair in pairs]).T


def share_axis(ax: Axes, where: Literal["top", "right"], names: tuple[str, str]) -> None:
    """Name an axis in bits, and give it a second in shares of the population, with ticks that stay apart."""
    first, second = (
        (ax.xaxis, ax.secondary_xaxis(where).xaxis)
        if where == "top"
        else (ax.yaxis, ax.secondary_yaxis(where).yaxis)
    )
    start, end = first.get_view_interval()
    ticks, room = {}, start
    for share in _PERCENTS:
        if room <= (bits := entropy_bound(1 - share / 100)) <= end:
            ticks[bits], room = f"{share}%", bits + 0.085 * (end - start)
    second.set_ticks([*ticks], [*ticks.values()], fontsize=9)
    first.set_label_text(names[0])
    second.set_label_text(names[1], fontsize=9)
