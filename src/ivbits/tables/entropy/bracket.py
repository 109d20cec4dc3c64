"""Bracketing a minimum from both sides: proofs from the outer program, witnesses from the inner one.

The outer program is solved with one explicit state, then two, and so on. Each stage's bound holds by itself.
Each stage also suggests witnesses, and the best witness so far tells the next stage what it need not search.
"""

import itertools
import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ivbits.optimize.branch_and_bound import BranchAndBound, SearchResult, target
from ivbits.optimize.decomposition import Decomposition
from ivbits.optimize.work import Work
from ivbits.tables.entropy.annealing import Annealing
from ivbits.tables.entropy.blocks.objective import pose
from ivbits.tables.entropy.blocks.outer import Outer
from ivbits.tables.entropy.guesses import covering, explicit_states, guesses, is_large
from ivbits.tables.entropy.polytope import least_over_types
from ivbits.tables.entropy.rank import entropy_with, heaviest_within, shares_outside
from ivbits.tables.entropy.vertices import heaviest_state
from ivbits.tables.entropy.witnesses import refine
from ivbits.tables.model.assumptions import Confounded, ModelClass
from ivbits.tables.model.evidence import Evidence
from ivbits.tables.model.goal import Bracket, Effort, Goal, Least, reconciled
from ivbits.tables.model.mixture import TOLERANCE, Mixture

_MOST_CELLS_FOR_GUESSES = 200  # Past this, the guesses of later stages are no better than the first's.
_MOST_CELLS_FOR_COLUMNS = 2000  # Past this, one master program can take minutes.
_FEW_STRATA = 3  # Up to this many are also searched together.
_MOST_CELLS_UNANNEALED = 20
_PATIENCE, _AMPLE = 4, 3000  # Rounds of annealing without a gain, given so much work. Otherwise one.
# Past so many cells a second explicit state needs far more than the default work, which goes to witnesses instead.
_MOST_CELLS_STAGED, _STAGE_OF_LARGE = 400, 10_000.0
_STAGE_GROWTH = 2  # A stage is begun only with this many times the work of the last.
_SPARSE_PRICE = 0.25  # With no products a basis stays sparse, and a pivot costs less than the usual charge.
_POSING, _VARIABLES_PER_UNIT = 8, 200  # The work of building a program.

# The share of the work that is left which each step may use.
_FIRST_OF_STAGES, _ONLY_STAGE = 0.25, 0.9
_FEW_STRATA_APART, _MANY_STRATA_APART = 0.4, 0.8
_COLUMNS_FOR_PROOF, _COLUMNS_FOR_WITNESS = 0.8, 0.7
_FIRST_WITNESSES, _LATER_WITNESSES = 0.5, 0.2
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
        self._goal, self._evidence, self._allowed = goal, evidence, allowed
        self._effort, self._seeds = effort, seeds
        self._lower, self._upper = effort.known, math.inf
        self._finished = False  # Whether more work would leave the proof as it is.
        self._model: Mixture | None = None
        self._watched: tuple[float, ...] = ()
        self._heaviest = 1.0  # No state that the goal allows can weigh more.
        self._weighing = goal.least is Least.ENTROPY
        self._plain = evidence.counts is None and evidence.whole and not allowed.leak
        self._witnesses = effort.witnesses and evidence.counts is None
        self._too_large = evidence.joint.size > _MOST_CELLS_STAGED and allowed.entropy.most_states == math.inf
        ranked = self._plain and effort.by_rank and min(evidence.joint.shape[1::2]) > 2
        limited = self._weighing or allowed.entropy.bits < math.inf
        self._outside = shares_outside(evidence, allowed.assignment) if ranked and limited else np.zeros(0)
        anneals = (
            self._witnesses
            and evidence.joint[0].size > _MOST_CELLS_UNANNEALED
            and Annealing.applies(goal, evidence, allowed)
        )
        self._annealing = Annealing(goal, evidence, allowed) if anneals else None

    def run(self, work: Work) -> Bracket:
        for seed in self._seeds if self._witnesses else ():
            self._offer(seed)
        limit = self._allowed.entropy
        first = int(self._weighing or limit.heaviest > 0)
        staged = (
            first
            and len(self._evidence.joint) <= _FEW_STRATA
            and (self._weighing or limit.most_bits < math.inf)
        )
        last = int(min(self._effort.stages, limit.most_states)) if staged else 1
        if not self._closed:
            self._first_stage(first, work)
        used = _STAGE_OF_LARGE if self._too_large else 0.0
        for explicit in range(2, last + 1):
            self._finished = False
            if not self._closed and not work.spent and work.left > _STAGE_GROWTH * used:
                used = self._later_stage(explicit, work)
        return self._bracket()

    def _bracket(self) -> Bracket:
        goal, evidence, model = self._goal, self._evidence, self._model
        scale = 1.0
        if model is not None and goal.contrast is not None:
            if goal.least is Least.CONTRAST:
                scale += float(np.abs(goal.contrast.scores).max())
            elif model.value(goal.contrast, evidence, self._allowed.assignment) > goal.ceiling:
                scale = math.inf  # It meets the ceiling only to a tolerance, so it contradicts nothing.
        lower = reconciled(self._lower, self._upper, model, evidence, self._allowed, scale)
        return Bracket(lower, self._upper, model, self._watched, stopped=not (self._closed or self._finished))

    @property
    def _closed(self) -> bool:
        effort = self._effort
        return self._upper <= effort.enough or self._lower >= target(self._upper, effort.gap, effort.pivot)

    def _outer(self, explicit: int) -> Outer:
        contrast, allowed = self._goal.contrast, self._allowed
        if self._weighing and explicit > 1:
            limit = replace(allowed.entropy, bits=min(allowed.entropy.bits, self._upper))
            allowed = replace(allowed, entropy=limit)
        if self._outside.size and (limit := allowed.entropy) and not limit.weights:
            share = heaviest_within(limit.most_bits, self._outside, limit.heaviest)
            allowed = replace(allowed, entropy=replace(limit, share=share))
        return Outer(
            self._evidence,
            allowed,
            explicit,
            focus=[] if contrast is None else [x for x in contrast.treatments if x != contrast.among],
            weigh=self._weighing,
            heaviest=self._heaviest,
            outside=self._outside.tolist(),
        )

    def _first_stage(self, explicit: int, work: Work) -> None:
        """Solve the program with one explicit state, or with none if nothing limits the confounder."""
        outer = self._outer(explicit)
        exact = outer.remainder is None or outer.remainder.exact
        result = self._first_search(outer, exact, work)
        self._watch(outer, result)
        bound, self._finished = result.bound, result.finished
        if self._weighing and bound < math.inf:
            # With one explicit state the cost is minus its weight.
            self._heaviest = min(-bound, 1.0)
            bound = entropy_with(self._heaviest, self._outside)
        self._lower = max(self._lower, bound)
        if self._lower == math.inf:
            return
        listed = exact or isinstance(self._allowed.assignment, Confounded)
        if explicit or listed or not self._by_column_generation(work.part(_COLUMNS_FOR_PROOF)):
            self._seek(
                outer, result, work.part(1.0 if self._too_large and self._annealing else _FIRST_WITNESSES)
            )
        if explicit and not listed and self._witnesses and self._model is None:
            self._by_column_generation(work.part(_COLUMNS_FOR_WITNESS))

    def _first_search(self, outer: Outer, exact: bool, work: Work) -> SearchResult:
        """Bound the first stage's cost by each method that applies: vertices, strata apart, and all together."""
        strata, effort = len(self._evidence.joint), self._effort
        program, cost = pose(self._goal, outer)
        work.spend(_POSING + program.size / _VARIABLES_PER_UNIT)
        result, known = SearchResult(-math.inf), -math.inf if self._weighing else self._lower
        if self._weighing and self._plain and (strata > _FEW_STRATA or not exact):
            result = SearchResult(-heaviest_state(self._evidence, self._allowed.assignment, work))
            if self._too_large and self._annealing and self._annealing.steps(work):
                return result  # Branching would add nothing, and annealing needs no point.
        if strata > 1:
            share = work.part(_FEW_STRATA_APART if strata <= _FEW_STRATA else _MANY_STRATA_APART)
            apart = Decomposition(program, cost, strata).run(share, gap=effort.gap / 4, known=known)
            result = _stronger(result, apart)
            if strata > _FEW_STRATA or result.bound == math.inf or not program.products.size:
                return result
        share = work.part(_FIRST_OF_STAGES if effort.stages > 1 and outer.explicit else _ONLY_STAGE)
        if not program.products.size:
            share = work.apart(share.left, _SPARSE_PRICE)
        search = BranchAndBound(program, cost)
        return _stronger(result, search.run(share, gap=effort.first_gap, known=max(result.bound, known)))

    def _later_stage(self, explicit: int, work: Work) -> float:
        """Solve the program with more explicit states. Return the work on the proof."""
        outer = self._outer(explicit)
        search = BranchAndBound(*pose(self._goal, outer))
        ceiling, tried, used = self._upper, None, 0.0
        for share in _LATER_RUNS if self._witnesses else (1.0,):
            used += work.left
            result = search.run(
                work.part(share),
                gap=0.9 * self._effort.gap,
                cutoff=self._upper,
                known=self._lower,
                pivot=self._effort.pivot,
            )
            used -= work.left
            self._lower = max(self._lower, min(result.bound, ceiling))
            if result.value < self._upper:
                self._watch(outer, result)
            if result.point is not tried and result.value < self._upper - self._effort.gap / 4:
                tried = result.point
                self._seek(outer, result, work.part(_LATER_WITNESSES))
            self._finished = result.finished
            if self._closed or self._finished:
                break
        return used

    def _watch(self, outer: Outer, result: SearchResult) -> None:
        if result.point is not None:
            self._watched = tuple(float(outer.value(part).at(result.point)) for part in self._goal.watched)

    def _seek(self, outer: Outer, result: SearchResult, work: Work) -> None:
        """Look for a witness near the result's point, and then near the best models known."""
        if not self._witnesses or self._closed:
            return
        shape, gap = self._evidence.joint.shape, self._effort.gap
        large = is_large(shape)
        # No witness can beat the stage's own optimum, so one that comes close to it ends the hunt.
        best = result.value if outer.explicit > 1 else self._lower
        listed = not outer.explicit and outer.remainder is not None and outer.remainder.exact
        if self._annealing and not listed:
            if not self._annealing.steps(work):  # The general search would cost more still.
                return
            self._anneal(self._annealing, outer, result, best + gap / 4, work)
            if self._closed or self._model is not None:
                return
        nearby = () if result.point is None else guesses(outer, result.point, work, lightest=self._weighing)
        known = [seed if large else seed.joined(covering(shape)) for seed in self._seeds]
        first, second = (known, nearby) if large and outer.explicit < 2 else (nearby, known)
        for tries, guess in enumerate(itertools.chain(first, second)):
            if not outer.explicit and guess.weights.any():
                # With no limit, the remainder's own response functions are usually a witness already.
                self._offer(guess.tidied(self._allowed.assignment))
                if self._closed:
                    return
            for model in refine(guess, self._goal, self._evidence, self._allowed, gap / 20, work):
                self._offer(model)
            patience = (
                0 if not large else 1 if self._evidence.joint.size < _MOST_CELLS_FOR_GUESSES else math.inf
            )
            enough = self._model is not None and outer.explicit == 1 and tries >= patience
            if enough or self._closed or self._upper < best + gap / 4 or work.spent:
                return

    def _anneal(
        self, annealing: Annealing, outer: Outer, result: SearchResult, good: float, work: Work
    ) -> None:
        """Anneal from the stage's point or a seed, and from other starts while that gains. Then polish the gain."""
        lead = self._seeds[0] if self._seeds else None
        if outer.explicit and result.point is not None:
            states = explicit_states(outer, result.point)
            lead = states if outer.explicit > 1 else lead
            if states.weights.sum() > 1 - TOLERANCE:  # Annealing would only come near them.
                self._offer(states.tidied(self._allowed.assignment))
        before, patience = self._upper, _PATIENCE if outer.explicit < 2 and work.left > _AMPLE else 1
        idle = 0
        while idle < patience:
            last = self._upper
            for model in annealing.run(work, lead):
                self._offer(model)
            lead, idle = None, 0 if self._upper < last - self._effort.gap / 4 else idle + 1
            if self._closed or self._upper < good or work.spent or not annealing.steps(work):
                return
        if self._model is not None and self._upper < before:
            gap = self._effort.gap / 20
            for model in refine(
                self._model, self._goal, self._evidence, self._allowed, gap, work, guess_fits=True
            ):
                self._offer(model)

    def _by_column_generation(self, work: Work) -> bool:
        """Work on the exact polytope, where that applies. Return whether it gave a proof or a witness."""
        evidence, goal, allowed = self._evidence, self._goal, self._allowed
        single = (
            len(evidence.joint) == 1
            and evidence.seen.all()
            and evidence.joint.size <= _MOST_CELLS_FOR_COLUMNS
        )
        if not (self._plain and single) or allowed.no_defiers or allowed.response:
            return False
        table, scores = allowed.assignment.table(evidence.joint)[0], np.zeros(evidence.joint.shape[2:])
        if (
            goal.least is Least.CONTRAST
            and goal.contrast
            and goal.contrast.among is None
            and not allowed.entropy
        ):
            scores = goal.contrast.scores
        bound, model = least_over_types(table, scores, work)
        if bound == math.inf or scores.any():
            self._lower, self._finished = max(self._lower, bound), not work.spent
        if bound < math.inf and model.weights.size:
            self._offer(model.tidied(allowed.assignment))
        return self._lower == math.inf or self._model is not None

    def _offer(self, model: Mixture) -> None:
        evidence, assignment = self._evidence, self._allowed.assignment
        if model.meets(evidence, self._allowed):
            value = self._goal.achieved(model, evidence, assignment)
            if value < self._upper:
                self._upper, self._model = value, model
                self._watched = tuple(model.value(part, evidence, assignment) for part in self._goal.watched)


def _stronger(first: SearchResult, second: SearchResult) -> SearchResult:
    point = first.point if second.point is None else second.point
    return replace(second, bound=max(first.bound, second.bound), point=point)
