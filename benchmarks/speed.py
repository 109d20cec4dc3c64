"""The engine against other ways to the same answer, timed side by side."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import ivbits
from benchmarks.scip import scip_effect
from benchmarks.sweep import numpy_sweep_seconds
from ivbits.core.estimand import Estimand
from ivbits.optimize.work import Work
from ivbits.tables.budget import is_large
from ivbits.tables.extremes import extremes
from ivbits.tables.model.assumptions import EntropyLimit, ModelClass
from ivbits.tables.model.goal import Effort
from ivbits.tables.regions.region import as_given


def timed(function, *arguments, **keywords):
    start = time.perf_counter()
    result = function(*arguments, **keywords)
    return time.perf_counter() - start, result


def row(work, against, ours, theirs, **more):
    """Compare the median times."""
    ours, theirs = float(np.median(ours)), float(np.median(theirs))
    return {
        "work": work,
        "against": against,
        "seconds": ours,
        "theirs": theirs,
        "speedup": theirs / ours,
        **more,
    }


def models(levels, count, **options):
    return [
        ivbits.simulate.valid(levels=levels, confounding=(0.05, 0.9), rng=seed, **options)
        for seed in range(count)
    ]


def one_state_effect(table, confounding):
    """Solve the program that `scip_effect` does, to the same gap, building it included."""
    effort = Effort(first_gap=1e-4, stages=1, witnesses=False, by_rank=False)
    return extremes(
        Estimand.of(table),
        as_given(table),
        ModelClass(entropy=EntropyLimit(confounding)),
        lambda: Work(1e6),
        effort,
        at_once=is_large(table),
    ).outer


def against_sweep(count):
    drawn = models(2, count)
    ours = [timed(ivbits.common_entropy, model.table)[0] for model in drawn]
    return row("binary bracket", "NumPy sweep", ours, numpy_sweep_seconds(drawn[0].table.joint, 2, 200))


def against_scip(levels, count, cuts):
    """Both times include building the program."""
    drawn = models(levels, count)
    ours, found = zip(*(timed(one_state_effect, m.table, m.confounding) for m in drawn), strict=True)
    theirs, expected = zip(
        *(timed(scip_effect, m.table.joint, m.confounding, cuts=cuts) for m in drawn), strict=True
    )
    difference = np.abs(np.array(found) - expected).max()
    against = "SCIP, with the implied rows" if cuts else "SCIP"
    return row(f"outer bounds, {levels} levels", against, ours, theirs, worst_difference=difference)


def against_dit(levels, count):
    """Most of the default budget goes on the proof, which dit does not give, so a tenth of it is timed too."""
    import dit
    from dit.multivariate import exact_common_information

    joints = np.random.default_rng(levels).dirichlet(np.ones(levels**2), count).reshape(-1, levels, levels)
    theirs, values = zip(
        *(timed(exact_common_information, dit.Distribution.from_ndarray(j)) for j in joints), strict=True
    )
    for budget in (1, 0.1) if levels == 4 else (1,):
        ours, found = zip(*(timed(ivbits.common_entropy, j, budget=budget) for j in joints), strict=True)
        yield row(
            f"common entropy, {levels}×{levels}, budget {budget}",
            "dit",
            ours,
            theirs,
            worst_difference=max(one.upper - value for one, value in zip(found, values, strict=True)),
            theirs_below_proof=max(one.lower - value for one, value in zip(found, values, strict=True)),
        )


def curve(count):
    ours, theirs = [], []
    for model in models(2, count):
        thetas = np.linspace(model.confounding, 1, 50)
        ours.append(timed(ivbits.sensitivity, model.table, confounding_values=thetas, leakage_values=0)[0])
        theirs.append(sum(timed(ivbits.bounds, model.table, theta)[0] for theta in thetas[::2]))
    return row("50-point curve", "25 calls of bounds", ours, theirs)


def strata(count):
    def cost(strata):
        drawn = models(2, count, strata=strata)
        return [timed(ivbits.bounds, m.sample(50_000, rng=0), m.confounding)[0] for m in drawn]

    return row("bounds, 50 strata", "5 strata", cost(50), cost(5))


def whole_process(count):
    """Time `ivbits analyze` on each binary example trial."""

    def seconds(*command):
        return timed(subprocess.run, [sys.executable, *command], check=True, stdout=subprocess.DEVNULL)[0]

    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for name, confounding in (("vitamin_a", 0.1), ("flu", 0.3), ("lipid", 0.5), ("drug", 0.85)):
            counts, path = ivbits.example(name).counts, Path(folder, "trial.csv")
            people = np.repeat(list(np.ndindex(counts.shape)), counts.ravel().astype(int), axis=0)
            np.savetxt(path, people, "%d", ",", header="z,x,y", comments="")
            options = f"--instrument z --treatment x --outcome y --confounding {confounding}".split()
            pairs = [
                (
                    seconds("-m", "ivbits", "analyze", os.fspath(path), *options),
                    seconds("-c", "import pandas, scipy.stats"),
                )
                for _ in range(count)
            ]
            rows.append(
                row(f"ivbits analyze, {name}", "importing pandas and scipy.stats", *zip(*pairs, strict=True))
            )
    return rows


def run(quick: bool) -> list[dict]:
    """Return one row for each comparison."""
    few, many = (1, 5) if quick else (5, 30)
    for model in (*models(2, 1), *models(3, 1)):  # Loads the solvers.
        ivbits.bounds(model.table, model.confounding)
    return [
        against_sweep(many),
        *(one for levels in ((2,) if quick else (2, 3, 4)) for one in against_dit(levels, min(few, 3))),
        *(against_scip(levels, many, cuts) for levels in (2, 3) for cuts in (False, True)),
        curve(few),
        strata(min(few, 3)),
        *whole_process(few),
    ]
