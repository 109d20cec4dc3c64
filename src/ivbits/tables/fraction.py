"""The least value of a ratio of contrasts, from bounds on linear ones (Dinkelbach's method).

If N - τ·D ≥ s is proven for every model, then N/D ≥ τ + s/D. Each round moves τ towards where s is zero.
"""

import math
from collections.abc import Iterable
from dataclasses import replace

from ivbits.core.contrast import Contrast
from ivbits.optimize.work import Work
from ivbits.tables.entropy.bracket import bracket as entropy_bracket
from ivbits.tables.model.assumptions import Confounded, ModelClass
from ivbits.tables.model.evidence import Evidence
from ivbits.tables.model.goal import Bracket, Effort, Goal, Least, Solver, reconciled
from ivbits.tables.model.mixture import Mixture

# Shares of the work that is left. The quick rounds bring τ close before the costly ones.
_DENOMINATOR_SHARE = 0.05
_QUICK_SHARES = (0.03,) * 6
_DEEP_SHARES = (1 / 3, 1 / 2, 1.0)
_FEWEST_ROUNDS = 2
_FINE_GAP = 1e-8  # An error in s counts 1/D times, and a first stage is cheap.
_LEAST_DENOMINATOR = 1e-12


def least_fraction(
    bracket: Solver,
    numerator: Contrast,
    denominator: Contrast,
    lower_bound: float,
    evidence: Evidence,
    allowed: ModelClass,
    work: Work,
    effort: Effort,
    seeds: Iterable[Mixture] = (),
) -> Bracket:
    """Bracket the least N/D over the models with D > 0, where N/D ≥ `lower_bound` in any model."""
    seeds, effort = list(seeds), replace(effort, memory={} if effort.memory is None else effort.memory)
    quick = Effort(gap=effort.gap, first_gap=_FINE_GAP, stages=1, witnesses=False, memory=effort.memory)
    least, most = _denominator_range(bracket, denominator, evidence, allowed, work, quick)
    if least > most:
        return Bracket(math.inf)
    best = Bracket(max(lower_bound, effort.known))

    def attempt(trial: float, effort: Effort, share: float) -> float:
        """Test N ≥ trial·D, and keep what that proves and finds. Return the next trial."""
        nonlocal best, seeds
        goal = Goal(Least.CONTRAST, numerator.minus(trial, denominator), watched=(denominator,))
        known = (best.lower - trial) * (least if best.lower > trial else most)
        found = bracket(goal, evidence, allowed, work.part(share), replace(effort, known=known), seeds)
        worst = most if found.lower >= 0 else least
        lower = max(best.lower, trial + found.lower / worst) if worst > 0 else best.lower
        best = replace(best, lower=lower, stopped=found.stopped)
        if found.model is not None:
            top, bottom = (found.model.value(part, evidence, allowed.assignment) for part in parts)
            if bottom > _LEAST_DENOMINATOR and top / bottom < best.upper:
                best, seeds = replace(best, upper=top / bottom, model=found.model), [found.model]
        (bottom,) = found.watched or (0.0,)
        return (
            max(trial + found.lower / bottom, lower) if bottom > _LEAST_DENOMINATOR else (lower + trial) / 2
        )

    def deep(size: float) -> Effort:
        gap = effort.gap / 2 * size * max(least, 0.02)
        return replace(effort, gap=gap, first_gap=_FINE_GAP, pivot=0.0, enough=-math.inf)

    parts = numerator, denominator
    if most - least < 1e-9 * most:
        attempt(0.0, deep(1.0), 1.0)
    else:
        trial, size = (effort.known if effort.known > lower_bound else lower_bound + 0.5), 1.0
        for shares in (_QUICK_SHARES, _DEEP_SHARES):
            for turn, share in enumerate(shares):
                if work.most <= 0 or (work.spent and turn >= _FEWEST_ROUNDS):
                    best = replace(best, stopped=True)
                    break
                # Staying a little short of the best ratio leaves room for a proof that needs no lower bound on D.
                costly = shares is _DEEP_SHARES
                margin = (effort.gap / 2 if costly else effort.first_gap) * size
                ratio = attempt(trial - margin, deep(size) if costly else quick, share)
                if best.lower == math.inf:
                    return Bracket(math.inf)
                settled = ratio - best.lower < 2 * margin and not (costly and best.stopped)
                rising = costly and turn == 0 and ratio > trial + margin
                trial = ratio
                if settled and not rising:
                    break
                size = min(max(abs(ratio - lower_bound), 0.05), 1.0)
    if best.model is None:
        return best
    scale = 1 / best.model.value(denominator, evidence, allowed.assignment)
    lower = reconciled(best.lower, best.upper, best.model, evidence, allowed, scale)
    return replace(best, lower=lower, stopped=best.stopped and best.upper - lower > effort.gap)


def _denominator_range(
    bracket: Solver, denominator: Contrast, evidence: Evidence, allowed: ModelClass, work: Work, quick: Effort
) -> tuple[float, float]:
    """Return proven bounds on D, which cross if no model fits."""
    if denominator.treatments == [denominator.among]:
        # D concerns only the treatment that people took. So the table shows it, and no instrument is needed.
        if evidence.counts is None and not evidence.rate_varies:
            seen = float((evidence.joint.sum(axis=(0, 1)) * denominator.scores).sum())
            return seen * (1 - 1e-12), seen * (1 + 1e-12)
        if evidence.linked:
            bracket, allowed, evidence = entropy_bracket, ModelClass(Confounded()), _pooled(evidence)
    least, negated = (
        bracket(Goal(Least.CONTRAST, side), evidence, allowed, work.part(_DENOMINATOR_SHARE), quick).lower
        for side in (denominator, -denominator)
    )
    return max(least, 0.0), min(-negated, float(denominator.scores.max(axis=1).sum()))


def _pooled(evidence: Evidence) -> Evidence:
    """Merge the strata and the arms, which can only lower a deviance."""
    if evidence.counts is None or not evidence.whole:
        return evidence
    joint, counts = (array.sum(axis=(0, 1), keepdims=True) for array in (evidence.joint, evidence.counts))
    return Evidence(joint, counts, evidence.radius)
