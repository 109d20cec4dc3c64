"""A candidate's score: its bracket, an estimate with the noise taken out, and confidence limits."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ivbits.core.arrays import Pair
from ivbits.core.assumptions import Assumptions
from ivbits.core.table import Table
from ivbits.tables.budget import Budget, Plan
from ivbits.tables.entropy.bracket import bracket
from ivbits.tables.entropy.witnesses import covering, refine
from ivbits.tables.fit import confidence_limit, least_entropy
from ivbits.tables.model.evidence import Evidence
from ivbits.tables.model.goal import Effort, Goal, Least
from ivbits.tables.model.mixture import Mixture
from ivbits.tables.proofs import Proofs
from ivbits.tables.regions.design_effect import effective_counts, independent
from ivbits.tables.regions.independence import pearson
from ivbits.tables.regions.law import chi2_tail

_DRAWS = 19
_CEILING = Plan(40_000, 0, Effort(gap=0.03, first_gap=2e-3, stages=1), 40_000)


@dataclass(frozen=True)
class Score:
    """The figures that `Ranked` describes, and a key that orders candidates whose estimates are equal."""

    estimate: float
    lower: float
    upper: float
    interval: Pair | None
    tie_break: float


def score(table: Table, alpha: float, budget: float, random: np.random.Generator) -> Score:
    """Score one table. Each confidence limit fails with chance `alpha`."""
    problem = Proofs(table, Assumptions(), alpha, budget=Budget(budget))
    found = least_entropy(problem, problem.allowed)
    lower_bound = confidence_limit(problem, Least.ENTROPY, problem.allowed, found.lower)
    if lower_bound is None:
        return Score(found.lower, found.lower, found.upper, None, found.upper)
    ceiling = math.inf if found.model is None else _ceiling(problem, found.model, random)
    shrunk, p_value = denoised(table)
    estimate = least_entropy(Proofs(shrunk, Assumptions(), budget=problem.budget), problem.allowed).lower
    return Score(estimate, found.lower, found.upper, (lower_bound, ceiling), -p_value)


def denoised(table: Table) -> tuple[Table, float]:
    """Shrink a sample toward the table in which Z and Y are independent given the treatment, which scores 0.

    Noise adds about one to Pearson's χ² for each degree of freedom, and so favours a candidate with few levels.
    So only the share of χ² beyond its degrees of freedom is kept of the departure from independence, as in
    James and Stein's estimator. Also returns the p-value of χ².
    """
    counts, clusters = effective_counts(table)
    layers = counts.swapaxes(1, 2)  # (stratum, x, z, y)
    statistic, freedom = pearson(layers)
    kept = 1 - freedom / statistic if statistic > freedom else 0.0
    cells = (kept * layers + (1 - kept) * independent(layers)).swapaxes(1, 2)
    shrunk = replace(table, cells=cells / cells.sum(), exact=True, weights=None, clusters=None)
    return shrunk, chi2_tail(statistic, max(freedom, 1), clusters)


def _ceiling(problem: Proofs, model: Mixture, random: np.random.Generator) -> float:
    """Return an approximate upper confidence limit: the highest witness among tables drawn around the sample.

    The draws are Dirichlet, with half a row added to each cell. They are spread so that the largest of them, in
    any one direction, falls short of the population with chance `alpha`. A draw with no witness gives inf,
    and so does a budget that runs out.
    """
    counts, clusters = effective_counts(problem.table)
    centre = (counts / _spread(problem.alpha, clusters) ** 2 + 0.5) * counts.any(axis=(2, 3), keepdims=True)
    goal, start, highest = Goal(Least.ENTROPY), model.joined(covering(counts.shape)), model.entropy
    work = problem.budget.work(_CEILING, problem.table)
    for _ in range(_DRAWS):
        if work.spent or highest == math.inf:
            return math.inf
        cells = random.gamma(centre)
        drawn = Evidence(cells / cells.sum())
        nearby = [one.entropy for one in refine(start, goal, drawn, problem.allowed, 5e-3, work.part(0.01))]
        if not nearby:
            effort = replace(_CEILING.effort, enough=highest)
            nearby = [bracket(goal, drawn, problem.allowed, work.part(0.02), effort).upper]
        highest = max(highest, min(nearby))
    return highest


def _spread(alpha: float, clusters: float) -> float:
    """Return c ≥ 1 such that a t variable exceeds all of the draws from N(0, c²) with chance at most `alpha`."""
    from scipy.optimize import brentq
    from scipy.special import ndtri, stdtr

    largest = ndtri(((np.arange(20_000) + 0.5) / 20_000) ** (1 / _DRAWS))

    def excess(spread: float) -> float:
        return float(stdtr(clusters, -spread * largest).mean()) - alpha

    return 1.0 if excess(1.0) <= 0 else 1e6 if excess(1e6) > 0 else float(brentq(excess, 1.0, 1e6))
