"""Check the ranking's statistical claims by simulation."""

from functools import partial

import numpy as np
import pandas as pd

import ivbits
from ivbits.data.candidates import tabulate_candidates
from ivbits.tables.relevance import relevance

ROLES = {"treatment": "x", "outcome": "y"}
rank = partial(ivbits.rank, candidates=["z1", "z2"], budget=0.3, **ROLES)


def noise(design, trials):
    """How often pure noise passes the test of relevance. The level is 5%, since 0.1% is too rare to count."""
    random, passed = np.random.default_rng(0), 0
    for _ in range(trials):
        n, options = 2000, {}
        if design == "sparse":
            n = 80
            z1, z2, x, y = random.choice(4, (4, n), p=[0.55, 0.3, 0.1, 0.05])
        elif design == "clustered":
            z1, z2, x, y = random.random((4, n)) < random.beta(1, 1, (4, 40)).repeat(n // 40, axis=1)
            options = {"cluster": "site"}
        else:
            z1, z2, x, y = random.integers(2, size=(4, n))
            options = {"weight": "w"} if design == "weighted" else {}
        rows = pd.DataFrame({"z1": z1, "z2": z2, "x": x, "y": y, "w": random.lognormal(size=n)})
        rows["site"] = np.arange(n) // 50
        counted = tabulate_candidates(rows, candidates=["z1", "z2"], joint=True, **ROLES, **options)
        passed += relevance(counted.usable["z1"], 0.05, random).p_value <= 0.05
    return {"check": f"noise, {design}", "trials": trials, "passes at 5%": passed}


def coverage(n, levels, trials):
    """How often a limit misses the exact table's bracket, and how often a settled ordering is not the true one."""
    counts = np.zeros(3, int)
    for seed in range(trials):
        model = ivbits.simulate.candidates(levels=levels, rng=seed)
        truth = rank(model.distribution(), probability="probability").candidates
        found = rank(model.rows(n, rng=seed), rng=seed)
        missed = any(
            entry.interval[0] > truth[name].upper or entry.interval[1] < truth[name].lower
            for name, entry in found.candidates.items()
        )
        counts += missed, len(found.settled), sum(truth[a].lower >= truth[b].upper for a, b in found.settled)
    figures = zip(("a limit misses", "settled", "settled wrongly"), counts.tolist(), strict=True)
    return {"check": f"coverage, {levels} levels, {n:,} rows", "trials": trials, **dict(figures)}


def level_count(first, second, trials, n=2000):
    """Give z1 eight levels of which only the parity matters, and z2 two. The arguments are their direct effects."""
    random, found = np.random.default_rng(0), []
    for seed in range(trials):
        z1, z2 = random.integers(8, size=n), random.integers(2, size=n)
        x = random.random(n) < 0.25 + 0.25 * (z1 % 2 + z2)
        y = random.random(n) < 0.3 + 0.2 * x + first * (z1 % 2) + second * z2
        ranking = rank(pd.DataFrame({"z1": z1, "z2": z2, "x": x, "y": y}), budget=0.03, rng=seed)
        many, few = ranking.candidates["z1"], ranking.candidates["z2"]
        found.append(
            (
                many.lower < few.lower,
                ranking.best == "z1",
                len(ranking.settled),
                (many.lower - few.lower) / trials,
                (many.estimate - few.estimate) / trials,
            )
        )
    names = ("first as given", "first by estimate", "settled", "excess as given", "excess of estimate")
    figures = zip(names, np.sum(found, axis=0).round(3).tolist(), strict=True)
    return {
        "check": f"8 levels against 2, direct effects {first} and {second}",
        "trials": trials,
        **dict(figures),
    }


def run(quick: bool) -> list[dict]:
    """Return one row for each check."""
    scale = 1 if quick else 20
    return [
        *(noise(design, 20 * scale) for design in ("dense", "sparse", "weighted", "clustered")),
        *(coverage(n, 2, 5 * scale) for n in (300, 10_000, 1_000_000)),
        *(level_count(*effects, 2 * scale) for effects in ((0, 0.1), (0, 0), (0.15, 0.15))),
    ]
