"""Bracketing a minimum from both sides: proofs from the outer program, witnesses from the inner one.

The outer program is solved with one explicit state, then two, and so on. Each stage's bound holds by itself.
Each stage also suggests witnesses, and the best witness so far tells the next stage what it need not search.
"""

import math
from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ivbits.optimize.branch_and_bound import BranchAndBound, SearchResult, target
from ivbits.optimize.decomposition import Decomposition
from ivbits.optimize.work import Work
from ivbits.tables.entropy.polytope import least_over_types
from ivbits.tables.entropy.programs import Outer, pose
from ivbits.tables.entropy.rank import entropy_with, heaviest_within, shares_outside
from ivbits.tables.entropy.vertices import heaviest_state
from ivbits.tables.entropy.witnesses import Witnesses
from ivbits.tables.model.assumptions import ModelClass
from ivbits.tables.model.evidence import Evidence
from ivbits.tables.model.goal import Bracket, Effort, Goal, Least
from ivbits.tables.model.mixture import Mixture

_FEW_STRATA = 3  # Up to this many are searched together.
# Past so many cells a second explicit state needs far more than the default work, which goes to witnesses instead.
_MOST_CELLS_STAGED, _STAGE_OF_LARGE = 400, 10_000.0
_MOST_CELLS_FOR_COLUMNS = 2000  # Past this, one master program can take minutes.
_STAGE_GROWTH = 2  # A stage is begun only with this many times the work of the last.
_SPARSE_PRICE = 0.25  # With no products a basis stays sparse, and a pivot costs less than the usual charge.
_POSING, _VARIABLES_PER_UNIT = 8, 200  # The work of building a program.
# Rounds of annealing without a gain. A large table has one start in each, so it gets more where a witness would settle
# the question.
_PATIENCE, _DECISIVE_PATIENCE = 2, 8

# The share of the work that is left which each step may use.
_FIRST_OF_STAGES, _FIRST_OF_LARGE, _ONLY_STAGE = 0.25, 0.5, 0.9
_STRATA_APART = 0.8
_FIRST_WITNESSES, _LATER_WITNESSES, _COLUMNS = 0.5, 0.2, 0.8
# For tables of up to so many cells, and squared for the least entropy, which gains less. A unit of work takes longest
# on a table of middling size.
_SIZES, _LATER_STAGES = (12, 40), (1.0, 0.58, 0.72)
_LATER_RUNS = (0.08, 0.15, 0.35, 1.0)  # Short ones first, since a better witness makes the rest cheaper.


def bracket(
    goal: Goal,
    evidence: Evidence,
    allowed: ModelClass,
    work: Work,
    effort: Effort,
    seeds: Iterable[Mixture] = (),
) -> Bracket:
    """Bracket the goal's minimum over the models within the limits. `seeds` are models worth starting from."""
    return _StagedSearch(goal, evidence, allowed, effort, list(seeds)).run(work)


class _StagedSearch:
    def __init__(
        self, goal: Goal, evidence: Evidence, allowed: ModelClass, effort: Effort, seeds: list[Mixture]
    ) -> None:
        self._goal, self._evidence, self._allowed, self._effort = goal, evidence, allowed, effort
        self._seeking = effort.witnesses and evidence.counts is None
        self._best = Witnesses(goal, evidence, allowed, seeds, effort.gap)
        for seed in seeds if self._seeking else ():
            self._best.offer(seed)
        self._lower = effort.known
        self._finished = False  # Whether more work would leave the proof as it is.
        self._heaviest = 1.0  # No state that the goal allows can weigh more.
        self._weighing = goal.least is Least.ENTROPY
        self._plain = evidence.counts is None and evidence.whole and not allowed.leak
        self._large = evidence.joint.size > _MOST_CELLS_STAGED and allowed.entropy.most_states == math.inf
        ranked = self._plain and effort.by_rank and min(evidence.joint.shape[1::2]) > 2
        limited = self._weighing or allowed.entropy.bits < math.inf
        self._outside = shares_outside(evidence, allowed.assignment) if ranked and limited else np.zeros(0)

    def run(self, work: Work) -> Bracket:
        goal, evidence, allowed, best = self._goal, self._evidence, self._allowed, self._best
        if not self._closed:
            self._first_stage(work)
        if len(evidence.joint) <= _FEW_STRATA and (
            self._weighing or (allowed.entropy and allowed.entropy.most_bits < math.inf)
        ):
            share = _LATER_STAGES[bisect_left(_SIZES, evidence.joint.size)]
            work = work.part(share ** (1 + self._weighing))
            used = _STAGE_OF_LARGE * self._large
            for explicit in range(2, int(min(self._effort.stages, allowed.entropy.most_states)) + 1):
                self._finished = False
                if not self._closed and not work.spent and work.left > _STAGE_GROWTH * used:
                    used = self._later_stage(explicit, work)
        scale, model = 1.0, best.model
        if model and goal.contrast:
            if goal.least is Least.CONTRAST:
                scale += float(np.abs(goal.contrast.scores).max())
            elif model.value(goal.contrast, evidence, allowed.assignment) > goal.ceiling:
                scale = math.inf  # It meets the ceiling only to a tolerance, so it contradicts nothing.
        return best.bracket(self._lower, stopped=not (self._closed or self._finished), scale=scale)

    @property
    def _closed(self) -> bool:
        effort, upper = self._effort, self._best.value
        return upper <= effort.enough or self._lower >= target(upper, effort.gap, effort.pivot)

    def _outer(self, explicit: int) -> Outer:
        limit, contrast = self._allowed.entropy, self._goal.contrast
        if self._weighing and explicit > 1:
            limit = replace(limit, bits=min(limit.bits, self._best.value))
        if self._outside.size and limit and not limit.weights:
            limit = replace(limit, share=heaviest_within(limit.most_bits, self._outside, limit.heaviest))
        return Outer(
            self._evidence,
            replace(self._allowed, entropy=limit),
            explicit,
            focus=[] if contrast is None else [x for x in contrast.treatments if x != contrast.among],
            weigh=self._weighing,
            heaviest=self._heaviest,
            outside=self._outside.tolist(),
        )

    def _first_stage(self, work: Work) -> None:
        """Solve the program with one explicit state, or with none if nothing limits the confounder."""
        outer = self._outer(int(self._weighing or bool(self._allowed.entropy)))
        result = self._first_search(outer, work)
        self._watch(outer, result)
        bound, self._finished = result.bound, result.finished
        if self._weighing and bound < math.inf:
            # With one explicit state the cost is minus its weight.
            self._heaviest = min(-bound, 1.0)
            bound = entropy_with(self._heaviest, self._outside)
        self._lower = max(self._lower, bound)
        relaxed = not (outer.explicit or outer.remainder is None or outer.remainder.exact)
        if self._lower < math.inf and relaxed:
            self._by_column_generation(work.part(_COLUMNS))
        if self._lower < math.inf:
            self._seek(outer, result, work.part(1.0 if self._large else _FIRST_WITNESSES))

    def _by_column_generation(self, work: Work) -> None:
        """Solve Balke and Pearl's program exactly, where it has too many response functions to list."""
        evidence, goal, allowed = self._evidence, self._goal, self._allowed
        single = (
            len(evidence.joint) == 1
            and evidence.seen.all()
            and evidence.joint.size <= _MOST_CELLS_FOR_COLUMNS
        )
        if not (self._plain and single and allowed == ModelClass()):
            return
        table, scores = allowed.assignment.table(evidence.joint)[0], np.zeros(evidence.joint.shape[2:])
        if goal.least is Least.CONTRAST and goal.contrast and goal.contrast.among is None:
            scores = goal.contrast.scores
        bound, model = least_over_types(table, scores, work)
        if bound == math.inf or scores.any():
            self._lower, self._finished = max(self._lower, bound), not work.spent
        if bound < math.inf and model.weights.size:
            self._best.offer(model.tidied(allowed.assignment))

    def _first_search(self, outer: Outer, work: Work) -> SearchResult:
        """Bound the first stage's cost by vertices if they apply, and then with the strata apart or together."""
        strata, effort = len(self._evidence.joint), self._effort
        program, cost = pose(self._goal, outer)
        work.spend(_POSING + program.size / _VARIABLES_PER_UNIT)
        bound, known = -math.inf, -math.inf if self._weighing else self._lower
        if (
            self._weighing
            and self._plain
            and (strata > _FEW_STRATA or not (outer.remainder and outer.remainder.exact))
        ):
            bound = -heaviest_state(self._evidence, self._allowed.assignment, work)
            if self._large and self._seeking and self._best.annealing.steps(work):
                return SearchResult(bound)  # Branching would add nothing, and annealing needs no point.
        if strata > _FEW_STRATA:
            # An error in the heaviest weight is several times as large in bits.
            gap, apart = effort.gap * (0.25 if self._weighing else 2), Decomposition(program, cost, strata)
            result = apart.run(work.part(_STRATA_APART), gap=gap, known=known)
        else:
            staged = _FIRST_OF_LARGE if self._large else _FIRST_OF_STAGES
            share = work.part(staged if effort.stages > 1 and outer.explicit else _ONLY_STAGE)
            if not program.products.size:
                share = work.apart(share.left, _SPARSE_PRICE)
            result = BranchAndBound(program, cost).run(share, gap=effort.first_gap, known=max(bound, known))
        return replace(result, bound=max(bound, result.bound))

    def _later_stage(self, explicit: int, work: Work) -> float:
        """Solve the program with more explicit states. Return the work on the proof."""
        outer, best, gap = self._outer(explicit), self._best, self._effort.gap
        search = BranchAndBound(*pose(self._goal, outer))
        ceiling, tried, used = best.value, None, 0.0
        for share in _LATER_RUNS if self._seeking else (1.0,):
            used += work.left
            result = search.run(
                work.part(share),
                gap=0.9 * gap,
                cutoff=best.value,
                known=self._lower,
                pivot=self._effort.pivot,
            )
            used -= work.left
            self._lower, self._finished = max(self._lower, min(result.bound, ceiling)), result.finished
            if result.value < best.value:
                self._watch(outer, result)
            if result.point is not tried and result.value < best.value - gap / 4:
                tried = result.point
                self._seek(outer, result, work.part(_LATER_WITNESSES))
            # A stage that is still behind the last after half of the work will hardly pass it.
            if (
                self._closed
                or self._finished
                or (share == _LATER_RUNS[-2] and result.bound < self._lower - gap)
            ):
                break
        return used

    def _watch(self, outer: Outer, result: SearchResult) -> None:
        if result.point is not None:
            self._best.watched = tuple(
                float(outer.value(part).at(result.point)) for part in self._goal.watched
            )

    def _seek(self, outer: Outer, result: SearchResult, work: Work) -> None:
        # No witness can beat the stage's own optimum, so one that comes close to it ends the hunt.
        good = (result.value if outer.explicit > 1 else self._lower) + self._effort.gap / 4
        if self._seeking and not self._closed:
            decisive = self._large and self._effort.enough > -math.inf
            patience = 1 if outer.explicit > 1 else _DECISIVE_PATIENCE if decisive else _PATIENCE
            for model in self._best.proposals(outer, result.point, patience, work):
                self._best.offer(model)
                if self._closed or self._best.value < good:
                    return
