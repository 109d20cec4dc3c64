"""What would overturn a conclusion."""

import math
from collections.abc import Sequence
from typing import TypeVar

from ivbits.core.information import share_apart
from ivbits.core.public import words
from ivbits.report.text.assumptions import BEFORE_TWINS, fine_print
from ivbits.report.text.effect import grid_of_ranges
from ivbits.report.text.estimand import heading
from ivbits.report.text.layout import joined, listed, paragraphs
from ivbits.report.text.numbers import bits_and_odds, bits_and_share, down, level, percent
from ivbits.report.text.verdict import STOPPED, need, warning
from ivbits.results.sensitivity import Breakdown, InfluenceBreakdown, Sensitivity

_POINTS_SHOWN = 6
_NEXT_TO_NOTHING = 0.8  # The share of the breakdown value that a coin flip would give too.

Tipping = Breakdown | InfluenceBreakdown
Point = TypeVar("Point")


def _claim(found: Sensitivity, side: str, extent: str) -> str:
    opening = "The" if found.table.exact else f"With {level(found.alpha)} confidence, the"
    return f"{opening} {found.estimand.name} is {side} {found.threshold:g} {extent}."


def _extent(cause: str, tipping: Tipping) -> str:
    amount = bits_and_odds if isinstance(tipping, InfluenceBreakdown) else bits_and_share
    return (
        f"at any amount of {cause}"
        if tipping.bits == math.inf
        else f"while {cause} is under {amount(tipping.bits)}"
    )


def _breakdown(found: Sensitivity, cause: str, own: Tipping | None, as_given: Tipping | None) -> str:
    said = _claim(found, "not proven to be above or below", f"at any amount of {cause} that fits the data")
    if own:
        said = _claim(found, own.side, _extent(cause, own))
    if as_given and as_given != own and not found.table.exact:
        said += (
            f" Without sampling error, it is {as_given.side} {found.threshold:g} {_extent('that', as_given)}."
        )
    return said


def _by_influence(found: Sensitivity) -> str:
    if found.least_influence is None:
        return ""
    return joined(
        _breakdown(found, "hidden influence", found.by_influence, found.by_influence_as_given),
        "For a mean, those bits stand for the variance that they would explain if all were normal."
        if found.by_influence and (not found.least_confounding) and (not found.estimand.two_valued)
        else "",
    )


def coin_flip(found: Sensitivity) -> str:
    """Say if the instrument adds next to nothing to the breakdown in influence."""
    own, alone = found.by_influence, found.by_influence_without_instrument
    if not (own and alone and own.side == alone.side and alone.bits >= _NEXT_TO_NOTHING * own.bits):
        return ""
    return (
        f"{found.table.instrument.name} adds next to nothing to the sign: it holds up to {down(own.bits)} bits of "
        f"influence, and with a coin flip in its place up to {down(alone.bits)}."
    )


def _multiples(found: Sensitivity) -> str:
    """Set the breakdown value beside each covariate's influence."""
    if all(one is None or one.times == math.inf for one in found.multiples.values()):
        return ""
    sides = sorted({one.side for one in found.multiples.values() if one})
    ranked = sorted(found.multiples.items(), key=lambda item: item[1].times if item[1] else 0.0)
    shown = listed(
        f"{down(one.times, 1 + (one.times < 3))} × {name}{f' ({one.side})' * (len(sides) > 1)}"
        if one
        else f"no multiple of {name}"
        for name, one in ranked
    )
    return (
        f"It stays {' or '.join(sides)} {found.threshold:g} for a hidden factor that moves "
        f"{'the instrument, ' * (not found.multiples_exchangeable)}the treatment and the outcome, and is up to "
        f"{shown}.{f' Each multiple is {BEFORE_TWINS}.' * (not found.twins)}"
    )


def _by_entropy(found: Sensitivity) -> str:
    """State the breakdown in entropy, where it adds to that in influence, and to what it applies."""
    states, own, as_given = found.assumptions.states, found.by_confounding, found.by_confounding_as_given
    if found.least_influence and (found.influence_breakdown == math.inf or not (own or as_given or states)):
        return ""
    cause = "hidden confounding" + (f" with at most {states} state{'s' * (states != 1)}" if states else "")
    return (
        f"{_breakdown(found, cause, own, as_given)} That is in entropy, which applies only to a rare or discrete "
        "factor, and not to one such as age or ability."
    )


def _by_leakage(found: Sensitivity) -> str:
    """State the breakdown in leakage, and any leak that the data need."""
    if found.least_leakage is None:
        return ""
    own, as_given, limit = found.by_leakage, found.by_leakage_as_given, found.least_leakage_limit
    # Leakage can overturn only a conclusion that holds at the assumed confounding.
    holds = found.breakdown is not None and found.breakdown >= found.assumptions.most_entropy
    needed = found.least_leakage[0] if limit is None else limit
    said = _breakdown(found, "leakage", own, as_given) * bool(own or (as_given and holds))
    if 0 < needed < math.inf:
        said = joined(said, f"The data need a leak of at least {bits_and_share(needed)}.")
    return said and f"The exclusion restriction may leak too, with confounding as assumed. {said}"


def by_attrition(found: Sensitivity) -> str:
    """Say how unlike the rest those with missing outcomes would have to be to overturn the conclusion."""
    if (tipping := found.by_attrition) is None:
        return ""
    extent = f"while the risk of those with missing outcomes differs by at most {down(tipping.limit, 3)} from others'"
    return _claim(found, tipping.side, "whatever the missing outcomes were" if tipping.limit == 1 else extent)


def yardsticks(found: Sensitivity) -> str:
    """List the entropies of measured columns."""
    sticks = ", ".join(f"{name} {bits:.3f}" for name, bits in found.yardsticks.items())
    return sticks and f"For comparison, the entropies of measured columns, in bits: {sticks}."


def breakdowns(found: Sensitivity) -> list[str]:
    """Give the breakdown values, that in influence first."""
    if found.threshold is None:
        return [
            f"Name a threshold to see how much confounding would carry the {found.estimand.name} past it."
        ]
    return [
        say(found) for say in (_by_influence, coin_flip, _multiples, _by_entropy, _by_leakage, by_attrition)
    ]


def _some(curve: Sequence[Point]) -> list[Point]:
    places = {at * (len(curve) - 1) // (_POINTS_SHOWN - 1) for at in range(_POINTS_SHOWN)}
    return [point for at, point in enumerate(curve) if at in places]


@words.register
def _sensitivity(found: Sensitivity) -> str:
    by_influence = [
        ([f"{one.influence.total:.3f}"], one.bounds, one.interval) for one in _some(found.influence_curve)
    ]
    by_entropy = [
        ([f"{one.confounding:.3f}", percent(share_apart(one.confounding))], one.bounds, one.band)
        for one in _some(found.confounding_curve)
    ]
    return paragraphs(
        warning(found.falsification),
        heading(found.estimand),
        *breakdowns(found),
        need(found.least_influence),
        need(found.least_confounding),
        grid_of_ranges(found, "By the limit on influence:", ["Bits"], by_influence),
        grid_of_ranges(
            found,
            "By the limit on entropy, for all limits together:",
            ["Bits", "People set apart"],
            by_entropy,
        ),
        STOPPED if found.stopped_early else "",
        yardsticks(found),
        *fine_print(found.assumptions, found.table),
    )
