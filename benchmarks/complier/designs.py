"""Trials that say whether the confidence set misses a known effect."""

import numpy as np
import pandas as pd

import ivbits
from benchmarks.studies import Design

ROLES = {"instrument": "z", "treatment": "x", "outcome": "y"}
EFFECT = 0.5


def misses(found, truth=EFFECT):
    return not any(lower <= truth <= upper for lower, upper in found.confidence_set)


def counted(*axes, shape):
    counts = np.zeros(shape)
    np.add.at(counts, tuple(np.asarray(axis, int) for axis in axes), 1)
    return counts


def rare_events(rng):
    """A tenth of 300 people are in one arm, and 5% have the event, whatever their treatment."""
    z = np.arange(300) < 30
    x, y = rng.random(300) < 0.2 + 0.6 * z, rng.random(300) < 0.05
    return misses(ivbits.complier_effect(ivbits.Table.from_counts(counted(z, x, y, shape=(2, 2, 2)))), 0)


def judges(rng, count=50, cases=100):
    """Detention raises the risk by 0.6 for those whom the lenient judges detain, and lowers it for the rest."""
    leniency = np.linspace(0.3, 0.7, count)
    z, resistance = np.repeat(np.arange(count), cases), rng.random(count * cases)
    x = resistance < leniency[z]
    y = rng.random(len(z)) < np.where(x == (resistance < 0.5), 0.8, 0.2)
    table = ivbits.Table.from_counts(counted(rng.integers(10, size=len(z)), z, x, y, shape=(10, count, 2, 2)))
    return misses(ivbits.complier_effect(table), 0)


def opposite_effects(rng):
    """Two weak instruments move different people, whose effects are 2 above and 2 below the average."""
    z, (first, second) = rng.normal(size=(600, 2)), rng.normal(size=(2, 600))
    spread = np.sqrt(0.3 + 0.7 * z[:, 0] ** 2)
    x = z @ [0.11, 0.11] + spread * first
    y = EFFECT * x + z @ [-0.22, 0.22] + spread * (0.5 * first + 0.75**0.5 * second)
    rows = pd.DataFrame({"a": z[:, 0], "b": z[:, 1], "x": x, "y": y})
    return misses(ivbits.complier_effect(ivbits.adjust(rows, **{**ROLES, "instrument": ["a", "b"]})))


def two_samples(rng):
    uptake = np.linspace(0.4, 0.6, 10)
    first, second = rng.binomial(100, uptake), rng.binomial(300, 0.1 + EFFECT * uptake)
    table = ivbits.Table.from_two_samples(np.c_[100 - first, first], np.c_[300 - second, second])
    return misses(ivbits.complier_effect(table))


def people(rng, z, luck=0.0, strength=0.3, **columns):
    hidden = rng.normal(size=len(z)) + luck
    x = strength * z + hidden + rng.normal(size=len(z))
    return pd.DataFrame({"z": z, "x": x, "y": EFFECT * x + 2 * hidden + rng.normal(size=len(z)), **columns})


def villages(rng):
    """Whole villages of unequal sizes are assigned, within pairs, and people have log-normal weights."""
    village = rng.choice(20, 2000, p=np.arange(3, 23) / 250)
    z, luck = village % 2, rng.normal(size=20)[village]
    x = rng.random(2000) < 0.3 + 0.4 * z
    y = rng.random(2000) < 0.25 + EFFECT * x + 0.2 * np.tanh(luck)
    rows = pd.DataFrame(
        {"z": z, "x": x, "y": y, "g": village, "pair": village // 2, "w": rng.lognormal(size=2000)}
    )
    return misses(
        ivbits.complier_effect(ivbits.tabulate(rows, **ROLES, cluster="g", covariates="pair", weight="w"))
    )


def siblings(rng, variants=10):
    """Families of three share both their variants and their luck, so only a comparison within one is sound."""
    family = np.repeat(np.arange(300), 3)
    luck = rng.normal(size=300)[family]
    z = rng.normal(size=(900, variants)) + luck[:, None]
    names = [f"z{at}" for at in range(variants)]
    rows = people(rng, z.sum(axis=1), luck, 0.08, family=family, **dict(zip(names, z.T, strict=True)))
    study = ivbits.adjust(rows, **{**ROLES, "instrument": names}, fixed_effects="family", repeats=1)
    return misses(ivbits.complier_effect(study))


def curved(rng, design=Design(selection=2, strength=1)):  # noqa: B008
    return misses(ivbits.complier_effect(design.study(1500, rng, outcome="amount", repeats=1)), design.effect)


def hidden_twin(rng):
    """A hidden twin of the covariate moves the instrument and the outcome, which puts the truth on the bound."""
    seen, twin, noise = rng.normal(size=(3, 1500))
    rows = people(rng, 0.4 * (seen + twin) + noise, strength=1, seen=seen)
    rows["y"] += seen + twin
    study = ivbits.adjust(rows, **ROLES, covariates="seen", repeats=1)
    return misses(ivbits.complier_effect(study, like="seen"))


PUBLIC = {
    "rare events in a small arm": (rare_events, 1000),
    "50 judges, opposite effects": (judges, 500),
    "2 weak instruments, opposite effects": (opposite_effects, 300),
    "two samples, 10 weak arms": (two_samples, 1000),
    "20 villages in pairs, weighted": (villages, 400),
    "10 variants within families of 3": (siblings, 100),
    "curved covariates, poor overlap": (curved, 100),
    "a hidden twin, on the bound": (hidden_twin, 100),
}
