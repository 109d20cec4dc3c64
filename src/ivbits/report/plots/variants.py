"""Each instrument's effect on the outcome against its effect on the treatment."""

import numpy as np
from matplotlib.axes import Axes

from ivbits.errors import InputError
from ivbits.report.plots.canvas import ACCENT, FILL, GREY, INK, axes, label, legend, title
from ivbits.report.text.checks import MOST_NAMED
from ivbits.report.text.complier import headline
from ivbits.results.complier import ComplierEffect


def variant_scatter(effect: ComplierEffect, ax: Axes | None = None) -> Axes:
    """Draw each instrument's effects, given the others, with bars of one standard error.

    Each is turned so as to raise the treatment. The valid ones then lie along a line through 0, whose slope is the
    effect. Those that stand apart are marked.
    """
    if not (variants := effect and effect.pleiotropy and effect.pleiotropy.variants):
        raise InputError(
            "There is no scatter to draw: that takes a study with several instruments, each a number."
        )
    ax = axes(ax)
    x, x_error, y, y_error = np.array(
        [(one.treatment.value, one.treatment.error, one.outcome.value, one.outcome.error) for one in variants]
    ).T
    x, y, names = abs(x), np.where(x < 0, -y, y), [one.name for one in variants]
    ax.errorbar(x, y, y_error, x_error, "o", color=INK, ecolor=FILL, elinewidth=0.6, ms=3)
    if (apart := np.isin(names, effect.outliers)).any():
        ax.plot(x[apart], y[apart], "s", color=ACCENT, mfc="none", ms=8, label="Stands apart")
    for name in filter(names.__contains__, effect.outliers[:MOST_NAMED]):
        at = names.index(name)
        ax.annotate(label(name, 16, 1), (x[at], y[at]), (6, 4), textcoords="offset points", fontsize=8)
    ax.axhline(0, color=GREY, lw=0.6)
    ax.plot([0, x.max()], [0, effect.estimate * x.max()], color=INK, label="The estimate")
    ax.set_xlabel(f"Effect on {label(effect.units.treatment.name, 50)}")
    ax.set_ylabel(f"Effect on {label(effect.units.outcome.name, 40)}")
    title(ax, headline(effect))
    return legend(ax)
