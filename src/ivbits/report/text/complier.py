"""The complier effect, and the checks on an instrument that go with it."""

import math
from collections.abc import Sequence
from typing import Any

from ivbits.core.arrays import Pair
from ivbits.core.public import words
from ivbits.core.variable import Level, Variable
from ivbits.report.text.layout import indented, paragraphs
from ivbits.report.text.numbers import WEAK_F, down, level, p_text, percent, up
from ivbits.report.text.question import caveats, measure
from ivbits.results.checks import Association, Balance, Monotonicity
from ivbits.results.complier import Coefficient, ComplierEffect, VarianceLimit, hull

_MOST_NAMED = 6
_MOST_TRAITS = 3


def figure(value: float) -> str:
    """Print a number of any size to three figures."""
    return "undefined" if math.isnan(value) else "0" if value == 0 else f"{value + 0.0:,.{_places(value)}f}"


def _places(*values: float) -> int:
    largest = max((abs(value) for value in values if math.isfinite(value)), default=0) or 0.1
    return max(2 - math.floor(math.log10(largest)), 0)


def pieces_text(pieces: Sequence[Pair]) -> str:
    """Print a confidence set, rounded outward."""
    if pieces[0] == (-math.inf, math.inf):
        return "every value"
    if len(pieces) == 2:
        below, above = pieces[0][1], pieces[1][0]
        return f"everything up to {up(below, _places(below))}, and from {down(above, _places(above))} up"
    lower, upper = pieces[0]
    places = min(_places(lower, upper) + 3, max(_places(lower, upper), _places(upper - lower) - 1))
    return f"[{down(lower, places)}, {up(upper, places)}]"


def _coefficient(found: ComplierEffect, one: Coefficient) -> str:
    return figure(one.value) + ("" if found.table.exact else f" (SE {figure(one.error)})")


def _named(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMED
    return "; ".join(names[:_MOST_NAMED]) + f"; and {more} more" * (more > 0)


def _subject(table: Any) -> str:
    return "each instrument" if len(getattr(table, "instruments", ())) > 1 else str(table.instrument.name)


def definition(found: ComplierEffect) -> str:
    """Say what is estimated."""
    units, treatment = found.units, found.units.treatment
    change = f"for each unit of {treatment.name}"
    if units.per == "step":
        change = f"for each step of {treatment.name} along {treatment.listing(4)}"
    if units.treated is not None and units.control is not None:
        change = (
            f"from {treatment.phrase(units.control)} (control) to {treatment.phrase(units.treated)} (treated)"
        )
    return f"This is the change in {measure(units)} {change}, among the compliers, whom {_subject(found.table)} moves."


def average(found: ComplierEffect) -> str:
    """Say which average over the compliers it is."""
    table = found.table
    if not found.weighted:
        left_out = f"{percent(found.trimmed)} of people" if table.exact else f"{found.trimmed:,} of the rows"
        dosed = found.units.per != "level" and len(found.units.treatment) != 2
        how = ", weighted only by how far their treatment moves" * dosed
        return f"It is their average effect (LATE, CACE){how}" + (
            f", where the arms overlap. That leaves out {left_out}, whose covariates all but fix their arm."
            if found.trimmed
            else "."
        )
    weights = ["by how far the instrument moves them"] * (
        found.rank > 1 or len(table.instrument) != 2 or bool(getattr(table, "continuous", ()))
    )
    weights += ["by how much the instrument varies among people like them"] * bool(_given(table))
    if not weights:
        return ""
    stated = getattr(table, "linear", False) and table.covariates and not table.randomized
    return (
        f"It is a weighted average of their effects, and not their plain mean: each counts {', and '.join(weights)}."
        + " That holds only if the instrument's mean is linear in the covariates as they were entered."
        * bool(stated)
    )


def method(found: ComplierEffect) -> str:
    """Say what the estimate does beyond two-stage least squares."""
    said = []
    if found.judges is not None:
        said.append(
            f"{found.table.instrument.name} is the mean treatment of other rows with the same {found.judges}, which "
            "the controls would bias, so those groups are the instruments."
        )
    if found.leniency:
        said.append(
            f"{found.table.instrument.name} looks like a leave-out mean, which fixed effects bias. The set allows for "
            "that, and the estimate does not. Give the judges as the instrument, or cluster by them."
        )
    if found.left_out is not None:
        said.append(f"Each first stage leaves out its own {found.left_out}, as in UJIVE.")
    if found.nested:
        said.append(
            "The instrument is constant within clusters, so this assumes that a cluster's rows share no confounder. "
            "Clustering does not mend that."
        )
    if found.learners:
        said.append(f"Learners add to the linear controls: {', '.join(found.learners)}.")
    return " ".join(said)


def headline(found: ComplierEffect) -> str:
    """Give the estimate and its confidence set, for an instrument that is as good as random."""
    if found.table.exact:
        return f"Complier effect: {figure(found.estimate)}"
    return (
        f"Complier effect: {figure(found.estimate)}; {level(found.alpha)} confidence set: "
        f"{pieces_text(found.unconfounded_set)}"
    )


def under_limit(found: ComplierEffect) -> str:
    """Give the set under the user's limit, if there is one."""
    if found.limit is None:
        return ""
    return f"With a hidden confounder {limit_text(found.limit)}: {pieces_text(found.confidence_set)}."


def limit_text(limit: VarianceLimit) -> str:
    shares = f"{percent(limit.instrument)} of the instrument's variance and {percent(limit.outcome)} of the outcome's"
    if not limit.like:
        return f"that explains up to {shares}"
    strength = "like" if limit.times == 1 else f"{limit.times:g} times as strong as"
    return f"{strength} {' with '.join(limit.like)} ({shares})"


def first_stage(found: ComplierEffect) -> str:
    """Say how strong the instruments are."""
    x, strength = found.units.treatment.name, found.first_stage_f
    if found.per_instrument is not None:
        said = f"{found.per_instrument} moves {x} by {_coefficient(found, found.first_stage)}"
    else:
        said = f"{found.rank:,} instruments"
    if strength is None:
        return f"First stage: {said}."
    weak, critical = "", found.critical_f or WEAK_F
    if not math.isfinite(hull(found.unconfounded_set)[1]):
        cause = (
            "The data do not show that"
            if strength < critical
            else "Few clusters, or a bias, leave open whether"
        )
        weak = f" {cause} it moves anyone, so the estimate means little."
    elif strength < critical:
        weak = " That is weak: the confidence set allows for it, and two-stage least squares does not."
    against = f", against a critical value of {critical:.1f}" * (found.critical_f is not None)
    size = f"effective F = {strength:,.1f}{against}" if strength < 1e12 else "it is exact"
    return f"First stage: {said}; {size}.{weak}"


def customary(found: ComplierEffect) -> str:
    """Give the estimates that readers expect beside it."""
    named = {"two-stage least squares": found.two_stage, "ordinary least squares": found.ols}
    said = [f"{name} {_coefficient(found, one)}" for name, one in named.items() if one is not None]
    return f"The linear model: {'; '.join(said)}." if said else ""


def disagreement(found: ComplierEffect) -> str:
    """Warn if several instruments give different effects."""
    if found.agreement_p_value is None or found.agreement_p_value > found.alpha:
        return ""
    test = "" if found.table.exact else f" ({p_text(found.agreement_p_value)})"
    apart = f" These stand apart: {_named(found.outliers)}." if found.outliers else ""
    return (
        f"The instruments disagree{test}.{apart} If the effect is the same for everyone, some of them are not sound, "
        "and neither is the estimate. Otherwise they may only move different people."
    )


def agreement(found: ComplierEffect) -> str:
    """Say that several instruments agree, or could not be compared."""
    if found.rank == 1 or disagreement(found):
        return ""
    if found.agreement_p_value is None:
        return "The instruments are too many, for these data, to test whether they agree."
    test = "" if found.table.exact else f" ({p_text(found.agreement_p_value)})"
    return f"One effect, the same for everyone, fits all the instruments{test}."


def overturning(found: ComplierEffect) -> list[str]:
    """Say what hidden confounding, and what direct effect, would overturn the sign."""
    if found.direct_effect == 0 or not math.isfinite(hull(found.unconfounded_set)[1]):
        return []
    exact, said = found.table.exact, []
    if (breakdown := found.breakdown) is not None:
        sure = (
            "" if exact else f", and one that explains {percent(breakdown.confident_share)} its significance"
        )
        said.append(
            f"A hidden confounder that explains {percent(breakdown.share)} of the variance of both the instrument and "
            f"the {breakdown.through} could undo the estimate{sure}."
        )
        if found.limit is not None and breakdown.times is not None and math.isfinite(breakdown.times):
            said[0] += f" The second is {down(breakdown.times, 2)} times {found.limit.like[0]}."
    source = found.per_instrument or "a standard deviation of the first stage"
    sure = "" if exact else f", and one of {figure(found.direct_effect)} its significance"
    direct = (
        f"A direct effect of {figure(found.undoing_effect or found.reduced_form.value)} on the outcome, "
        f"from {source}, would undo the estimate"
    )
    return [*said, f"{direct}{sure}."]


def in_subgroups(found: ComplierEffect) -> list[str]:
    """Give each subgroup's effect, under a heading."""
    said = [
        f"{one.name}: {figure(one.estimate)}; {pieces_text(one.confidence_set)}" for one in found.subgroups
    ]
    heading = "In subgroups" + ", with no such confounder" * (found.limit is not None)
    return [heading, *indented(*said)] if said else []


def who(found: ComplierEffect) -> str:
    """Give the compliers' share, and the covariates in which they clearly differ from everyone."""
    said = []
    if found.complier_share is not None:
        between = ", between the two arms that differ most" * (found.rank > 1)
        said.append(f"{percent(found.complier_share)} of people{between}.")
    gaps = {one: abs(one.compliers - one.everyone) / max(one.error, 1e-12) for one in found.compliers}
    clear = [one for one, gap in gaps.items() if math.erfc(gap / math.sqrt(2)) * len(gaps) <= found.alpha]
    shown = [
        f"{one.name}, {figure(one.compliers)} against {figure(one.everyone)}"
        for one in sorted(clear, key=lambda one: -gaps[one])[:_MOST_TRAITS]
    ]
    if gaps:
        said.append(
            f"Means in which they differ most from everyone: {'; '.join(shown)}."
            if shown
            else "No covariate clearly sets them apart from the rest."
        )
    return " ".join(["Who are the compliers?", *said]) if said else ""


def _given(table: Any) -> str:
    names = [table.strata.name] if table.strata is not None else list(getattr(table, "covariates", ()))
    return (
        "" if not names else f" given {', '.join(names) if len(names) <= 4 else f'{len(names)} covariates'}"
    )


def assumed_of_compliers(found: ComplierEffect) -> str:
    z, x, y = _subject(found.table), found.units.treatment.name, found.units.outcome.name
    return (
        f"Assumed: {z} is as good as random{_given(found.table)}, affects {y} only through {x}, "
        "and moves everyone the same way."
    )


def _caveats(table: Any) -> list[str]:
    """Leave out what is said of the bins and the folds that only the bounds use."""
    openings = tuple(
        opening
        for name in getattr(table, "continuous", ())
        for opening in (f"The instrument {name} is continuous", f"{name} is cut")
    )
    return [said for said in caveats(table) if not said.startswith((*openings, "The effects of"))]


@words.register
def _complier_effect(found: ComplierEffect) -> str:
    tipping = overturning(found)
    return paragraphs(
        "" if found.balance is None else placebos(found.balance),
        disagreement(found),
        headline(found),
        *indented(
            f"{definition(found)} {average(found)}".strip(),
            under_limit(found),
            customary(found),
            first_stage(found),
            method(found),
            agreement(found),
        ),
        *in_subgroups(found),
        "What would overturn it" * bool(tipping),
        *indented(*tipping),
        who(found),
        assumed_of_compliers(found),
        *_caveats(found.table),
    )


def imbalance(found: Balance) -> str:
    """Name the covariates that go with the instrument, the strongest first."""
    z = found.table.instrument.name
    if not found.covariates:
        return ""
    linked = sorted(
        (one for one in found.covariates if one.name in found.imbalanced),
        key=lambda one: -abs(one.correlation),
    )
    if not linked:
        return f"Balance: {z} shows no link to the covariates."
    named = _named([f"{one.name} ({one.correlation:.2g})" for one in linked])
    return f"Balance: {z} is correlated with {named}. These are adjusted for, but hidden factors like them are not."


def placebos(found: Balance) -> str:
    """Give the verdict on the placebo outcomes."""

    def link(one: Association) -> str:
        if math.isnan(one.p_value):
            return f"{one.name} (not tested: the instrument does not vary where it is known)"
        size = f"correlation {one.correlation:.2g}" if one.difference is None else figure(one.difference)
        return f"{one.name} ({size}, {p_text(one.p_value)})"

    z, failed = (
        found.table.instrument.name,
        [one for one in found.placebos if one.name in found.failed_placebos],
    )
    if failed:
        return (
            f"Placebos: given the covariates, {z} goes with {_named(list(map(link, failed)))}. "
            "A sound instrument would not."
        )
    together = f", at level {found.alpha:g} for all together" * (len(found.placebos) > 1)
    return f"Placebos: none fails{together}: {_named(list(map(link, found.placebos)))}." * bool(
        found.placebos
    )


@words.register
def _balance(found: Balance) -> str:
    said = [imbalance(found), placebos(found)]
    nothing = "There is no placebo outcome to check, and no covariate that is a number or has a few levels."
    return paragraphs(*said if any(said) else [nothing], *_caveats(found.table))


def _within(variable: Variable, ends: tuple[Level, Level]) -> str:
    first, last = (f"{end:.4g}" if isinstance(end, float) else str(end) for end in ends)
    right = variable.closed == "right" or variable.cuts is None
    if ends[0] == -math.inf:
        return f"{variable.name} {'≤' if right else '<'} {last}"
    if ends[1] == math.inf:
        return f"{variable.name} {'>' if right else '≥'} {first}"
    return f"{variable.name} = {first}" if ends[0] == ends[1] else f"{variable.name} from {first} to {last}"


@words.register
def _monotonicity(test: Monotonicity, table: Any) -> str:
    event = _within(table.treatment, test.treatments)
    event += "" if test.outcomes is None else f" and {_within(table.outcome, test.outcomes)}"
    moves, way = ("falls", "rise") if test.rises else ("rises", "fall")
    either = (
        ""
        if table.instrument.ordered and table.treatment.rises
        else " The other order of these arms fails too."
    )
    return (
        f"From {table.instrument.name} = {test.arms[0]} to {test.arms[1]}, the share with {event} {moves} by "
        f"{100 * test.gap:.2g} points{_given(table)}. With a sound instrument "
        f"and no defiers it could only {way}.{either}"
    )
