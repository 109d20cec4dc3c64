"""The table of findings. Each row is one function, listed in `_ROWS`, which returns None if it does not apply."""

import math
from dataclasses import dataclass, replace
from string import ascii_lowercase

from ivbits.core.arrays import Pair
from ivbits.core.assumptions import Assumptions
from ivbits.core.variable import as_list
from ivbits.report.text import complier, extrapolation, pleiotropy, ratio
from ivbits.report.text.assumptions import MONOTONICITY, names
from ivbits.report.text.data import account
from ivbits.report.text.effect import reported
from ivbits.report.text.estimand import outcome_range, term
from ivbits.report.text.layout import Blocks, Grid
from ivbits.report.text.numbers import confidence_set, down, figure, level, percent, span
from ivbits.report.text.verdict import fails_monotonicity, warning
from ivbits.results.analysis import Findings
from ivbits.results.bounds import Bounds
from ivbits.results.complier import ComplierEffect, hull
from ivbits.results.extrapolation import Extrapolation
from ivbits.results.sensitivity import Sensitivity

FALSIFIED, DISAGREE = "FALSIFIED", "DISAGREEMENT"


@dataclass(frozen=True)
class Row:
    """One estimand under one set of assumptions, which are given by name."""

    name: str
    estimate: str
    interval: str
    assumes: list[str]
    overturned: str


def instrument_fails(found: Findings) -> bool:
    """Whether the data reject the instrument, and not only the limit on confounding."""
    own = found.falsification
    return bool(
        (own and fails_monotonicity(own))
        or warning(found.unlimited.falsification if found.unlimited else own)
    )


def _of_compliers(found: Findings, *, exchangeable: bool) -> list[str]:
    linear = "an instrument whose mean is linear in the covariates" if account(found.table).linear else ""
    return [*names(Assumptions(exchangeable=exchangeable), found.table), MONOTONICITY, linear]


def _intention_to_treat(found: Findings) -> Row | None:
    if not (found.complier and (one := found.complier.intention_to_treat)):
        return None
    unneeded = MONOTONICITY, names(Assumptions(), found.table)[0]  # That is the exclusion restriction.
    assumes = [name for name in _of_compliers(found, exchangeable=True) if name not in unneeded]
    return Row(
        "Intention to treat",
        figure(one.value),
        confidence_set([one.interval]),
        assumes,
        "spans 0" if math.prod(one.interval) <= 0 else "confounding",
    )


def _ratio(found: Findings) -> Row | None:
    """A ratio is above 1 if the difference is above 0, so the same things overturn both."""
    if not ((one := found.complier_ratio) and (local := _compliers(found))):
        return None
    spans = one.interval[0] <= 1 <= one.interval[1]
    return Row(
        ratio.name(one),
        ratio.estimate(one),
        confidence_set(one.confidence_set),
        [*local.assumes, ratio.assumed(one)],
        "spans 1"
        if spans and local.overturned not in (FALSIFIED, DISAGREE)
        else local.overturned.replace("spans 0", "a slight bias"),
    )


def _compliers(found: Findings) -> Row | None:
    if (effect := found.complier) is None:
        return None
    if effect.invalid is not None:
        name = f"LATE, ≤ {effect.invalid:,} invalid"
        return replace(
            _invalid(found, effect, effect.confidence_set), name=name, estimate=figure(effect.estimate)
        )
    overturned = f"direct effect of {figure(effect.direct_effect)}"
    if effect.breakdown:
        overturned = f"partial R² {percent(effect.breakdown.confident_share)}"
    overturned = overturned if complier.has_sign(effect) else "spans 0"
    return Row(
        "Weighted LATE" if complier.weights(effect) else "Compliers (LATE)",
        figure(effect.estimate),
        confidence_set(effect.unconfounded_set),
        _of_compliers(found, exchangeable=True),
        FALSIFIED
        if instrument_fails(found)
        else DISAGREE
        if effect.pleiotropy and effect.disagree
        else overturned,
    )


def _invalid(found: Findings, effect: ComplierEffect, pieces: tuple[Pair, ...], name: str = "") -> Row:
    most = effect.pleiotropy.most_invalid_with_sign if effect.pleiotropy else None
    overturned = "" if most is None else f"{most + 1:,} invalid"
    return Row(
        name,
        "",
        confidence_set(pieces),
        [pleiotropy.ASSUMED, *_of_compliers(found, exchangeable=True)[1:]],
        "the data" if not pieces else "spans 0" if math.prod(hull(pieces)) <= 0 else overturned,
    )


def _some_invalid(found: Findings) -> list[Row]:
    if (effect := found.complier) is None or effect.invalid is not None or not effect.disagree:
        return []
    return [
        _invalid(found, effect, pieces, f"LATE, ≤ {invalid:,} invalid")
        for invalid, pieces in pleiotropy.across(effect).items()
        if invalid
    ]


def _compliers_under_limit(found: Findings) -> Row | None:
    if (effect := found.complier) is None or effect.limit is None:
        return None

    times = complier.multiple(effect) * complier.has_sign(effect)
    return Row(
        "  with the limit",
        "",
        confidence_set(effect.confidence_set),
        [*_of_compliers(found, exchangeable=False), complier.confounder(effect.limit)],
        FALSIFIED
        if instrument_fails(found)
        else _overturned(effect.interval, 0, "above" if effect.estimate > 0 else "below", times),
    )


def _overturned(pair: Pair, threshold: float, side: str = "", amount: str = "") -> str:
    """Give the breakdown value. If the row's own range shows no sign, say how far a stricter limit would."""
    if pair[0] <= threshold <= pair[1]:
        return f"{side} {threshold:g} up to {amount}" if amount else f"spans {threshold:g}"
    return amount or "a false assumption"


def _tipping(found: Sensitivity) -> tuple[str, str]:
    """Return the side and the breakdown value, in the measure of the user's own limit where there is one."""
    assumed, like = found.assumptions, ", ".join(found.assumptions.like or ())
    if found.twins and (multiple := found.multiples.get(like)) and multiple.times < math.inf:
        return multiple.side, f"{down(multiple.times, 2)} × {like}"
    measures = {
        "entropy": found.by_confounding if assumed.most_entropy < math.inf else None,
        "influence": found.by_influence,
        "leak": found.by_leakage,
    }
    finite = (
        (one.side, f"{down(one.bits)} bits of {name}")
        for name, one in measures.items()
        if one and one.bits < math.inf
    )
    return next(finite, ("", ""))


def _bounded(found: Findings, bounds: Bounds, name: str) -> Row:
    tipping, pair, own = found.sensitivity, reported(bounds), bounds is found.bounds
    overturned = ""
    # An instrument that fails only among those with an outcome leaves the worst case standing.
    if warning(found.falsification if own else bounds.falsification) or (
        instrument_fails(found) and bounds is not found.worst_case
    ):
        overturned = FALSIFIED
    elif tipping and pair and tipping.threshold is not None:
        overturned = _overturned(pair, tipping.threshold, *_tipping(tipping) if own else ())
    return Row(
        name,
        span(bounds.outer) * bool(bounds.outer or bounds.table.exact),
        span(bounds.interval),
        [*names(bounds.assumptions, bounds.table), outcome_range(bounds.estimand)],
        overturned,
    )


def _no_limit(found: Findings) -> Row | None:
    if (bounds := found.unlimited or found.bounds) is None:
        return None
    estimand = bounds.estimand

    return _bounded(
        found,
        bounds,
        f"{'Treated' if estimand.on_treated else 'Everyone'} ({term(estimand) or estimand.name})",
    )


def _under_limit(found: Findings) -> Row | None:
    return _bounded(found, found.bounds, "  with the limit") if found.bounds and found.unlimited else None


def _any_missing_outcomes(found: Findings) -> Row | None:
    return _bounded(found, found.worst_case, "  worst-case missing") if found.worst_case else None


def extrapolated(found: Extrapolation) -> Row:
    """Return the row of the effect for everyone."""
    overturned = _overturned(
        found.interval, 0, "above" if found.estimate > 0 else "below", extrapolation.multiple(found)
    )
    return Row(
        "Extrapolated ATE",
        span(found.bounds) * (not found.failure),
        span(found.interval),
        [
            *names(Assumptions(exchangeable=True), found.table),
            f"effects vary only as modelled: with the covariates, and {extrapolation.factor(found)}",
        ],
        FALSIFIED
        if found.falsified
        else DISAGREE
        if found.disagree
        else "proves nothing"
        if found.failure
        else overturned,
    )


def _extrapolated(found: Findings) -> Row | None:
    if found.extrapolation is None:
        return None
    row, local = extrapolated(found.extrapolation), _compliers(found)
    return (
        replace(row, overturned=local.overturned)
        if local and local.overturned in (FALSIFIED, DISAGREE)
        else row
    )


_ROWS = (
    _intention_to_treat,
    _ratio,
    _compliers,
    _compliers_under_limit,
    _some_invalid,
    _no_limit,
    _under_limit,
    _any_missing_outcomes,
    _extrapolated,
)


def rows(found: Findings) -> list[Row]:
    """Return the rows that apply."""
    return [row for make in _ROWS for row in as_list(make(found))]


def table_of_findings(found: Findings) -> Blocks:
    """Return the table, in which each assumption is a letter, and the key to those."""
    made, sampled = rows(found), not found.table.exact
    assumed = dict.fromkeys(name for row in made for name in row.assumes if name)
    letters = dict(zip(ascii_lowercase, assumed, strict=False))
    interval = f"{level(found.options.get('alpha', 0.05))} interval"
    cells = [
        [
            row.name,
            row.estimate,
            row.interval * sampled,
            " ".join(letter for letter, name in letters.items() if name in row.assumes),
            row.overturned,
        ]
        for row in made
    ]
    return [
        pleiotropy.disagreement(found.complier) if found.complier else "",
        Grid("", ["Estimand", "Estimate", interval * sampled, "Assumes", "Overturned by"], cells),
        "; ".join(f"({letter}) {name}" for letter, name in letters.items()),
    ]
