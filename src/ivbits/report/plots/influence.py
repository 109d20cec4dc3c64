"""The bounds as the limit on influence varies."""

from itertools import cycle

import numpy as np
from matplotlib.axes import Axes

from ivbits.core.information import odds_ratio
from ivbits.errors import InputError, Parameter
from ivbits.report.plots.canvas import ACCENT, GREY, INK, MARKERS, axes, label, legend, title
from ivbits.report.plots.curves import decisive_end, draw_curve, draw_marks, ends_of, enough, ruled_out_below
from ivbits.report.text.numbers import level, places_for
from ivbits.results.sensitivity import Sensitivity

_ROOT = (lambda bits: np.sqrt(np.maximum(bits, 0)), np.square)  # The bounds open as the root of the limit.


def influence_curve(sensitivity: Sensitivity, ax: Axes | None = None) -> Axes:
    """Draw the bounds against the total influence, with the ruled-out limits and the breakdown point."""
    points, ax = enough(sensitivity.influence_curve, "influence_values"), axes(ax)
    sampled = f"{level(sensitivity.alpha)} confidence interval"
    totals = [point.influence.total or 0.0 for point in points]
    draw_curve(
        ax,
        sensitivity,
        totals,
        [point.bounds for point in points],
        {sampled: [point.interval for point in points]},
    )
    draw_marks(
        ax,
        ruled_out=ruled_out_below(sensitivity.least_influence),
        breakdown=sensitivity.influence_breakdown,
        assumed=sensitivity.assumptions.parts.total,
    )
    ax.set_xlabel("Limit on hidden influence, in all (bits)")
    legend(ax)
    return ax


def influence_contour(sensitivity: Sensitivity, ax: Axes | None = None) -> Axes:
    """Draw the decisive end of the range over the confounder's influence on the treatment and on the outcome.

    The contour at which the conclusion is lost is marked, and the limits that the data rule out are shaded.
    """
    grid, threshold, exact = sensitivity.influence_grid, sensitivity.threshold, sensitivity.table.exact
    across, upward = (
        sorted({getattr(point.influence, part) for point in grid}) for part in ("treatment", "outcome")
    )
    if min(len(across), len(upward)) < 2:
        raise InputError("The contour plot needs ", Parameter("contour", True), ".")
    ax = axes(ax)
    ends = ends_of([point.bounds if exact else point.interval for point in grid])
    ends = ends.reshape(2, len(across), len(upward)).swapaxes(1, 2)  # (end, outcome, treatment)
    side = decisive_end(ends, threshold)
    surface, ruled_out = np.ma.masked_invalid(ends[side]), np.isnan(ends[side])
    ax.set_xscale("function", functions=_ROOT)
    ax.set_yscale("function", functions=_ROOT)
    if ruled_out.any():
        ax.contourf(across, upward, ruled_out.astype(float), [0.5, 1.5], colors=["#e4e4e4"], hatches=["///"])
        ax.fill([], [], fc="#e4e4e4", hatch="///", label="Falsified")
    what = "bounds" if exact else f"{level(sensitivity.alpha)} interval"
    name = f"{('Lower', 'Upper')[side]} end of the {what}"
    if surface.count() > 3 and np.ptp(surface) > 1e-6:
        lines = ax.contour(across, upward, surface, 7, colors=GREY, linewidths=0.8, linestyles="solid")
        ax.clabel(lines, fmt=f"%.{places_for(*lines.levels)}f", fontsize=8)
        ax.plot([], [], color=GREY, lw=0.8, label=name)
    elif surface.count():
        ax.plot([], [], " ", label=f"{name}: {surface.mean():.3g} throughout")
    if threshold is not None and surface.count() and surface.min() < threshold < surface.max():
        ax.contour(across, upward, surface, [threshold], colors=ACCENT, linewidths=2.5, linestyles="solid")
        ax.plot([], [], color=ACCENT, lw=2.5, label=f"Where it reaches {threshold:g}")
    _mark_limits(ax, sensitivity, across[-1], upward[-1])
    ax.set(xlim=(0, across[-1]), ylim=(0, upward[-1]))
    for axis, part, reach, gap in (
        (ax.xaxis, "treatment", across[-1], " "),
        (ax.yaxis, "outcome", upward[-1], "\n"),
    ):
        ticks = [float(f"{reach * share**2:.1g}") for share in (0, 0.2, 0.4, 0.6, 0.8)]
        axis.set_ticks(ticks, [f"{bits:g}{gap}({odds_ratio(bits):.2g})" for bits in ticks])
        axis.set_label_text(f"Influence on the {part}: bits (odds ratio)")
    if not sensitivity.assumptions.exchangeable:
        held = grid[0].influence.instrument
        ax.plot([], [], " ", label=f"On the instrument: {'no limit' if held is None else f'{held:.2g} bits'}")
    title(ax, sensitivity.estimand)
    legend(ax)
    return ax


def _mark_limits(ax: Axes, sensitivity: Sensitivity, right: float, top: float) -> None:
    # An earlier release has only the covariates' own influence, which is less than a twin's.
    kind, limits = ("Like ", sensitivity.twins) if sensitivity.twins else ("", sensitivity.benchmarks)
    marks = {kind + label(name, 24): limit for name, limit in limits.items()}
    for (name, limit), marker in zip(
        {"Assumed": sensitivity.assumptions.parts, **marks}.items(), cycle(MARKERS)
    ):
        if limit.treatment is not None and limit.outcome is not None:
            shown = limit.treatment <= right and limit.outcome <= top
            point = [limit.treatment] * shown, [limit.outcome] * shown
            ax.plot(
                *point,
                marker,
                color=INK,
                mfc="white",
                clip_on=False,
                zorder=5,
                label=name + " (off the scale)" * (not shown),
            )
        elif name in marks:
            ax.plot([], [], " ", label=f"{name} (no limit)")
