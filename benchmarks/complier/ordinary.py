"""Ordinary designs with a known effect. Each draws its rows, and returns them with the options of `adjust`.

Unless its name says otherwise, a design's truth is linear, and the effect is the same for everyone.
"""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

EFFECT = 0.5


def measured(rng, z, shift=0.0, *, luck=0.0, strength=1.0, effect=EFFECT, spread=1.0, **columns):
    """A continuous treatment. `shift` moves it and the outcome, and a hidden factor, part of it `luck`, moves both."""
    hidden, first, second = rng.normal(size=(3, len(z))) * spread
    x = strength * z + 0.5 * shift + hidden + luck + first
    return pd.DataFrame({"z": z, "x": x, "y": effect * x + shift + hidden + luck + second, **columns})


def offered(rng, z, shift=0.0, *, effect=EFFECT, **columns):
    """A binary treatment. Six in ten comply, and those who would be treated anyway have better outcomes."""
    resistance = rng.random(len(z))
    x = 1 * (resistance < 0.15 + 0.6 * z)
    y = effect * x + shift - 2 * resistance + rng.normal(size=len(z))
    return pd.DataFrame({"z": 1 * z, "x": x, "y": y, **columns})


def blocks(rng, varying=False):
    """Blocks of 2 to 10, in which about half are drawn. If effects vary, they grow with a block's size."""
    sizes = np.tile([2, 2, 2, 3, 4, 6, 10], 50)
    block = np.repeat(np.arange(len(sizes)), sizes)
    place = np.arange(len(block)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    effect = EFFECT + varying * 0.3 * (sizes[block] - sizes[block].mean())
    rows = offered(
        rng, place < sizes[block] // 2, rng.normal(size=len(sizes))[block], effect=effect, block=block
    )
    return rows, {"fixed_effects": "block"}


def pairs_and_age(rng):
    pair = np.arange(600) // 2
    age = rng.normal(size=300)[pair] + rng.normal(size=600)
    rows = offered(rng, np.arange(600) % 2, age + rng.normal(size=300)[pair], pair=pair, age=age)
    return rows, {"fixed_effects": "pair", "covariates": "age"}


def factors(rng):
    levels = rng.integers(12, size=(4, 300))
    shift = np.take_along_axis(rng.normal(size=(4, 12)), levels, 1).sum(axis=0)
    rows = measured(rng, shift + rng.normal(size=300), shift, **dict(zip("abcd", levels, strict=True)))
    return rows, {"fixed_effects": list("abcd")}


def panel(rng, units=100, years=8):
    """The instrument and the errors both persist within a unit."""
    unit, year = np.divmod(np.arange(units * years), years)
    z, luck = rng.normal(size=(2, units, years)).cumsum(axis=2).reshape(2, -1) / 2
    shift = 3 * rng.normal(size=units)[unit] + rng.normal(size=years)[year]
    rows = measured(rng, z + shift, shift, luck=luck / 2, unit=unit, year=year)
    return rows, {"fixed_effects": ["unit", "year"], "cluster": "unit"}


def judges(rng, count=120, cases=30, spread=0.15, leniency=False, clustered=True, varying=False):
    """Four judges to a court. If effects vary, they fall with resistance, about the middle of the judges' range."""
    judge = np.repeat(np.arange(count), rng.integers(cases // 2, cases * 3 // 2 + 1, count))
    court, resistance = judge // 4, rng.random(len(judge))
    x = 1 * (resistance < 0.5 + spread * rng.uniform(-1, 1, count)[judge] * 3**0.5)
    effect = EFFECT + varying * 2 * (0.5 - resistance)
    y = effect * x + rng.normal(size=count)[court] - 3 * resistance + 0.5 * rng.normal(size=len(x))
    others = (np.bincount(judge, x)[judge] - x) / (np.bincount(judge)[judge] - 1)
    rows = pd.DataFrame({"z": others if leniency else judge, "x": x, "y": y, "judge": judge, "court": court})
    return rows, {"fixed_effects": "court"} | ({"cluster": "judge"} if clustered else {})


def sites(rng, varying=False):
    site = np.arange(3000) % 4
    z = rng.random(3000) < np.array([0.5, 0.3, 0.1, 0.9])[site]
    effect = EFFECT + varying * np.array([-1.5, -0.5, 1, 1])[site]
    return offered(rng, z, site, effect=effect, site=site), {"fixed_effects": "site"}


def covariates(rng, rows=500, count=5, selection=0.7, varying=False, binary=True):
    """The covariates move the instrument, unless `selection` is 0, and the outcome."""
    v, names = rng.normal(size=(count, rows)), [f"v{at}" for at in range(count)]
    index, columns = v.sum(axis=0) / count**0.5, dict(zip(names, v, strict=True))
    if not binary:
        return measured(rng, selection * index + rng.normal(size=rows), index, **columns), {
            "covariates": names
        }
    z = rng.random(rows) < expit(selection * index - 0.5)
    return offered(rng, z, index, effect=EFFECT + varying * index, **columns), {"covariates": names}


def villages(rng, count=20, assigned=False):
    """Clusters of unequal sizes, which share their luck, and half of the instrument or, if `assigned`, all of it."""
    sizes = np.linspace(1, 3, count)
    village = rng.choice(count, 50 * count, p=sizes / sizes.sum())
    luck, age = 0.4 * rng.normal(size=count)[village], rng.normal(size=len(village))
    z = 3.0 * (village % 2) if assigned else rng.normal(size=count)[village] + rng.normal(size=len(village))
    return measured(rng, z, age, luck=luck, village=village, age=age), {
        "cluster": "village",
        "covariates": "age",
    }


def two_ways(rng):
    firm, year = rng.integers(40, size=(2, 1600))
    z, luck = 0.5 * (rng.normal(size=(2, 40))[:, firm] + rng.normal(size=(2, 40))[:, year])
    rows = measured(rng, z + rng.normal(size=1600), luck=luck / 2, firm=firm, year=year)
    return rows, {"cluster": ["firm", "year"]}


def weighted(rng, spread=1.0):
    age = rng.normal(size=2000)
    rows = measured(rng, age + rng.normal(size=2000), age, age=age, w=rng.lognormal(0, spread, 2000))
    return rows, {"covariates": "age", "weight": "w"}


def discontinuity(rng):
    score = rng.uniform(-1, 1, 1000)
    return offered(rng, score > 0, 2 * score, score=score), {"covariates": "score", "linear": True}


def instruments(rng, count, concentration, rows=1000, unequal=False, clusters=0):
    """`concentration` is that of all the instruments together. The errors have a correlation of 0.5."""
    z, names = rng.normal(size=(count, rows)), [f"z{at}" for at in range(count)]
    cluster, luck = np.arange(rows) % (clusters or 1), 0.0
    if clusters:
        z, luck = (
            0.8 * z + 0.6 * rng.normal(size=(count, clusters))[:, cluster],
            0.3 * rng.normal(size=clusters)[cluster],
        )
    spread, strength = (
        np.sqrt(0.3 + 0.7 * z[0] ** 2) if unequal else 1.0,
        (2 * concentration / rows / count) ** 0.5,
    )
    frame = measured(rng, z.sum(axis=0), luck=luck, strength=strength, spread=spread, cluster=cluster)
    frame = frame.join(pd.DataFrame(z.T, columns=names))
    return frame, {"instrument": names} | ({"cluster": "cluster"} if clusters else {})


ONE, LATE, SEVERAL = ("anderson_rubin",), ("aipw",), ("two_stage", "jive", "likelihood_ratio")
# Each design, with the peers that have its estimand.
DESIGNS = {
    "Blocks of 2 to 10": (blocks, LATE),
    "Blocks, effects grow with size": (partial(blocks, varying=True), LATE),
    "Pairs, and a covariate": (pairs_and_age, ONE),
    "Four factors of 12 levels, 300 rows": (factors, ONE),
    "Panel, 100 units by 8 years": (panel, ONE),
    "Four sites, unequal chances": (sites, LATE),
    "Four sites, effects vary": (partial(sites, varying=True), LATE),
    "Trial, 5 covariates, 500 rows": (partial(covariates, selection=0), ONE),
    "5 covariates set the chance": (covariates, LATE),
    "5 covariates, effects vary": (partial(covariates, rows=1000, varying=True), LATE),
    "5 covariates, continuous instrument": (partial(covariates, binary=False), ONE),
    "Discontinuity, linear": (discontinuity, ONE),
    "20 clusters": (villages, ONE),
    "20 clusters, assigned whole": (partial(villages, assigned=True), ONE),
    "Two-way clusters, 40 by 40": (two_ways, ONE),
    "Log-normal weights": (weighted, ONE),
    "120 judges": (partial(judges, clustered=False), SEVERAL),
    "120 judges, clustered by judge": (judges, SEVERAL[:2]),
    "120 judges, clustered, effects vary": (partial(judges, varying=True), SEVERAL[:2]),
    "120 weak judges, as a leniency": (partial(judges, spread=0.1, leniency=True), ONE),
    "40 judges, clustered by judge": (partial(judges, count=40, cases=80), SEVERAL[:2]),
    "1,200 judges of 6 cases": (partial(judges, count=1200, cases=6, spread=0.2, clustered=False), ()),
    **{
        f"{count} {strength}": (
            partial(instruments, count=count, concentration=size),
            SEVERAL if count > 1 else ONE,
        )
        for count in (1, 5, 30, 200)
        for strength, size in (("irrelevant", 0), ("weak", 10 * count**0.5), ("strong", 100 + 20 * count))
    },
    "30 weak, unequal variances": (partial(instruments, count=30, concentration=55, unequal=True), SEVERAL),
    "30 strong, 50 clusters": (partial(instruments, count=30, concentration=700, clusters=50), SEVERAL[:2]),
}
