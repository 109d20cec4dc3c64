"""What a search minimises, how hard it tries, and what it returns. Every model's solver speaks in these terms."""

import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Protocol

from ivbits.core.contrast import Contrast
from ivbits.errors import ProofError
from ivbits.optimize.work import Work
from ivbits.tables.model.assumptions import Assignment, ModelClass
from ivbits.tables.model.evidence import Evidence
from ivbits.tables.model.mixture import TOLERANCE, Mixture

_COVERED_MISFIT = 1e-13  # Every proof also holds for the tables that are this close.
_BITS_PER_MISFIT = 300.0  # What mending a misfit may add to H(U): ten cells, at a slope of 30.
_SENSITIVITY = 4.0  # Of a minimum to the root of the relative misfit.


class Least(Enum):
    """The quantities that can be minimised."""

    CONTRAST = auto()
    ENTROPY = auto()  # H(U), in bits.
    INFLUENCE = auto()  # I(U; Z, X, Y | V), in bits.
    TOUCHED = auto()  # The share of the population that a leak touches.
    DEVIANCE = auto()  # As a fraction of the region's radius. Zero for an exact table that some model fits.


@dataclass(frozen=True, eq=False)
class Goal:
    """Minimise a quantity. Unless that is the contrast itself, a contrast given is held at or below `ceiling`.

    The `watched` contrasts are only reported, at the best point found.
    """

    least: Least
    contrast: Contrast | None = None
    ceiling: float = 0.0
    watched: tuple[Contrast, ...] = ()

    def achieved(self, model: Mixture, evidence: Evidence, assignment: Assignment) -> float:
        """Return what a witness achieves, or inf if it breaks the ceiling."""
        contrast = 0.0 if self.contrast is None else model.value(self.contrast, evidence, assignment)
        if self.least is Least.CONTRAST:
            return contrast
        if contrast > self.ceiling + TOLERANCE:
            return math.inf
        if self.least is Least.TOUCHED:
            return model.touched_share(evidence, assignment)
        if self.least is Least.INFLUENCE:
            return sum(model.influence(evidence, assignment))
        return model.entropy if self.least is Least.ENTROPY else 0.0


@dataclass(frozen=True)
class Effort:
    """How hard to try.

    Attributes:
        gap: Stop when the proof and the witness are this close.
        first_gap: The precision of the entropy model's first stage, which is cheap.
        stages: The most explicit states in the entropy model.
        witnesses: Whether to look for witnesses. They are never sought within a confidence region.
        pivot: A value, such as no effect, that the proof should pass if it can, even by less than `gap`.
        enough: Stop at a witness that achieves this.
        known: A bound on the minimum that is already proven, as under weaker assumptions. The search starts from
            it, and stops at a witness within `gap` of it.
        memory: Where a run of like searches, such as those along a curve, may each leave a start for the next.
        relaxed: Whether a search over entropy that runs out falls back on influence, which is at most H(U).
        by_rank: Whether the table's rank may raise a lower bound on H(U) past what the heaviest state's weight proves.
    """

    gap: float = 1e-3
    first_gap: float = 1e-5
    stages: int = 4
    witnesses: bool = True
    pivot: float = math.inf
    enough: float = -math.inf
    known: float = -math.inf
    memory: dict[Hashable, Any] | None = field(default=None, compare=False)
    relaxed: bool = True
    by_rank: bool = True


@dataclass(frozen=True)
class Bracket:
    """The minimum is proven to be at least `lower`, which is inf if no model fits. `model` achieves `upper`.

    `stopped` says that the work ran out first, so that more of it may raise `lower`.
    """

    lower: float
    upper: float = math.inf
    model: Mixture | None = None
    watched: tuple[float, ...] = ()
    stopped: bool = False


def reconciled(
    lower: float,
    upper: float,
    witness: Mixture | None,
    evidence: Evidence,
    allowed: ModelClass,
    scale: float = 1.0,
) -> float:
    """Return the lesser of a proven lower bound and a checked witness's value. Raise ProofError if they truly disagree.

    The witness fits a slightly different table. A minimum can move by the square root of that difference, relative
    to the rarest cell. It can jump where a cell is empty, or the table or the limit is only just feasible.
    `scale` is what the value has been multiplied by: the range of the scores, or one over a denominator.
    """
    if lower <= upper or witness is None:
        return lower
    misfit, bits = witness.misfit(evidence, allowed), allowed.entropy.bits
    empty = (evidence.joint == 0) & allowed.assignment.known_arms(evidence.joint)[..., None, None]
    spills = (witness.cells()[empty] > _COVERED_MISFIT).any()
    at_edge = lower == math.inf or witness.entropy + _BITS_PER_MISFIT * misfit > bits
    if spills or witness.entropy > bits or (at_edge and misfit > _COVERED_MISFIT):
        return upper
    rarest = evidence.joint[evidence.joint > 0].min()
    if lower - upper > scale * _SENSITIVITY * math.sqrt(max(misfit, _COVERED_MISFIT) / rarest):
        raise ProofError(
            f"A model that fits reaches {upper:.10g}, but the proven lower bound is {lower:.10g}. "
            "This is a bug in ivbits: please report it, with the table."
        )
    return upper


class Incumbent:
    """The best checked `model` so far, which achieves `value`, and the goal's `watched` contrasts at the best point."""

    def __init__(self, goal: Goal, evidence: Evidence, allowed: ModelClass) -> None:
        self.question = goal, evidence, allowed
        self.value = math.inf
        self.model: Mixture | None = None
        self.watched: tuple[float, ...] = ()

    def offer(self, model: Mixture) -> bool:
        """Say whether a model passes the check, and keep it if it is also the best so far."""
        goal, evidence, allowed = self.question
        if not model.meets(evidence, allowed):
            return False
        if (value := goal.achieved(model, evidence, allowed.assignment)) < self.value:
            self.value, self.model = value, model
            self.watched = tuple(model.value(part, evidence, allowed.assignment) for part in goal.watched)
        return True

    def bracket(self, lower: float, *, stopped: bool, scale: float = 1.0) -> Bracket:
        """Set the witness beside a proven lower bound, once the two are `reconciled`."""
        lower = reconciled(lower, self.value, self.model, *self.question[1:], scale)
        return Bracket(lower, self.value, self.model, self.watched, stopped)


class Solver(Protocol):
    """Brackets a goal's minimum over a class of models. `seeds` are models worth starting from."""

    def __call__(
        self,
        goal: Goal,
        evidence: Evidence,
        allowed: ModelClass,
        work: Work,
        effort: Effort,
        seeds: Iterable[Mixture] = (),
    ) -> Bracket: ...
