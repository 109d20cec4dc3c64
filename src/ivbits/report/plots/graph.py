"""A causal graph, with the edges that the data need marked."""

import numpy as np
from matplotlib.axes import Axes

from ivbits.report.plots.canvas import ACCENT, GREY, INK, WASH, axes, label, title
from ivbits.report.text.numbers import down
from ivbits.results.edges import EdgeEntropy, EdgeRanking


def graph(found: EdgeEntropy | EdgeRanking, ax: Axes | None = None) -> Axes:
    """Draw the graph, with the least bits on the edge that was named, or on each pair that it does not explain."""
    ax = axes(ax)
    ax.set(xlim=(-1.45, 1.45), ylim=(-1.2, 1.2))
    ax.set_axis_off()
    # On a circle, no edge runs through a third variable.
    turns = np.pi - 2 * np.pi * np.arange(len(found.names)) / len(found.names)
    places = dict(zip(found.names, np.column_stack([np.cos(turns), np.sin(turns)]), strict=True))
    box = {"boxstyle": "round", "facecolor": WASH, "edgecolor": INK}
    nodes = {
        name: ax.text(x, y, label(name, 14), ha="center", va="center", bbox=box, zorder=3)
        for name, (x, y) in places.items()
    }

    def join(first: str, second: str, bidirected: bool, colour: str, width: float) -> None:
        style = {
            "arrowstyle": "<|-|>" if bidirected else "-|>",
            "connectionstyle": f"arc3,rad={0.2 * bidirected}",
            "linestyle": "--" if bidirected else "-",
            "patchA": nodes[first].get_bbox_patch(),
            "patchB": nodes[second].get_bbox_patch(),
        }
        ax.annotate(
            "", places[second], places[first], arrowprops={**style, "color": colour, "lw": width}, zorder=4
        )

    for first, second, bidirected in found.edges:
        join(first, second, bidirected, GREY if bidirected else INK, 1)
    for pair in [one for one in found.pairs if one.needed] if isinstance(found, EdgeRanking) else [found]:
        bidirected = pair.edge != " -> ".join(pair.ends)
        join(*pair.ends, bidirected, ACCENT, 2.2)
        start, end = (places[name] for name in pair.ends)
        x, y = (start + end) / 2 + 0.1 * bidirected * (end - start)[::-1] * (1, -1)
        ax.text(
            x,
            y,
            down(pair.least, 3),
            color=ACCENT,
            ha="center",
            bbox={"color": "white", "pad": 1},
            zorder=5,
        )
    title(ax, "heavy lines give the least entropy, in bits, of a hidden variable there")
    return ax
