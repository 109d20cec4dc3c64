"""Testing an instrument at θ = H(U): valid ones (Figure 6) and invalid ones (Figure 11)."""

import numpy as np
import pandas as pd

import ivbits
from reproduction.shared import (
    CONFOUNDING,
    PAPER,
    PROVEN,
    THRESHOLDS,
    capped,
    legend,
    panels,
    paper_estimates,
    top_of,
)
from reproduction.workspace import Record, Workspace

# The number of models, by (levels, rows). No rows means the exact table.
BATCHES = {
    "valid": {(2, 0): 200, (3, 0): 60, (4, 0): 40, (8, 0): 5, (2, 1000): 200},
    "invalid": {(2, 0): 200, (3, 0): 40, (4, 0): 20, (2, 1000): 200},
}


def _test(work: Workspace, family: str, levels: int, rows: int, seed: int) -> Record:
    model = getattr(ivbits.simulate, family)(levels=levels, confounding=CONFOUNDING, rng=seed)
    table = model.sample(rows, rng=seed) if rows else model.table
    budget = work.budget * (1 if levels == 2 else 0.2)
    found = ivbits.common_entropy(table, budget=budget)
    arms = table.joint[table.joint.any(axis=(1, 2))]
    given_z = arms / arms.sum(axis=(1, 2), keepdims=True)
    return {
        "confounding": model.confounding,
        **paper_estimates(table, work.grid, levels, seed),
        "lower": found.lower,
        "upper": found.upper,
        "proven": ivbits.falsify(table, model.confounding, budget=budget).falsified,
        "inequality": bool(given_z.max(axis=0).sum(axis=1).max() > 1 + 1e-12),
    }


def _study(work: Workspace, family: str, name: str) -> None:
    runs = work.runs(
        _test,
        (
            {"family": family, "levels": levels, "rows": rows, "seed": seed}
            for (levels, rows), count in BATCHES[family].items()
            for seed in work.seeds(count)
        ),
    )
    work.table(f"{name}_runs", runs, show=False)
    counts = runs[["rows", "levels"]].assign(models=1)
    for method in THRESHOLDS:
        counts[method] = runs[method] > runs.confounding
        counts[f"{method}_no_estimate"] = np.isinf(runs[method])
    counts[["proven", "inequality"]] = runs[["proven", "inequality"]]
    counts["witness_within_limit"] = runs.upper <= runs.confounding + 1e-9
    summary = counts.groupby(["rows", "levels"]).sum()
    summary["median_bracket"] = (runs.upper - runs.lower).groupby([runs.rows, runs.levels]).median()
    work.table(f"{family}_falsified", summary.reset_index())
    _draw(work, runs[runs.rows == 0], name)


def _draw(work: Workspace, runs: pd.DataFrame, name: str) -> None:
    figure, axes = panels(runs.levels.nunique())
    for panel, (levels, part) in zip(axes, runs.groupby("levels"), strict=True):
        values = part[["paper_3e-4", "lower", "upper"]].to_numpy()
        paper, lower, upper = capped(values, top_of(panel, values, part.confounding)).T
        panel.axline((0, 0), slope=1, color="black", lw=0.8, label="H(U): above it is falsified")
        panel.plot(part.confounding, paper, "x", color=PAPER, ms=4, label="Algorithm 1 at 3e-4")
        panel.vlines(part.confounding, lower, upper, color=PROVEN, lw=0.6)
        panel.plot(part.confounding, lower, ".", color=PROVEN, ms=4, label="Proven lower end, with bracket")
        panel.set(title=f"{levels} levels", xlabel="H(U) (bits)")
    axes[0].set_ylabel("CCE_IV (bits)")
    legend(figure)
    work.figure(name, figure)


def valid(work: Workspace) -> None:
    _study(work, "valid", "figure6")


def invalid(work: Workspace) -> None:
    _study(work, "invalid", "figure11")
