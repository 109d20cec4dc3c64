"""The bounds as the limits on confounding and leakage vary."""

import math
from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Literal, TypeVar

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from ivbits.core.arrays import Floats, Pair
from ivbits.core.information import entropy_floor
from ivbits.errors import InputError, Parameter
from ivbits.report.plots.canvas import (
    ACCENT,
    FILL,
    GREY,
    INK,
    MARKERS,
    WASH,
    axes,
    label,
    legend,
    reach,
    title,
)
from ivbits.report.text.numbers import floor_text, level
from ivbits.results.least import LeastLimit
from ivbits.results.sensitivity import Point, Sensitivity

_CONFOUNDING, _LEAKAGE = "Limit on the confounder's entropy, θ (bits)", "Limit on leakage, φ (bits)"
Spot = TypeVar("Spot")
_SHARES = (0, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)


def confounding_curve(sensitivity: Sensitivity, ax: Axes | None = None) -> Axes:
    """Draw the bounds against θ, with the band, the ruled-out region, the breakdown point and any yardsticks."""
    points = enough(sensitivity.confounding_curve, "confounding_values")
    ax = axes(ax)
    _curve(ax, sensitivity, [point.confounding for point in points], points)
    draw_marks(
        ax,
        ruled_out=ruled_out_below(sensitivity.least_confounding),
        breakdown=sensitivity.breakdown,
        assumed=sensitivity.assumptions.most_entropy,
    )
    _yardsticks(ax, sensitivity.yardsticks)
    _share_axis(ax, "top", "Share of people that it can set apart")
    ax.set_xlabel(_CONFOUNDING)
    legend(ax)
    return ax


def leakage_curve(sensitivity: Sensitivity, ax: Axes | None = None) -> Axes:
    """Draw the bounds against φ, at the assumed confounding."""
    points, limit = enough(sensitivity.leakage_curve, "leakage_values"), sensitivity.least_leakage_limit
    ax = axes(ax)
    _curve(ax, sensitivity, [point.leakage for point in points], points)
    draw_marks(
        ax,
        ruled_out=(sensitivity.least_leakage or (0.0,))[0] if limit is None else limit,
        breakdown=sensitivity.leakage_breakdown,
        assumed=sensitivity.assumptions.leakage or None,
    )
    _share_axis(ax, "top", "Share of people that the leak can touch")
    ax.set_xlabel(_LEAKAGE)
    legend(ax)
    return ax


def limit_map(sensitivity: Sensitivity, ax: Axes | None = None) -> Axes:
    """Draw the decisive end of the bounds over θ and φ, with the contour at which the conclusion is lost."""
    grid, threshold, exact = sensitivity.grid, sensitivity.threshold, sensitivity.table.exact
    thetas, phis = sorted({point.confounding for point in grid}), sorted({point.leakage for point in grid})
    if min(len(thetas), len(phis)) < 2:
        raise InputError(
            "The map needs ",
            Parameter("grid", True),
            ", and at least two limits each on confounding and leakage.",
        )
    ax = axes(ax)

    def surface(pairs: list[Pair | None]) -> Floats:  # Axes (end, φ, θ).
        return ends_of(pairs).reshape(2, len(thetas), len(phis)).swapaxes(1, 2)

    given = surface([point.bounds for point in grid])
    ends = given if exact else surface([point.band for point in grid])
    side = decisive_end(ends, threshold)
    shades = LinearSegmentedColormap.from_list("ivbits", ["white", FILL][:: 1 - 2 * side])
    mesh = ax.pcolormesh(thetas, phis, np.ma.masked_invalid(ends[side]), cmap=shades, shading="nearest")
    what = "bounds" if exact else f"{level(sensitivity.alpha)} band"
    name = f"{sensitivity.estimand.name.capitalize()}: {('lower', 'upper')[side]} end of the {what}"
    ax.figure.colorbar(mesh, ax=ax, label=label(name, 36))
    if np.isnan(ends).any():
        ax.axvspan(
            thetas[0], thetas[-1], fill=False, hatch="///", color=GREY, lw=0, zorder=0, label="Ruled out"
        )
    if threshold is not None:
        sign = 1 - 2 * side
        holds = np.nonzero(sign * (ends[side] - threshold) > 0)
        claim = f"Proven {('above', 'below')[side]} {threshold:g}" + ("" if holds[0].size else " nowhere")
        ax.plot(
            np.take(thetas, holds[1]), np.take(phis, holds[0]), ".", color=INK, clip_on=False, label=claim
        )
        contours = [
            (ends, "solid", "Where that is lost"),
            (given, "dashed", "The same without sampling error"),
        ]
        for values, style, meaning in contours[: 1 if exact else 2]:
            margin = np.clip(sign * (values[side] - threshold), -1e9, 1e9)
            if (margin > 0).any() and (margin <= 0).any():
                ax.contour(thetas, phis, margin, [0], colors=ACCENT, linewidths=2, linestyles=style)
                ax.plot([], [], color=ACCENT, lw=2, ls=style, label=meaning)
    ax.set(xlim=(thetas[0], thetas[-1]), ylim=(phis[0], phis[-1]), xlabel=_CONFOUNDING, ylabel=_LEAKAGE)
    _share_axis(ax, "top", "Share of people that it can set apart")
    _share_axis(ax, "right", "Share that the leak can touch")
    title(ax, sensitivity.estimand)
    if ax.get_legend_handles_labels()[0]:
        legend(ax)
    return ax


def enough(points: Sequence[Spot], option: str) -> Sequence[Spot]:
    """Refuse to draw a curve through fewer than two points."""
    if len(points) < 2:
        raise InputError(
            "A curve needs at least two limits in ",
            Parameter(option),
            ". The result of analyze has them after with_curves().",
        )
    return points


def ends_of(pairs: Sequence[Pair | None]) -> Floats:
    """Return the lower and the upper ends, with NaN where there are none."""
    return np.array([pair or (math.nan, math.nan) for pair in pairs]).T


def decisive_end(ends: Floats, threshold: float | None) -> int:
    """Return 1 if more of the ranges lie below the threshold than above it, and otherwise 0."""
    return 0 if threshold is None else int((ends[1] < threshold).sum() > (ends[0] > threshold).sum())


def ruled_out_below(least: LeastLimit | None) -> float:
    """Return the least limit that the data allow."""
    if least is None:
        return 0.0
    return least.lower if least.confidence_limit is None else least.confidence_limit


def _curve(ax: Axes, sensitivity: Sensitivity, limits: list[float], points: Sequence[Point]) -> None:
    band = {f"{level(sensitivity.alpha)} band, for all limits together": [point.band for point in points]}
    draw_curve(
        ax,
        sensitivity,
        limits,
        [point.bounds for point in points],
        band,
        [point.information for point in points],
    )


def draw_curve(
    ax: Axes,
    sensitivity: Sensitivity,
    limits: list[float],
    given: Sequence[Pair | None],
    sampled: Mapping[str, Sequence[Pair | None]],
    theorem: Sequence[Pair | None] = (None,),
) -> None:
    """Draw the bounds as given against the limits, inside a named range with sampling error."""
    ((sampled_name, pairs),) = sampled.items()
    band, bounds, information = map(ends_of, (pairs, given, theorem))
    low, high = reach([*band.flat, *bounds.flat, *information.flat, sensitivity.threshold])
    # An unbounded end runs off the plot.
    band, bounds, information = (np.minimum(ends, 2 * high - low) for ends in (band, bounds, information))
    if not np.isnan(band).all():
        ax.fill_between(limits, *band, fc=WASH, ec=FILL, label=sampled_name)
    if not np.isnan(bounds).all():
        name = "Proven bounds" if sensitivity.table.exact else "Bounds without sampling error"
        ax.fill_between(limits, *bounds, fc=FILL, ec=INK, label=name)
        ax.plot(limits, bounds.T, ".", color=INK, ms=3)
    if not np.isnan(information).all():
        ax.plot(limits, information.T, "--", color=GREY, lw=1.2)[0].set_label("The paper's Theorem 4.2")
    if sensitivity.threshold is not None:
        ax.axhline(sensitivity.threshold, color="black", lw=0.8)
    ax.set(xlim=(limits[0], limits[-1]), ylim=(low, high), ylabel=sensitivity.estimand.name.capitalize())
    title(ax, sensitivity.estimand)


def draw_marks(ax: Axes, *, ruled_out: float, breakdown: float | None, assumed: float | None) -> None:
    """Mark the limits that are ruled out, the breakdown point and the assumed limit."""
    start, end = ax.get_xlim()
    if ruled_out > start:
        ax.axvspan(start, min(ruled_out, end), fill=False, hatch="///", color=GREY, lw=0, label="Ruled out")
    if breakdown is not None and start <= breakdown <= end:
        bits = floor_text(breakdown)
        ax.axvline(breakdown, color=ACCENT, lw=2, label=f"Breakdown point, {bits} bits")
    if assumed is not None and start <= assumed <= end:
        ax.axvline(assumed, color="black", ls=":", label=f"Assumed, {assumed:.3g} bits")


def _yardsticks(ax: Axes, yardsticks: Mapping[str, float]) -> None:
    end = ax.get_xlim()[1]
    for (name, bits), marker in zip(sorted(yardsticks.items(), key=lambda item: item[1]), cycle(MARKERS)):
        shown = bool(bits <= end)
        ax.plot(
            [bits] * shown,
            [0] * shown,
            marker,
            color="black",
            mfc="white",
            clip_on=False,
            zorder=5,
            transform=ax.get_xaxis_transform(),
            label=f"Entropy of {label(name, 24)}, {bits:.2f}" + ("" if shown else " (off the scale)"),
        )


def _share_axis(ax: Axes, where: Literal["top", "right"], name: str) -> None:
    """Add an axis that gives each entropy as a share of the population, with ticks that stay apart."""
    start, end = ax.get_xlim() if where == "top" else ax.get_ylim()
    ticks: dict[float, str] = {}
    for share in _SHARES:
        bits = entropy_floor(1 - share)
        if max(start, max(ticks, default=-math.inf) + 0.085 * (end - start)) <= bits <= end:
            ticks[bits] = f"{100 * share:g}%"
    second = ax.secondary_xaxis(where).xaxis if where == "top" else ax.secondary_yaxis(where).yaxis
    second.set_ticks(list(ticks), list(ticks.values()), fontsize=9)
    second.set_label_text(name, fontsize=9)
