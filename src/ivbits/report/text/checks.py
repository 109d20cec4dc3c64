"""The checks on an instrument that need no limit: its strength, balance and placebos."""

import math

from ivbits.core.public import words
from ivbits.report.text.data import caveats
from ivbits.report.text.layout import listed, paragraphs
from ivbits.report.text.numbers import WEAK_F, figure, p_text, percent
from ivbits.results.checks import Association, Balance
from ivbits.results.strength import Strength

MOST_NAMED = 6


def link(strength: Strength) -> str:
    """Say how far the instrument moves the treatment."""
    z, x, f = strength.table.instrument, strength.table.treatment.name, strength.statistic
    if len(z) == 1:
        return f"There is no instrument, so the bounds on the effect of {x} rest on the limit on confounding alone."
    test = "" if f is None else f" (F = {f:,.1f}, {p_text(strength.p_value)})"
    if not strength.linked:
        return (
            f"{z.name} shows no link to {x}{test}. It says little about the effect, "
            "and passing the test of an instrument is then no sign of a good one."
        )
    weak = (
        " That is a weak link, which widens the bounds but does not mislead them."
        if (f or WEAK_F) < WEAK_F
        else ""
    )
    return f"{z.name} moves {x} in up to {percent(strength.shift)} of people{test}.{weak}"


@words.register
def _strength(strength: Strength) -> str:
    return paragraphs(link(strength))


def imbalance(found: Balance | None) -> str:
    """Name the covariates that go with the instrument, the strongest first."""
    if found is None or not found.covariates:
        return ""
    z, ranked = found.table.instrument.name, sorted(found.covariates, key=lambda one: -abs(one.correlation))
    linked = [f"{one.name} ({one.correlation:.2g})" for one in ranked if one.name in found.imbalanced]
    if not linked:
        return f"Balance: {z} shows no link to the covariates."
    return (
        f"Balance: {z} is correlated with {listed(linked, MOST_NAMED)}. "
        "These are adjusted for, but hidden factors like them are not."
    )


def _association(one: Association) -> str:
    if math.isnan(one.p_value):
        return f"{one.name} (not tested: it or the instrument hardly varies where it is known)"
    size = f"correlation {one.correlation:.2g}" if one.difference is None else figure(one.difference)
    return f"{one.name} ({size}, {p_text(one.p_value)})"


def placebos(found: Balance | None) -> str:
    """Give the verdict on the placebo outcomes."""
    if found is None or not found.placebos:
        return ""
    failed = [one for one in found.placebos if one.name in found.failed_placebos]
    shown = listed(map(_association, failed or found.placebos), MOST_NAMED)
    if failed:
        return (
            f"Placebo failed: {found.table.instrument.name} goes with {shown}. A sound instrument would not."
        )
    return f"Placebos: none fails, at level {found.alpha:g} for all together: {shown}."


@words.register
def _balance(found: Balance) -> str:
    nothing = "There is no placebo outcome to check, and no covariate that is a number or has a few levels."
    return paragraphs(
        imbalance(found),
        placebos(found),
        nothing * (not (found.covariates or found.placebos)),
        *caveats(found.table, arms=False),
    )
