"""The bounds as one limit varies."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from ivbits.core.arrays import Pair
from ivbits.errors import InputError, Parameter
from ivbits.report.plots.canvas import ACCENT, FILL, GREY, INK, WASH, axes, label, legend, mark, reach, title
from ivbits.report.plots.scales import ENTROPY, LEAKAGE, ends_of, share_axis
from ivbits.report.text.estimand import question, short_name
from ivbits.report.text.numbers import down, level
from ivbits.results.least import LeastLimit
from ivbits.results.sensitivity import Sensitivity

# A limit, and at it the bounds, the range with sampling error, and the bounds of Theorem 4.2.
Spot = tuple[float | None, Pair | None, Pair | None, Pair | None]


def confounding_curve(sensitivity: Sensitivity, ax: Axes | None = None) -> Axes:
    """Draw the bounds against θ, with the band, the ruled-out region, the breakdown point and any yardsticks."""
    spots = [
        (one.confounding, one.bounds, one.band, one.information) for one in sensitivity.confounding_curve
    ]
    ax = _curve(ax, sensitivity, spots, "confounding_values", "band, for all limits together")
    _marks(
        ax, _least(sensitivity.least_confounding), sensitivity.breakdown, sensitivity.assumptions.most_entropy
    )
    sticks = {
        f"Entropy of {label(name, 24)}, {bits:.2f}": (bits, 0)
        for name, bits in sensitivity.yardsticks.items()
    }
    mark(ax, sticks, ax.get_xlim()[1], transform=ax.get_xaxis_transform())
    share_axis(ax, "top", ENTROPY)
    return legend(ax)


def leakage_curve(sensitivity: Sensitivity, ax: Axes | None = None) -> Axes:
    """Draw the bounds against φ, at the assumed confounding."""
    spots = [(one.leakage, one.bounds, one.band, one.information) for one in sensitivity.leakage_curve]
    ax = _curve(ax, sensitivity, spots, "leakage_values", "band, for all limits together")
    least = sensitivity.least_leakage_limit
    if least is None and sensitivity.least_leakage:
        least = sensitivity.least_leakage[0]
    _marks(ax, least, sensitivity.leakage_breakdown, sensitivity.assumptions.leakage or None)
    share_axis(ax, "top", LEAKAGE)
    return legend(ax)


def influence_curve(sensitivity: Sensitivity, ax: Axes | None = None) -> Axes:
    """Draw the bounds against the total influence, with the ruled-out limits and the breakdown point."""
    spots = [(one.influence.total, one.bounds, one.interval, None) for one in sensitivity.influence_curve]
    ax = _curve(ax, sensitivity, spots, "influence_values", "confidence interval")
    _marks(
        ax,
        _least(sensitivity.least_influence),
        sensitivity.influence_breakdown,
        sensitivity.assumptions.parts.total,
    )
    ax.set_xlabel("Limit on hidden influence, in all (bits)")
    return legend(ax)


def _least(least: LeastLimit | None) -> float | None:
    return (
        None if least is None else least.lower if least.confidence_limit is None else least.confidence_limit
    )


def _curve(ax: Axes | None, found: Sensitivity, spots: Sequence[Spot], option: str, sampled: str) -> Axes:
    if len(spots) < 2:
        raise InputError(
            "A curve needs at least two limits in ",
            Parameter(option),
            ". The result of analyze has them after with_curves().",
        )
    ax, (limits, *ranges) = axes(ax), zip(*spots, strict=True)
    ends = np.array([*map(ends_of, ranges)])
    low, high = reach([*ends.flat, found.threshold])
    bounds, band, theorem = np.minimum(ends, 2 * high - low)  # An unbounded end runs off the plot.
    if any(ranges[1]):
        ax.fill_between(limits, *band, fc=WASH, ec=FILL, label=f"{level(found.alpha)} {sampled}")
    if any(ranges[0]):
        ax.fill_between(limits, *bounds, fc=FILL, ec=INK, label="Bounds on the identified set")
        ax.plot(limits, bounds.T, ".", color=INK, ms=3)
    if any(ranges[2]):
        ax.plot(limits, theorem.T, "--", color=GREY, lw=1.2)[0].set_label("The paper's Theorem 4.2")
    if found.threshold is not None:
        ax.axhline(found.threshold, color="black", lw=0.8)
    ax.set(xlim=(limits[0], limits[-1]), ylim=(low, high), ylabel=short_name(found.estimand))
    title(ax, question(found.estimand))
    return ax


def _marks(ax: Axes, least: float | None, breakdown: float | None, assumed: float | None) -> None:
    """Mark the limits that are ruled out, the breakdown point and the assumed limit."""
    start, end = ax.get_xlim()
    if least and least > start:
        ax.axvspan(start, min(least, end), fill=False, hatch="///", color=GREY, lw=0, label="Ruled out")
    if breakdown is not None and start <= breakdown <= end:
        ax.axvline(breakdown, color=ACCENT, lw=2, label=f"Breakdown point, {down(breakdown)} bits")
    if assumed is not None and start <= assumed <= end:
        ax.axvline(assumed, color="black", ls=":", label=f"Assumed, {assumed:.3g} bits")
