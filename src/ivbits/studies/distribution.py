"""Bounds on the distribution of a study's outcome under each treatment."""

import math
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from ivbits.core.arrays import Pair
from ivbits.core.estimand import Estimand
from ivbits.core.ranges import in_order
from ivbits.core.variable import Level
from ivbits.results.potential_outcomes import Distribution, Entry
from ivbits.studies.estimates import Estimates
from ivbits.studies.nuisance.fit import Target
from ivbits.studies.ranges import Quantity
from ivbits.studies.verdicts import falsification

# An outcome with more values than this is bounded at that many of its quantiles, less one.
_STEPS = 20
_EFFORT = 0.25


def distribution(problem: Estimates, treatment: Level, among: Sequence[Level]) -> Distribution:
    """Bound the outcome's law under a treatment. The bands for all treatments hold together, by Bonferroni."""
    falsified = falsification(problem).falsified
    levels, steps, least, most = _events(problem)
    events = {event.name: event for event, _ in (*levels.values(), *steps)}
    alpha = problem.rate / (2 * len(events) * len(among))
    risks = {name: _risk(problem, event, treatment, alpha) for name, event in events.items()}
    if not falsified:
        problem.lower_bounds([request for risk in risks.values() for request in risk.requests(problem.limit)])

    def chance(event: Target, opposite: bool) -> list[Pair | None]:
        if falsified:
            return [None, None]
        pairs = risks[event.name].ranges(problem.limit)[:2]
        return [(1 - upper, 1 - lower) if opposite else (lower, upper) for lower, upper in pairs]

    found = [chance(*step) for step in steps]
    bounds, bands = (_rising([pairs[kind] for pairs in found]) for kind in range(2))
    return Distribution(
        [Entry(treatment, level, *chance(*event)) for level, event in levels.items()],
        [Entry(treatment, *step) for step in zip(most, bounds, bands, strict=False)],
        least,
        most,
    )


def _events(
    problem: Estimates,
) -> tuple[dict[Level, tuple[Target, bool]], list[tuple[Target, bool]], list[float], list[float]]:
    """Return an event for each level and for each step of the distribution function, and the steps' least and most.

    Each event comes with whether its opposite is meant.
    """
    study, outcome = problem.study, problem.study.description.outcome
    if outcome.name in study.sample.numbers and outcome.cuts is None and not 0 < len(outcome) <= _STEPS:
        cuts = np.quantile(study.sample.numbers[outcome.name], np.arange(1, _STEPS) / _STEPS, method="lower")
        cuts = np.unique(cuts).tolist()
        return {}, [(study.above(cut), True) for cut in cuts], [-math.inf, *cuts], [*cuts, math.inf]

    def event(places: Sequence[int]) -> tuple[Target, bool]:
        others = sorted(set(range(len(outcome))) - set(places))
        return (study.event(others), True) if 0 in places else (study.event(places), False)

    rising, least, most = in_order(outcome)
    levels = {level: event([place]) for place, level in enumerate(outcome.levels)}
    return levels, [event(rising[:count]) for count in range(1, len(rising))], least, most


def _risk(problem: Estimates, event: Target, treatment: Level, alpha: float) -> Quantity:
    described = problem.study.description
    treated = described.treatment.position(treatment)
    sizes = described.cells.sum(axis=(0, 1, 3))
    control = max((at for at in range(len(sizes)) if at != treated), key=sizes.__getitem__)
    scores = np.arange(2.0)
    risk = Estimand("risk", described.treatment, described.outcome, treated, control, (1,), scores, scores)
    return Quantity(problem, risk, method=problem.events(event, treated, control, _EFFORT), alpha=alpha)


def _rising(steps: list[Pair | None]) -> list[Pair | None]:
    """Narrow ranges of a function that cannot fall. If they contradict that, widen them to agree."""
    pairs = [step for step in steps if step is not None]
    if len(pairs) < len(steps):
        return steps
    lowers = accumulate((lower for lower, _ in pairs), max)
    uppers = reversed([*accumulate((upper for _, upper in reversed(pairs)), min)])
    return [(min(pair), max(pair)) for pair in zip(lowers, uppers, strict=True)]
