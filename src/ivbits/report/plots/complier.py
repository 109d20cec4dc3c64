"""The complier effect against the strength of a hidden confounder."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullFormatter

from ivbits.errors import InputError
from ivbits.report.plots.canvas import ACCENT, FILL, GREY, INK, WASH, axes, label, legend, mark, title
from ivbits.report.text.complier import headline
from ivbits.report.text.layout import listed
from ivbits.report.text.numbers import confidence_set, level
from ivbits.results.complier import ComplierEffect, VarianceLimit


def complier_contour(effect: ComplierEffect, ax: Axes | None = None) -> Axes:
    """Draw the confidence set against a hidden confounder's partial R² with the instrument and with the outcome.

    The set depends only on the product of the two, so on logarithmic axes each contour is straight.
    """
    breakdown = effect.breakdown
    if breakdown is None or not breakdown.share > 0:
        raise InputError("There is no contour to draw: that takes one sample, and an estimate with a sign.")
    ax, marks = axes(ax), _marks(effect.limit, breakdown.through) if effect.limit else {}
    shares = np.append([*marks.values()], [breakdown.curve[1][0], breakdown.share])
    ends = np.array([max(min(shares) / 4, breakdown.share / 300), min(4 * max(shares), 1.0)])
    # The marks lie along one diagonal, and the labels go on its far side.
    aside = 2.0 if all(across <= up for across, up in marks.values()) else 0.5
    for share, lower, upper in breakdown.curve[1:]:
        ax.plot(ends, share**2 / ends, color=FILL, lw=0.9)
        shift, text = np.clip(aside, share, 1 / share), confidence_set([(lower, upper)])
        ax.text(
            share * shift,
            share / shift,
            text,
            rotation=-45,
            rotation_mode="anchor",
            ha="center",
            va="bottom",
            fontsize=8,
            color=GREY,
        )
    ax.plot(ends, breakdown.share**2 / ends, color=INK, label="The estimate can lose its sign")
    if breakdown.confident_share > 0 and not effect.table.exact:
        edge = breakdown.confident_share**2 / ends
        ax.plot(ends, edge, "--", color=ACCENT, label=f"The {level(effect.alpha)} set loses its sign")
        ax.fill_between(ends, edge, min(ends[0], *edge), color=WASH, label="The sign holds")
    mark(ax, {name: np.maximum(point, ends[0]) for name, point in marks.items()}, 1)
    ax.set(xscale="log", yscale="log", xlim=ends, ylim=ends, box_aspect=1)
    for axis, part in (ax.xaxis, "instrument"), (ax.yaxis, breakdown.through):
        axis.set_label_text(f"Partial R² with the {part}")
        axis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
        axis.set_minor_formatter(NullFormatter())
    title(ax, headline(effect))
    return legend(ax)


def _marks(limit: VarianceLimit, through: str) -> dict[str, tuple[float, float]]:
    """Return the user's limit, or the first multiples of its benchmark."""
    across, upward = limit.instrument, getattr(limit, through)
    if not (limit.like and limit.times):
        return {"Your limit": (across, upward)}
    return {
        f"{times:g} × {label(listed(limit.like), 20, 1)}": (
            across * times / limit.times,
            upward * times / limit.times,
        )
        for times in sorted({1, 2, 3, limit.times})
        if max(across, upward) * times < limit.times
    }
