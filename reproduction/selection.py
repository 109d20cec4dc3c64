"""Picking the valid candidates: one of two (Figure 7), one of three (Figure 8), two of three (Figure 9)."""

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

FIGURES = {(2, 1): "figure7", (3, 1): "figure8", (3, 2): "figure9"}
# The number of models, by (candidates, valid, levels, rows). No rows means the exact table.
BATCHES = {
    (2, 1, 2, 0): 100,
    (2, 1, 3, 0): 20,
    (2, 1, 4, 0): 10,
    (2, 1, 8, 0): 3,
    (3, 1, 2, 0): 30,
    (3, 1, 3, 0): 5,
    (3, 2, 2, 0): 30,
    (3, 2, 3, 0): 5,
    (2, 1, 2, 1000): 60,
    (2, 1, 2, 10_000): 60,
    (2, 1, 3, 10_000): 10,
}


def _select(work: Workspace, candidates: int, valid: int, levels: int, rows: int, seed: int) -> Record:
    model = ivbits.simulate.candidates(
        count=candidates, valid=valid, levels=levels, confounding=CONFOUNDING, rng=seed
    )
    ranking = ivbits.rank(
        model.rows(rows, rng=seed) if rows else model.distribution(),
        probability=None if rows else "probability",
        candidates=model.candidates,
        treatment="x",
        outcome="y",
        budget=work.budget * 0.2,
    )
    grid = work.grid if levels < 8 else work.grid // 5
    scores = pd.DataFrame(
        {
            name: {**paper_estimates(entry.table, grid, levels, seed), "proven": entry.estimate}
            for name, entry in ranking.candidates.items()
        }
    )
    sound = scores.columns.isin(model.valid)
    record = {}
    for method, row in scores.iterrows():
        # A candidate that was set aside as constant has no score, which counts as a miss.
        record[f"{method}_valid"] = max(row[sound], default=np.inf)
        record[f"{method}_invalid"] = min(row[~sound], default=np.inf)
    return record | {
        "picked": ranking.best is not None and set(ranking.order[:valid]) == set(model.valid),
        "valid_unlinked": any(not ranking.candidates[name].relevant for name in scores.columns[sound]),
        "settled": all((a, b) in ranking.settled for a in model.valid for b in scores.columns[~sound]),
    }


def selection(work: Workspace) -> None:
    design = ["candidates", "valid", "levels", "rows"]
    runs = work.runs(
        _select,
        (
            dict(zip([*design, "seed"], (*batch, seed), strict=True))
            for batch, count in BATCHES.items()
            for seed in work.seeds(count)
        ),
    )
    work.table("selection_runs", runs, show=False)
    counts = runs[design].assign(models=1)
    for method in THRESHOLDS:
        counts[method] = runs[f"{method}_valid"] < runs[f"{method}_invalid"]
        counts[f"{method}_no_estimate"] = np.isinf(runs[[f"{method}_valid", f"{method}_invalid"]]).all(axis=1)
    counts["by_estimate_alone"] = runs.proven_valid < runs.proven_invalid
    counts[["rank", "valid_unlinked", "settled"]] = runs[["picked", "valid_unlinked", "settled"]]
    work.table("selection", counts.groupby(design, sort=False).sum().reset_index())
    for (candidates, valid), part in runs[runs.rows == 0].groupby(["candidates", "valid"]):
        _draw(work, part, FIGURES[candidates, valid])


def _draw(work: Workspace, runs: pd.DataFrame, name: str) -> None:
    columns = runs.levels.nunique()
    figure, axes = panels(columns, rows=2)
    methods = {"paper_3e-4": "Algorithm 1 at 3e-4 (bits)", "proven": "Proven lower end (bits)"}
    for row, (method, label) in enumerate(methods.items()):
        for column, (levels, part) in enumerate(runs.groupby("levels")):
            panel = axes[row * columns + column]
            values = part.sort_values("proven_valid")[[f"{method}_valid", f"{method}_invalid"]].to_numpy()
            sound, unsound = capped(values, top_of(panel, values)).T
            panel.plot(sound, "o", color=PROVEN, ms=3, label="Highest score of a valid candidate")
            panel.plot(unsound, "x", color=PAPER, ms=4, label="Lowest score of an invalid one")
            panel.set(title="" if row else f"{levels} levels", xlabel="Models" * row, xticks=[])
        axes[row * columns].set_ylabel(label)
    legend(figure)
    work.figure(name, figure)
