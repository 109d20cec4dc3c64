"""Risks over time, and effects against the horizon."""

from collections.abc import Iterable
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ivbits.core.follow_up import FollowUp
from ivbits.errors import InputError, Parameter
from ivbits.report.plots.canvas import ACCENT, FILL, GREY, INK, axes, label, legend, reach
from ivbits.report.text.effect import reported
from ivbits.report.text.numbers import level
from ivbits.results.analysis import Findings


def _follow_up(data: Any) -> FollowUp:
    if not isinstance(found := getattr(data, "follow_up", None), FollowUp):
        raise InputError("This plot is for data that were read with ", Parameter("time"), ".")
    return found


def risk_curves(data: Any, ax: Axes | None = None) -> Axes:
    """Draw each arm's risk of each event over time, given a table, a study or a result's `table`.

    The lines are weighted for censoring as the analyses are. The dots are from the arm alone, by Kaplan and Meier.
    """
    data = getattr(data, "description", data)
    found = _follow_up(data)
    if len(found.risks) not in (1, len(data.instrument)):
        raise InputError("The risks are by arm, but this table's instrument was taken out.")
    ax = axes(ax)
    events = np.delete(np.arange(len(data.outcome)), found.risks[0, 0].argmax())
    for arm, colour in zip(range(len(found.risks)), cycle([INK, FILL, ACCENT, GREY])):
        who = f"{data.instrument.phrase(arm)}: " if len(found.risks) > 1 else ""
        for event, style in zip(events, cycle(["-", "--", "-."])):
            name = label(who + data.outcome.phrase(event), 40)
            ax.plot(found.times, found.risks[arm, :, event], style, color=colour, label=name)
            ax.plot(found.times[::5], found.kaplan_meier[arm, ::5, event], ".", color=colour)
    ax.plot([], ".", color=GREY, label="From the arm alone (Kaplan–Meier)")
    ax.set(xlabel=label(found.time, 60), ylabel="Risk", xlim=(0, found.horizon), ylim=(0, None))
    return legend(ax)


def horizons(analyses: Iterable[Findings], ax: Axes | None = None) -> Axes:
    """Draw the complier effect and the bounds against the horizon, given a result of `analyze` at each.

    Each interval holds at its own horizon, and not at all of them together.
    """
    ordered = sorted(analyses, key=lambda one: _follow_up(getattr(one, "table", None)).horizon)
    if not ordered:
        raise InputError("Give a result of analyze for each horizon.")
    ax, shown, last = axes(ax), [], ordered[-1]
    confidence, unit = level(last.alpha), float(bool(last.complier_ratio))
    for one in ordered:
        effect, bounds = one.complier_ratio or one.complier, one.bounds and reported(one.bounds)
        local = (effect.estimate, *effect.interval) if effect else [np.nan] * 3
        shown.append([_follow_up(one.table).horizon, *local, *(bounds or [np.nan] * 2)])
    times, *figures = np.transpose(shown)
    low, high = reach([unit, *np.ravel(figures)])
    estimate, *ends = np.clip(figures, low, high)
    if last.bounds:
        ax.vlines(times, *ends[2:], color=FILL, lw=9, label=f"Bounds, {confidence} interval")
    ax.vlines(times, *ends[:2], color=INK)
    ax.plot(times, estimate, "o-", color=INK, lw=0.8, label=f"Complier effect, {confidence} set")
    ax.axhline(unit, color=GREY, lw=0.8)
    kind = last.options.get("estimand", "risk_difference").replace("_", " ").capitalize()
    ax.set(xlabel=f"Horizon ({label(_follow_up(last.table).time, 50)})", ylabel=kind, ylim=(low, high))
    return legend(ax)
