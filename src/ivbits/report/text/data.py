"""The data in words. A table and a study each give an `Account`, and no other writer tells them apart."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import singledispatch

from ivbits.core.description import SCARCE, Description
from ivbits.core.follow_up import CENSORED
from ivbits.core.public import words
from ivbits.core.table import Table
from ivbits.report.text.layout import joined, listed, paragraphs
from ivbits.report.text.numbers import p_text, percent

Data = Table | Description

# Less than this share of people in want of an arm is not worth a warning beside every result.
_NOTABLY_SCARCE = 0.01


@dataclass(frozen=True)
class Account:
    """What the writers need to know of the data.

    Attributes:
        instrument: What to call it, or them.
        design: What is adjusted for, and any weights and clusters.
        undecided: What to add to a test that found neither a model nor a contradiction.
        warnings: What every result must repeat.
        design_effect: What a table does about weights and clusters.
        fitting: How any nuisance models were fitted.
        continuous: The instruments that have bins only for the sake of the bounds.
        learnt: Whether the covariates may enter otherwise than linearly.
        linear: Whether the instrument's mean is taken to be linear in the covariates.
        by_scores: Whether the bounds come from scores, which use some assumptions only in part.
    """

    instrument: str
    covariates: Sequence[str]
    design: str
    undecided: str
    warnings: Sequence[str]
    fitting: Sequence[str] = ()
    continuous: Sequence[str] = ()
    linear: bool = False
    learnt: bool = True
    design_effect: str = ""
    by_scores: bool = False


@singledispatch
def account(data: Data) -> Account:
    """Give an account of the data. Each kind registers its own."""
    raise TypeError(data)


@account.register
def _of_table(table: Table) -> Account:
    strata = table.strata
    roles = {"Stratified": strata, "Weighted": table.weights, "Clustered": table.clusters}
    return Account(
        table.instrument.name,
        [strata.name] if strata else [],
        joined(*(f"{how} by {one.name}." for how, one in roles.items() if one)),
        "No model within the limits was found, nor a proof that there is none. A larger budget may settle it.",
        [
            f"The strata of {strata.name} rest on bins. What varies within a bin counts as hidden confounding, "
            "and can falsify an instrument that is sound only at exact values."
        ]
        if strata and strata.merged and len(table.instrument) > 1
        else [],
        design_effect=(
            "The counts were first adjusted for the design effect." if table.weights or table.clusters else ""
        ),
    )


@account.register
def _of_study(study: Description) -> Account:
    names = listed(
        name + (" (fixed effects)" if name in study.fixed_effects else "") for name in study.covariates
    )
    clusters = listed(f"{name} ({count:,} clusters)" for name, count in study.clusters.items())
    overlap, scarce = _overlap(study)
    return Account(
        "each instrument" if len(study.instruments) > 1 else study.instrument.name,
        study.covariates,
        joined(
            names and f"Adjusted{', linearly,' * study.linear} for {names}.",
            f"Randomized{' within the fixed effects' * bool(study.fixed_effects)}." * study.randomized,
            f"Weighted by {study.weight}." if study.weight else "",
            clusters and f"Clustered by {clusters}.",
        ),
        "The test leaves out the placebos." if study.placebos else "",
        [
            *_by_learner(
                study.rejected, "{} was not used: on held-out rows, it loses to the default for {}."
            ),
            "The learner was not checked against the default. If it fits poorly, the answer may be wrong."
            * (not study.checked),
            overlap if scarce >= _NOTABLY_SCARCE else "",
        ],
        [_fitting(study), overlap],
        study.continuous,
        study.linear and bool(names) and not study.randomized,
        not study.linear,
        by_scores=True,
    )


def _by_learner(learners: Mapping[str, str], sentence: str) -> list[str]:
    return [
        sentence.format(learner, listed(fit for fit in learners if learners[fit] == learner))
        for learner in dict.fromkeys(learners.values())
    ]


def _fitting(study: Description) -> str:
    if not study.covariates or (study.linear and not study.learners):
        return ""
    times = "once" if study.repeats == 1 else f"{study.repeats} times"
    return joined(
        f"The nuisance models were cross-fitted in {study.folds} folds, split {times}."
        if study.folds > 1
        else "The nuisance models were not cross-fitted.",
        f"They learnt from {study.fitted_rows:,} rows drawn at random, and scored them all."
        if study.fitted_rows < study.n
        else "",
        *_by_learner(study.learners, "Fitted by {}: {}."),
    )


def _overlap(study: Description) -> tuple[str, float]:
    """Say whether people with like covariates are found in every arm, and give the share who want the worst."""
    if (overlap := study.overlap) is None or not study.covariates:
        return "", 0
    scarce = max(overlap.scarce)
    arm = study.instrument.phrase(overlap.scarce.index(scarce)) if scarce else "an arm"
    return joined(
        f"Overlap: {percent(scarce)} of people have a propensity score for {arm} under {SCARCE:.0%} of its share.",
        f"In all, {percent(overlap.lacking)} are likely to be in one arm only. They stay in, though the instrument "
        "says little about them."
        if overlap.lacking
        else "",
    ), scarce


def everyone(data: Data) -> int:
    """Count the people with an outcome, and any who were censored."""
    return (data.n or 0) + data.left_out.get(CENSORED, 0)


def people(data: Data) -> str:
    """Say how many people there are."""
    if data.exact:
        return "a known distribution"
    return joined(
        f"{everyone(data) if data.attrition is None else data.n:,} people",
        f"with an outcome and {data.lost:,} without" if data.attrition is not None else "",
        "in two samples" if data.outcome_sample is not None else "",
    )


def instrument_name(data: Data) -> str:
    """Name the instrument, if there is one."""
    return "none" if len(data.instrument) == 1 else data.instrument.name


def given(data: Data) -> str:
    """Say that a statement holds given the covariates, if there are any."""
    return " given the covariates" if account(data).covariates else ""


def p_note(data: Data, p_value: float) -> str:
    """Give a p-value in brackets. A known distribution has none."""
    return f" ({p_text(p_value)})" * (not data.exact)


def rows_left_out(data: Data) -> str:
    """Count the rows left out by their reason, without those whose missing outcomes are allowed for."""
    kept, counts = 0 if data.attrition is None else data.lost, dict(data.left_out)
    kept = max(kept - counts.pop(CENSORED, 0), 0)
    for name in data.outcome.name, *data.outcome.name.split(", "), data.follow_up and data.follow_up.time:
        if (reason := f"missing {name}") in counts:
            counts[reason], kept = max(counts[reason] - kept, 0), max(kept - counts[reason], 0)
    reasons = "; ".join(f"{count:,} {reason}" for reason, count in counts.items() if count)
    return reasons and f"Rows left out: {reasons}."


def caveats(data: Data, *, arms: bool = True) -> list[str]:
    """Return what any result must say about how its data were read and fitted.

    One that uses no `arms` leaves out what is said of the bins and the folds that only the bounds use.
    """
    about, unused = account(data), ["The effects of"]
    for name in about.continuous:
        unused += f"The instrument {name} is continuous", f"{name} is cut"
    said = [
        rows_left_out(data),
        f"{data.follow_up.censored:,} were censored. The treatment is taken as fixed at time 0."
        if data.follow_up
        else "",
        *data.notes,
        f"The treatment {data.treatment.name} was binned. That assumes no effect within a bin, and can "
        "falsify a sound instrument."
        if data.treatment.merged
        else "",
        *about.warnings,
    ]
    return [one for one in said if arms or not one.startswith(tuple(unused))]


def empty_cells(data: Data) -> str:
    """Say which cells are empty by design, leaving out the outcome where it does not matter."""
    if (empty := data.empty_by_design) is None:
        return ""
    named = (
        f"{data.instrument.phrase(z)} and {data.treatment.phrase(x)}"
        + f" and {data.outcome.phrase(y)}" * (not empty[z, x].all())
        for z, x, y in zip(*empty.nonzero(), strict=True)
    )
    return f"By design, no one can have {'; or '.join(dict.fromkeys(named))}."


@words.register
def _study(study: Description) -> str:
    instruments, treatment, outcome, subgroups = (
        listed(f"{one.name} ({one.listing(6) or 'as numbers'})" for one in variables)
        for variables in (study.instruments, [study.treatment], [study.outcome], study.subgroups)
    )
    about = account(study)
    return paragraphs(
        f"A study of {people(study)}{f' in {study.source}' * bool(study.source)}.",
        joined(
            f"Instrument: {instruments or 'none'}. Treatment: {treatment}. Outcome: {outcome}.",
            subgroups and f"Subgroups: {subgroups}.",
            f"Placebo outcomes: {listed(study.placebos)}." if study.placebos else "",
        ),
        joined(about.design, empty_cells(study)),
        *about.fitting,
        *caveats(study),
    )
