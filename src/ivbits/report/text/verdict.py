"""Whether the assumptions fit the data, what the data need, and how strong the instrument is."""

import math

from ivbits.core.assumptions import Assumptions
from ivbits.core.description import Description
from ivbits.core.public import words
from ivbits.report.text.adjusted import least_multiple, need_of_study, verdict_of_study
from ivbits.report.text.design import about_design
from ivbits.report.text.layout import paragraphs
from ivbits.report.text.numbers import (
    WEAK_F,
    bits_and_odds,
    bits_and_share,
    level,
    p_text,
    percent,
    places_for,
    up,
)
from ivbits.report.text.question import about_instrument, assumed, caveats
from ivbits.results.bounds import Bounds
from ivbits.results.falsification import Falsification, Violation
from ivbits.results.latent_search import LatentSearch
from ivbits.results.least import LeastInfluence, LeastLimit
from ivbits.results.strength import Strength

STOPPED = "The search stopped early, so a larger budget may narrow this."


@words.register
def _violation(violation: Violation, result: Falsification) -> str:
    table, assumptions = result.table, getattr(result, "assumptions", Assumptions())
    if violation.kind == "inequality":
        x, y, z = table.treatment.phrase(violation.treatment), table.outcome.phrase, table.instrument.phrase
        terms = " + ".join(f"P({x}, {y(at)} | {z(arm)})" for at, arm in enumerate(violation.arms))
        where = "" if table.strata is None else f" where {table.strata.phrase(violation.stratum)}"
        return f"it breaks the instrumental inequality{where}, since {terms} = {violation.value:.6g} > 1"
    if violation.kind == "instrument":
        conditions = (
            ["no defiers"] * assumptions.no_defiers
            + ["a monotone response"] * bool(assumptions.response)
            + [f"a leak of at most {assumptions.leakage:g} bits"] * bool(assumptions.leakage)
        )
        if conditions:
            return f"no instrument with {' and '.join(conditions)} can produce it"
        return "it lies outside the set of tables that an instrument can produce"
    if violation.kind == "entropy":
        return (
            f"it needs at least {bits_and_share(violation.value)} of hidden confounding, and "
            f"the limit allows {assumptions.most_entropy:.4g}"
        )
    if violation.kind == "influence":
        return (
            f"it needs an influence of at least {bits_and_odds(violation.value)}, "
            "which is more than the limit allows"
        )
    if violation.kind == "states":
        return f"it needs a confounder with at least {violation.value:g} states"
    return "no confounder within the limit reproduces it"


def warning(test: Falsification | None) -> str:
    """Return what must be said before any range, if its assumptions are falsified."""
    if test is None or not test.falsified:
        return ""
    p_value = "" if test.table.exact else f" ({p_text(test.p_value)})"
    said = f"Falsified{p_value}: the data contradict the assumptions, so do not rely on any range below."
    return f"{said} {least_multiple(test)}".strip()


def noise(result: Bounds | LeastLimit) -> str:
    """Say that the table as given fits no model, where the test shows that this is no finding."""
    why = f": {result.reason}" if result.table.strata is None else " in some stratum"
    return f"Taken as exact, the table would fail{why}. Sampling error can explain that."


def meaning(test: Falsification) -> str:
    """Say what the verdict rests on, and what it shows."""
    if test.falsified and test.monotonicity is not None and test.monotonicity.p_value <= test.alpha:
        return f"{words(test.monotonicity, test.table)} At least one of the assumptions is wrong."
    if isinstance(test.table, Description):
        return verdict_of_study(test)
    if test.falsified:
        # In a sample, the first stratum that fails need not be the one that the test rests on.
        named = test.reason is not None and (
            test.table.exact or test.table.strata is None or "where" not in test.reason
        )
        because = (
            f"The table cannot meet the assumptions: {test.reason}."
            if named
            else "The data contradict the assumptions."
        )
        return f"{because} At least one of the assumptions is wrong."
    if test.witness is not None:
        return "A model within the limits reproduces the table. That does not show that the assumptions are true."
    if test.reason is not None:
        return (
            "The table departs from the assumptions, but by no more than sampling error can explain. "
            "That does not show that they are true."
        )
    return (
        "No model within the limits was found, nor a proof that there is none. A larger budget may settle it."
    )


@words.register
def _falsification(test: Falsification) -> str:
    p_value = "" if test.table.exact else f" ({p_text(test.p_value)}, at level {test.alpha:g})"
    verdict = f"{'Falsified' if test.falsified else 'Not falsified'}{p_value}. {meaning(test)}"
    return paragraphs(verdict, assumed(test.assumptions, test.table), *caveats(test.table))


def need(least: LeastLimit) -> str:
    """Say how much entropy or influence the data need."""
    if isinstance(least.table, Description):
        return need_of_study(least)
    by_influence = isinstance(least, LeastInfluence)
    amount, what = (
        (bits_and_odds, "hidden influence") if by_influence else (bits_and_share, "hidden confounding")
    )
    limit, sure = least.confidence_limit, f"Allowing for sampling error ({level(least.alpha)}),"
    sampled = ""
    if limit is not None:
        sampled = (
            f"{sure} the need is at least {amount(limit)}." if limit > 0 else f"{sure} none may be needed."
        )
    if least.reason is not None:
        if limit is None or limit == math.inf:
            still = "" if limit is None else f" {sure} still no amount does."
            return f"No amount of {what} explains the table as given: {least.reason}.{still}"
        return f"{sure} the data " + (
            f"need at least {amount(limit)} of {what}." if limit > 0 else f"may need no {what}."
        )
    if least.upper < 1e-9:
        return f"The table as given needs no {what}."
    model = (
        "; no model that fits was found"
        if least.witness is None
        else f", and a model with {up(least.upper, places_for(least.lower))} bits fits it"
    )
    return f"The table as given needs at least {amount(least.lower)} of {what}{model}. {sampled}".strip()


@words.register
def _least(least: LeastLimit) -> str:
    by_chance = least.reason is not None and least.confidence_limit not in (None, math.inf)
    return paragraphs(
        need(least),
        noise(least) if by_chance else "",
        " ".join(
            [
                "Assumed:",
                *about_instrument(least.assumptions, least.table),
                *about_design(least.assumptions, least.table),
            ]
        ),
        *caveats(least.table),
    )


def link(strength: Strength) -> str:
    """Say how far the instrument moves the treatment."""
    z, x = strength.table.instrument.name, strength.table.treatment.name
    if len(strength.table.instrument) == 1:
        return f"There is no instrument, so the bounds on the effect of {x} rest on the limit on confounding alone."
    test = (
        "" if strength.statistic is None else f" (F = {strength.statistic:,.1f}, {p_text(strength.p_value)})"
    )
    if not strength.linked:
        return (
            f"{z} shows no link to {x}{test}. It says little about the effect, "
            "and passing the test of an instrument is then no sign of a good one."
        )
    weak = " That is a weak link, which widens the bounds but does not mislead them." * (
        (strength.statistic or WEAK_F) < WEAK_F
    )
    return f"{z} moves {x} in up to {percent(strength.shift)} of people{test}.{weak}"


@words.register
def _strength(strength: Strength) -> str:
    return paragraphs(link(strength))


@words.register
def _latent_search(search: LatentSearch) -> str:
    target = "CCE_IV" if search.exchangeable else "plain CCE"
    runs = (
        f"{len(search.entropy):,} runs with {search.states} hidden states met "
        f"the threshold of {search.threshold:g} bits."
    )
    if search.best is None:
        finding = [
            f"Latent search found no estimate of {target}: none of {runs}",
            "More states, more iterations or a larger threshold may find one.",
        ]
    else:
        finding = [
            f"Latent search estimates {target} at {search.estimate:.4f} bits.",
            f"{search.passed.sum():,} of {runs}",
        ]
    return paragraphs(
        *finding,
        "The search gives an estimate from above, so it can never falsify an instrument: it may have missed a simpler "
        "confounder. It can also fall short, since a run need only meet the threshold. For proven limits use "
        "common_entropy, or the entropy command.",
    )
