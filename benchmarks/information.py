"""Time Theorem 4.2's bounds on the effect against the same program written in CVXPY."""

import math
import time
import warnings

import cvxpy as cp
import numpy as np

from ivbits import simulate
from ivbits.tables.paper.theorem import information_bounds


def cvxpy_bounds(joint, treatment, scores, *, confounding, leakage, exchangeable):
    """Solve the program as the paper states it, over b[z, x, y] = P(X = x, Y_treatment = y | z).

    Returns None if the solver calls it infeasible, and NaNs if the solver fails. Nothing here is certified.
    """
    arms, treatments, outcomes = joint.shape
    shares = joint.sum(axis=(1, 2))
    conditional = joint / shares[:, None, None]
    uptake = conditional.sum(axis=2).reshape(-1, 1)
    b = cp.Variable((arms * treatments, outcomes), nonneg=True)  # Rows are pairs (z, x).
    arm_of = np.repeat(np.eye(arms), treatments, axis=0)
    by_arm = arm_of.T @ b
    potential = shares[None] @ by_arm
    rules = [b[treatment::treatments] == conditional[:, treatment], cp.sum(b, axis=1) == uptake[:, 0]]
    theta, phi = confounding * math.log(2), leakage * math.log(2)
    if not exchangeable:
        if math.isfinite(theta + phi):
            rules.append(cp.sum((arm_of @ shares) @ cp.rel_entr(b, uptake @ potential)) <= theta + phi)
    else:
        if math.isfinite(theta):
            rules.append(cp.sum(arm_of.T @ cp.rel_entr(b, (uptake * arm_of) @ by_arm), axis=1) <= theta)
        if phi == 0:
            rules.append(by_arm[1:] == by_arm[:-1])
        elif math.isfinite(phi):
            rules.append(cp.sum(shares @ cp.rel_entr(by_arm, np.ones((arms, 1)) @ potential)) <= phi)
    ends = []
    for sense in (cp.Minimize, cp.Maximize):
        problem = cp.Problem(sense(cp.sum(potential @ scores)), rules)
        try:
            with warnings.catch_warnings(action="ignore"):
                problem.solve(solver=cp.CLARABEL)
        except cp.SolverError:
            return math.nan, math.nan
        if problem.status == cp.INFEASIBLE:
            return None
        ends.append(problem.value if problem.status == cp.OPTIMAL else math.nan)
    return tuple(ends)


def timed_effect(solve, model, exchangeable):
    """Return the seconds taken, and the bounds on P(Y_x = 1) for x = 0 and 1, at the model's true limits."""
    joint = model.table.joint
    event = np.eye(joint.shape[2])[1]
    limits = {"confounding": model.confounding, "leakage": model.leakage, "exchangeable": exchangeable}
    start = time.perf_counter()
    ends = [solve(joint, x, event, **limits) or (math.nan, math.nan) for x in (0, 1)]
    return time.perf_counter() - start, ends


def run(quick: bool) -> list[dict]:
    """Return one row for each family and size, with median times over random models."""
    rows = []
    for family in (simulate.valid, simulate.confounded, simulate.weakly_invalid):
        exchangeable = family is not simulate.confounded
        for levels in (2, 3) if quick else (2, 3, 4, 8):
            seeds = range(5 if quick else 20)
            models = [family(levels=levels, confounding=(0.05, 0.9), rng=seed) for seed in seeds]
            seconds, ends = [], []
            for solve in (information_bounds, cvxpy_bounds):
                timed_effect(solve, models[0], exchangeable)  # Loads the solver.
                times, found = zip(*(timed_effect(solve, m, exchangeable) for m in models), strict=True)
                seconds.append(float(np.median(times)))
                ends.append(np.array(found))
            rows.append(
                {
                    "family": family.__name__,
                    "levels": levels,
                    "ivbits_seconds": seconds[0],
                    "cvxpy_seconds": seconds[1],
                    "speedup": seconds[1] / seconds[0],
                    "largest_difference": float(np.nanmax(np.abs(ends[0] - ends[1]))),
                }
            )
    return rows
