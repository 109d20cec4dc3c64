"""A table, the assumptions about it, and all that has been proven of it so far.

Every answer comes from here, which keeps the answers consistent in three ways.

- A search is made once. Its result depends on its own arguments alone, and not on what was asked before.
- A class of models is solved after the classes that drop one of its assumptions, and starts from their bounds.
- What is proven of a class holds for each class within it.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial, wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from ivbits.core.arrays import Pair
from ivbits.core.assumptions import Assumptions
from ivbits.core.estimand import Estimand
from ivbits.core.public import Region
from ivbits.core.ranges import overlap, shared
from ivbits.core.table import Table
from ivbits.optimize.work import Work
from ivbits.tables.budget import Budget, Plan, check_size, effect_scale, is_large
from ivbits.tables.extremes import Extremes, extremes
from ivbits.tables.model.assumptions import EntropyLimit, Exchangeable, InfluenceLimit, Leak, ModelClass
from ivbits.tables.model.evidence import Evidence
from ivbits.tables.model.goal import Bracket, Goal
from ivbits.tables.model.mixture import Mixture
from ivbits.tables.model_class import model_class, under_attrition
from ivbits.tables.paper.theorem import information_bounds
from ivbits.tables.regions.region import Purpose, Sampling, as_given
from ivbits.tables.solve import bracket

Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")


@dataclass(frozen=True)
class Scope:
    """The tables that a proof covers: the one given, or a confidence region, with or without P(z) in it.

    An interval's region is for one estimand.
    """

    purpose: Purpose | None = None
    arm_shares: bool = False
    estimand: Estimand | None = None


AS_GIVEN = Scope()


def once(
    solve: Callable[Concatenate["Proofs", Arguments], Answer],
) -> Callable[Concatenate["Proofs", Arguments], Answer]:
    """Make a function of a problem keep its answers in that problem."""

    @wraps(solve)
    def remembered(problem: "Proofs", /, *arguments: Arguments.args, **named: Arguments.kwargs) -> Answer:
        key = (solve, arguments, *named.items())
        if key not in problem.answers:
            problem.answers[key] = solve(problem, *arguments, **named)
        return problem.answers[key]  # type: ignore[no-any-return]

    return remembered


class Proofs:
    """What is proven of one table.

    Attributes:
        allowed: The class of models that the user assumes.
        given: The table at face value.
        stopped: Whether a search for a breakdown value or a curve ran out of work.
        strata_stopped: The estimands for which it ran out before the smallest strata had their own bounds.
    """

    def __init__(
        self,
        table: Table,
        assumptions: Assumptions,
        alpha: float = 0.05,
        region: Region = "profile",
        budget: Budget | None = None,
    ) -> None:
        check_size(table)
        table = under_attrition(table, assumptions.attrition)
        self.table, self.assumptions, self.alpha, self.region = table, assumptions, alpha, region
        self.allowed, self.given, self.budget = (
            model_class(assumptions, table),
            as_given(table),
            budget or Budget(),
        )
        self._sampling = Sampling(table, self.allowed, alpha, region)
        self.answers: dict[Hashable, Any] = {}
        self.stopped = False
        self.strata_stopped: set[Estimand] = set()
        self._proven: dict[tuple[Estimand, Scope], list[tuple[ModelClass, Pair | None]]] = defaultdict(list)

    def without_instrument(self, assumptions: Assumptions) -> "Proofs":
        """Return the problem of the treatment and the outcome alone."""
        return Proofs(self.table.without_instrument(), assumptions, self.alpha, self.region, self.budget)

    def assuming(self, assumptions: Assumptions) -> Self:
        """Return the problem under other limits. Two with the same attrition share all that either proves."""
        if assumptions.attrition != self.assumptions.attrition:
            key = under_attrition, assumptions.attrition
            if key not in self.answers:
                self.answers[key] = type(self)(self.table, assumptions, self.alpha, self.region, self.budget)
            return self.answers[key].assuming(assumptions)  # type: ignore[no-any-return]
        other = copy(self)
        other.assumptions, other.allowed = assumptions, model_class(assumptions, self.table)
        return other

    def scope(self, purpose: Purpose, estimand: Estimand | None = None, influence: bool = False) -> Scope:
        """Return the scope that allows for sampling error, which for a known distribution is the table itself.

        `influence` says that it must serve a limit on influence, even if the user set none.
        """
        on_treated = estimand is not None and estimand.on_treated
        own = estimand if purpose == "interval" else None
        # A region that covers the whole table grows with P(z), and the classes that are joined must share one.
        whole = purpose == "band" or (purpose == "interval" and self.region != "profile")
        shares = on_treated or self.allowed.leak or (whole and (influence or self.allowed.influence))
        return AS_GIVEN if self.table.exact else Scope(purpose, bool(shares), own)

    def sampling(self, scope: Scope, allowed: ModelClass) -> Sampling:
        """Return the level and the method of a region."""
        return replace(
            self._sampling, allowed=allowed, uses_arm_shares=scope.arm_shares, estimand=scope.estimand
        )

    def evidence(self, scope: Scope, allowed: ModelClass) -> Evidence:
        """Return the tables in a scope."""
        # Only the kinds of assumption shape a region, so all the limits of one kind share it.
        kinds = InfluenceLimit(total=0.0) if allowed.influence else InfluenceLimit()
        return _evidence(
            self,
            scope,
            replace(
                allowed, entropy=EntropyLimit(weights=allowed.entropy.weights), influence=kinds, leak=Leak()
            ),
        )

    def work(self, plan: Plan, allowed: ModelClass) -> Work:
        """Return one search's allowance. Each assumption doubles the classes to solve, so it halves the most."""
        return self.budget.work(plan, self.table, 0.5 ** len(allowed.relaxations()))

    def search(
        self,
        goal: Goal,
        evidence: Evidence,
        allowed: ModelClass,
        plan: Plan,
        seeds: Sequence[Mixture] = (),
        **effort: Any,
    ) -> Bracket:
        """Make one search by a plan, with any changes to its `effort`."""
        work = self.work(plan, allowed)
        return bracket(goal, evidence, allowed, work, replace(self.budget.effort(plan), **effort), seeds)

    def effect(
        self,
        estimand: Estimand,
        allowed: ModelClass,
        scope: Scope,
        plan: Plan,
        known: Pair | None,
        seeds: Sequence[Mixture] = (),
    ) -> Extremes:
        """Bound an estimand over a class by a plan, starting from the `known` bounds."""
        if scope == AS_GIVEN and known is not None:
            known = overlap(known, theorem(self, estimand, allowed) or known)
        if known is None:
            return Extremes(None)
        evidence, effort = self.evidence(scope, allowed), self.budget.effort(plan, effect_scale(self.table))
        work = partial(self.work, plan, allowed)
        return extremes(estimand, evidence, allowed, work, effort, seeds, known, at_once=is_large(self.table))

    def record(self, estimand: Estimand, allowed: ModelClass, scope: Scope, pair: Pair | None) -> None:
        """Note that the estimand lies in `pair` for every model of a class. None says that there is no model."""
        self._proven[estimand, scope].append((allowed, pair))

    def proven(self, estimand: Estimand, allowed: ModelClass, scope: Scope) -> Pair | None:
        """Return the narrowest bounds that follow for a class from all that is recorded."""
        pairs = [pair for wider, pair in self._proven[estimand, scope] if allowed.within(wider)]
        return shared(estimand.extremes, pairs)


@once
def theorem(problem: Proofs, estimand: Estimand, allowed: ModelClass) -> Pair | None:
    """Return the bounds of the paper's Theorem 4.2, or None where they are empty or do not apply."""
    table = problem.table
    # Merging levels of a leaky instrument lets the leak tell treatments apart within an arm.
    if (
        table.strata is not None
        or table.outcome_sample is not None
        or table.attrition is not None
        or table.rate_varies
        or (allowed.leak and table.instrument.merged)
    ):
        return None
    joint = table.joint
    return estimand.combine(
        lambda level, scores: information_bounds(
            joint,
            level,
            scores,
            confounding=allowed.entropy.most_bits,
            leakage=allowed.leak.bits,
            exchangeable=isinstance(allowed.assignment, Exchangeable),
        ),
        joint,
    )


@once
def _evidence(problem: Proofs, scope: Scope, allowed: ModelClass) -> Evidence:
    if scope.purpose is None:
        return problem.given
    sampling = problem.sampling(scope, allowed)
    alpha = sampling.interval_alpha if scope.purpose == "interval" else problem.alpha
    return sampling.evidence(scope.purpose, alpha) or problem.given
