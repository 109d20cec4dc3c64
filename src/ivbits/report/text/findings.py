"""The table of findings. Each function listed in `_ROWS` yields its rows, if they apply."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from string import ascii_lowercase

from ivbits.core.arrays import Pair
from ivbits.core.assumptions import Assumptions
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
from ivbits.results.complier import ComplierEffect, ConfidenceSet, hull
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

    @property
    def rejected(self) -> bool:
        """Whether the data have overturned it already."""
        return self.overturned in (FALSIFIED, DISAGREE)

    def letters(self, key: Mapping[str, str]) -> str:
        """Give its assumptions by their letters."""
        return " ".join(letter for name, letter in key.items() if name in self.assumes)


def lettered(made: Iterable[Row]) -> tuple[dict[str, str], str]:
    """Give each assumption of these rows a letter, and return that key with its text."""
    assumed = dict.fromkeys(name for row in made for name in row.assumes if name)
    key = {name: ascii_lowercase[at % 26] * (at // 26 + 1) for at, name in enumerate(assumed)}
    return key, "; ".join(f"({letter}) {name}" for name, letter in key.items())


def instrument_fails(found: Findings) -> bool:
    """Whether the data reject the instrument, and not only the limit on confounding."""
    own = found.falsification
    return bool(
        (own and fails_monotonicity(own))
        or warning(found.unlimited.falsification if found.unlimited else own)
    )


def _of_compliers(found: Findings, *, exchangeable: bool = True) -> list[str]:
    """Name what the complier effect assumes, the exclusion restriction first."""
    linear = "an instrument whose mean is linear in the covariates" if account(found.table).linear else ""
    return [*names(Assumptions(exchangeable=exchangeable), found.table), MONOTONICITY, linear]


def _intention_to_treat(found: Findings) -> Iterator[Row]:
    if found.complier and (one := found.complier.intention_to_treat):
        yield Row(
            "Intention to treat",
            figure(one.value),
            confidence_set([one.interval]),
            [name for name in _of_compliers(found)[1:] if name != MONOTONICITY],
            "spans 0" if math.prod(one.interval) <= 0 else "confounding",
        )


def _ratio(found: Findings) -> Iterator[Row]:
    """A ratio is above 1 if the difference is above 0, so the same things overturn both."""
    if one := found.complier_ratio:
        local, spans = _late(found, one.difference), one.interval[0] <= 1 <= one.interval[1]
        yield Row(
            ratio.name(one),
            ratio.estimate(one),
            confidence_set(one.confidence_set),
            [*local.assumes, ratio.assumed(one)],
            "spans 1"
            if spans and not local.rejected
            else local.overturned.replace("spans 0", "a slight bias"),
        )


def _late(found: Findings, effect: ComplierEffect) -> Row:
    if effect.invalid is not None:
        return _invalid(found, effect, effect.invalid, effect.confidence_set, figure(effect.estimate))
    if instrument_fails(found):
        overturned = FALSIFIED
    elif effect.pleiotropy and effect.disagree:
        overturned = DISAGREE
    elif not complier.has_sign(effect):
        overturned = "spans 0"
    elif effect.breakdown:
        overturned = f"partial R² {percent(effect.breakdown.confident_share)}"
    else:
        overturned = f"direct effect of {figure(effect.direct_effect)}"
    return Row(
        "Weighted LATE" if complier.weights(effect) else "Compliers (LATE)",
        figure(effect.estimate),
        confidence_set(effect.unconfounded_set),
        _of_compliers(found),
        overturned,
    )


def _invalid(
    found: Findings, effect: ComplierEffect, invalid: int, pieces: ConfidenceSet, estimate: str = ""
) -> Row:
    most = effect.pleiotropy.most_invalid_with_sign if effect.pleiotropy else None
    overturned = "" if most is None else f"{most + 1:,} invalid"
    return Row(
        f"LATE, ≤ {invalid:,} invalid",
        estimate,
        confidence_set(pieces),
        [pleiotropy.ASSUMED, *_of_compliers(found)[1:]],
        "the data" if not pieces else "spans 0" if math.prod(hull(pieces)) <= 0 else overturned,
    )


def _compliers(found: Findings) -> Iterator[Row]:
    """The complier effect, and the same under any limit, or with some instruments invalid if they disagree."""
    if not (effect := found.complier):
        return
    yield _late(found, effect)
    if effect.limit:
        times = complier.multiple(effect) * complier.has_sign(effect)
        yield Row(
            "  with the limit",
            "",
            confidence_set(effect.confidence_set),
            [*_of_compliers(found, exchangeable=False), complier.confounder(effect.limit)],
            FALSIFIED
            if instrument_fails(found)
            else _overturned(effect.interval, 0, "above" if effect.estimate > 0 else "below", times),
        )
    if effect.disagree and effect.invalid is None:
        for invalid, pieces in pleiotropy.across(effect).items():
            if invalid:
                yield _invalid(found, effect, invalid, pieces)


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


def _bounds(found: Findings) -> Iterator[Row]:
    """The bounds with no limit, with the user's, and whatever the missing outcomes were."""
    if not (own := found.bounds):
        return
    who = "Treated" if own.estimand.on_treated else "Everyone"
    yield _bounded(found, found.unlimited or own, f"{who} ({term(own.estimand) or own.estimand.name})")
    if found.unlimited:
        yield _bounded(found, own, "  with the limit")
    if found.worst_case:
        yield _bounded(found, found.worst_case, "  worst-case missing")


def extrapolated(found: Extrapolation) -> Row:
    """Return the row of the effect for everyone."""
    overturned = _overturned(
        found.interval, 0, "above" if found.estimate > 0 else "below", extrapolation.multiple(found)
    )
    return Row(
        "Extrapolated ATE",
        "" if found.failure else span(found.bounds),
        span(found.interval),
        [
            *names(Assumptions(), found.table),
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


def _extrapolated(found: Findings) -> Iterator[Row]:
    if found.extrapolation:
        row, local = extrapolated(found.extrapolation), next(_compliers(found), None)
        yield replace(row, overturned=local.overturned) if local and local.rejected else row


_ROWS = (_intention_to_treat, _ratio, _compliers, _bounds, _extrapolated)


def rows(found: Findings) -> list[Row]:
    """Return the rows that apply."""
    return [row for make in _ROWS for row in make(found)]


def table_of_findings(found: Findings) -> Blocks:
    """Return the table, in which each assumption is a letter, and the key to those."""
    made, sampled = rows(found), not found.table.exact
    key, explained = lettered(made)
    interval = f"{level(found.alpha)} interval"
    cells = [
        [row.name, row.estimate, row.interval * sampled, row.letters(key), row.overturned] for row in made
    ]
    return [
        pleiotropy.disagreement(found.complier) if found.complier else "",
        Grid("", ["Estimand", "Estimate", interval * sampled, "Assumes", "Overturned by"], cells),
        explained,
    ]
