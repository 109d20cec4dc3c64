"""Theorem 4.2 of Jiang and Kocaoglu (2024): bounds on P(Y_x) from limits on mutual information.

Fix the treatment x. Write a[z, y] = P(x, y | z), and q[z, y] = P(Y_x = y | z) ≥ a[z, y] for the unknown.
By the log-sum inequality no information is larger for merging the other treatments, and giving them all
one distribution of Y_x attains that. So the exchangeable program is

    optimise Σ_z P(z) q[z] · scores   subject to   I(Y_x; X = x | z) ≤ θ for each z,   I(Y_x; Z) ≤ φ.

The other form has I(Y_x; X, Z) ≤ θ + φ. Its least value is P(x) I(Y; Z | x) + I(Y_x; X = x), of which the
first term is observed, so it is the same program with the arms pooled and what is left of the budget.

A root search first confines each q[z, y] to a box. That is the whole answer in most binary cases; otherwise
a conic program narrows it. Information is in nats inside this file.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ivbits.core.arrays import Floats, Indices, Mask, Pair
from ivbits.core.information import conditional_information, entropy_terms
from ivbits.optimize.affine import Affine, constant
from ivbits.optimize.bisection import bisected
from ivbits.optimize.program import Builder, Program
from ivbits.tables.classical import ROUNDING, occupied_arms

_NATS_PER_BIT = math.log(2)
# A cell this small upsets the solver, and can hide too little information to be worth a cone.
_NEGLIGIBLE_CELL = 1e-10
_ARMS_PER_ROUND = 12
_MOST_ROUNDS = 12
_HALVINGS = 36


def information_bounds(
    joint: Floats, treatment: int, scores: Floats, *, confounding: float, leakage: float, exchangeable: bool
) -> Pair | None:
    """Bound Σ_y scores[y] P(Y_treatment = y), given P(z, x, y) and θ and φ in bits, which may be inf.

    Both ends are proven, and a solver's failure only widens them. None means that it is proven that no
    distribution of Y_treatment meets the limits.
    """
    least, most = float(np.min(scores)), float(np.max(scores))
    # On a scale from 0 to 1 every tolerance below means the same for any scores.
    scaled = (np.asarray(scores, float) - least) / (most - least or 1.0)
    _, shares, conditional = occupied_arms(joint)
    observed = conditional[:, treatment]
    if not exchangeable:
        budget = confounding + leakage
        spent = _observed_information(joint[:, treatment])
        if spent > budget + ROUNDING:
            return None
        confounding = budget - spent + 2 * ROUNDING if budget > 0 else 0.0
        shares, observed = np.ones(1), (shares @ observed)[None]
    if len(shares) == 1 or leakage >= entropy_terms(shares).sum():
        # I(Y_x; Z) ≤ H(Z), so nothing ties the arms together, and merging equal scores loses nothing.
        leakage = math.inf
        scaled, level = np.unique(scaled, return_inverse=True)
        observed = observed @ np.eye(len(scaled))[level]
    budgets = confounding * _NATS_PER_BIT, leakage * _NATS_PER_BIT
    ends = _Problem(shares, observed, *budgets, *_arm_boxes(observed, budgets[0])).bounds(scaled)
    if ends is None:
        return None
    lower, upper = (least + (most - least) * end for end in ends)
    return max(least, math.nextafter(lower, -math.inf)), min(most, math.nextafter(upper, math.inf))


def _observed_information(cells: Floats) -> float:
    """Return P(x) I(Z; Y | x) in bits, from P(z, x, y) at one x."""
    mass = float(cells.sum())
    return mass * conditional_information(cells[:, None] / mass) if mass > 0 else 0.0


def _nats(mass: Floats) -> Floats:
    """Return -p log p for each entry."""
    return -mass * np.log(np.maximum(mass, 1e-300))


def _split_entropy(first: Floats, second: Floats) -> Floats:
    """Return the entropy of dividing a mass in two, weighted by that mass."""
    return _nats(first) + _nats(second) - _nats(first + second)


def _arm_boxes(observed: Floats, budget: float) -> tuple[Floats, Floats]:
    """Bound each q[z, y] by I(Y_x = y; X = x | z) ≤ budget, which is exact for an arm on its own.

    The unknown is c = P(Y_x = y | X ≠ x, z). The information is convex in c and zero at P(y | x, z), so the
    search walks from there towards 0 and towards 1, and keeps the first point that is proven too far.
    """
    treated = observed.sum(axis=1, keepdims=True)
    others = np.maximum(1 - treated, 0)
    centre = observed / np.maximum(treated, 1e-300)
    # The information is H(X = x) - H(X = x | Y_x = y), so the last term has this lower bound.
    least, rest = _split_entropy(treated, others) - budget - ROUNDING, np.maximum(treated - observed, 0)

    def too_far(chance: Floats) -> Mask:
        return _split_entropy(observed, others * chance) + _split_entropy(rest, others * (1 - chance)) < least

    if budget == 0:
        doubt = ROUNDING / 100 / np.maximum(treated, 1e-300)
        low, high = np.maximum(centre - doubt, 0), np.minimum(centre + doubt, 1)
    else:
        low, high = bisected(too_far, centre, np.array([0.0, 1.0])[:, None, None], _HALVINGS)[1]
    return observed + others * low, observed + others * high


@dataclass(frozen=True, eq=False)
class _Problem:
    """The exchangeable program, with a box that holds every feasible q. Arrays have axes (z, y)."""

    shares: Floats
    observed: Floats
    confounding: float
    leakage: float
    low: Floats
    high: Floats

    def bounds(self, scores: Floats) -> Pair | None:
        """Return both ends for scores between 0 and 1, or None if the program is proven infeasible."""
        low, high = self._pooled_box
        if (low > high + ROUNDING).any() or low.sum() > 1 + ROUNDING or high.sum() < 1 - ROUNDING:
            return None
        lower = float(_dual_bounds(scores, low, high).max())
        upper = -float(_dual_bounds(-scores, low, high).max())
        if 0 < self.leakage < math.inf or self._open_arms().size:
            lower, upper = max(lower, self._minimum(scores)), min(upper, -self._minimum(-scores))
        return (lower, upper) if lower <= upper else None

    @cached_property
    def _pooled_box(self) -> tuple[Floats, Floats]:
        """Bound P(Y_x = y): it is the arms' average, and by Pinsker's inequality it is near each of them."""
        with np.errstate(over="ignore"):
            apart = np.sqrt(self.leakage / (2 * self.shares))[:, None]
        low = np.maximum(self.shares @ self.low, (self.low - apart).max(axis=0))
        return low, np.minimum(self.shares @ self.high, (self.high + apart).min(axis=0))

    def _open_arms(self) -> Indices:
        """Return the arms whose limit on confounding says more than their boxes do."""
        if self.observed.shape[1] <= 2 or self.confounding == 0:
            return np.zeros(0, np.intp)
        return np.flatnonzero(self._treatment_entropy() > self.confounding)

    def _treatment_entropy(self) -> Floats:
        """Return H(X = x | z), the most information that each arm can hold."""
        treated = self.observed.sum(axis=1)
        return _split_entropy(treated, np.maximum(1 - treated, 0))

    def _minimum(self, scores: Floats) -> float:
        """Return a proven lower bound to set beside the box's, or inf if the program is proven infeasible."""
        arms = self._open_arms()
        if self.leakage == 0 and self._box_is_attained(scores, arms):
            return -math.inf
        if self.leakage > 0 or len(arms) <= _ARMS_PER_ROUND:
            return _conic_minimum(*self._full_program, scores)[0]
        # Many arms share one q, and few of them bind. Leaving out the rest can only lower the bound.
        chosen, bound = arms[:0], -math.inf
        for _ in range(_MOST_ROUNDS):
            found, q = _conic_minimum(*self._program(chosen), scores)
            bound = max(bound, found)
            if q is None:
                break
            excess = self._excess(q)
            broken = np.setdiff1d(arms[excess[arms] > 1e-7], chosen)
            if not broken.size:
                break
            chosen = np.r_[chosen, broken[np.argsort(-excess[broken])[:_ARMS_PER_ROUND]]]
        return bound

    def _excess(self, q: Floats) -> Floats:
        """Return how far each arm is over its limit when all share q. Axes (…, y) become (…, z)."""
        hidden = np.maximum(q[..., None, :] - self.observed, 0)
        explained = _split_entropy(self.observed, hidden).sum(axis=-1)
        return np.asarray(self._treatment_entropy() - explained - self.confounding)

    def _box_is_attained(self, scores: Floats, arms: Indices) -> bool:
        """Whether a few guesses find a shared q that reaches the box's minimum, so that no solver is needed.

        The minimum fixes every level but those whose score is the dual variable. An arm holds least information when
        they keep the proportions that it observes. A wrong answer here could only widen the bounds.
        """
        low, high = self._pooled_box
        dual = scores[_dual_bounds(scores, low, high).argmax()]
        tied = scores == dual
        fixed = np.where(scores < dual, high, low) * ~tied
        shapes = np.vstack([self.observed[arms[:_ARMS_PER_ROUND]], low, low + high]) * tied
        guesses = fixed + (1 - fixed.sum()) * shapes / np.maximum(shapes.sum(axis=1, keepdims=True), 1e-300)
        guesses = guesses[(guesses >= low - 1e-9).all(axis=1) & shapes.any(axis=1)]
        return bool((self._excess(guesses).max(axis=1) <= 1e-10).any())

    @cached_property
    def _full_program(self) -> tuple[Program, Affine]:
        return self._program(self._open_arms())

    def _program(self, arms: Indices) -> tuple[Program, Affine]:
        """Write the conic program, with the limit on confounding in the given arms only. Return it and P(Y_x)."""
        builder, shared = Builder(), self.leakage == 0
        low, high = (end[None] for end in self._pooled_box) if shared else (self.low, self.high)
        low, high = np.maximum(low - ROUNDING, 0), high + ROUNDING
        q = builder.variables(low.shape, low, high)
        builder.zero(1 - q.sum(1))
        builder.nonnegative(high - q)
        builder.nonnegative(q - low)

        # I(Y_x; X = x | z) = H(X = x | z) + Σ_y a log(a / q) + (q - a) log((q - a) / q).
        a, own = self.observed[arms], q[0 * arms if shared else arms]
        kept = a > _NEGLIGIBLE_CELL
        terms = builder.variables((2, *a.shape), np.stack([-_nats(a), -a]), 0.0)
        builder.relative_entropy(constant(a[kept]), own[kept], at_most=terms[0, kept])
        builder.relative_entropy((own - a)[kept], own[kept], at_most=terms[1, kept])
        omitted = np.where(kept, 0, _split_entropy(a, 1 - a)).sum(axis=1)
        room = self.confounding + ROUNDING + omitted - self._treatment_entropy()[arms]
        builder.nonnegative(room - (terms * kept).sum(0, 2))

        weights = np.ones((1, 1)) if shared else self.shares[:, None]
        potential = (q * weights).sum(0)
        if 0 < self.leakage < math.inf:
            # I(Y_x; Z) = Σ_z P(z) Σ_y q log(q / pooled), and q / pooled is at most 1 / P(z).
            pooled = builder.variables(potential.shape, self.shares @ low, self.shares @ high)
            builder.zero(pooled - potential)
            terms = builder.variables(q.shape, -1 / math.e, -np.log(weights) * high)
            builder.relative_entropy(q, pooled * np.ones(q.shape), at_most=terms)
            builder.nonnegative(self.leakage + ROUNDING - (terms * weights).sum())
        return builder.build(), potential


def _conic_minimum(program: Program, potential: Affine, scores: Floats) -> tuple[float, Floats | None]:
    """Return a proven lower bound on scores · P(Y_x), and the solver's P(Y_x) if it has one."""
    from ivbits.optimize.clarabel import minimize

    bound, point = minimize((potential * scores).coefficients(program.size), program)
    return bound, None if point is None else potential.at(point)


def _dual_bounds(scores: Floats, low: Floats, high: Floats) -> Floats:
    """Return lower bounds on scores · q over the distributions q in a box, with each score as the dual variable.

    Any dual variable for Σ q = 1 gives a bound, and the best of these is tight to rounding.
    """
    net = scores - scores[:, None]
    return np.asarray(scores + np.minimum(net * low, net * high).sum(axis=1) - 2 * ROUNDING)
