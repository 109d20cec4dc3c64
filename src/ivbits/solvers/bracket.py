"""Closing in on a minimum from both sides: proofs from the outer program, witnesses from the inner one.

The outer program is solved with one explicit state, then two, and so on. Each stage's bound holds by itself.
Each stage also suggests witnesses, and the best witness so far tells the next stage what it need not search.
"""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from ivbits.solvers.blocks.outer import Outer
from ivbits.solvers.engine.decomposition import Decomposition
from ivbits.solvers.engine.search import Outcome, Search, target
from ivbits.solvers.engine.work import Work
from ivbits.solvers.entropy import entropy_floor
from ivbits.solvers.goal import Goal, Least
from ivbits.solvers.guesses import covering, guesses, is_large
from ivbits.solvers.model import Model
from ivbits.solvers.polytope import least_over_types
from ivbits.solvers.problem import Evidence, Limits
from ivbits.solvers.vertices import heaviest_state
from ivbits.solvers.witnesses import refine

_HUGE = 200  # Cells.
_MOST_CELLS_FOR_COLUMNS = 2000  # Past this, one master program can take minutes.
_FEW_STRATA = 3  # Up to this many are also searched together.


@dataclass(frozen=True)
class Bracket:
    """The minimum is at least `lower`, which is inf if no model fits, and `model` achieves `upper`."""

    lower: float
    upper: float = math.inf
    model: Model | None = None
    watched: tuple[float, ...] = ()


@dataclass(frozen=True)
class Effort:
    """How hard to try.

    Attributes:
        gap: Stop when the two sides are this close.
        first_gap: The precision of the first stage, which is cheap.
        stages: The most explicit states.
        witnesses: Whether to look for witnesses. They are never sought within a confidence region.
        pivot: A value, such as no effect, that the proof should pass if it can, even by less than `gap`.
        enough: Stop at a witness that achieves this.
    """

    gap: float = 1e-3
    first_gap: float = 1e-5
    stages: int = 4
    witnesses: bool = True
    pivot: float = math.inf
    enough: float = -math.inf


def bracket(
    goal: Goal, evidence: Evidence, limits: Limits, work: Work, effort: Effort, seeds: Iterable[Model] = ()
) -> Bracket:
    """Bracket the goal's minimum over the models within the limits. `seeds` are models worth starting from."""
    return _Closing(goal, evidence, limits, effort, list(seeds)).run(work)


class _Closing:
    def __init__(
        self, goal: Goal, evidence: Evidence, limits: Limits, effort: Effort, seeds: list[Model]
    ) -> None:
        self._goal, self._evidence, self._limits = goal, evidence, limits
        self._effort, self._seeds = effort, seeds
        self._lower, self._upper = -math.inf, math.inf
        self._model: Model | None = None
        self._watched: tuple[float, ...] = ()
        self._heaviest = 1.0  # No state that the goal allows can weigh more.
        self._weighing = goal.least is Least.ENTROPY
        self._plain = evidence.counts is None and evidence.linked and limits.leak_bits == 0
        self._witnesses = effort.witnesses and evidence.counts is None

    def run(self, work: Work) -> Bracket:
        for seed in self._seeds if self._witnesses else ():
            self._offer(seed)
        limits = self._limits
        if not self._weighing and limits.heaviest == 0:
            self._first_stage(0, work)
        elif not self._closed:
            self._first_stage(1, work)
            stages = self._effort.stages if len(self._evidence.joint) <= _FEW_STRATA else 1
            if not self._weighing and limits.most_bits == math.inf:
                stages = 1
            for explicit in range(2, int(min(stages, limits.most_states)) + 1):
                if not self._closed and not work.spent:
                    self._later_stage(explicit, work)
        return Bracket(min(self._lower, self._upper), self._upper, self._model, self._watched)

    @property
    def _closed(self) -> bool:
        effort = self._effort
        return self._upper <= effort.enough or self._lower >= target(self._upper, effort.gap, effort.pivot)

    def _outer(self, explicit: int) -> Outer:
        contrast, limits = self._goal.contrast, self._limits
        if self._weighing and explicit > 1:
            limits = replace(limits, bits=min(limits.bits, self._upper))
        return Outer(
            self._evidence,
            limits,
            explicit,
            focus=[] if contrast is None else [x for x in contrast.treatments if x != contrast.among],
            weigh=self._weighing,
            heaviest=self._heaviest,
        )

    def _first_stage(self, explicit: int, work: Work) -> None:
        """Solve the program with one explicit state, or with none if nothing limits the confounder."""
        strata, gap = len(self._evidence.joint), self._effort.first_gap
        outer = self._outer(explicit)
        program, cost = self._goal.pose(outer)
        exact = outer.remainder is None or outer.remainder.exact
        outcome = Outcome(-math.inf)
        if self._weighing and self._plain and not exact:
            outcome = Outcome(-heaviest_state(self._evidence, self._limits.exchangeable, work))
        apart = strata > 1 and program.products.size > 0
        if apart:
            share = work.part(0.4 if strata <= _FEW_STRATA else 0.8)
            outcome = _stronger(outcome, Decomposition(program, cost).run(share, gap=self._effort.gap / 4))
        if outcome.bound < math.inf and (not apart or strata <= _FEW_STRATA):
            share = work.part(0.25 if self._effort.stages > 1 and explicit else 0.9)
            outcome = _stronger(outcome, Search(program, cost).run(share, gap=gap, known=outcome.bound))
        self._lower = outcome.bound
        self._watch(outer, outcome)
        if self._weighing and outcome.bound < math.inf:
            # With one explicit state the cost is minus its weight.
            self._heaviest = min(-outcome.bound, 1.0)
            self._lower = entropy_floor(self._heaviest)
        if self._lower == math.inf:
            return
        listed = exact or not self._limits.exchangeable
        if explicit or listed or not self._by_column_generation(work.part(0.8)):
            self._seek(outer, outcome, work.part(0.5))
        if explicit and not listed and self._witnesses and self._model is None:
            self._by_column_generation(work.part(0.7))

    def _later_stage(self, explicit: int, work: Work) -> None:
        outer = self._outer(explicit)
        search = Search(*self._goal.pose(outer))
        ceiling = self._upper
        # A short run first, since a better witness makes the rest of the search cheaper.
        tried = None
        for share in (0.1, 0.3, 1.0) if self._witnesses else (1.0,):
            outcome = search.run(
                work.part(share),
                gap=0.9 * self._effort.gap,
                cutoff=self._upper,
                known=self._lower,
                pivot=self._effort.pivot,
            )
            self._lower = max(self._lower, min(outcome.bound, ceiling))
            if outcome.value < self._upper:
                self._watch(outer, outcome)
            if outcome.point is not tried and outcome.value < self._upper - self._effort.gap / 4:
                tried = outcome.point
                self._seek(outer, outcome, work.part(0.2))
            if self._closed or search.finished:
                return

    def _watch(self, outer: Outer, outcome: Outcome) -> None:
        if outcome.point is not None:
            self._watched = tuple(float(outer.value(part).at(outcome.point)) for part in self._goal.watched)

    def _seek(self, outer: Outer, outcome: Outcome, work: Work) -> None:
        """Look for a witness near the outcome's point, and then near the best models known."""
        if not self._witnesses or self._closed:
            return
        shape, gap = self._evidence.joint.shape, self._effort.gap
        large = is_large(shape)
        nearby = () if outcome.point is None else guesses(outer, outcome.point, work, lightest=self._weighing)
        known = [seed if large else seed.joined(covering(shape)) for seed in self._seeds]
        # No witness can beat the stage's own optimum, so one that comes close to it ends the hunt.
        best = outcome.value if outer.explicit > 1 else self._lower
        first, second = (known, nearby) if large and outer.explicit < 2 else (nearby, known)
        for tries, guess in enumerate(itertools.chain(first, second)):
            for model in refine(guess, self._goal, self._evidence, self._limits, gap / 20, work):
                self._offer(model)
            # Unless the table is huge, the next stage gives better guesses than this one.
            patience = 0 if not large else 1 if self._evidence.joint.size < _HUGE else math.inf
            enough = self._model is not None and outer.explicit == 1 and tries >= patience
            if enough or self._closed or self._upper < best + gap / 4 or work.spent:
                return

    def _by_column_generation(self, work: Work) -> bool:
        """Work on the exact polytope, where that applies. Return whether it gave a proof or a witness."""
        evidence, goal, limits = self._evidence, self._goal, self._limits
        if not self._plain or limits.monotone or len(evidence.joint) > 1 or not evidence.seen.all():
            return False
        if evidence.joint.size > _MOST_CELLS_FOR_COLUMNS:
            return False
        table, scores = evidence.cells(True)[0], np.zeros(evidence.joint.shape[2:])
        priced = goal.least is Least.CONTRAST and goal.contrast is not None and goal.contrast.among is None
        if priced and goal.contrast is not None and limits.heaviest == 0:
            scores = goal.contrast.scores
        bound, model = least_over_types(table, scores, work)
        if bound == math.inf or scores.any():
            self._lower = max(self._lower, bound)
        if bound < math.inf and model.weights.size:
            self._offer(model.tidied(True))
        return self._lower == math.inf or self._model is not None

    def _offer(self, model: Model | None) -> None:
        if model is not None and model.meets(self._evidence, self._limits):
            value = self._goal.value(model, self._evidence, self._limits.exchangeable)
            if value < self._upper:
                self._upper, self._model = value, model
                exchangeable = self._limits.exchangeable
                self._watched = tuple(
                    model.value(part, self._evidence, exchangeable) for part in self._goal.watched
                )


def _stronger(first: Outcome, second: Outcome) -> Outcome:
    return replace(
        second,
        bound=max(first.bound, second.bound),
        point=first.point if second.point is None else second.point,
    )
