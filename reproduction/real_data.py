"""The studies of real data: Pima (section 6.5), and schooling and colonial origins (Table 2)."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import click
import numpy as np
import pandas as pd

import ivbits
from ivbits import Cuts
from reproduction.shared import paper_estimates
from reproduction.workspace import Record, Workspace


@dataclass(frozen=True)
class Study:
    """One comparison of two candidates, with the paper's cuts and number of hidden states.

    `printed` has each candidate's score in the paper. `shuffles` is how often to rescore the candidates with
    the outcome dealt out at random, to show what noise alone scores in so few rows. `thinning` divides the
    number of values of each β, for a table on which the whole sweep is slow.
    """

    name: str
    file: str
    printed: Mapping[str, float]
    treatment: str
    outcome: str
    bins: Mapping[str, Cuts]
    states: int
    shuffles: int = 0
    thinning: int = 1

    def __call__(self, work: Workspace) -> None:
        if work.data is None or not (path := work.data / self.file).is_file():
            where = "no --data folder was given" if work.data is None else f"it is not in {work.data}"
            click.echo(f"Skipped: this study needs {self.file}, and {where}.")
            return
        # Another file under the same name must not get these runs.
        name = f"{self.name}-{hashlib.sha256(path.read_bytes()).hexdigest()[:12]}"
        try:
            ranked = work.once(name, lambda: self._rank(work, path))
        except ivbits.InputError as error:
            raise click.UsageError(f"{path} cannot be used: {error}") from None
        click.echo(ranked["summary"])
        rows = []
        for entry in ranked["candidates"]:
            table = self._table(path, entry["name"])
            searched = work.once(
                f"{name}-{entry['name']}",
                lambda table=table: paper_estimates(table, work.grid // self.thinning, self.states),
            )
            filled = {"filled_cells": np.count_nonzero(table.counts), "printed": self.printed[entry["name"]]}
            rows.append({"name": entry["name"], **filled, **searched, **entry})
        work.table(self.name, pd.DataFrame(rows))
        shuffled = [
            work.once(f"{name}-shuffle-{seed}", lambda seed=seed: self._shuffled(work, path, seed))
            for seed in work.seeds(self.shuffles)
        ]
        if shuffled:
            spread = pd.DataFrame(shuffled).quantile([0, 0.25, 0.5, 0.75, 1], interpolation="nearest")
            work.table(f"{self.name}_shuffled", spread.reset_index(names="quantile"))

    def _rank(self, work: Workspace, path: Path) -> Record:
        roles = {"candidates": list(self.printed), "treatment": self.treatment, "outcome": self.outcome}
        ranking = ivbits.rank(path, **roles, bins=self.bins, budget=work.budget)
        return {"summary": ranking.summary(), "candidates": ranking.to_dict()["candidates"]}

    def _table(self, data: Path | pd.DataFrame, candidate: str) -> ivbits.Table:
        merged = [self.treatment, *(other for other in self.printed if other != candidate)]
        return ivbits.tabulate(
            data, instrument=candidate, treatment=merged, outcome=self.outcome, bins=self.bins
        )

    def _shuffled(self, work: Workspace, path: Path, seed: int) -> Record:
        rows = pd.read_stata(path)
        rows[self.outcome] = np.random.default_rng(seed).permutation(rows[self.outcome].to_numpy())
        return {
            candidate: ivbits.common_entropy(self._table(rows, candidate), budget=0.1 * work.budget).lower
            for candidate in self.printed
        }


PIMA = Study(
    "pima",
    "pima.csv",
    printed={"Insulin": 0.66, "BMI": 0.91},
    treatment="Glucose",
    outcome="BloodPressure",
    bins={
        "Glucose": Cuts([125], within=(0, 200)),
        "BloodPressure": Cuts([80], within=(0, 200)),
        "Insulin": Cuts([85], within=(0, 400)),
        "BMI": Cuts([30], within=(0, 70)),
    },
    states=4,
)
# The printed scores follow the labels of Table 2. The text beside it names the candidates the other way round.
COLONIAL = Study(
    "colonial",
    "ajrcomment.dta",
    printed={"latitude": 1.318, "logmort0": 2.297},
    treatment="risk",
    outcome="loggdp",
    bins={
        "logmort0": Cuts([4, 6], closed="left"),
        "loggdp": Cuts([7, 8, 9], closed="left"),
        "risk": Cuts([5, 6, 7, 8], closed="left"),
        "latitude": Cuts([0.1, 0.2, 0.3, 0.4], closed="left"),
    },
    states=10,
    shuffles=30,
)
SCHOOLING = Study(
    "schooling",
    "ak91.csv.gz",
    printed={"quarter_of_birth": 0.820, "year_of_birth": 2.945},
    treatment="years_of_schooling",
    outcome="log_wage",
    bins={"log_wage": Cuts(range(-2, 11)), "years_of_schooling": Cuts([12, 16], closed="left")},
    states=20,
    thinning=2,
)
