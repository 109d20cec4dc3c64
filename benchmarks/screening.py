"""Time the screening of 200 three-level candidates against that of 20, on the same 100,000 rows."""

import time

import numpy as np
import pandas as pd

import ivbits


def variants(rows, count, rng=0):
    """Draw genotypes that all move the treatment. Every tenth moves the outcome too, in either size."""
    random = np.random.default_rng(rng)
    genotypes = random.binomial(2, random.uniform(0.2, 0.5, count), (rows, count)).astype(np.int8)
    centred, hidden = genotypes - genotypes.mean(axis=0), random.random(rows) < 0.02
    x = 0.1 * centred.sum(axis=1) + hidden + random.normal(size=rows) > 0
    y = 0.5 * x + 0.3 * centred[:, ::10].sum(axis=1) + hidden + random.normal(size=rows) > 0
    return pd.DataFrame(genotypes).add_prefix("g").assign(x=x, y=y)


def run(quick: bool) -> list[dict]:
    """Return a row for one process, and one for all local cores. Times include counting and starting processes."""
    rows, few = (10_000, 4) if quick else (100_000, 20)
    data, results = variants(rows, 10 * few), []

    def seconds(count, workers):
        start = time.perf_counter()
        found = ivbits.screen(
            data,
            candidates=data.columns[:count],
            treatment="x",
            outcome="y",
            confounding=0.15,
            workers=workers,
            progress=False,
        )
        assert len(found.candidates) == count
        return time.perf_counter() - start

    seconds(2, 1)  # Imports would otherwise flatter the ratio.
    for workers in (1, None):
        pairs = [(seconds(few, workers), seconds(10 * few, workers)) for _ in range(1 if quick else 3)]
        small, large = np.median(pairs, axis=0).tolist()
        results.append(
            {
                "rows": rows,
                "workers": workers or "all cores",
                "few": few,
                "few_seconds": small,
                "many": 10 * few,
                "many_seconds": large,
                "ratio": large / small,
            }
        )
    return results
