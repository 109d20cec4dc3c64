"""A candidate's score from a sample: an estimate with the noise taken out, and an upper confidence limit."""

import math
from dataclasses import replace

import numpy as np

from ivbits.analyses.budget import Budget
from ivbits.analyses.common_entropy import least_entropy
from ivbits.analyses.design_effect import effective_counts
from ivbits.analyses.rank_relevance import independent, pearson
from ivbits.analyses.sampling import chi2_tail
from ivbits.analyses.witness import Witness
from ivbits.core.assumptions import Assumptions
from ivbits.core.table import Table
from ivbits.solvers.arrays import Floats
from ivbits.solvers.entropy import entropy
from ivbits.solvers.problem import normalised

_DRAWS = 39
_LIGHTEST = 0.01  # States are priced as if they weighed at least this, since noise will give them weight.


def denoised(table: Table) -> tuple[Table, float]:
    """Shrink a sample toward the table in which Z and Y are independent given the treatment, which scores 0.

    Noise adds about one to Pearson's χ² for each degree of freedom, and so favours a candidate with few levels.
    The departure from independence is scaled until χ² has lost that much. Also returns the p-value of χ².
    """
    counts, clusters = effective_counts(table)
    layers = counts.swapaxes(1, 2)  # (stratum, x, z, y)
    statistic, freedom = pearson(layers)
    kept = math.sqrt(1 - freedom / statistic) if statistic > freedom else 0.0
    cells = (kept * layers + (1 - kept) * independent(layers)).swapaxes(1, 2)
    shrunk = replace(table, cells=cells / cells.sum(), exact=True, weights=None, clusters=None)
    return shrunk, chi2_tail(statistic, max(freedom, 1), clusters)


def floor(table: Table, budget: float) -> float:
    """Return the proven lower end of the table's score."""
    return least_entropy(table, Assumptions().limits(table), Budget(table, "Score", 1, budget)).lower


def ceiling(table: Table, witness: Witness | None, alpha: float, random: np.random.Generator) -> float:
    """Return an approximate upper confidence limit for the population's score, or inf.

    Tables are drawn around the sample, and each gets a witness of its own whose states respond to the
    treatment as those of the sample's witness do. Fixing the responses can only raise the entropy, and makes
    the search a linear program, convex in the table. The draws are spread so that the largest of them, in any
    one direction, falls short of the population with chance `alpha`.
    """
    if witness is None:
        return math.inf
    counts, clusters = effective_counts(table)
    programs = [
        _FixedResponses(witness, stratum, cells.any(axis=(1, 2)))
        for stratum, cells in enumerate(counts)
        if cells.any()
    ]
    centre = counts[counts.any(axis=(1, 2, 3))] / _spread(alpha, clusters) ** 2 + 0.5
    highest = witness.entropy
    for _ in range(_DRAWS):
        drawn, weights = random.gamma(centre), 0.0
        for program, cells in zip(programs, drawn, strict=True):
            if (found := program.weights(cells)) is None:
                return math.inf
            weights += found * cells.sum() / drawn.sum()
        highest = max(highest, entropy(weights))
    return highest


def _spread(alpha: float, clusters: float) -> float:
    """Return c ≥ 1 such that a t variable exceeds all of the draws from N(0, c²) with chance at most `alpha`."""
    from scipy.optimize import brentq
    from scipy.special import ndtr, ndtri, stdtr

    largest = ndtri(((np.arange(20_000) + 0.5) / 20_000) ** (1 / _DRAWS))

    def excess(spread: float) -> float:
        beyond = ndtr(-spread * largest) if clusters == math.inf else stdtr(clusters, -spread * largest)
        return float(beyond.mean()) - alpha

    return 1.0 if excess(1.0) <= 0 else 1e6 if excess(1e6) > 0 else float(brentq(excess, 1.0, 1e6))


class _FixedResponses:
    """In one stratum: min Σ_u p_u·price_u such that C(x,y|z) = Σ_u m(z,x,u)·b_u(y|x) and Σ_x m(z,x,u) = p_u.

    The responses b are the witness's, and deterministic ones that let the table move in every direction.
    """

    def __init__(self, witness: Witness, stratum: int, seen: np.ndarray) -> None:
        from scipy.sparse import block_array, block_diag, eye_array, kron

        fitted = witness.outcome if witness.strata is None else witness.outcome[:, stratum]  # (u, x, y)
        _, treatments, outcomes = fitted.shape
        steps = np.outer([0, 1], np.arange(treatments))[:, None] + np.arange(outcomes)[:, None]
        responses = np.concatenate([fitted, np.eye(outcomes)[steps.reshape(-1, treatments) % outcomes]])
        arms, states = eye_array(int(seen.sum())), eye_array(len(responses))
        reproduces = kron(arms, block_diag([responses[:, x].T for x in range(treatments)]))
        weighs = kron(arms, kron(np.ones((1, treatments)), states))
        self._matrix = block_array([[reproduces, None], [weighs, -kron(np.ones((seen.sum(), 1)), states)]])
        self._prices = np.zeros(self._matrix.shape[1])
        self._prices[-len(responses) :] = -np.log(np.r_[witness.weights, np.zeros(2 * outcomes)] + _LIGHTEST)
        self._seen, self._states = seen, len(responses)

    def weights(self, cells: Floats) -> Floats | None:
        """Return P(u) of a model of the counts with axes (z, x, y), or None if these responses allow none."""
        from scipy.optimize import linprog

        table = normalised(cells[self._seen].reshape(self._seen.sum(), -1), 1).ravel()
        sides = np.r_[table, np.zeros(self._matrix.shape[0] - len(table))]
        solved = linprog(self._prices, A_eq=self._matrix, b_eq=sides)
        return None if solved.x is None else np.maximum(solved.x[-self._states :], 0.0)
