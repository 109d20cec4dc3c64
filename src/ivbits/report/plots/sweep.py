"""The trade-off in Algorithm 1, as in Figure 3 of the paper."""

import numpy as np
from matplotlib.axes import Axes

from ivbits.report.plots.canvas import ACCENT, FILL, INK, axes, legend
from ivbits.results.latent_search import LatentSearch

_SMALLEST = 1e-10


def trade_off(search: LatentSearch, ax: Axes | None = None) -> Axes:
    """Draw what each run leaves unexplained against its H(W), with the threshold and the estimate."""
    ax = axes(ax)
    measures = [(search.dependence, "I(Z; W)", FILL, "o")] if search.exchangeable else []
    for values, name, colour, marker in [*measures, (search.residual, "I(Z; Y | X, W)", INK, "x")]:
        shown = np.maximum(values, _SMALLEST)
        ax.plot(search.entropy, shown, marker, color=colour, ms=2.5, mew=0.5, rasterized=True)
        ax.plot([], [], marker, color=colour, label=name)
    ax.axhline(max(search.threshold, _SMALLEST), color="black", ls="--", lw=1, label="Threshold")
    if search.best is not None:
        ax.axvline(search.estimate, color=ACCENT, lw=2, label=f"Estimate, {search.estimate:.3f} bits")
    ax.set(
        yscale="log",
        xlabel="Entropy of the hidden variable found, H(W) (bits)",
        ylabel=f"Information left (bits, shown down to {_SMALLEST:g})",
    )
    return legend(ax, 4)
