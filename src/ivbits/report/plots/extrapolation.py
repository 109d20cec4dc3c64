"""The effect for everyone as a hidden factor grows."""

import numpy as np
from matplotlib.axes import Axes

from ivbits.report.plots.canvas import ACCENT, FILL, WASH, axes, label, legend, mark, reach, title
from ivbits.report.text.estimand import question
from ivbits.report.text.extrapolation import multiple, warnings
from ivbits.report.text.numbers import level
from ivbits.results.extrapolation import Extrapolation


def extrapolation_curve(found: Extrapolation, ax: Axes | None = None) -> Axes:
    """Draw the interval against the multiple of the benchmark, with the breakdown value and each covariate marked."""
    ax, (times, *ends) = axes(ax), np.transpose(found.curve)
    low, high = reach([*np.ravel(ends), 0])
    # An unbounded end runs off the plot.
    band = np.clip(ends, 1e3 * (low - high), 1e3 * (high - low))
    ax.fill_between(times, *band, fc=WASH, ec=FILL, label=f"{level(found.alpha)} confidence interval")
    ax.axhline(0, color="black", lw=0.8)
    ax.axvline(found.times, color="black", ls=":", label=f"Assumed, {found.times:g}")
    if multiple(found):
        ax.axvline(found.breakdown, color=ACCENT, lw=2, label=label(f"Breakdown, {multiple(found)}", 40))
    ax.set(
        xlim=(0, times[-1]),
        ylim=(low, high),
        xlabel=label(f"The hidden factor, as a multiple of {', '.join(found.like)}", 70),
        ylabel="Effect for everyone (ATE)",
    )
    points = {label(name, 24): (one, 0) for name, one in found.multiples.items()}
    mark(ax, points, times[-1], transform=ax.get_xaxis_transform())
    title(ax, warnings(found) or question(found.units))
    return legend(ax, 3)
