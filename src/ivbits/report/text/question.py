"""The question in words: what is asked, what is assumed, and how the data were read."""

import numpy as np

from ivbits.core.assumptions import Assumptions, Influence
from ivbits.core.description import Description
from ivbits.core.estimand import Estimand
from ivbits.core.information import share_apart
from ivbits.core.public import words
from ivbits.core.table import Table
from ivbits.report.text.adjusted import as_variance, likeness, served_as_influence
from ivbits.report.text.design import about_design, rows_left_out
from ivbits.report.text.numbers import odds, percent
from ivbits.report.text.study import about_sampling, adjusted_for, study_caveats
from ivbits.results.complier import Units


def measure(estimand: Estimand | Units) -> str:
    """Say what is measured under each treatment, such as "the chance of died = 1"."""
    outcome, events = estimand.outcome, estimand.events
    if not events:
        return f"the mean of {outcome.name}"
    if outcome.cuts is not None and events == tuple(range(events[0], len(outcome))):
        cut = str(outcome.levels[events[0]])[1:].split(", ")[0]  # As its label has it, which may be a date.
        above = ">" if outcome.closed == "right" else "≥"
        return f"the chance of {outcome.name} {above} {cut}"
    others = "".join(f" or {outcome.levels[event]}" for event in events[1:])
    return f"the chance of {outcome.phrase(events[0])}{others}"


@words.register
def _estimand(estimand: Estimand) -> str:
    treated, control = (estimand.treatment.phrase(at) for at in (estimand.treated, estimand.control))
    if estimand.on_treated:
        said = (
            f"among those with {treated} (treated), {measure(estimand)}, minus what "
            f"it would be had they had {control} (control)"
        )
    else:
        said = f"{measure(estimand)} if everyone had {treated} (treated)"
        said = said.replace("the chance", "the odds", int(estimand.kind == "odds_ratio"))
        link = "divided by" if estimand.is_ratio else "minus"
        said += f", {link} that if everyone had {control} (control)" * estimand.compares
    if estimand.events or np.isinf(estimand.scale):
        return said
    # Nothing in the data limits the outcomes that people would have had under another treatment.
    ends = f"{estimand.low.min():.10g} and {estimand.high.max():.10g}"
    return f"{said}, taking {estimand.outcome.name} to lie between {ends}"


def heading(estimand: Estimand) -> str:
    """Name and define the estimand."""
    return f"{estimand.name.capitalize()}: {words(estimand)}."


def about_confounder(assumptions: Assumptions) -> list[str]:
    """State the limits on the confounder."""
    entropy, influence = _about_entropy(assumptions), assumptions.parts
    said = [*filter(None, [likeness(assumptions), _about_influence(influence) * bool(influence), entropy])]
    return said or ["Hidden confounding has no limit."]


def _about_entropy(assumptions: Assumptions) -> str:
    if assumptions.prevalence is not None:
        return (
            "All hidden confounding comes from one yes-or-no factor that "
            f"{percent(assumptions.prevalence)} of people have."
        )
    if assumptions.marginal is not None:
        shares = ", ".join(map(percent, sorted(assumptions.marginal, reverse=True)))
        return f"All hidden confounding comes from one factor whose states hold {shares} of people."
    states, bits = assumptions.states, assumptions.confounding
    kinds = "" if states is None else f"at most {states} state{'s' * (states > 1)}"
    if bits is None:
        return kinds and f"Hidden confounding has {kinds}."
    return (
        f"Hidden confounding has {kinds and kinds + ' and '}at most {bits:g} bits, so it sets "
        f"at most {percent(share_apart(bits))} of people apart from the rest."
    )


def _about_influence(influence: Influence) -> str:
    parts = [
        f"{bits:.3g} bits in all (enough for {odds(bits / 2)} with both treatment and outcome)"
        if part == "total"
        else f"{bits:.3g} bits on the {part} (enough for {odds(bits)})"
        for part, bits in influence.to_dict().items()
        if bits is not None
    ]
    return f"Hidden confounding, of any kind, has an influence of at most {' and '.join(parts)}."


def about_instrument(assumptions: Assumptions, table: Table | Description) -> list[str]:
    """State what is assumed of the instrument."""
    z, x, y = (variable.name for variable in (table.instrument, table.treatment, table.outcome))
    if len(table.instrument) == 1:
        return ["No instrument is used."]
    within = "" if table.strata is None else f" within each stratum of {table.strata.name}"
    if isinstance(table, Description) and table.covariates:
        within = " given the covariates"
    linked = (
        f"is independent of the hidden factors{within}"
        if assumptions.exchangeable
        else "may depend on the hidden factors"
    )
    leak = f"affects {y} only through {x}"
    if assumptions.leakage:
        leak = (
            f"may also reach {y} by a leak of at most {assumptions.leakage:g} bits, "
            f"which touches at most {percent(share_apart(assumptions.leakage))} of people"
        )
    said = [f"{z} {linked}, and {leak}."]
    if assumptions.no_defiers and isinstance(table, Description):
        said.append("No defiers, which is tested but does not narrow a study's bounds.")
    elif assumptions.no_defiers and isinstance(table, Table) and table.has_declared_direction:
        said.append(
            f"No defiers: moving {z} along {table.instrument.listing()} never moves anyone's "
            f"{x} back along {table.treatment.listing()}."
        )
    elif assumptions.no_defiers:
        said.append(
            f"No defiers: between any two levels of {z}, everyone whose {x} moves is moved the same way."
        )
    return said


def assumed(assumptions: Assumptions, table: Table | Description) -> str:
    """State all the assumptions in one paragraph."""
    said = [
        "Assumed:",
        *about_confounder(assumptions),
        *about_instrument(assumptions, table),
        *about_design(assumptions, table),
    ]
    if isinstance(table, Description):
        said.insert(
            len(about_confounder(assumptions)) + 1,
            served_as_influence(assumptions) or as_variance(assumptions, table),
        )
        said += [adjusted_for(table), about_sampling(table)]
    return " ".join(filter(None, said))


def empty_cells(table: Table | Description) -> list[str]:
    """Say which cells are empty by design, leaving out the outcome where it does not matter."""
    if table.empty_by_design is None:
        return []
    named = []
    for z, x in np.argwhere(table.empty_by_design.any(axis=2)):
        pair, empty = (
            f"{table.instrument.phrase(z)} and {table.treatment.phrase(x)}",
            table.empty_by_design[z, x],
        )
        named += (
            [pair]
            if empty.all()
            else [f"{pair} and {table.outcome.phrase(y)}" for y in np.flatnonzero(empty).tolist()]
        )
    return [f"By design, no one can have {'; or '.join(named)}."]


def caveats(table: Table | Description) -> list[str]:
    """Return what any result on this table must say about how the table was made."""
    said = [*table.notes, *(study_caveats(table) if isinstance(table, Description) else [])]
    if any((left_out := rows_left_out(table)).values()):
        reasons = "; ".join(f"{count:,} {reason}" for reason, count in left_out.items() if count)
        said.insert(0, f"Rows left out: {reasons}.")
    if table.treatment.merged:
        said.append(
            f"The treatment {table.treatment.name} was binned. Binning alone can falsify a sound instrument, which "
            "may still move the outcome within a bin, and the bounds assume that it does not."
        )
    if table.strata is not None and table.strata.merged and len(table.instrument) > 1:
        said.append(
            f"The strata of {table.strata.name} rest on bins. What varies within a bin counts as hidden confounding, "
            "and can falsify an instrument that is sound only at exact values."
        )
    return said
