"""The distance between what is proven and what is attained, on fresh valid instruments at θ = H(U)."""

import time

import numpy as np

import ivbits


def measure(levels, entropies, seed):
    # Two states cannot hold more than a bit.
    states = max(levels, 4) if entropies[1] > 1 else levels
    model = ivbits.simulate.valid(levels=levels, states=states, confounding=entropies, rng=10_000 + seed)
    start = time.perf_counter()
    least = ivbits.common_entropy(model.table)
    middle = time.perf_counter()
    found = ivbits.bounds(model.table, model.confounding)
    end = time.perf_counter()
    sharp = ivbits.classical(model.table).balke_pearl
    width = found.upper - found.lower
    return {
        "bracket": least.upper - least.lower,
        "excess": width - np.ptp(found.attained) if found.attained else np.inf,
        "floor": least.lower,
        "of_information": width / np.ptp(found.information),
        "of_balke_pearl": width / np.ptp(sharp),
        "entropy": model.confounding,
        "sound": least.lower <= model.confounding and found.lower <= model.effect <= found.upper,
        "entropy_seconds": middle - start,
        "bounds_seconds": end - middle,
    }


def run(quick: bool) -> list[dict]:
    """Return one row for each range of H(U) and number of levels."""
    rows = []
    for entropies, counts in (((0.05, 0.9), (200, 40, 30, 10)), ((1.0, 2.0), (40, 15, 15, 8))):
        for levels, count in zip((2, 3, 4, 8), counts, strict=True):
            draws = [measure(levels, entropies, seed) for seed in range(2 if quick else count)]
            column = {name: np.array([draw[name] for draw in draws]) for name in draws[0]}
            rows.append(
                {
                    "entropy": f"{entropies[0]}-{entropies[1]}",
                    "levels": levels,
                    "models": len(draws),
                    "unsound": int((~column["sound"]).sum()),
                    **{f"median_{name}": np.median(column[name]) for name in ("bracket", "excess")},
                    **{f"largest_{name}": column[name].max() for name in ("bracket", "excess", "floor")},
                    "width_over_theorem": np.median(column["of_information"]),
                    "width_over_theorem_below_0.8": np.median(
                        column["of_information"][column["entropy"] < 0.8]
                    )
                    if column["entropy"].min() < 0.8
                    else np.nan,
                    "width_over_balke_pearl": np.median(column["of_balke_pearl"]),
                    "beats_balke_pearl": (column["of_balke_pearl"] < 0.99).mean(),
                    **{name: np.median(column[name]) for name in ("entropy_seconds", "bounds_seconds")},
                }
            )
    return rows
