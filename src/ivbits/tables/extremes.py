"""The least and the greatest value of an estimand over one class of models."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from ivbits.core.arrays import Pair
from ivbits.core.contrast import Contrast
from ivbits.core.estimand import Estimand
from ivbits.core.parallel import share_out
from ivbits.core.ranges import hull, overlap
from ivbits.optimize.work import Work
from ivbits.tables.fraction import least_fraction
from ivbits.tables.model.assumptions import Assignment, ModelClass
from ivbits.tables.model.evidence import Evidence
from ivbits.tables.model.goal import Bracket, Effort, Goal, Least, reconciled
from ivbits.tables.model.mixture import Mixture
from ivbits.tables.odds import least_odds_ratio, odds_ratio
from ivbits.tables.pooled import bias_share
from ivbits.tables.solve import bracket, fits

_SHARE_OF_A_SIDE = 0.3  # Of one end's work, for each further side of an odds ratio's polygon.
_MOST_SIDES, _FEWEST_SIDES = 12, 4  # The few are for curves and strata, whose searches are rough.
_EXACT_GAP, _ROUGH_GAP = 1e-7, 0.01
_SURE_RISK = 1e-7


@dataclass(frozen=True)
class Extremes:
    """Proven outer bounds, which are None if no model fits, and the best witness found at each end."""

    outer: Pair | None
    attained: Pair | None = None
    models: tuple[Mixture, Mixture] | None = None
    stopped: bool = False
    searched: tuple[Evidence, ModelClass] | None = None

    def within(self, proven: Pair | None, estimand: Estimand) -> "Extremes":
        """Narrow the bounds to others that are proven for the same models. A witness may pass them only by rounding."""
        outer = overlap(self.outer, proven)
        if self.attained is None or self.models is None or self.searched is None:
            return replace(self, outer=outer)
        evidence, allowed = self.searched
        for side, (reached, model) in enumerate(zip(self.attained, self.models, strict=True)):
            sign, denominator = 1 - 2 * side, estimand.fraction(side)[1]
            size = 1.0 if denominator is None else model.value(denominator, evidence, allowed.assignment)
            scale = estimand.scale * (1 + abs(reached) * estimand.is_ratio) / max(size, 1e-300)
            if estimand.kind == "odds_ratio":
                scale /= max(1 - max(_risks(estimand, model, evidence, allowed.assignment)), 1e-300)
            reconciled(
                math.inf if proven is None else sign * proven[side],
                sign * reached,
                model,
                evidence,
                allowed,
                scale,
            )
        # If the proofs leave nothing, the table is only just out of reach, and the witnesses alone are no bounds.
        return replace(self, outer=hull(self.attained, outer or self.outer or estimand.extremes))


def extremes(
    estimand: Estimand,
    evidence: Evidence,
    allowed: ModelClass,
    work: Callable[[], Work],
    effort: Effort,
    seeds: Sequence[Mixture] = (),
    known: Pair = (-math.inf, math.inf),
    at_once: bool = False,
) -> Extremes:
    """Bound the estimand, starting from the `known` bounds.

    `work` gives the allowance for each end. If those draw on nothing shared, the ends may be sought `at_once`.
    """
    proven, stopped = [], False
    if estimand.high is estimand.low:  # Within a bin, the outcome may move either way.
        sign = allowed.response.direction(estimand.control, estimand.treated, estimand.low)
        if (signed := overlap(known, estimand.with_sign(sign))) is None:
            return Extremes(None)
        known = signed
    models = [seed for seed in seeds if fits(seed, evidence, allowed)]

    def end(side: int) -> tuple[Bracket, list[Bracket]]:
        if estimand.kind == "odds_ratio":
            return _extreme_odds(estimand, side, evidence, allowed, work, effort, seeds)
        found = _extreme(estimand, side, evidence, allowed, work(), effort, seeds, known[side])
        return found, [found]

    ends = (
        share_out([partial(end, 0), partial(end, 1)])
        if at_once and effort.memory is None
        else map(end, (0, 1))
    )
    for side, (found, searches) in enumerate(ends):
        # A risk ratio whose least value is infinite has models, in which the control has no risk.
        if found.lower == math.inf and (side == 1 or estimand.kind != "risk_ratio"):
            return Extremes(None)
        proven.append(found.lower)
        models += [one.model for one in searches if one.model is not None]
        stopped |= found.stopped
    outer = overlap(overlap((proven[0], -proven[1]), estimand.extremes), known)
    # Each witness serves both ends, so one that a search at the other end found is not lost.
    values = [
        [_value(estimand, side, model, evidence, allowed.assignment) for model in models] for side in (0, 1)
    ]
    usable = [place for place in range(len(models)) if not math.isnan(values[0][place])]
    if not usable:
        return Extremes(outer, stopped=stopped)
    first, last = min(usable, key=values[0].__getitem__), max(usable, key=values[1].__getitem__)
    attained = values[0][first], values[1][last]
    return Extremes(outer, attained, (models[first], models[last]), stopped, (evidence, allowed)).within(
        outer, estimand
    )


def _extreme(
    estimand: Estimand,
    side: int,
    evidence: Evidence,
    allowed: ModelClass,
    work: Work,
    effort: Effort,
    seeds: Sequence[Mixture],
    known: float,
) -> Bracket:
    """Return in `lower` a lower bound on the estimand (side 0), or under minus the estimand (side 1)."""
    numerator, denominator = estimand.fraction(side)
    sign = 1 - 2 * side
    if estimand.kind == "risk_ratio" and denominator is not None:
        # N/(N + D) stays within [0, 1] even where the ratio has no limit.
        own, both = denominator if side else numerator, numerator.minus(-1, denominator)
        found = least_fraction(bracket, own, both, 0.0, evidence, allowed, work, effort, seeds)
        if found.lower == math.inf:
            return found
        share = min(found.lower, 1 - 1e-15)
        odds = share / (1 - share)
        return replace(found, lower=odds if side == 0 else -1 / odds if odds > 0 else -math.inf)
    numerator = -numerator if side else numerator
    effort = replace(effort, known=sign * (known - estimand.offset) / estimand.scale)
    if denominator is not None:
        found = least_fraction(bracket, numerator, denominator, -1.0, evidence, allowed, work, effort, seeds)
    else:
        effort = replace(effort, pivot=0.0) if estimand.compares else effort
        found = bracket(Goal(Least.CONTRAST, numerator), evidence, allowed, work, effort, seeds)
    return replace(found, lower=sign * estimand.offset + estimand.scale * found.lower)


def _extreme_odds(
    estimand: Estimand,
    side: int,
    evidence: Evidence,
    allowed: ModelClass,
    work: Callable[[], Work],
    effort: Effort,
    seeds: Sequence[Mixture],
) -> tuple[Bracket, list[Bracket]]:
    """Do as `_extreme` for an odds ratio, and return too the searches that it took."""
    above, below = estimand.fraction(0)[:: 1 - 2 * side]
    assert above is not None and below is not None

    def lower_bound(weight: float, scale: float) -> Bracket:
        contrast = Contrast((1 - weight) * above.scores - weight * below.scores)
        # The risk difference settles the side of 1, and so gets all the work that it would by itself.
        share, pivot = (1.0, 0.0) if weight == 0.5 else (_SHARE_OF_A_SIDE, math.inf)
        finer = replace(
            effort, gap=effort.gap * scale / 2, first_gap=effort.first_gap * scale / 2, pivot=pivot
        )
        goal = Goal(Least.CONTRAST, contrast, watched=(below, above))
        return bracket(goal, evidence, allowed, work().part(share), finer, seeds)

    gap = effort.gap if allowed.entropy or allowed.influence else _EXACT_GAP
    if evidence.pooled is not None:  # The log odds ratio's standard error is at least 4/√n.
        gap = min(gap, 0.1 / math.sqrt(evidence.pooled.counts.sum()) + bias_share(allowed))
    found, searches = least_odds_ratio(
        lower_bound, gap, _MOST_SIDES if effort.witnesses and effort.gap < _ROUGH_GAP else _FEWEST_SIDES
    )
    if side and found.lower < math.inf:
        found = replace(found, lower=-1 / found.lower if found.lower > 0 else -math.inf)
    return found, searches


def _risks(estimand: Estimand, model: Mixture, evidence: Evidence, assignment: Assignment) -> list[float]:
    """Return a model's risks under the control and the treated level."""
    return [
        model.value(part, evidence, assignment) for part in estimand.fraction(0)[::-1] if part is not None
    ]


def _value(
    estimand: Estimand, side: int, model: Mixture, evidence: Evidence, assignment: Assignment
) -> float:
    if estimand.kind == "odds_ratio":
        risks = _risks(estimand, model, evidence, assignment)
        # Near a risk of 0 or 1, the witness's own tolerance would decide the ratio.
        return odds_ratio(*risks) if all(_SURE_RISK < risk < 1 - _SURE_RISK for risk in risks) else math.nan
    numerator, denominator = estimand.fraction(side)
    top = model.value(numerator, evidence, assignment)
    if denominator is None:
        return estimand.offset + estimand.scale * top
    bottom = model.value(denominator, evidence, assignment)
    top *= estimand.scale
    return top / bottom if bottom > 1e-12 else math.inf if top > 1e-9 and bottom == 0 else math.nan
