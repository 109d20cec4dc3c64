"""Plots with one range to a row."""

import math

from matplotlib.axes import Axes

from ivbits.core.arrays import Pair
from ivbits.errors import InputError
from ivbits.report.plots.canvas import ACCENT, FILL, GREY, INK, axes, label, legend, reach, title
from ivbits.report.text.estimand import question, short_name
from ivbits.report.text.numbers import level, span
from ivbits.results.bounds import Bounds
from ivbits.results.classical import Classical
from ivbits.results.ranking import Ranking


def rungs(bounds: Bounds, classical: Classical) -> dict[str, Pair | None]:
    """Return the bounds by name, from no assumptions to the user's. None where no model fits."""
    found = classical.ladder()
    if len(bounds.table.instrument) == 1:
        found = {"No assumptions": classical.no_assumption}
    # A formula that does not apply is left out; an empty identified set is a finding.
    found = {name: pair for name, pair in found.items() if pair is not None or name == "Balke–Pearl"}
    if bounds.information is not None:
        found["Theorem 4.2"] = bounds.information
    found["As assumed"] = bounds.outer
    if not bounds.table.exact:
        found[f"As assumed, with {level(bounds.alpha)} confidence"] = bounds.interval
    return found


def ladder(bounds: Bounds, classical: Classical, ax: Axes | None = None) -> Axes:
    """Draw the bounds from no assumptions to the user's. `classical` must be of the same estimand."""
    if bounds.estimand.to_dict() != classical.estimand.to_dict():
        raise InputError("The bounds and the classical bounds are of different quantities.")
    ax, rows, null = axes(ax), rungs(bounds, classical), bounds.estimand.null
    low, high = reach([null, *(end for pair in rows.values() for end in pair or ())])
    for row, (name, pair) in enumerate(rows.items()):
        if pair:
            _bar(ax, row, pair, high, INK if name.startswith("As assumed") else FILL, 9)
        ax.text(1.02, row, span(pair), va="center", fontsize=9, transform=ax.get_yaxis_transform())
    if null is not None:
        ax.axvline(null, color="black", lw=0.8, zorder=1)
    ax.set(xlim=(low, high), xlabel=short_name(bounds.estimand))
    _rows(ax, [label(name, 16, 3) for name in rows])
    title(ax, question(bounds.estimand), 66)
    return ax


def ranking(ranking: Ranking, ax: Axes | None = None) -> Axes:
    """Draw each candidate's score, best first, with its limits and the reason for any that is not recommended."""
    ax, entries = axes(ax), list(ranking.candidates.values())
    _, high = reach([0, *(end for one in entries for end in (*one.limits, one.estimate))])
    for row, one in enumerate(entries):
        if one.limits[0] < math.inf:
            _bar(ax, row, one.limits, high, FILL, 7)
        marker = "o" if one.estimate < math.inf else ">"
        face = INK if one.eligible else "white"
        ax.plot(min(one.estimate, high), row, marker, color=INK, mfc=face, ms=8, clip_on=False, zorder=4)
        note = "best" if one.name == ranking.best else one.reason
        if note:
            colour = ACCENT if one.eligible else GREY
            ax.annotate(note, (0, row), (2, 8), textcoords="offset points", fontsize=9, color=colour)
    limits = "Proven bracket" if ranking.n is None else f"{level(ranking.alpha)} limits, for all together"
    ax.plot([], [], color=FILL, lw=7, solid_capstyle="butt", label=limits)
    ax.plot([], [], "o", color=INK, label="Estimate")
    if not all(one.eligible for one in entries):
        ax.plot([], [], "o", color=INK, mfc="white", label="Not recommended")
    ax.set(xlim=(-0.02 * high, high), xlabel="Confounding that it needs (bits); lower is better")
    _rows(ax, [label(one.name, 24) for one in entries])
    return legend(ax, 3)


def _bar(ax: Axes, row: int, pair: Pair, edge: float, colour: str, width: float) -> None:
    """Draw a range, with an arrow at the edge if it has no upper end."""
    ends = [pair[0], min(pair[1], edge)]
    ax.plot(ends, [row, row], "|-", color=colour, lw=width, ms=width, mew=0.4, solid_capstyle="butt")
    if pair[1] == math.inf:
        ax.plot(edge, row, ">", color=colour, ms=1.6 * width, clip_on=False)


def _rows(ax: Axes, names: list[str]) -> None:
    ax.set_yticks(range(len(names)), names)
    ax.set_ylim(len(names) - 0.5, -0.7)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
