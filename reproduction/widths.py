"""The width of the bounds on the effect, by H(U) (Figure 10)."""

import math

import ivbits
from reproduction.shared import CLASSICAL, PAPER, PROVEN, legend, panels
from reproduction.workspace import Record, Workspace

BANDS = (0.0, 0.2, 0.4, 0.6, 0.8)
BAND_WIDTH = 0.2
# The number of models in each band, by (family, levels).
BATCHES = {("valid", 2): 20, ("valid", 3): 5, ("weakly_invalid", 2): 20, ("weakly_invalid", 3): 5}
STYLES = {
    "no_assumptions": ("No assumptions", CLASSICAL, "--"),
    "natural": ("Natural bounds", CLASSICAL, ":"),
    "paper": ("Theorem 4.2", PAPER, "o-"),
    "proven": ("Proven bounds", PROVEN, "o-"),
}


def _bound(work: Workspace, family: str, levels: int, band: float, seed: int) -> Record:
    model = getattr(ivbits.simulate, family)(
        levels=levels, confounding=(max(band, 0.05), band + BAND_WIDTH), rng=1000 * BANDS.index(band) + seed
    )
    asked = {"treated": 1, "control": 0, "event": 1, "budget": work.budget * (0.3 if levels == 2 else 0.1)}
    found = ivbits.bounds(model.table, model.confounding, leakage=model.leakage, **asked)
    known = ivbits.classical(model.table, **asked)
    pairs = zip(STYLES, (known.no_assumption, known.natural, found.information, found.outer), strict=True)
    record = {"confounding": model.confounding, "leakage": model.leakage}
    for name, pair in pairs:
        record[name] = math.nan if pair is None else pair[1] - pair[0]
        record[f"{name}_misses"] = pair is None or not pair[0] - 1e-9 <= model.effect <= pair[1] + 1e-9
    return record


def widths(work: Workspace) -> None:
    runs = work.runs(
        _bound,
        (
            {"family": family, "levels": levels, "band": band, "seed": seed}
            for (family, levels), count in BATCHES.items()
            for band in BANDS
            for seed in work.seeds(count)
        ),
    )
    work.table("figure10_runs", runs, show=False)
    means = runs.groupby(["family", "levels", "band"]).agg(
        models=("seed", "size"),
        **{name: (name, "mean") for name in STYLES},
        **{f"{name}_misses": (f"{name}_misses", "sum") for name in STYLES},
    )
    work.table("figure10", means.reset_index())
    groups = means.reset_index().groupby(["family", "levels"])
    figure, axes = panels(len(groups))
    for panel, ((family, levels), part) in zip(axes, groups, strict=True):
        for name, (label, colour, style) in STYLES.items():
            panel.plot(part.band + BAND_WIDTH / 2, part[name], style, color=colour, ms=4, label=label)
        title = f"{family.replace('_', ' ').capitalize()}, {levels} levels"
        panel.set(title=title, xlabel="H(U) (bits)", xlim=(0, 1), ylim=(0, 1.45))
    axes[0].set_ylabel("Mean width")
    legend(figure)
    work.figure("figure10", figure)
