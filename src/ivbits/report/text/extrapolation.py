"""The effect for everyone, carried over from the compliers, in words."""

import math

from ivbits.core.public import words
from ivbits.core.ranges import side_of
from ivbits.report.text.data import account, caveats, people
from ivbits.report.text.estimand import question
from ivbits.report.text.layout import Blocks, Grid, joined, listed, paragraphs
from ivbits.report.text.numbers import down, figure, level, span
from ivbits.results.extrapolation import Extrapolation

_FAILURES = {
    "weak": "the instrument, or its product with a covariate, is too weak to show how the effect varies",
    "no twin": "no hidden factor that strong can be measured: none fits the take-up, or the data allow one that all "
    "but decides it",
    "conflict": "its model gives an effect outside the bounds with no limit, so an assumption is false",
}


def factor(found: Extrapolation) -> str:
    """Name the hidden factor."""
    return f"a twin of {listed(found.like)}{f', {found.times:g} times as strong' * (found.times != 1)}"


def multiple(found: Extrapolation) -> str:
    """Give the breakdown value, if there is one."""
    return f"{down(found.breakdown, 2)} × {', '.join(found.like)}" * (0 < found.breakdown < math.inf)


def assumed(found: Extrapolation) -> str:
    """State the assumptions in one sentence."""
    data, dose = found.table, found.on_treated is None
    return (
        f"We assume that {data.instrument.name} is as good as random given the covariates and affects "
        f"{data.outcome.name} only through {data.treatment.name}, and that the effect differs between compliers and "
        f"others only with the covariates and with {factor(found)} (a hidden factor distributed as "
        "the part of it that the other covariates leave, with its slope on take-up in each arm and, of either sign, on "
        "the effect, or all of those less in proportion), "
        f"where take-up is {'linear' if dose else 'logistic'} and the effect is linear"
        f"{' in these and in the dose' * dose}{f', but quadratic in {listed(found.curved)}' * bool(found.curved)}"
        f"{f', and the same across the fixed effects or rare levels of {listed(found.pooled)}' * bool(found.pooled)}."
    )


def warnings(found: Extrapolation) -> str:
    """Say if the answer shows nothing, or cannot be relied on."""
    return joined(
        "Do not rely on the extrapolation: the instrument is falsified." * found.falsified,
        "Do not rely on the extrapolation: it trusts every instrument, and they disagree." * found.disagree,
        f"The extrapolation proves nothing: {_FAILURES[found.failure]}." if found.failure else "",
    )


def about(found: Extrapolation) -> Blocks:
    """Return the figures, what would overturn them, and what they assume."""
    groups = {"Everyone (ATE)": found, "Treated (ATT)": found.on_treated}
    cells = [
        [name, figure(one.estimate), span(one.covariates_only), span(one.interval)]
        for name, one in groups.items()
        if one
    ]
    side = side_of(found.covariates_only, 0)
    sign = f"The interval stays {side} 0 {f'up to {multiple(found)}' if multiple(found) else 'at every multiple'}."
    return [
        warnings(found),
        Grid(
            f"{level(found.alpha)} intervals, with no limit on confounding, if the effect varies with:",
            ["", "Estimate", "The covariates", f"And {factor(found)}"],
            cells,
        ),
        sign
        if found.breakdown
        else "The sign of the ATE is not shown, under any hidden factor." * (not found.failure),
        "One arm has no one treated, so the treated are compliers, and the ATT needs no model of the effect."
        * found.one_sided,
        f"The ATE is cut to the bounds with no limit, which are {span(found.no_limit)}."
        * (found.no_limit[1] < 1),
        assumed(found),
        "No data can confirm that. A factor of another shape, or one that acts otherwise in the two arms, is not "
        "covered, even if it is weaker.",
    ]


@words.register
def _extrapolation(found: Extrapolation) -> str:
    data = found.table
    return paragraphs(
        joined(
            f"From compliers to everyone: {question(found.units)}, in {people(data)}.", account(data).design
        ),
        *about(found),
        *caveats(data, arms=False),
    )
