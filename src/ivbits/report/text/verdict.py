"""Whether the assumptions fit the data, and what the data need."""

import math
from typing import Any

from ivbits.core.assumptions import Assumptions
from ivbits.core.public import words
from ivbits.core.variable import Level, Variable
from ivbits.report.text.assumptions import fine_print, statement
from ivbits.report.text.data import Data, account, caveats, given, p_note
from ivbits.report.text.layout import joined, listed, paragraphs
from ivbits.report.text.numbers import bits_and_odds, bits_and_share, level, p_text, up
from ivbits.results.bounds import Bounds
from ivbits.results.checks import Monotonicity
from ivbits.results.falsification import Falsification, Violation
from ivbits.results.least import LeastInfluence, LeastLimit

STOPPED = "The search stopped early, so a larger budget may narrow this."


@words.register
def _violation(violation: Violation, result: Any) -> str:
    table, assumed, value = result.table, getattr(result, "assumptions", Assumptions()), violation.value
    match violation.kind:
        case "inequality" if table.strata and not table.shown_strata[violation.stratum]:
            return "it breaks the instrumental inequality in a small stratum"
        case "inequality":
            x = table.treatment.phrase(violation.treatment)
            y = table.outcome.phrase
            z = table.instrument.phrase
            terms = " + ".join(f"P({x}, {y(at)} | {z(arm)})" for at, arm in enumerate(violation.arms))
            where = f" where {table.strata.phrase(violation.stratum)}" if table.strata else ""
            return f"it breaks the instrumental inequality{where}, since {terms} = {value:.6g} > 1"
        case "instrument":
            conditions = joined(
                "no defiers" * assumed.no_defiers,
                "a monotone response" if assumed.response else "",
                f"a leak of at most {assumed.leakage:g} bits" if assumed.leakage else "",
                by=" and ",
            )
            if conditions:
                return f"no instrument with {conditions} can produce it"
            return "it lies outside the set of tables that an instrument can produce"
        case "entropy":
            return (
                f"it needs at least {bits_and_share(value)} of hidden confounding, and "
                f"the limit allows {assumed.most_entropy:.4g}"
            )
        case "influence":
            return f"it needs an influence of at least {bits_and_odds(value)}, which is more than the limit allows"
        case "states":
            return f"it needs a confounder with at least {value:g} states"
    return "no confounder within the limit reproduces it"


def _within(variable: Variable, ends: tuple[Level, Level]) -> str:
    first, last = (f"{end:.4g}" if isinstance(end, float) else end for end in ends)
    below, above = "≤>" if variable.closed == "right" or variable.cuts is None else "<≥"
    if ends[0] == -math.inf:
        return f"{variable.name} {below} {last}"
    if ends[1] == math.inf:
        return f"{variable.name} {above} {first}"
    return f"{variable.name} = {first}" if ends[0] == ends[1] else f"{variable.name} from {first} to {last}"


@words.register
def _monotonicity(test: Monotonicity, data: Data) -> str:
    event = _within(data.treatment, test.treatments)
    event += f" and {_within(data.outcome, test.outcomes)}" if test.outcomes else ""
    moves, way = ("falls", "rise") if test.rises else ("rises", "fall")
    return joined(
        f"From {data.instrument.name} = {test.arms[0]} to {test.arms[1]}, the share with {event} {moves} by "
        f"{100 * test.gap:.2g} points{given(data)}. With a sound instrument and monotonicity it could only {way}.",
        "The other order of these arms fails too." * (not (data.instrument.ordered and data.treatment.rises)),
    )


def fails_monotonicity(test: Falsification) -> bool:
    """Whether the test of the outcome's whole distribution rejects."""
    return test.falsified and test.monotonicity is not None and test.monotonicity.p_value <= test.alpha


def _least_multiple(test: Falsification) -> str:
    times, like = test.least_times, listed(test.assumptions.like or ())
    if times == math.inf:
        return f"No multiple of {like} fits the data."
    return "" if times is None else f"The least multiple of {like} that fits the data is {up(times, 2)}."


def warning(test: Falsification | None) -> str:
    """Return what must be said before any range, if its assumptions are falsified."""
    if test is None or not test.falsified:
        return ""
    return joined(
        f"Falsified{p_note(test.table, test.p_value)}: the data contradict the assumptions, so do not rely on any "
        "range below.",
        _least_multiple(test),
    )


def noise(result: Bounds | LeastLimit) -> str:
    """Say that the table as given fits no model, where the test shows that this is no finding."""
    why = " in some stratum" if result.table.strata else f": {result.reason}"
    return f"Taken as exact, the table would fail{why}. Sampling error can explain that."


def meaning(test: Falsification) -> str:
    """Say what the verdict rests on, and what it shows."""
    table, reason = test.table, test.reason
    if not test.falsified:
        doubt = "The table departs from them by no more than sampling error can explain."
        return joined(
            "That does not prove the assumptions.",
            "" if test.witness else doubt if reason else account(table).undecided,
        )
    because = "The data contradict the assumptions."
    if fails_monotonicity(test):
        because = words(test.monotonicity, table)
    # In a sample, the first stratum that fails need not be the one that the test rests on.
    elif reason and (table.exact or not table.strata or "inequality" not in reason):
        because = f"The table cannot meet the assumptions: {reason}."
    return joined(because, "At least one assumption is wrong.", _least_multiple(test))


@words.register
def _falsification(test: Falsification) -> str:
    p_value = f" ({p_text(test.p_value)}, at level {test.alpha:g})" * (not test.table.exact)
    return paragraphs(
        f"{'Falsified' if test.falsified else 'Not falsified'}{p_value}. {meaning(test)}",
        "A model within the limits reproduces the table." if test.witness and (not test.falsified) else "",
        *fine_print(test.assumptions, test.table),
    )


def need(least: LeastLimit | None) -> str:
    """Say how much entropy or influence the data need: as given, and allowing for sampling error."""
    if least is None:
        return ""
    by_influence, limit = isinstance(least, LeastInfluence), least.confidence_limit
    amount, what = (
        (bits_and_odds, "hidden influence") if by_influence else (bits_and_share, "hidden confounding")
    )
    as_given, sure = "", f"With {level(least.alpha)} confidence,"
    if least.reason:
        if limit in (None, math.inf):
            as_given = f"No amount of {what} explains the table as given: {least.reason}."
    elif least.upper < 1e-9:
        return f"The table as given needs no {what}."
    elif least.witness or least.lower != limit:
        model = (
            f"a model with {up(least.upper)} bits fits it"
            if least.witness
            else "no model that fits was found"
        )
        as_given = f"The table as given needs at least {amount(least.lower)} of {what}, and {model}."
    if limit is None:
        return as_given
    if limit == math.inf:
        return joined(as_given, f"{sure} no amount of {what} explains the data: they falsify the instrument.")
    return joined(
        as_given,
        f"{sure} the data need at least {amount(limit)} of {what}."
        if limit > 0
        else f"Allowing for sampling error, the data may need no {what}.",
    )


@words.register
def _least(least: LeastLimit) -> str:
    by_chance = least.reason and least.confidence_limit not in (None, math.inf)
    return paragraphs(
        need(least),
        noise(least) * bool(by_chance),
        statement(least.assumptions, least.table),
        *caveats(least.table),
    )
