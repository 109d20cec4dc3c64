"""The complier effect, in words."""

import math

from ivbits.core.assumptions import Assumptions
from ivbits.core.public import words
from ivbits.report.text import pleiotropy, trial
from ivbits.report.text.assumptions import statement
from ivbits.report.text.checks import placebos
from ivbits.report.text.data import account, caveats, p_note
from ivbits.report.text.estimand import question
from ivbits.report.text.layout import indented, joined, listed, paragraphs
from ivbits.report.text.numbers import WEAK_F, confidence_set, down, figure, percent
from ivbits.results.complier import Coefficient, ComplierEffect, VarianceLimit, hull

_MOST_TRAITS = 3


def headline(found: ComplierEffect) -> str:
    """Give the estimate and its confidence set, for an instrument that is as good as random."""
    sampled = trial.sampling(found, found.unconfounded_set)
    return f"Complier effect{pleiotropy.condition(found)}: {figure(found.estimate)}{sampled}"


def weights(found: ComplierEffect) -> str:
    """Say by what the compliers are weighted, if they do not count alike."""
    about = account(found.table)
    graded = found.rank > 1 or len(found.table.instrument) != 2 or about.continuous
    return bool(found.weighted) * joined(
        "by how far the instrument moves them" if graded else "",
        "by how much the instrument varies among people like them" if about.covariates else "",
        by=", and ",
    )


def average(found: ComplierEffect) -> str:
    """Say which average over the compliers it is."""
    about, units = account(found.table), found.units
    if by := weights(found):
        return joined(
            f"The complier effect is a weighted average of LATEs: compliers count {by}.",
            "That holds only if the instrument's mean is linear in the covariates as they were entered."
            if about.linear
            else "",
        )
    dosed = units.per != "level" and len(units.treatment) != 2
    return (
        f"The LATE, or CACE, is the average effect on compliers, whom {about.instrument} moves"
        f"{', weighted only by how far their treatment moves' * dosed}."
    )


def doubts(found: ComplierEffect) -> str:
    """Say whom the estimate leaves out, and what may bias it."""
    left_out = (
        f"{percent(found.trimmed)} of people" if found.table.exact else f"{found.trimmed:,} of the rows"
    )
    return joined(
        f"The LATE is for where the arms overlap, and leaves out {left_out}." if found.trimmed else "",
        f"{found.table.instrument.name} looks like a leave-out mean, which fixed effects bias. The set allows for "
        "that, and the estimate does not. Give the judges as the instrument, or cluster by them."
        if found.leniency
        else "",
        "The instrument is constant within clusters, so this assumes that a cluster's rows share no confounder. "
        "Clustering does not mend that."
        if found.nested
        else "",
    )


def _method(found: ComplierEffect) -> str:
    blocks = found.left_out == "cluster" and not found.table.clusters
    unit = "level of the fixed effect" if blocks else found.left_out
    return joined(
        f"{found.table.instrument.name} is the mean treatment of other rows with the same {found.judges}, which "
        "the controls would bias, so those groups are the instruments."
        if found.judges
        else "",
        f"Each first stage leaves out its own {unit}, as in UJIVE." if found.left_out else "",
        f"Nuisance models add to the linear controls: {listed(found.learners)}." if found.learners else "",
    )


def confounder(limit: VarianceLimit) -> str:
    """Describe the strongest confounder that a limit allows."""
    strength = "like" if limit.times == 1 else f"{limit.times:g} times as strong as"
    return (
        f"a confounder{f' {strength} {listed(limit.like)}' * bool(limit.like)}, with partial R² up to "
        f"{percent(limit.instrument)} (instrument) and {percent(limit.outcome)} (outcome)"
    )


def _coefficient(found: ComplierEffect, one: Coefficient) -> str:
    return figure(one.value) + f" (SE {figure(one.error)})" * (not found.table.exact)


def _is_bounded(found: ComplierEffect) -> bool:
    return math.isfinite(hull(found.unconfounded_set)[1])


def first_stage(found: ComplierEffect) -> str:
    """Say how strong the instruments are."""
    f, critical, said = found.first_stage_f, found.critical_f or WEAK_F, f"{found.rank:,} instruments"
    if found.per_instrument is not None:
        said = f"{found.per_instrument} moves {found.units.treatment.name} by {_coefficient(found, found.first_stage)}"
    if f is None:
        return f"First stage: {said}."
    weak = " That is weak: the set allows for it, and 2SLS does not." if f < critical else ""
    if not _is_bounded(found) and found.invalid is None:
        cause = "The data do not show that" if f < critical else "Few clusters, or a bias, leave open whether"
        weak = f" {cause} it moves anyone, so the estimate means little."
    size = f"effective F = {f:,.1f} (critical value {critical:.1f})" if f < 1e12 else "it is exact"
    return f"First stage: {said}; {size}.{weak}"


def customary(found: ComplierEffect) -> dict[str, Coefficient]:
    """Return the linear model's estimates, which readers expect beside it."""
    named = {"two-stage least squares": found.two_stage, "ordinary least squares": found.ols}
    return {name: one for name, one in named.items() if one}


def linear_model(found: ComplierEffect) -> str:
    """Give those estimates."""
    said = "; ".join(f"{name} {_coefficient(found, one)}" for name, one in customary(found).items())
    return said and f"The linear model: {said}."


def _agreement(found: ComplierEffect) -> str:
    if found.rank == 1 or found.disagree:
        return ""
    if found.agreement_p_value is None:
        return "The instruments are too many, for these data, to test whether they agree."
    return f"One effect, the same for everyone, fits all the instruments{p_note(found.table, found.agreement_p_value)}."


def has_sign(found: ComplierEffect) -> bool:
    """Whether there is a sign to overturn."""
    return abs(found.direct_effect) > 0 and _is_bounded(found)


def multiple(found: ComplierEffect) -> str:
    """Give the confounder that would undo the significance, as a multiple of the user's benchmark."""
    times = found.breakdown and found.breakdown.times
    return (
        f"{down(times, 2)} × {listed(found.limit.like)}" if found.limit and times and times < math.inf else ""
    )


def overturning(found: ComplierEffect) -> list[str]:
    """Say what hidden confounding, and what breach of the exclusion restriction, would overturn the sign."""
    if not has_sign(found):
        return []
    sampled, times = not found.table.exact, multiple(found)
    said = [
        f"A direct effect of {figure(found.undoing_effect or found.reduced_form.value)} on the outcome, from "
        f"{found.per_instrument or 'a standard deviation of the first stage'}, would undo the complier effect"
        f"{f', and one of {figure(found.direct_effect)} its significance' * sampled}."
    ]
    if breakdown := found.breakdown:
        said.append(
            f"A hidden confounder with a partial R² of {percent(breakdown.share)} with both the instrument and the "
            f"{breakdown.through} could undo the complier effect"
            f"{f', and one with {percent(breakdown.confident_share)} its significance' * sampled}"
            f"{times and f', which takes {times}'}."
        )
    return said


def in_subgroups(found: ComplierEffect) -> list[str]:
    """Give each subgroup's effect, under a heading."""
    said = [
        f"  {one.name}: {figure(one.estimate)}; {confidence_set(one.confidence_set)}"
        for one in found.subgroups
    ]
    condition = (
        ", if every instrument is valid" if found.invalid else ", with no confounder" * bool(found.limit)
    )
    return said and [f"The complier effect in subgroups{condition}:", *said]


def _who(found: ComplierEffect) -> str:
    """Give the compliers' share, and the covariates in which they clearly differ from everyone."""
    gaps = {one: abs(one.compliers - one.everyone) / max(one.error, 1e-12) for one in found.compliers}
    clear = [
        f"{one.name}, {figure(one.compliers)} against {figure(one.everyone)}"
        for one in sorted(gaps, key=gaps.__getitem__, reverse=True)[:_MOST_TRAITS]
        if math.erfc(gaps[one] / math.sqrt(2)) * len(gaps) <= found.alpha
    ]
    share = found.complier_share
    between = ", between the two arms that differ most" if found.rank > 1 else ""
    return joined(
        "" if share is None else f"The compliers are {percent(share)} of people{between}.",
        f"Means in which compliers differ most from everyone: {'; '.join(clear)}."
        if clear
        else ("No covariate clearly sets the compliers apart." if gaps else ""),
    )


def about_compliers(found: ComplierEffect) -> list[str]:
    """Give the estimate, and all that explains it."""
    limit = found.limit
    return [
        trial.intention_to_treat(found),
        *indented(trial.arms(found), trial.kaplan_meier(found)),
        headline(found),
        *indented(
            f"This is {question(found.units)}. {average(found)}",
            doubts(found),
            f"With {confounder(limit)}: {confidence_set(found.confidence_set)}." if limit else "",
            linear_model(found),
            first_stage(found),
            f"Intention to treat (the reduced form): {_coefficient(found, found.reduced_form)}."
            if found.per_instrument and not found.intention_to_treat
            else "",
            trial.confounded(found),
            _method(found) * (found.invalid is None),
            _agreement(found),
            "" if pleiotropy.leads(found) else pleiotropy.sign(found),
            _who(found),
        ),
    ]


@words.register
def _complier_effect(found: ComplierEffect) -> str:
    return paragraphs(
        placebos(found.balance),
        *pleiotropy.lead(found),
        *about_compliers(found),
        *in_subgroups(found),
        "What would overturn it" if has_sign(found) else "",
        *indented(*overturning(found)),
        pleiotropy.statement(found)
        or statement(Assumptions(), found.table, "Monotonicity: it moves everyone the same way."),
        *caveats(found.table, arms=False),
    )
