"""The decisive end of the bounds as two limits vary."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from ivbits.core.arrays import Pair
from ivbits.core.information import odds_ratio
from ivbits.errors import InputError, Parameter
from ivbits.report.plots.canvas import ACCENT, GREY, INK, axes, label, legend, mark, title
from ivbits.report.plots.scales import ENTROPY, LEAKAGE, ends_of, share_axis
from ivbits.report.text.estimand import question, short_name
from ivbits.report.text.numbers import level, places_for
from ivbits.results.sensitivity import Sensitivity

_ROOT = (lambda bits: np.sqrt(np.maximum(bits, 0)), np.square)  # The bounds open as the root of the limit.

# Two limits, of which the second varies fastest, and at them the bounds and the range with sampling error.
Spot = tuple[float | None, float | None, Pair | None, Pair | None]


def limit_map(sensitivity: Sensitivity, ax: Axes | None = None) -> Axes:
    """Draw the decisive end of the bounds over θ and φ, with the contour at which the conclusion is lost."""
    spots = [(one.confounding, one.leakage, one.bounds, one.band) for one in sensitivity.grid]
    ax = _surface(ax, sensitivity, spots, "grid", "band")
    share_axis(ax, "top", ENTROPY)
    share_axis(ax, "right", LEAKAGE)
    return legend(ax)


def influence_contour(sensitivity: Sensitivity, ax: Axes | None = None) -> Axes:
    """Draw the decisive end of the range over the confounder's influence on the treatment and on the outcome.

    The contour at which the conclusion is lost is marked, and the limits that the data rule out are shaded.
    """
    grid, assumed = sensitivity.influence_grid, sensitivity.assumptions
    spots = [(one.influence.treatment, one.influence.outcome, one.bounds, one.interval) for one in grid]
    ax = _surface(ax, sensitivity, spots, "contour", "interval", root=True)
    right, top = ax.get_xlim()[1], ax.get_ylim()[1]
    limits = {f"Like {label(name, 24)}": twin for name, twin in sensitivity.twins.items()}
    if None not in (assumed.parts.treatment, assumed.parts.outcome):
        limits["Assumed"] = assumed.parts
    mark(ax, {name: (limit.treatment, limit.outcome) for name, limit in limits.items()}, right, top)
    for axis, part, end, gap in (ax.xaxis, "treatment", right, " "), (ax.yaxis, "outcome", top, "\n"):
        ticks = [float(f"{end * (step / 5) ** 2:.1g}") for step in range(5)]
        axis.set_ticks(ticks, [f"{bits:g}{gap}({odds_ratio(bits):.2g})" for bits in ticks])
        axis.set_label_text(f"Influence on the {part}: bits (odds ratio)")
    if not assumed.exchangeable:
        held = grid[0].influence.instrument
        ax.plot([], [], " ", label=f"On the instrument: {'no limit' if held is None else f'{held:.2g} bits'}")
    return legend(ax)


def _surface(
    ax: Axes | None,
    found: Sensitivity,
    spots: Sequence[Spot],
    option: str,
    sampled: str,
    *,
    root: bool = False,
) -> Axes:
    across, upward = (np.unique([spot[at] or 0 for spot in spots]) for at in (0, 1))
    if min(len(across), len(upward)) < 2:
        raise InputError(
            "This plot needs ", Parameter(option, True), ", and at least two limits on each axis."
        )
    ax, threshold, exact = axes(ax), found.threshold, found.table.exact
    if root:
        ax.set_xscale("function", functions=_ROOT)
        ax.set_yscale("function", functions=_ROOT)
    lower, upper = ends_of(spot[2] if exact else spot[3] for spot in spots)
    below = threshold is not None and bool(sum(upper < threshold) > sum(lower > threshold))
    surface = (upper if below else lower).reshape(len(across), -1).T  # (upward, across)
    name = f"{'Upper' if below else 'Lower'} end of the {'bounds' if exact else f'{level(found.alpha)} {sampled}'}"
    if (empty := np.isnan(surface)).any():
        ax.contourf(across, upward, empty * 1.0, [0.5, 1.5], colors=["#e4e4e4"], hatches=["///"])
        ax.fill([], [], fc="#e4e4e4", hatch="///", label="Ruled out")
    finite = surface[np.isfinite(surface)]
    if finite.size > 3 and np.ptp(finite) > 1e-6:
        lines = ax.contour(across, upward, surface, 7, colors=GREY, linewidths=0.8, linestyles="solid")
        ax.clabel(lines, fmt=f"%.{places_for(*lines.levels)}f", fontsize=8)
        ax.plot([], [], color=GREY, lw=0.8, label=name)
    elif finite.size:
        ax.plot([], [], " ", label=f"{name}: {finite.mean():.3g} throughout")
    if threshold is not None:
        margin = np.clip(threshold - surface if below else surface - threshold, -1e9, 1e9)
        rows, columns = np.nonzero(margin > 0)
        claim = f"Shown {'below' if below else 'above'} {threshold:g}{' nowhere' * (not rows.size)}"
        ax.plot(across[columns], upward[rows], ".", color=INK, ms=3, clip_on=False, label=claim)
        if rows.size and (margin <= 0).any():
            ax.contour(across, upward, margin, [0], colors=ACCENT, linewidths=2.5, linestyles="solid")
            ax.plot([], [], color=ACCENT, lw=2.5, label="Where that is lost")
    ax.set(xlim=across[[0, -1]], ylim=upward[[0, -1]])
    title(ax, f"{short_name(found.estimand)}: {question(found.estimand)}")
    return ax
