"""What all the plots share. Lines and lightness carry the meaning, so that colour can be lost."""

import io
import math
import textwrap
import warnings
from collections.abc import Callable, Iterable, Mapping
from itertools import cycle
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import ScaledTranslation

from ivbits.report.text.layout import printable

INK, FILL, WASH, GREY, ACCENT = "#12304f", "#7fa3c7", "#dde7f1", "#666666", "#b3400c"


_MARKERS = "^soDP*vX"
_SIZE = (6.8, 4.8)
_NO_DATE: dict[str, dict[str, Any]] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}, "png": {}}


def axes(ax: Axes | None) -> Axes:
    """Return the axes given, or those of a new pyplot figure."""
    if ax is None:
        from matplotlib import pyplot

        _, ax = pyplot.subplots(figsize=_SIZE, layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def label(text: object, width: int, lines: int = 2) -> str:
    """Wrap a user's text, and keep Matplotlib from reading it as mathematics.

    What does not fit is cut from the middle, since long names often differ only at the end.
    """
    shown, half = printable(text), (width * lines - 1) // 2
    if len(shown) > width * lines:
        shown = f"{shown[:half]}…{shown[-half:]}"
    return textwrap.fill(shown, width).replace("$", r"\$")


def title(ax: Axes, text: str, width: int = 80) -> None:
    """Put a phrase above the plot."""
    ax.set_title(label(text[0].upper() + text[1:], width, 3), fontsize=9, loc="left", color=GREY, pad=10)


def legend(ax: Axes, columns: int = 2) -> Axes:
    """Put any legend under the axis label, where it hides nothing, and return the axes."""
    below = ax.transAxes + ScaledTranslation(0, -0.5, ax.figure.dpi_scale_trans)
    if ax.get_legend_handles_labels()[0]:
        ax.legend(
            loc="upper center",
            bbox_to_anchor=(0.5, 0),
            bbox_transform=below,
            ncols=columns,
            frameon=False,
            fontsize=9,
        )
    return ax


def mark(ax: Axes, points: Mapping[str, Any], right: float, top: float = 1, **style: Any) -> None:
    """Give each named point a marker. The legend says if it lies past the edges, or lacks a coordinate."""
    for (name, (x, y)), marker in zip(points.items(), cycle(_MARKERS)):
        off = " (no limit)" if None in (x, y) else (" (off the scale)" if x > right or y > top else "")
        ax.plot(
            *([], []) if off else (x, y),
            marker,
            color=INK,
            mfc="white",
            clip_on=False,
            zorder=5,
            label=name + off,
            **style,
        )


def reach(values: Iterable[float | None]) -> tuple[float, float]:
    """Return axis limits that show every finite value."""
    finite = [value for value in values if value is not None and abs(value) < math.inf] or [0.0, 1.0]
    margin = 0.06 * (max(finite) - min(finite)) or 0.5
    return min(finite) - margin, max(finite) + margin


def picture(draw: Callable[..., Axes], *results: object, kind: str) -> bytes:
    """Draw a plot with no window and return it as "png", "svg" or "pdf". The same results give the same bytes."""
    with (
        mpl.rc_context({"svg.hashsalt": "ivbits", "svg.fonttype": "none", "pdf.fonttype": 42}),
        warnings.catch_warnings(),
    ):
        if kind == "svg":
            warnings.filterwarnings("ignore", "Glyph .* missing")  # The viewer's own fonts draw the text.
        figure, file = Figure(figsize=_SIZE, layout="constrained"), io.BytesIO()
        ax = draw(*results, ax=figure.subplots())
        # Many rows, or a long legend, make the figure taller and not the plot smaller.
        entries = len(ax.get_legend_handles_labels()[1])
        figure.set_figheight(max(_SIZE[1], 1.4 + 0.36 * len(ax.get_yticks()), 4 + 0.15 * entries))
        figure.savefig(file, format=kind, dpi=160, metadata=_NO_DATE[kind])
    return file.getvalue()
