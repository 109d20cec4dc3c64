"""Narrower methods that were tried, and the cases in which they lose their level."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.optimize import nnls
from scipy.spatial import ConvexHull
from scipy.special import chdtri

from benchmarks.calibration.cases import COIN_FLIPS, LIPID
from benchmarks.calibration.corners import TYPES, corner_rates
from benchmarks.calibration.designs import independent
from benchmarks.calibration.rates import ALPHA, error, outside, sampling_of
from benchmarks.calibration.truths import at_end, plain, stratified

# Never-takers who all have the event, and compliers who have it only if treated: weights, uptake and response.
NEVER_TAKERS = (
    np.array([0.19, 0.81]),
    np.array([[[1.0, 0], [1, 0]], [[1, 0], [0, 1]]]),
    np.array([[[0.0, 1], [0, 1]], [[1, 0], [0.88, 0.12]]]),
)


def polytope_facets():
    """Return A and b such that a binary table and its effect, with no limit on confounding, obey A·(C, effect) ≤ b."""
    points = np.delete(TYPES, [0, 4], axis=1)  # Each arm's cells sum to 1.
    planes = np.unique(ConvexHull(points).equations.round(9), axis=0)
    return planes[:, :-1], -planes[:, -1]


def cox_shi_rejects(counts, effect, facets):
    """A conditional χ² test: the distance to the polytope, with the rank of the facets that bind as its freedom."""
    (slopes, limits), arms = facets, counts.sum(axis=(1, 2))
    chances = (counts.reshape(2, 4) / arms[:, None])[:, 1:]
    root = np.zeros((6, 6))
    for z, p in enumerate(((counts.reshape(2, 4) + 1e-6) / (arms[:, None] + 4e-6))[:, 1:]):
        root[3 * z : 3 * z + 3, 3 * z : 3 * z + 3] = np.linalg.cholesky(
            (np.diag(p) - np.outer(p, p)) / arms[z]
        )
    normals, excess = slopes[:, :6] @ root, slopes @ [*chances.ravel(), effect] - limits
    # The least distance to a polyhedron, as nonnegative least squares (Lawson and Hanson).
    duals, residual = nnls(np.vstack([normals.T, excess]), np.eye(7)[6], maxiter=10_000)
    distance = 1 / max(residual**2, 1e-300) - 1
    return distance > 1e-9 and distance > chdtri(max(np.linalg.matrix_rank(slopes[duals > 0, :6]), 1), ALPHA)


def alternatives(quick):
    """The non-coverage of narrower methods, each in a case that tells against it or for it."""
    samples, random, rows = 100 if quick else 2000, np.random.default_rng(0), []

    def tried(method, case, truth, n, missed, count=samples):
        rate = np.mean([missed(truth, independent(truth.joint, n, random)) for _ in range(count)])
        rows.append({"method": method, "case": case, "n": n, "misses": rate, "error": error(rate, count)})

    def within(radius, truth, table):
        sampling = sampling_of(truth, table)
        region = replace(sampling.evidence("interval"), radius=radius, pooled=None)
        return outside(truth, sampling, region, "interval")

    def beyond(freedom, truth, table):
        return within(chdtri(freedom, ALPHA), truth, table)

    def by_cox_shi(truth, table):
        return cox_shi_rejects(table.counts, truth.value, facets)

    facets, kink, rare = (
        polytope_facets(),
        at_end(COIN_FLIPS, 0)(),
        plain(uptake=(0.5,), risks=(1e-9, 0.02))(),
    )
    for freedom in (1, 2):
        tried(f"χ² with {freedom}", "no confounding", plain()(), 1000, partial(beyond, freedom))
    tried("χ² with 1", "kink, no limit", kink, 1000, partial(beyond, 1))
    tried("χ² with 1", "no instrument, rare outcome", rare, 200, partial(beyond, 1))
    tried("χ² with 3", "rare outcome", plain(risks=(0.03, 0.05))(), 200, partial(beyond, 3), 5 * samples)
    tried("χ² with 101", "50 strata", stratified(50)(), 1000, partial(beyond, 101))
    tried("Cox–Shi", "kink, no limit", kink, 1000, by_cox_shi)
    tried("Cox–Shi", "lower end, lipid, no limit", at_end(LIPID, 0)(), 337, by_cox_shi)
    tried(
        "Cox–Shi",
        "rare outcome, no limit",
        replace(plain(uptake=(0, 1), risks=(1e-9, 0.02))(), assumed={}),
        200,
        by_cox_shi,
    )
    # Imbens and Manski's margin of 1.645 standard errors is a radius of 2.71.
    one_sided = partial(within, chdtri(1, 2 * ALPHA))
    tried("one-sided normal", "upper end, lipid, no limit", at_end(LIPID, 1)(), 337, one_sided)
    for method, radius in (("the default's radius", None), ("two facets' radius with no limit", 5.15)):
        rate = corner_rates(NEVER_TAKERS, np.array([0.63, 0.37]), 10 * samples, random, radius)[1]
        case = "one-sided, known prevalence, at the unlimited end"
        rows.append({"method": method, "case": case, "misses": rate, "error": error(rate, 10 * samples)})
    return rows
