"""What the studies have in common: the paper's method, and the look of the figures."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import ivbits

# The paper states the first threshold, and its authors' simulations use the second.
THRESHOLDS = {"paper_1e-5": 1e-5, "paper_3e-4": 3e-4}
# Dir(0.1) often gives no confounding to speak of, and then rounding would decide the comparisons with H(U).
CONFOUNDING = (0.05, math.inf)
PAPER, PROVEN, CLASSICAL = "#D55E00", "#0072B2", "#666666"


def paper_estimates(table: ivbits.Table, grid: int, states: int, rng: int = 0) -> dict[str, float]:
    """Return the estimate of Algorithm 1's sweep at each threshold, which is inf if no run meets it."""
    search = ivbits.latent_search(table, states=states, grid=grid, rng=rng)
    return {name: search.with_threshold(threshold).estimate for name, threshold in THRESHOLDS.items()}


def panels(count: int, rows: int = 1) -> tuple[Figure, list[Axes]]:
    """Return a figure with `count` panels in each row."""
    figure = Figure(figsize=(max(2.6 * count, 6), 0.6 + 2.7 * rows), layout="constrained")
    axes = list(np.ravel(figure.subplots(rows, count)))
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, axes


def legend(figure: Figure) -> None:
    """Put each label of the panels once below them."""
    entries = {}
    for panel in figure.axes:
        handles, labels = panel.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    columns = 4 if figure.get_figwidth() > 7 else 2
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=columns, frameon=False)


def capped(values: np.ndarray, top: float) -> np.ndarray:
    """Put infinite values at `top`, so that they are drawn."""
    return np.where(np.isinf(values), top, values)


def top_of(panel: Axes, *values: np.ndarray) -> float:
    """Return a height above all the finite values, and mark it on the panel as infinity."""
    every = np.concatenate([np.ravel(part) for part in values])
    highest = max(every[np.isfinite(every)].max(initial=0.0), 0.5)
    ticks = np.arange(0, highest + 0.01, 0.5 if highest < 3 else 1)
    panel.set_yticks([*ticks, 1.15 * highest], [*(f"{tick:g}" for tick in ticks), "∞"])
    panel.set_ylim(-0.04 * highest, 1.2 * highest)
    return 1.15 * highest
