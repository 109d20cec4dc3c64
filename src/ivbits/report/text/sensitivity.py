"""What would overturn a conclusion."""

import math
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from ivbits.core.arrays import Pair
from ivbits.core.description import Description
from ivbits.core.information import share_apart
from ivbits.core.public import words
from ivbits.report.text.adjusted import multiples
from ivbits.report.text.design import by_attrition
from ivbits.report.text.layout import indented, paragraphs
from ivbits.report.text.numbers import (
    bits_and_odds,
    bits_and_share,
    floor_text,
    level,
    percent,
    span,
)
from ivbits.report.text.question import assumed, caveats, heading
from ivbits.report.text.verdict import STOPPED, need, warning
from ivbits.results.sensitivity import Breakdown, InfluenceBreakdown, Sensitivity

_ROWS_SHOWN = 6
_NEXT_TO_NOTHING = 0.8  # The share of the breakdown value that a coin flip would give too.

Either = Breakdown | InfluenceBreakdown | None
Row = TypeVar("Row")


def _breakdowns(found: Sensitivity) -> list[str]:
    """Return the breakdown values in words, that in influence first."""
    if found.threshold is None:
        return [
            f"Name a threshold to see how much confounding would carry the {found.estimand.name} past it."
        ]
    return [
        *by_influence(found),
        multiples(found),
        by_entropy(found),
        *by_leakage(found),
        by_attrition(found),
    ]


def by_influence(found: Sensitivity, *, as_given: bool = True) -> list[str]:
    """State the breakdown in influence, and whether the instrument adds to it."""
    if found.least_influence is None:
        return []
    own, alone = found.by_influence, found.by_influence_without_instrument
    claim = _claim(
        found, "hidden influence", bits_and_odds, own, found.by_influence_as_given if as_given else None
    )
    said = [claim[0].upper() + claim[1:]]
    if own and isinstance(found.table, Description) and not found.estimand.two_valued:
        said[0] += (
            " For a mean, those bits stand for the variance that they would explain if all were normal."
        )
    if own and alone and own.side == alone.side and alone.bits >= _NEXT_TO_NOTHING * own.bits:
        said.append(
            f"{found.table.instrument.name} adds next to nothing to this: with a coin flip in its place, the value "
            f"would be {floor_text(alone.bits)} bits. It rests on the plain link between "
            f"{found.table.treatment.name} and {found.table.outcome.name}."
        )
    return said


def by_entropy(found: Sensitivity, *, as_given: bool = True) -> str:
    """State the breakdown in entropy, where it adds to that in influence, and to what it applies."""
    states, own, given = (
        found.assumptions.states,
        found.by_confounding,
        found.by_confounding_as_given if as_given else None,
    )
    if found.least_influence is not None and (
        found.influence_breakdown == math.inf or not (own or given or states)
    ):
        return ""
    cause = "hidden confounding" + (f" with at most {states} state{'s' * (states > 1)}" if states else "")
    claim = _claim(found, cause, bits_and_share, own, given)
    return (
        "In entropy, which applies only to a rare or discrete factor, and "
        f"not to one such as age or ability: {claim}"
    )


def by_leakage(found: Sensitivity) -> list[str]:
    """State the breakdown in leakage, and any leak that the data need."""
    if found.least_leakage is None:
        return []
    said, own, given = [], found.by_leakage, found.by_leakage_as_given
    # Leakage can overturn only a conclusion that holds at the assumed confounding.
    holds = found.breakdown is not None and found.breakdown >= found.assumptions.most_entropy
    if own or (given and holds):
        said.append(
            "At the assumed confounding, "
            + _claim(found, "leakage from the instrument to the outcome", bits_and_share, own, given)
        )
    needed, limit = found.least_leakage[0], found.least_leakage_limit
    if limit is None and 0 < needed < math.inf:
        said.append(
            f"At the assumed confounding, the table needs a leak of at least {bits_and_share(needed)}."
        )
    elif limit is not None and 0 < limit < math.inf:
        said.append(
            "At the assumed confounding, and allowing for sampling error, the data need "
            f"a leak of at least {bits_and_share(limit)}."
        )
    return said


def _claim(found: Sensitivity, cause: str, amount: Callable[[float], str], own: Either, given: Either) -> str:
    def claim(part: Breakdown | InfluenceBreakdown) -> str:
        extent = (
            f"at any amount of {cause}"
            if part.bits == math.inf
            else f"while {cause} is under {amount(part.bits)}"
        )
        return f"the {found.estimand.name} is {part.side} {found.threshold:g} {extent}"

    sure = "" if found.table.exact else f"with {level(found.alpha)} confidence, "
    if own is None:
        extent = (
            f"once any {cause} is allowed"
            if cause.startswith("leakage")
            else f"at any amount of {cause} that fits the data"
        )
        text = f"{sure}the {found.estimand.name} is not proven to be above or below {found.threshold:g} {extent}."
    else:
        text = f"{sure}{claim(own)}."
    if found.table.exact or given is None or given == own:
        return text
    if own is None or own.side != given.side:
        return f"{text} Without sampling error, {claim(given)}."
    return (
        f"{text} Without sampling error, that holds "
        f"{'at any amount' if given.bits == math.inf else f'up to {floor_text(given.bits)} bits'}."
    )


def _some(curve: Sequence[Row]) -> list[Row]:
    return [
        curve[at]
        for at in np.unique(np.linspace(0, len(curve) - 1, min(_ROWS_SHOWN, len(curve))).astype(int))
    ]


def _row(limit: str, bounds: Pair | None, name: str, sampled: Pair | None) -> str:
    given = (
        "none as given" if bounds is None and sampled else "no model fits" if bounds is None else span(bounds)
    )
    return f"{limit}: {given}" + ("" if sampled is None else f", {name} {span(sampled)}")


def yardsticks(found: Sensitivity) -> str:
    """List the entropies of measured columns."""
    sticks = ", ".join(f"{name} {bits:.3f}" for name, bits in found.yardsticks.items())
    return sticks and f"For comparison, the entropies of measured columns, in bits: {sticks}."


@words.register
def _sensitivity(found: Sensitivity) -> str:
    by_influence = [
        _row(f"{p.influence.total:6.3f} bits", p.bounds, "interval", p.interval)
        for p in _some(found.influence_curve)
    ]
    by_entropy = [
        _row(
            f"{p.confounding:6.3f} bits ({percent(share_apart(p.confounding)):>5})", p.bounds, "band", p.band
        )
        for p in _some(found.confounding_curve)
    ]
    return paragraphs(
        warning(found.falsification),
        heading(found.estimand),
        *_breakdowns(found),
        *(need(least) for least in (found.least_influence, found.least_confounding) if least),
        "Bounds by the limit on influence:" * bool(by_influence),
        *indented(*by_influence),
        "Bounds by the limit on entropy (and the share of people that it can set apart):" * bool(by_entropy),
        *indented(*by_entropy),
        STOPPED * found.stopped_early,
        yardsticks(found),
        assumed(found.assumptions, found.table),
        *caveats(found.table),
    )
