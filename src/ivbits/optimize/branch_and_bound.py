"""Branch and bound: a proven lower bound on a linear cost over a program, valid whenever it is stopped."""

import heapq
import itertools
import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ivbits.core.arrays import Floats
from ivbits.optimize.branching import Branching, split_points
from ivbits.optimize.highs import Basis
from ivbits.optimize.intervals import Intervals
from ivbits.optimize.program import Program
from ivbits.optimize.relaxation import Relaxation
from ivbits.optimize.smooth import SmoothProgram
from ivbits.optimize.successive_lp import SuccessiveLP
from ivbits.optimize.work import Work

_FEASIBLE = 1e-8
# After so many rounds, a point whose error is this share of the gap will do. At a kink no descent finds a better one.
_PATIENT_ROUNDS, _NEARLY_FEASIBLE = 32, 2e-3
_LOCAL_STEPS, _FIRST_MOVE = 6, 0.3  # Of the local search for a better point.
# Boxes are split in batches of about so many entries, which spreads NumPy's overhead and fills the cores.
_LARGEST_BATCH, _BATCH_ENTRIES, _COMPILED_BATCH_ENTRIES = 16, 12_000, 40_000
_ROUNDS_TO_BATCH = 4  # For each box more. At first, what a split teaches is worth more than the overhead.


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
    split: float
    blame: float


class BranchAndBound:
    """A best-first search, which `run` may continue with more work or a lower cutoff."""

    def __init__(self, program: Program, cost: Floats) -> None:
        self._program, self._cost = program, cost
        self._intervals, self._relaxation = Intervals(program, cost), Relaxation(program)
        self._open: list[_Node] = []
        self._serial = itertools.count()
        self._branching = Branching(program, self._relaxation)
        self._rounds, self._tolerance = 0, _FEASIBLE
        self._cutoff = math.inf  # Everything discarded costs at least this.
        self._best: tuple[float, Floats | None] = (math.inf, None)

    @cached_property
    def _descent(self) -> SuccessiveLP:
        return SuccessiveLP(SmoothProgram(self._program, self._cost))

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
        if self._rounds == 0:
            root = np.concatenate([-self._program.lower, self._program.upper])[None]
            self._evaluate(root, np.array([-math.inf]), [None], work)

        def finished() -> bool:
            return not self._open or max(self._open[0].bound, known) >= target(self._cutoff, gap, pivot)

        while not work.spent and not finished():
            if self._rounds >= _PATIENT_ROUNDS:
                self._tolerance = max(_FEASIBLE, _NEARLY_FEASIBLE * min(gap, 1e-3))
            if self._wants_point():
                self._descend(self._open[0].point, gap, work)
            parents: list[_Node] = []
            enough = target(self._cutoff, gap, pivot)
            while self._open and self._open[0].bound < enough and len(parents) < self._batch(work):
                parents.append(heapq.heappop(self._open))
            self._branch(parents, work)
        value, point = self._best
        if point is None and self._open:
            point = self._open[0].point
        bound = min(self._cutoff, self._open[0].bound if self._open else math.inf)
        return SearchResult(bound, point, value, finished())

    def _batch(self, work: Work) -> float:
        entries = _COMPILED_BATCH_ENTRIES if work.compiled else _BATCH_ENTRIES
        most = max(entries // (len(self._program.value) + self._program.size), 1)
        return min(most, _LARGEST_BATCH, 2 + self._rounds / _ROUNDS_TO_BATCH)

    def _wants_point(self) -> bool:
        """Look for a better point in rounds 1, 4, 8, 16, …"""
        if self._rounds == 1:
            return self._best[1] is None
        return self._rounds >= 4 and self._rounds & (self._rounds - 1) == 0

    def _descend(self, start: Floats, gap: float, work: Work) -> None:
        found = self._descent.run(
            start, work, steps=_LOCAL_STEPS, gap=gap, tolerance=_FEASIBLE, reach=_FIRST_MOVE
        )
        if found.violation <= _FEASIBLE:
            self._offer(found.value, found.point)

    def _offer(self, value: float, point: Floats) -> None:
        if value < self._best[0]:
            self._best, self._cutoff = (value, point), min(self._cutoff, value)

    def _branch(self, parents: list[_Node], work: Work) -> None:
        splittable = [parent for parent in parents if parent.variable >= 0]
        for parent in parents:
            if parent.variable < 0:
                # Nothing more can be learned here, so its bound is the best this search can prove.
                self._cutoff = min(self._cutoff, parent.bound)
        boxes = np.array([parent.box for parent in splittable for _ in range(2)])
        for place, parent in enumerate(splittable):
            boxes[2 * place, self._program.size + parent.variable] = parent.split
            boxes[2 * place + 1, parent.variable] = -parent.split
        if splittable:
            inherited = np.repeat([parent.bound for parent in splittable], 2)
            bounds = self._evaluate(
                boxes, inherited, [parent.basis for parent in splittable for _ in range(2)], work
            )
            with np.errstate(invalid="ignore"):
                rises = (np.minimum(bounds, self._cutoff) - inherited).reshape(-1, 2)
            variables, blame = zip(*((parent.variable, parent.blame) for parent in splittable), strict=True)
            self._branching.learn(np.array(variables), np.array(blame), rises)

    def _evaluate(self, boxes: Floats, inherited: Floats, bases: list[Basis], work: Work) -> Floats:
        """Bound some boxes, and open those that may hold a point under the cutoff. Return the bounds."""
        self._rounds += 1
        work.spend(3 + len(boxes) * len(self._program.value) / 2000)
        alive = self._intervals.tighten(boxes, self._cutoff, work.compiled)
        found = np.full(len(boxes), np.inf)
        if not alive.any():
            return found
        boxes, size = boxes[alive], self._program.size
        relaxed = self._relaxation.solve(
            self._cost, boxes, list(itertools.compress(bases, alive)), work, self._cutoff
        )
        variable, blame, error = self._branching.choose(boxes, relaxed)
        for box in np.flatnonzero(relaxed.solved & (error <= self._tolerance)).tolist():
            self._offer(float(self._cost @ relaxed.point[box]), relaxed.point[box])
        if self._cutoff < math.inf:
            # A variable cannot leave its cheap end by more than the room under the cutoff allows.
            room = np.where(relaxed.solved, np.maximum(self._cutoff - relaxed.bound, 0), np.inf)[:, None]
            with np.errstate(all="ignore"):  # An infinite or undefined quotient shrinks nothing.
                room = room / np.abs(relaxed.reduced) * (1 + 1e-9) + 1e-13
            below, above = boxes[:, :size].copy(), boxes[:, size:].copy()
            np.fmin(above, room - below, out=boxes[:, size:], where=relaxed.reduced > 0)
            np.fmin(below, room - above, out=boxes[:, :size], where=relaxed.reduced < 0)
        split = split_points(boxes, relaxed, variable)
        bounds = np.maximum(relaxed.bound, inherited[alive]).tolist()
        for box, bound in enumerate(bounds):
            if bound < self._cutoff:
                details = (boxes[box], relaxed.bases[box], relaxed.point[box], int(variable[box]), split[box])
                heapq.heappush(self._open, _Node(bound, next(self._serial), *details, blame[box]))
        found[alive] = bounds
        return found
