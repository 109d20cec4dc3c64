"""Choose the weights and dual variables that give the highest confidence limit. Any choice gives a valid bound.

The weights of term j are pooled_j + tilt_j·lean_j, so a handful of numbers serve any number of rows and arms.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ivbits.core.arrays import Floats, Mask
from ivbits.studies.means.charges import ARM, Design, Duals, Route, chained, jointly, within_arms

_CERTAIN = 1e-4  # the chance of declining a treatment below which an arm is trusted no further
_DUAL_RANGE = 8.0  # how far the logarithm of a dual variable may go from its first guess
_STEP = 1e-6
_MOST_EVALUATIONS = 40
# These three are shares of the size of the bias and the standard error together.
_TOLERANCE = 1e-5
_SLOPE_TOLERANCE = 1e-3
_FAR_BEHIND = 0.05
_TINY = 1e-12


class Weighting(NamedTuple):
    """Weights on the people who took each term's treatment.

    Attributes:
        pooled: Equal in every arm, with Σ_z P(z, x_j)·pooled = the term's coefficient in the goal.
        lean: Toward the arms where nearly everyone takes it, with Σ_z P(z, x_j)·lean = 0.
    """

    pooled: Floats
    lean: Floats

    @classmethod
    def of(cls, cells: Floats, chance: Floats, coefficients: Floats, present: Mask) -> "Weighting":
        """Weigh by P(z, x_j) and P(x_j | z), leaning only on arms that are `present`. Cells of zero get no weight."""

        def scaled(weights: Floats) -> Floats:
            total = (cells * weights).sum(axis=ARM, keepdims=True)
            return np.asarray(weights * (cells > 0) / np.where(total > 0, total, 1.0))

        odds = chance / (1 - chance + _CERTAIN)
        pooled, trusted = scaled(np.ones(1)), scaled(present * odds**2 + _TINY)
        return cls(coefficients * pooled, np.where(coefficients, coefficients, 1) * (trusted - pooled))

    def at(self, tilt: Floats) -> Floats:
        return self.pooled + tilt * self.lean


@dataclass(frozen=True)
class Problem:
    """What the training rows say of a goal and its limits.

    Attributes:
        design, weighting, mass: A few rows that stand for all, and their shares of the population.
        mean, covariance: Of the estimates of these: the goal under the pooled weights; what each term's lean
            adds to it; the limits on I_z and I_x; and each term's limit on E d_j² + exchange·(I_z + I_x).
        exchange: Zero for separate limits. Otherwise the limits on I_z and I_x are not used.
        margin: How many standard errors lie between the estimate and its confidence limit.
    """

    design: Design
    weighting: Weighting
    mass: Floats
    mean: Floats
    covariance: Floats
    exchange: float
    margin: float


class Choice(NamedTuple):
    """A route with its tilts and duals, the dual variables of the limits in their order, and the limit reached."""

    route: Route
    tilt: Floats
    duals: Duals
    multipliers: Floats
    reached: float


class Chooser:
    """Local searches for a series of like problems, each of which starts where the last one ended."""

    def __init__(self, exchangeable: bool) -> None:
        self._starts: dict[Route, Floats | None] = dict.fromkeys(
            [within_arms] if exchangeable else [chained, jointly]
        )

    def choose(self, problem: Problem) -> Choice:
        """Return the best choice found, and give up any route that is far behind it."""
        searches = [_Search(problem, route) for route in self._starts]
        found = [search.run(self._starts[search.route]) for search in searches]
        best = max((choice for choice, _ in found), key=lambda choice: choice.reached)
        worst = best.reached - _FAR_BEHIND * searches[0].scale
        self._starts = {choice.route: point for choice, point in found if not choice.reached < worst}
        return best


# Which of (λ_z, λ_x) each free dual variable sets.
_PARTS: dict[Route, list[list[int]]] = {within_arms: [[0, 1]], chained: [[1, 0], [0, 1]], jointly: [[1, 1]]}


class _Search:
    """A point holds the tilts, then the logarithms of each ν_j and each free λ over their first guesses."""

    def __init__(self, problem: Problem, route: Route) -> None:
        self.problem, self.route = problem, route
        self.terms = terms = len(problem.weighting.pooled)
        self.parts = np.zeros((0, 2)) if problem.exchange else np.array(_PARTS[route], dtype=float)
        gains = problem.mean[1 : 1 + terms]
        # With no goal, which is the test of the limits, a search from no tilt would never move.
        self.tilt = np.full(terms, 0.5) if problem.weighting.pooled.any() else np.copysign(0.5, gains)
        limits = np.maximum(problem.mean[1 + terms :], _TINY)
        variance, information = limits[2:], self.parts @ limits[:2]
        if problem.exchange:
            variance = variance / 2
        total = variance.mean() / problem.exchange if problem.exchange else information.sum()
        # The dual variables that would be best if every chance were near ½, where Var(a) is half the information.
        squares = (problem.design.arms * problem.weighting.at(self.tilt[:, None, None]) ** 2).sum(axis=ARM)
        bias = np.sqrt(variance * total * (squares @ problem.mass + _TINY) / 2)
        self.guess = np.r_[bias / (2 * variance), bias.sum() / (2 * np.sqrt(information * total))]
        self.shift = np.sqrt(variance)[:, None, None]
        self.scale = bias.sum() + np.sqrt(max(problem.covariance[0, 0], 0.0))

    def run(self, start: Floats | None) -> tuple[Choice, Floats]:
        from scipy.optimize import minimize

        found = minimize(
            self._loss,
            np.r_[self.tilt, np.zeros(len(self.guess))] if start is None else start,
            jac=True,
            method="L-BFGS-B",
            bounds=[(-1, 1)] * self.terms + [(-_DUAL_RANGE, _DUAL_RANGE)] * len(self.guess),
            options={"maxfun": _MOST_EVALUATIONS, "ftol": _TOLERANCE, "gtol": _SLOPE_TOLERANCE},
        )
        tilt, duals, multipliers = self._unpack(found.x)
        return Choice(self.route, tilt, duals, multipliers, float(self._reached(found.x))), found.x

    def _loss(self, point: Floats) -> tuple[float, Floats]:
        """Return what is minimised and its gradient, from one pass over the point and its neighbours."""
        losses = -self._reached(np.vstack([point, point + _STEP * np.eye(len(point))])) / self.scale
        offset = self.problem.mean[0] / self.scale  # so that the tolerance ignores the outcome's origin
        return float(losses[0] + offset), (losses[1:] - losses[0]) / _STEP

    def _reached(self, points: Floats) -> Floats:
        problem = self.problem
        tilt, duals, multipliers = self._unpack(points)
        charge = self.route(problem.weighting.at(tilt), problem.design, duals).expected(problem.design)
        vector = np.concatenate([np.ones_like(points[..., :1]), tilt[..., 0, 0], -multipliers], axis=-1)
        variance = np.maximum((vector @ problem.covariance * vector).sum(axis=-1), 0.0)
        return np.asarray(vector @ problem.mean - charge @ problem.mass - problem.margin * np.sqrt(variance))

    def _unpack(self, points: Floats) -> tuple[Floats, Duals, Floats]:
        free = self.guess * np.exp(points[..., self.terms :])
        variance, separate = free[..., : self.terms], free[..., self.terms :] @ self.parts
        both = separate + self.problem.exchange * variance.sum(axis=-1, keepdims=True)
        both, each = both[..., None, None], variance[..., None, None]
        duals = Duals(both[..., :1, :, :], both[..., 1:, :, :], each, self.shift)
        return points[..., : self.terms, None, None], duals, np.concatenate([separate, variance], axis=-1)
