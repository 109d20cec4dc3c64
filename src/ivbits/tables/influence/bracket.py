"""Bracketing a minimum under limits on influence, between a dual certificate and a witness."""

import math
from collections.abc import Iterable
from dataclasses import replace

from ivbits.core.information import entropy_bound
from ivbits.optimize.work import Work
from ivbits.tables.influence.generation import Generation
from ivbits.tables.influence.merging import layers
from ivbits.tables.influence.program import Program
from ivbits.tables.influence.witnesses import proposals, unconfounded
from ivbits.tables.model.assumptions import Leak, ModelClass
from ivbits.tables.model.evidence import Evidence
from ivbits.tables.model.goal import Bracket, Effort, Goal, Incumbent, Least
from ivbits.tables.model.mixture import Mixture

_MOST_CELLS_FOR_WITNESS = 256  # In a stratum that has to be merged for the proof.
_CROSSING_ROUNDS = 8


def bracket(
    goal: Goal,
    evidence: Evidence,
    allowed: ModelClass,
    work: Work,
    effort: Effort,
    seeds: Iterable[Mixture] = (),
) -> Bracket:
    """Bracket the goal's minimum. The proof ignores `allowed.entropy`, though a witness meets it."""
    if not evidence.linked:
        raise ValueError("Influence is defined by the joint law of X and Y, which two samples do not show.")
    program, wanted = Program(goal, evidence, allowed), effort.witnesses and evidence.counts is None
    best = Incumbent(
        goal,
        evidence,
        replace(allowed, leak=Leak(math.inf)) if program.leaks and not allowed.leak else allowed,
    )
    for model in (*seeds, unconfounded(evidence, allowed.assignment)) if wanted else ():
        best.offer(model)
    lower = max(effort.known, program.lowest)
    straddles = lower <= effort.pivot < best.value
    if best.value <= effort.enough or (best.value - lower <= effort.gap / 3 and not straddles):
        return best.bracket(lower, stopped=False)

    search = None
    if program.is_provable:
        search = Generation(program, effort)
        proof = search.run(work)
    else:
        proof = _by_merging(goal, evidence, allowed, work.part(0.7 if wanted else 1.0), effort)
        if wanted and proof.lower < math.inf and evidence.joint[0].size <= _MOST_CELLS_FOR_WITNESS:
            # The pricing step follows a leak only with two outcomes. A witness may do without one.
            sealed = replace(goal, least=Least.DEVIANCE) if goal.least is Least.TOUCHED else goal
            search = Generation(Program(sealed, evidence, replace(allowed, leak=Leak())), effort)
            search.run(work)
    lower, best.watched = max(lower, proof.lower), best.watched or proof.watched
    if wanted and search is not None and lower < math.inf:
        for model in proposals(search, effort.gap, work):
            if best.offer(model):
                break
    return best.bracket(lower, stopped=proof.stopped)


def _by_merging(goal: Goal, evidence: Evidence, allowed: ModelClass, work: Work, effort: Effort) -> Bracket:
    """Return what the merged tables prove."""
    parts = layers(goal, evidence, allowed)
    if len(parts) > 1 and goal.least is not Least.CONTRAST:
        return _by_crossing(goal, evidence, allowed, work, effort)
    if len(parts) > 1:
        effort = Effort(gap=effort.gap, memory=effort.memory)
    found = []
    for at, layer in enumerate(parts):
        search = Generation(Program(*layer), effort)
        found.append(search.run(work.part(1 / (len(parts) - at))))
        if found[-1].lower == math.inf:
            return found[-1]
    watched = tuple(map(sum, zip(*(part.watched for part in found), strict=False)))
    return Bracket(
        sum(part.lower for part in found), watched=watched, stopped=any(part.stopped for part in found)
    )


def _by_crossing(goal: Goal, evidence: Evidence, allowed: ModelClass, work: Work, effort: Effort) -> Bracket:
    """Return a limit under which the layers together prove the contrast to be above its ceiling."""
    found = _by_merging(Goal(goal.least), evidence, allowed, work.part(0.1), effort)
    if goal.least is Least.DEVIANCE or goal.contrast is None or found.lower == math.inf:
        return found

    trials = Effort(memory={})

    def excess(limit: float, work: Work) -> float:
        if goal.least is Least.TOUCHED:
            within = replace(allowed, leak=Leak(entropy_bound(1 - limit) if limit < 1 else math.inf))
        else:
            within = replace(
                allowed, influence=replace(allowed.influence, total=min(limit, allowed.influence.total))
            )
        return (
            _by_merging(Goal(Least.CONTRAST, goal.contrast), evidence, within, work, trials).lower
            - goal.ceiling
        )

    low, high = found.lower, 1.0 if goal.least is Least.TOUCHED else 2.0
    if excess(high, work.part(0.1)) > 0:
        return Bracket(high)
    for turn in range(_CROSSING_ROUNDS):
        if high - low > effort.gap and not work.spent:
            trial = math.sqrt(max(low, effort.gap) * high) if high > 2 * low else (low + high) / 2
            proven = excess(trial, work.part(1 / (_CROSSING_ROUNDS - turn))) > 0
            low, high = (trial, high) if proven else (low, trial)
    return Bracket(low, stopped=work.spent)
