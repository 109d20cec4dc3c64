"""How far the instrument's arms overlap."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ivbits.core.description import SCARCE
from ivbits.errors import InputError
from ivbits.report.plots.canvas import ACCENT, FILL, INK, axes, label, legend


def overlap(study: Any, ax: Axes | None = None) -> Axes:
    """Draw the propensity score of one arm, for the people in it and for the rest, given a study or a result's `table`.

    Of two arms it is the second, and of more it is the one that is scarce for most people.
    """
    found = getattr(study, "overlap", None)
    if found is None:
        raise InputError("Overlap is drawn for a study from ivbits.adjust whose instrument has arms.")
    instrument = getattr(study, "description", study).instrument
    arm = 1 if len(instrument) == 2 else int(np.argmax(found.scarce))
    name = label(instrument.phrase(arm), 40)
    edges = np.linspace(0, found.reach[arm], len(found.inside[arm]) + 1)
    ax = axes(ax)
    ax.stairs(100 * np.array(found.inside[arm]), edges, fill=True, color=FILL, label=f"People with {name}")
    ax.stairs(100 * np.array(found.outside[arm]), edges, color=INK, lw=1.5, label="Everyone else")
    ax.axvline(SCARCE * found.shares[arm], color=ACCENT, ls="--", lw=1, label="Beyond this, an arm is scarce")
    if len(instrument) == 2:
        ax.axvline(1 - SCARCE * found.shares[0], color=ACCENT, ls="--", lw=1)
    ax.set(xlim=(0, edges[-1]), xlabel=f"Propensity score for {name}", ylabel="Share of the group (%)")
    return legend(ax, 3)
