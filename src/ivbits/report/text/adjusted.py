"""What is said only of a study's answers: benchmarks, subgroups, and ranges that are estimates."""

import math

from ivbits.core.assumptions import Assumptions, Influence
from ivbits.core.description import Description
from ivbits.core.table import Table
from ivbits.report.text.layout import indented
from ivbits.report.text.numbers import bits_and_odds, down, level, percent, span, up
from ivbits.results.bounds import Bounds
from ivbits.results.falsification import Falsification
from ivbits.results.least import LeastLimit
from ivbits.results.sensitivity import Multiple, Sensitivity

_MOST_SHOWN = 12
_BEFORE_TWINS = (
    "That is too little to cover a hidden factor that acts as a covariate does, so run this again."
)
UNBOUNDED = {
    "no_limit": "With no limit on hidden confounding, people could have had any outcome under a treatment that they "
    "did not take. Set a limit, in bits or like a covariate, or give the outcome's range.",
    "open_limit": "The limit leaves the influence on the treatment or the instrument open, and with it the variance of "
    "the outcome. Limit those too, or give the outcome's range.",
    "absent_treatment": "For people with some covariates, next to no one took a treatment that it needs, or a "
    "fixed effect holds too few people to learn it. So the data "
    "say nothing of their outcomes under it. Give the outcome's range, or ask about a subgroup or the treated.",
}


def likeness(assumptions: Assumptions) -> str:
    """State a limit that is set by observed covariates."""
    if not (like := assumptions.like):
        return ""
    names = " and ".join(like) + " together" * (len(like) > 1)
    benchmark, twin, one = assumptions.benchmark, assumptions.twin, assumptions.times == 1
    twins = "a twin" if one else f"{assumptions.times:g} twins"
    said = "Hidden confounding, of any kind, has at most"
    if benchmark is None:
        return f"{said} the influence of {twins} of {names}."
    parts = ("instrument", "treatment", "outcome")[
        bool(assumptions.exchangeable) : 3 - bool(assumptions.variances)
    ]
    transforms = getattr(benchmark, "covariates", ())[len(like) :]
    group = names + f" (with {' and '.join(transforms)})" * bool(transforms)
    if twin is None:
        times = f"{assumptions.times:g} times " * (not one)
        measured = _bits_on(benchmark, parts) or "nothing"
        return f"{said} {times}the influence of {group}, which measures {measured}. {_BEFORE_TWINS}"
    limits, unlimited = _bits_on(twin, parts), [part for part in parts if getattr(twin, part) is None]
    shares = zip(like, getattr(benchmark, "unexplained", ()), strict=False)
    own = " and ".join(f"{share:.0%} of {name}" for name, share in shares if share is not None)
    sentences = [
        f"{said} the influence of {twins} of {group}{limits and f': {limits}, whose error is allowed for'}.",
        f"No limit follows on the {' or the '.join(unlimited)}: {names} tells so much that {twins} could "
        "explain all the rest." * bool(unlimited),
        f"A twin is an independent factor that acts like the part which the other covariates leave unexplained"
        f"{own and f' ({own})'}.",
    ]
    return " ".join(filter(None, sentences))


def _bits_on(influence: Influence, parts: tuple[str, ...]) -> str:
    return ", ".join(f"{bits:.2g} bits on the {part}" for part in parts if (bits := getattr(influence, part)))


def as_variance(assumptions: Assumptions, study: Table | Description) -> str:
    """Say what a limit means for the mean of an outcome."""
    treatment, limits = study.treatment, [pair for pair in assumptions.variances or () if pair[1] < math.inf]
    if not limits:
        return ""
    sizes = [f"{most:.3g} (a standard deviation of {math.sqrt(most):.3g})" for _, most in limits]
    if len(set(sizes)) > 1:
        under = [treatment.phrase(treatment.position(level)) for level, _ in limits]
        sizes = [" and ".join(map(" under ".join, zip(sizes, under, strict=True)))]
    said = f"explains a variance in {study.outcome.name} of at most {sizes[0]}"
    if assumptions.like:
        return f"By the same measure, it {said}."
    return f"For a mean, that is taken to say that it {said}, as it would if all were normal."


def served_as_influence(assumptions: Assumptions) -> str:
    """Say what becomes of a limit on entropy."""
    if assumptions.most_entropy == math.inf:
        return ""
    return (
        f"On an adjusted study, only what that implies is used: an influence of at most "
        f"{assumptions.most_entropy:.3g} bits in all."
    )


def least_multiple(test: Falsification) -> str:
    """Say how many times a benchmark the data need."""
    if test.least_times is None:
        return ""
    names = " and ".join(test.assumptions.like or ())
    if test.least_times == math.inf:
        return f"No multiple of {names} fits the data."
    return f"The least multiple of {names} that fits the data is {up(test.least_times, 2)}."


def verdict_of_study(test: Falsification) -> str:
    """Say what a study's test shows."""
    if test.falsified:
        return (
            f"The data contradict the assumptions, so at least one is wrong. {least_multiple(test)}".strip()
        )
    if isinstance(test.table, Description) and test.table.placebos:
        return (
            "This test, which leaves out the placebos, finds nothing against the assumptions. "
            "That does not show that they are true."
        )
    return "The data do not contradict the assumptions. That does not show that they are true."


def ranges_of_study(found: Bounds) -> list[str]:
    """Give a study's interval and estimated bounds."""
    if found.interval is None or found.outer is None:
        return [f"No {level(found.alpha)} confidence interval exists under these assumptions."]
    if found.unbounded:
        return [f"The {found.estimand.name} is unbounded. {UNBOUNDED[found.unbounded]}"]
    return [
        f"{level(found.alpha)} confidence interval: {span(found.interval)}",
        f"Estimated bounds: {span(found.outer)}",
    ]


def subgroup_lines(found: Bounds) -> list[str]:
    """Give the first subgroups' intervals under a heading, or nothing if there are none."""
    lines = [
        f"{part.stratum} ({percent(part.share)}): {span(part.interval)}"
        for part in found.strata
        if part.interval
    ]
    more = len(lines) - _MOST_SHOWN
    limited = (
        found.assumptions.influence or found.assumptions.like or found.assumptions.most_entropy < math.inf
    )
    heading = (
        f"{level(found.alpha)} confidence intervals in each subgroup (with its share of people)"
        + ", any of which may hold all of the hidden confounding" * bool(limited)
    )
    return [
        f"{heading}:" * bool(lines),
        *indented(
            *lines[:_MOST_SHOWN], f"and {more} more, in the frame of the bounds and in the JSON" * (more > 0)
        ),
    ]


def need_of_study(least: LeastLimit) -> str:
    """Say how much influence a study's data need."""
    sure = f"With {level(least.alpha)} confidence,"
    if least.lower == math.inf:
        return f"{sure} no amount of hidden influence explains the data: they falsify the instrument."
    if least.lower == 0:
        return "The data show no need for hidden influence, beyond sampling error."
    return f"{sure} the data need at least {bits_and_odds(least.lower)} of hidden influence."


def multiple(found: Multiple | None) -> str:
    """Print a breakdown value as a multiple of a covariate."""
    return (
        "none"
        if found is None
        else "any"
        if found.times == math.inf
        else down(found.times, 1 + (found.times < 3))
    )


def multiples(found: Sensitivity, most: int = _MOST_SHOWN) -> str:
    """Set the breakdown value beside each covariate's influence."""
    sides = {one.side for one in found.multiples.values() if one}
    if not sides or all(one is None or one.times == math.inf for one in found.multiples.values()):
        return ""
    ranked = sorted(found.multiples.items(), key=lambda item: item[1].times if item[1] else 0.0)
    listed = [
        f"{multiple(one)} times {name}" + f" ({one.side})" * (len(sides) > 1)
        if one
        else f"no multiple of {name}"
        for name, one in ranked[:most]
    ]
    more = ", or more for the rest" * (len(ranked) > most)
    moved = (
        "treatment and the outcome"
        if found.multiples_exchangeable
        else "instrument, the treatment and the outcome"
    )
    stays, listing = f"It stays {' or '.join(sorted(sides))} {found.threshold:g}", ", ".join(listed) + more
    if not found.twins:
        return f"{stays} for an influence on the {moved} of up to {listing}. {_BEFORE_TWINS}"
    return f"{stays} for a hidden factor that moves the {moved}, and is up to {listing}."
