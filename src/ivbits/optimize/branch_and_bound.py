"""Branch and bound: a proven lower bound on a linear cost over a program, valid whenever it is stopped."""

import heapq
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ivbits.core.arrays import Floats, Indices
from ivbits.optimize.highs import Basis
from ivbits.optimize.intervals import Intervals
from ivbits.optimize.program import Program, least_entropy
from ivbits.optimize.relaxation import Relaxation, Relaxed
from ivbits.optimize.successive_lp import SuccessiveLP
from ivbits.optimize.work import Work

_FEASIBLE = 1e-8
# A relaxed point whose error is this share of the gap will do. At a kink no descent finds a better one.
_NEARLY_FEASIBLE = 0.1
_LOCAL_STEPS, _FIRST_MOVE = 4, 0.3  # Of the local search for a better point.
# Boxes are split in batches of about so many entries, which spreads NumPy's overhead and fills the cores.
_LARGEST_BATCH, _BATCH_ENTRIES, _ROUNDS_TO_BATCH = 16, 6000, 4
_PAST_CUTOFF = 1e-5  # Leaves room for the solver's perturbation, and for what certifying takes off a bound.
_NARROWEST = 1e-9
_TOWARD_MIDDLE, _LEAST_SIDE = 0.3, 0.22  # A range is split near the relaxed point, and away from its ends.
_ENTROPY_WEIGHT, _LEAST_WEIGHT = 4, 0.02  # On a term's error, beside its duals.
_BETTER_HALF = 0.1  # Its part in what a split gained. The worse half is what holds the bound down.
_PRIOR, _HOPE = 3.0, 2.0  # A variable starts as if tried so often, at so many times the usual gain.


@dataclass(frozen=True)
class SearchResult:
    """What a search learned.

    Attributes:
        bound: Proven: no feasible point costs less. It is inf only if there is no feasible point.
        point: The best point found that is feasible to a tolerance, or else the most promising relaxed one.
        value: The cost of `point` if it is feasible, else inf. Never part of a proof.
        finished: Whether the search reached its gap, so that more work would add nothing.
    """

    bound: float
    point: Floats | None = None
    value: float = math.inf
    finished: bool = False


def target(best: float, gap: float, pivot: float) -> float:
    """Return the bound at which a search may stop, given the best value known."""
    return max(best - gap, pivot + 1e-7) if best > pivot + gap / 20 else best - gap


class _Node(NamedTuple):
    bound: float
    serial: int
    box: Floats
    basis: Basis
    point: Floats
    variable: int
    blame: float

    def halves(self) -> tuple[Floats, Floats]:
        """Return two boxes that cover this one."""
        below, above, lower = self.box.copy(), self.box.copy(), self.variable
        upper = lower + len(self.point)
        low, width = -below[lower], below[lower] + below[upper]
        offset = (1 - _TOWARD_MIDDLE) * (self.point[lower] - low) + _TOWARD_MIDDLE * width / 2
        split = low + min(max(offset, _LEAST_SIDE * width), (1 - _LEAST_SIDE) * width)
        below[upper], above[lower] = split, -split
        return below, above


class BranchAndBound:
    """A best-first search, which `run` may continue with more work or a lower cutoff."""

    def __init__(self, program: Program, cost: Floats) -> None:
        self._program, self._cost = program, cost
        self._intervals, self._relaxation = Intervals(program, cost), Relaxation(program)
        self._open: list[_Node] = []
        self._serial = itertools.count()
        self._gained, self._blamed = np.full((2, program.size), 1e-30)  # By the splits of each variable.
        self._rounds, self._tolerance = 0, _FEASIBLE
        self._cutoff = math.inf  # Everything discarded costs at least this.
        self._best: tuple[float, Floats | None] = (math.inf, None)

    @cached_property
    def _descent(self) -> SuccessiveLP:
        return SuccessiveLP(self._program, self._cost)

    def run(
        self,
        work: Work,
        *,
        gap: float,
        cutoff: float = math.inf,
        known: float = -math.inf,
        pivot: float = math.inf,
    ) -> SearchResult:
        """Search until the bound is within `gap` of the best point or of `cutoff`, or the work is spent.

        The bound returned is at most `cutoff`. `known` is a bound proven elsewhere: there is no use in
        going on once the best point is within `gap` of it. While the bound may yet pass `pivot`, the gap
        is narrowed to let it.
        """
        self._cutoff = min(self._cutoff, cutoff)
        self._tolerance = max(_FEASIBLE, _NEARLY_FEASIBLE * min(gap, 1e-3))
        if self._rounds == 0:
            self._evaluate(self._program.box, [-math.inf], [None], work)

        def finished() -> bool:
            return not self._open or max(self._open[0].bound, known) >= target(self._cutoff, gap, pivot)

        while not work.spent and not finished():
            if self._wants_point():
                found = self._descent.run(
                    self._open[0].point, work, _LOCAL_STEPS, gap, _FEASIBLE, _FIRST_MOVE
                )
                if found.violation <= _FEASIBLE:
                    self._offer(found.point)
            self._branch(target(self._cutoff, gap, pivot), work)
        value, point = self._best
        if point is None and self._open:
            point = self._open[0].point
        bound = min(self._cutoff, self._open[0].bound if self._open else math.inf)
        return SearchResult(bound, point, value, finished())

    def _wants_point(self) -> bool:
        """Look for a better point in rounds 1, 4, 8, 16, …"""
        if self._rounds == 1:
            return self._best[1] is None
        return self._rounds >= 4 and self._rounds & (self._rounds - 1) == 0

    def _offer(self, point: Floats) -> None:
        if (value := float(self._cost @ point)) < self._best[0]:
            self._best, self._cutoff = (value, point), min(self._cutoff, value)

    def _branch(self, enough: float, work: Work) -> None:
        """Split a batch of the boxes whose bounds are lowest, and under `enough`."""
        parents: list[_Node] = []
        fitting = max(_BATCH_ENTRIES // (len(self._program.value) + self._program.size), 1)
        most = min(fitting, _LARGEST_BATCH, 2 + self._rounds // _ROUNDS_TO_BATCH)
        while self._open and self._open[0].bound < enough and len(parents) < most:
            node = heapq.heappop(self._open)
            if node.blame > 0:
                parents.append(node)
            else:  # Nothing more can be learned here, so its bound is the best this search can prove.
                self._cutoff = min(self._cutoff, node.bound)
        if not parents:
            return
        halves = np.array([half for node in parents for half in node.halves()])
        inherited, bases = zip(*((node.bound, node.basis) for node in parents for _ in (0, 1)), strict=True)
        found = self._evaluate(halves, inherited, bases, work).reshape(-1, 2)
        for parent, pair in zip(parents, found.tolist(), strict=True):
            worse, better = sorted(max(min(bound, self._cutoff) - parent.bound, 0.0) for bound in pair)
            if math.isfinite(worse + better):
                self._gained[parent.variable] += worse + _BETTER_HALF * (better - worse)
                self._blamed[parent.variable] += parent.blame

    def _evaluate(
        self, boxes: Floats, inherited: Sequence[float], bases: Sequence[Basis], work: Work
    ) -> Floats:
        """Bound some boxes, and open those that may hold a point under the cutoff. Return the bounds."""
        self._rounds += 1
        work.spend(3 + len(boxes) * len(self._program.value) / 2000)
        alive = self._intervals.tighten(boxes, self._cutoff)
        bounds = np.where(alive, inherited, np.inf)
        if not alive.any():
            return bounds
        boxes, bases = boxes[alive], list(itertools.compress(bases, alive))
        relaxed = self._relaxation.solve(
            self._cost, boxes, bases, work, objective_bound=self._cutoff + _PAST_CUTOFF
        )
        variables, blame, errors = self._choose(boxes, relaxed)
        for point in relaxed.point[relaxed.solved & (errors <= self._tolerance)]:
            self._offer(point)
        if self._cutoff < math.inf:
            # A variable cannot leave its cheap end by more than the room under the cutoff allows.
            room = np.where(relaxed.solved, np.maximum(self._cutoff - relaxed.bound, 0), np.inf)[:, None]
            with np.errstate(all="ignore"):  # An infinite or undefined quotient shrinks nothing.
                room = room / np.abs(relaxed.reduced) * (1 + 1e-9) + 1e-13
            ends = boxes.reshape(len(boxes), 2, -1)
            dear = np.stack([relaxed.reduced < 0, relaxed.reduced > 0], axis=1)
            np.fmin(ends, room[:, None] - ends[:, ::-1], out=ends, where=dear)
        bounds[alive] = np.maximum(relaxed.bound, bounds[alive])
        for bound, *details in zip(
            bounds[alive].tolist(), boxes, relaxed.bases, relaxed.point, variables, blame, strict=True
        ):
            if bound < self._cutoff:
                heapq.heappush(self._open, _Node(bound, next(self._serial), *details))
        return bounds

    def _choose(self, boxes: Floats, relaxed: Relaxed) -> tuple[Indices, Floats, Floats]:
        """Return each box's variable to split, the blame that it bears, and the relaxed point's largest error.

        Each term's error is blamed on a variable, and past splits show what that is worth. This affects no proof.
        """
        program, point = self._program, relaxed.point
        count, size = point.shape
        product, left, blamed = program.products
        weights, on_entropies = self._relaxation.term_duals(relaxed.duals)
        errors = np.abs(point[:, product] - point[:, left] * point[:, blamed])
        if program.entropies.size:
            bits, mass, cap = program.entropies
            under_cap = least_entropy(point[:, mass], boxes[:, cap + size])[0]
            by_cap = least_entropy(point[:, mass], point[:, cap])[0] - under_cap
            errors = np.hstack([errors, np.maximum(under_cap - point[:, bits], 0), by_cap.clip(0, 1)])
            blamed = np.concatenate([blamed, mass, cap])
            weights = np.hstack([weights, *[_ENTROPY_WEIGHT * on_entropies] * 2])
        width = boxes[:, :size] + boxes[:, size:]
        # Where the solver gave no point, the widest variable is split.
        terms = np.where(relaxed.solved[:, None], errors * (weights + _LEAST_WEIGHT), width[:, blamed])
        slots = (blamed + size * np.arange(count)[:, None]).ravel()
        blame = np.bincount(slots, terms.ravel(), count * size).reshape(count, size)
        # Splitting a variable that is already narrow removes little of the error that it is blamed for.
        blame = blame * np.sqrt(width * (width > _NARROWEST) / (program.upper - program.lower + _NARROWEST))
        prior, hoped = (
            _PRIOR * blame.max(axis=1, keepdims=True),
            _HOPE * self._gained.sum() / self._blamed.sum(),
        )
        variables = (blame * np.sqrt((self._gained + hoped * prior) / (self._blamed + prior))).argmax(axis=1)
        return variables, blame[np.arange(count), variables], errors.max(axis=1, initial=0.0)
