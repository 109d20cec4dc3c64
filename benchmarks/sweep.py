"""Time the sweep of Algorithm 1 against a lean NumPy loop that does one run for each β pair."""

import time

import numpy as np

import ivbits
from ivbits.tables.paper.latent_search import beta_grid, measure

GRID, ITERATIONS = 100, 200


def numpy_run(joint, start, beta0, beta1, iterations=ITERATIONS):
    """Return q(w|z,x,y), axes (z, x, y, w), after one run.

    Factors that do not depend on w are left out, and a floor spares the loop from masking empty cells and
    from denormal numbers. Both favour its speed; the floor can change a run on a near-deterministic table.
    """
    weights, posterior = joint[..., None], start
    for _ in range(iterations):
        zxyw = weights * posterior
        zxw, xyw = zxyw.sum(axis=2) + 1e-60, zxyw.sum(axis=0) + 1e-60
        zw = zxw.sum(axis=1)
        tilt = zw.sum(axis=0) ** (beta0 + beta1) / zw**beta1
        posterior = (zxw * (tilt[:, None] / zxw.sum(axis=0)))[:, :, None] * xyw
        posterior /= posterior.sum(axis=3, keepdims=True)
    return posterior


def numpy_sweep(joint, states, betas, iterations=ITERATIONS, rng=0):
    """Do one run for each column of `betas`. Return H(W), I(Z;W) and I(Z;Y|X,W), with axes (3, run)."""
    random, found = np.random.default_rng(rng), []
    for beta0, beta1 in betas.T:
        posterior = numpy_run(joint, random.dirichlet(np.ones(states), joint.shape), beta0, beta1, iterations)
        found.append(measure(joint, posterior[..., None]))
    return np.hstack(found)


def numpy_sweep_seconds(joint, states, timed_runs):
    """Return the loop's time for the paper's 10,000 runs, scaled up from `timed_runs` chosen at random."""
    betas = np.random.default_rng(0).choice(beta_grid(GRID), timed_runs, replace=False, axis=1)
    start = time.perf_counter()
    numpy_sweep(joint, states, betas)
    return (time.perf_counter() - start) * GRID**2 / timed_runs


def run(quick: bool) -> list[dict]:
    """Return one row for each size. The sweep is timed whole, on every core, after it has been compiled."""
    rows, timed_runs = [], 50 if quick else 500
    for levels in (2, 4, 8):
        table = ivbits.simulate.valid(levels=levels, confounding=(0.05, 0.9), rng=0).table
        ivbits.latent_search(table, grid=1)
        times = []
        for _ in range(1 if quick else 3):
            start = time.perf_counter()
            ivbits.latent_search(table, states=levels, grid=GRID, iterations=ITERATIONS)
            times.append(time.perf_counter() - start)
        seconds, baseline = float(np.median(times)), numpy_sweep_seconds(table.joint, levels, timed_runs)
        rows.append(
            {
                "levels": levels,
                "ivbits_seconds": seconds,
                "numpy_seconds": baseline,
                "numpy_runs_timed": timed_runs,
                "speedup": baseline / seconds,
            }
        )
    return rows
