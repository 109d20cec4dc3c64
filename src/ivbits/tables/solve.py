"""One solver for any class of models: it takes the union over the arms' orders, and joins the two limits on U.

Influence is at most H(U). So a limit on entropy implies one on influence, whose program is convex and still gives a
bound where the search over entropy runs out.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

from ivbits.core.information import conditional_information
from ivbits.optimize.work import Work
from ivbits.tables.entropy.bracket import bracket as by_entropy
from ivbits.tables.influence.bracket import bracket as by_mixtures
from ivbits.tables.influence.designs import pieces
from ivbits.tables.influence.witnesses import unconfounded
from ivbits.tables.model.assumptions import Confounded, Exchangeable, ModelClass, NoDefiers
from ivbits.tables.model.evidence import Evidence, Merged
from ivbits.tables.model.goal import Bracket, Effort, Goal, Least, reconciled
from ivbits.tables.model.mixture import Mixture
from ivbits.tables.orders import possible_orders
from ivbits.tables.pooled import beside_textbook

_ROWS_A_CELL = (
    300  # With fewer, a search under a limit proves no more in the whole table than in the merged one.
)
_LEANINGS = (1.0, 0.5, 0.0)  # How far a witness's lost go to their worst outcomes, until one fits.
_LEAST_PER_CELL = 0.7  # With less work, even the first step of a search would be cut short.
_CUBED_ARMS_PER_UNIT = 2000  # Its first rounds solve dense systems over all the arms.
_MOST_CELLS_UNMERGED = (
    2000  # Past this, the whole table's region costs many seconds and adds next to nothing.
)
_MOST_CELLS_AMONG = 1000
_INFLUENCE_PRICE = 4.0  # Its unit of work takes about this many of the entropy model's.


def bracket(
    goal: Goal,
    evidence: Evidence,
    allowed: ModelClass,
    work: Work,
    effort: Effort,
    seeds: Iterable[Mixture] = (),
) -> Bracket:
    """Bracket the goal's minimum over the class. `seeds` are models worth starting from."""
    seeds = list(seeds)
    if evidence.pooled is not None and goal.contrast is not None:
        search = partial(bracket, goal, replace(evidence, pooled=None), allowed, work, effort)
        return beside_textbook(goal, evidence.pooled, allowed, search)
    if evidence.merged is not None:
        return _in_both_regions(goal, evidence, evidence.merged, allowed, work, effort)
    if _needs_nothing(goal, evidence, allowed):
        return Bracket(0.0)
    if not allowed.no_defiers.any_order:
        return _under_both_limits(goal, evidence, allowed, work, effort, seeds)
    orders, whole = possible_orders(evidence)
    effort = replace(effort, witnesses=effort.witnesses and whole)
    found = [
        _under_both_limits(
            goal,
            evidence,
            replace(allowed, no_defiers=order),
            work.part(1 / (len(orders) - at)),
            effort,
            seeds,
        )
        for at, order in enumerate(orders)
    ]
    proof, witness = min(found, key=lambda one: one.lower), min(found, key=lambda one: (one.upper, one.lower))
    return replace(witness, lower=proof.lower, stopped=proof.stopped)


def fits(model: Mixture, evidence: Evidence, allowed: ModelClass) -> bool:
    """Say whether a model is a witness for the class."""
    orders, whole = (
        possible_orders(evidence) if allowed.no_defiers.any_order else ([allowed.no_defiers], True)
    )
    return whole and any(model.meets(evidence, replace(allowed, no_defiers=order)) for order in orders)


def _in_both_regions(
    goal: Goal, evidence: Evidence, merged: Merged, allowed: ModelClass, work: Work, effort: Effort
) -> Bracket:
    """Return the higher of the lower bounds from the merged table's region and from the whole table's."""
    smaller = replace(
        goal,
        contrast=goal.contrast and merged.contrast(goal.contrast),
        watched=tuple(map(merged.contrast, goal.watched)),
    )
    allowance, first = max(work.left, 0.0), bracket(smaller, merged.evidence, allowed, work, effort)
    limited = allowed.entropy or allowed.influence or goal.least in (Least.ENTROPY, Least.INFLUENCE)
    assert evidence.counts is not None
    if first.lower == math.inf or (limited and evidence.counts.mean() < _ROWS_A_CELL):
        return first
    if evidence.joint.size > _MOST_CELLS_UNMERGED:
        return first
    whole = replace(evidence, merged=None)
    second = bracket(goal, whole, allowed, work.apart(allowance), replace(effort, known=first.lower))
    return second if second.lower > first.lower else first


def _needs_nothing(goal: Goal, evidence: Evidence, allowed: ModelClass) -> bool:
    """Say whether a model with no confounding and no leak is in the region and meets the goal's ceiling."""
    if (
        goal.least in (Least.CONTRAST, Least.DEVIANCE)
        or evidence.counts is None
        or not (evidence.linked and evidence.whole)
        or allowed.with_fewer_orders()
    ):
        return False
    rows, by_arm = evidence.counts.sum(), evidence.counts.swapaxes(0, 1)
    bits = conditional_information(by_arm.reshape(len(by_arm), -1, by_arm.shape[3]) / rows)
    if 2 * math.log(2) * rows * bits > evidence.radius:
        return False
    return goal.achieved(unconfounded(evidence, allowed.assignment), evidence, allowed.assignment) < math.inf


def _under_both_limits(
    goal: Goal, evidence: Evidence, allowed: ModelClass, work: Work, effort: Effort, seeds: list[Mixture]
) -> Bracket:
    if work.most < _LEAST_PER_CELL * evidence.joint.size:
        return Bracket(effort.known, stopped=True)
    weighing = goal.least is Least.ENTROPY
    implied = replace(allowed, influence=allowed.most_influence)
    # In a large sample, products with P(z | v) make one linear program slower than a whole search by influence.
    among = goal.contrast is not None and goal.contrast.among is not None
    slow = (
        among and evidence.counts is not None and evidence.whole and evidence.joint.size > _MOST_CELLS_AMONG
    )
    if goal.least is Least.INFLUENCE or (
        (allowed.influence or slow) and not allowed.entropy and not weighing
    ):
        return by_influence(goal, evidence, implied, work.apart(work.left, _INFLUENCE_PRICE), effort, seeds)
    allowance = max(work.left, 0.0)
    found = by_entropy(goal, evidence, allowed, work, effort, seeds)
    useful = allowed.influence or (found.stopped and effort.relaxed and (weighing or allowed.entropy))
    if found.lower == math.inf or not useful or not evidence.linked:
        return found
    relaxed = replace(goal, least=Least.INFLUENCE) if weighing else goal
    # It stops as soon as it is plain that it cannot do better.
    effort = replace(effort, witnesses=False, known=-math.inf, enough=found.lower)
    other = by_influence(relaxed, evidence, implied, work.apart(allowance, _INFLUENCE_PRICE), effort)
    watched = other.watched if other.lower > found.lower and found.model is None else found.watched
    return replace(
        found,
        lower=max(found.lower, reconciled(other.lower, found.upper, found.model, evidence, allowed)),
        watched=watched,
    )


def by_influence(
    goal: Goal,
    evidence: Evidence,
    allowed: ModelClass,
    work: Work,
    effort: Effort,
    seeds: Sequence[Mixture] = (),
) -> Bracket:
    """Bracket a minimum under limits on influence. Where the data show many tables, witnesses fit chosen ones."""
    strata, arms = evidence.joint.shape[:2]
    if work.most < strata * arms**3 / _CUBED_ARMS_PER_UNIT:
        return Bracket(effort.known, stopped=True)
    if evidence.lost is None and evidence.drawn is None:
        return by_mixtures(goal, evidence, allowed, work, effort, seeds)
    allowance, proving = max(work.left, 0.0), replace(effort, witnesses=False)
    found = Bracket(effort.known)
    if not evidence.rate_varies:
        found = by_mixtures(goal, replace(evidence, drawn=None), allowed, work, proving, seeds)
    if evidence.drawn is not None and evidence.joint.shape[2] == 2:
        # P(z) is then as unknown as the rest. So the instrument is free, and gets no influence.
        limit = (
            replace(allowed.influence, instrument=0.0)
            if allowed.assignment == Exchangeable()
            else allowed.influence
        )
        free = replace(allowed, assignment=Confounded(), no_defiers=NoDefiers(), influence=limit)
        parts = [
            by_mixtures(
                goal,
                replace(evidence, drawn=replace(evidence.drawn, rates=rates)),
                free,
                work.apart(allowance),
                proving,
            )
            for rates in pieces(evidence.drawn.rates)
        ]
        found = max(min(parts, key=lambda part: part.lower), found, key=lambda one: one.lower)
    if not effort.witnesses or evidence.counts is not None or found.lower == math.inf:
        return found
    scores = None if goal.contrast is None or evidence.lost is None else goal.contrast.scores
    for part in (0.0,) if scores is None else _LEANINGS:
        near = by_mixtures(
            goal,
            evidence.completed(scores, part),
            allowed,
            work.apart(allowance),
            replace(effort, known=found.lower),
            seeds,
        )
        if near.model is not None:
            lower = reconciled(found.lower, near.upper, near.model, evidence, allowed)
            return replace(near, lower=lower, stopped=found.stopped)
    return found
