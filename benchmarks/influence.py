"""Limits on influence, for exact tables: reference values, soundness, gaps, and width against Theorem 4.2."""

from functools import partial

import numpy as np

import ivbits
from benchmarks import influence_cases
from ivbits import simulate
from ivbits.tables.paper.theorem import information_bounds

LEAK = (0.01, 0.3)
# Each family's options for a continuous U, its simulator for a discrete one, and what is asked of its tables.
FAMILIES = {
    "a total": ({}, simulate.valid, {}),
    "separate limits": ({}, simulate.valid, {}),
    "risk ratio": ({}, simulate.valid, {"estimand": "risk_ratio"}),
    "effect on the treated": ({}, simulate.valid, {"estimand": "effect_on_treated"}),
    "three strata": ({"strata": 3}, partial(simulate.valid, strata=3), {}),
    "no instrument": ({"exchangeable": False}, simulate.confounded, {}),
    "not exchangeable": ({"exchangeable": False}, simulate.confounded, {"exchangeable": False}),
    "leakage": ({"leakage": LEAK}, partial(simulate.weakly_invalid, leakage=LEAK), {}),
    "no defiers": ({"no_defiers": True}, partial(simulate.valid, no_defiers=True), {"no_defiers": True}),
    "with a limit on entropy": (None, simulate.valid, {}),
}


def exact(name):
    return ivbits.Table.from_probabilities(ivbits.example(name).joint)


def reference():
    """Return the largest distance from a reference value."""
    least, bounds = [], []
    for name, exchangeable, expected in influence_cases.LEAST:
        found = ivbits.least_influence(exact(name), exchangeable=exchangeable)
        least += [found.lower - expected, found.upper - expected]
    for name, exchangeable, limit, expected in influence_cases.BOUNDS:
        found = ivbits.bounds(exact(name), influence=limit, exchangeable=exchangeable)
        bounds += np.subtract((found.lower, found.upper), expected).tolist()
    return [
        {"part": "reference", "values": name, "count": len(errors), "largest_error": np.abs(errors).max()}
        for name, errors in (("least influence", least), ("bounds", bounds))
    ]


def draw(family, seed):
    """Odd seeds have a discrete U, of which some are near-deterministic or have empty cells."""
    options, discrete, _ = FAMILIES[family]
    random = np.random.default_rng([seed, list(FAMILIES).index(family)])
    levels = tuple(random.choice([2, 3], 3, p=[0.85, 0.15]).tolist())
    if seed % 2 == 0 and options is not None:
        return simulate.continuous(levels=levels, strength=random.uniform(0, 3), rng=random, **options)
    awkward = {"near_deterministic": seed % 4 == 1, "empty_cells": seed % 3 == 0}
    return discrete(levels=levels, confounding=(0.05, 2), rng=random, **awkward)


def failures(family, seed):
    """Return whether the model is falsified at its own influence, and whether the bounds miss its effect."""
    model, asked = draw(family, seed), FAMILIES[family][2]
    table, limit, truth = model.table, model.influence.total, model.effect
    if family == "separate limits":
        limit = ivbits.Influence(treatment=model.influence.treatment, outcome=model.influence.outcome)
    if family == "no instrument":
        table = table.without_instrument()
    if family == "risk ratio":
        truth = model.potential[1, 1] / model.potential[0, 1] if model.potential[0, 1] else np.nan
    if family == "effect on the treated":
        truth = model.effect_on_treated
    if np.isnan(truth):
        return False, False
    found = ivbits.bounds(
        table,
        model.confounding if family == "with a limit on entropy" else None,
        influence=limit,
        leakage=model.leakage,
        **{"treated": 1, "control": 0, "event": 1, "budget": 1.0 if seed % 10 < 2 else 0.02, **asked},
    )
    slack = 1e-9 * max(1, abs(truth))
    return (
        found.falsification.falsified,
        found.empty or not found.lower - slack <= truth <= found.upper + slack,
    )


def soundness(count):
    for family in FAMILIES:
        falsified, missed = np.sum([failures(family, seed) for seed in range(count)], axis=0)
        yield {
            "part": "soundness",
            "family": family,
            "models": count,
            "falsified": falsified,
            "missed": missed,
        }


def gap(levels, count):
    """Bound the effect at the true influence, of a continuous U for even seeds and a discrete one for odd."""
    gaps, ratios = [], []
    for seed in range(count):
        discrete = partial(simulate.valid, confounding=(0.05, 2))
        model = (discrete if seed % 2 else simulate.continuous)(levels=levels, rng=seed)
        bits = model.influence.total
        found = ivbits.bounds(model.table, influence=bits, event=1)
        attained = found.attained or (np.inf, -np.inf)
        gaps.append(max(attained[0] - found.lower, found.upper - attained[1]))
        ends = [
            information_bounds(
                model.table.joint, x, np.eye(levels[2])[1], confounding=bits, leakage=0, exchangeable=True
            )
            for x in (0, 1)
        ]
        ratios.append((found.upper - found.lower) / sum(high - low for low, high in ends))
    return {
        "part": "gaps",
        "levels": " × ".join(map(str, levels)),
        "models": count,
        "median_gap": np.median(gaps),
        "largest_gap": max(gaps),
        "median_width_over_theorem": np.median(ratios),
    }


SIZES = {
    (2, 2, 2): 40,
    (5, 2, 2): 10,
    (20, 2, 2): 4,
    (100, 2, 2): 2,
    (2, 2, 3): 10,
    (2, 2, 4): 10,
    (3, 3, 3): 6,
}


def run(quick: bool) -> list[dict]:
    """Return the three tables."""
    gaps = [
        gap(levels, 2 if quick else count) for levels, count in SIZES.items() if not quick or levels[0] < 20
    ]
    return [*reference(), *soundness(2 if quick else 200), *gaps]
