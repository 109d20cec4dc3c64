"""Trials that say whether a test rejects: no defiers, agreement, and placebo outcomes."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

import ivbits
from benchmarks.complier.designs import EFFECT, ROLES, counted
from ivbits.studies.monotonicity import monotonicity as of_study
from ivbits.tables.monotonicity import monotonicity as of_table

# With no declared order a rejection needs both orders to fail, which is rarer still.
DECLARED = {"z": [0, 1]}


def rejects(data):
    return (of_table if isinstance(data, ivbits.Table) else of_study)(data).p_value <= 0.05


def arms(rng, sizes, bins=10, spread=0.0, leak=0.0, ordered=True):
    """With no spread, no one is moved, so that every inequality is tight. With a leak, one arm moves the outcome."""
    z = np.repeat(np.arange(len(sizes)), sizes)
    x = rng.random(len(z)) < 0.4 + spread * rng.permutation(np.linspace(0, 1, len(sizes)))[z]
    y = np.digitize(rng.normal(size=len(z)) + x + leak * (z == 0), np.linspace(-1.5, 2.5, bins - 1))
    table = ivbits.Table.from_counts(counted(z, x, y, shape=(len(sizes), 2, bins)))
    return rejects(replace(table, instrument=replace(table.instrument, ordered=ordered)))


def clustered(rng):
    village = rng.integers(30, size=2000)
    luck = rng.normal(size=30)[village]
    x, y = luck + rng.normal(size=(2, 2000))
    rows = pd.DataFrame({"z": village % 2, "x": x > 0, "y": y, "g": village})
    return rejects(ivbits.tabulate(rows, **ROLES, cluster="g", bins={"y": "q10"}, levels=DECLARED))


def given_covariates(rng, leak=0.0):
    """The covariates move the instrument, the treatment and the outcome, and the instrument moves no one."""
    age, size, hidden, noise = rng.normal(size=(4, 3000))
    shift = age + size**2 / 2
    z, x = rng.random(3000) < expit(shift - 0.5), shift + hidden > 0.5
    rows = pd.DataFrame(
        {"z": z.astype(int), "x": x, "y": shift + x + hidden + noise + leak * z, "age": age, "size": size}
    )
    return rejects(ivbits.adjust(rows, **ROLES, covariates=["age", "size"], levels=DECLARED, repeats=1))


def variants(rng, planted, strength=0.14, rows=5000):
    """Return the complier effect of 30 variants, of which the first few reach the outcome directly."""
    alleles = rng.binomial(2, 0.3, (rows, 30))
    hidden, first, second = rng.normal(size=(3, rows))
    x = strength * alleles.sum(axis=1) + hidden + first
    y = EFFECT * x + 0.2 * alleles[:, :planted].sum(axis=1) + hidden + second
    frame = pd.DataFrame(alleles).add_prefix("g")
    study = ivbits.adjust(frame.assign(x=x, y=y), instrument=list(frame), treatment="x", outcome="y")
    return ivbits.complier_effect(study)


def disagree(rng):
    return variants(rng, 0, strength=0.05, rows=2000).agreement_p_value <= 0.05


def all_five(rng):
    return variants(rng, 5).outliers == tuple(f"g{at}" for at in range(5))


def placebo(rng):
    age, hidden, noise = rng.normal(size=(3, 1500))
    z = rng.random(1500) < expit(age**2 - 1)
    before = np.where(rng.random(1500) < 0.2, np.nan, age**2 + hidden)
    rows = pd.DataFrame({"z": z, "x": z + hidden, "y": noise, "age": age, "before": before})
    return bool(
        ivbits.balance(
            ivbits.adjust(rows, **ROLES, covariates="age", placebos="before", repeats=1)
        ).failed_placebos
    )


LEVEL = {
    "no defiers: 2 arms of 1,000": (partial(arms, sizes=[1000, 1000]), 1000),
    "no defiers: arms of 40 and 2,000": (partial(arms, sizes=[40, 2000]), 1000),
    "no defiers: 30 judges of 300": (partial(arms, sizes=[300] * 30, bins=2), 300),
    "no defiers: 30 clusters": (clustered, 300),
    "no defiers: given covariates": (given_covariates, 100),
    "agreement: 30 weak variants": (disagree, 60),
    "a placebo outcome": (placebo, 100),
}
POWER = {
    "no defiers: one of 30 judges moves the outcome": (
        partial(arms, sizes=[300] * 30, spread=0.3, leak=0.75, ordered=False),
        100,
    ),
    "no defiers: a leak, given covariates": (partial(given_covariates, leak=0.5), 30),
    "exactly the 5 pleiotropic variants of 30": (all_five, 30),
}
